"""Chooses between TFHE and BGV for a whole program, and compiles it in that scheme."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from lathe.compiler.autotune import compile_graph, compile_reusable
from lathe.compiler.autotune.choice import check_request
from lathe.compiler.autotune.verification import verified
from lathe.compiler.bgv import netlists
from lathe.compiler.bgv.choice import Choice, cheapest_bgv
from lathe.compiler.bgv.effort import AbandonedError
from lathe.compiler.bgv.lowering import secret_nodes
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.graph import Graph
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.graph.shapes import MOVES
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import AnyProgram, CompiledProgram
from lathe.compiler.program.interpreter import Progress
from lathe.compiler.tfhe.bit_layout import on_bits
from lathe.optimizer.assessment import assess_jointly
from lathe.optimizer.errors import InputError, NoSolutionError, SettingError
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.query import Query, find
from lathe.optimizer.spelling import setting

_OWN = {
    "tfhe": (
        *("pattern", "parameters", "bounds", "p_fail_per_bootstrap", "keys"),
        *("representation", "digit_bits", "reusable", "lut_size", "send"),
    ),
    "bgv": ("adder", "unproven_variant"),
}
"""The settings that only one scheme has."""
PRODUCTS_IN_A_LOOKUP, SUMS_IN_A_LOOKUP = 16, 100_000
"""TFHE makes fewer tensor products, or sums of two ciphertexts, at the cost of its cheapest lookup."""
BITS_IN_A_PRODUCT = 16
"""No single ciphertext of TFHE holds a wider one."""


@dataclass(frozen=True)
class Request:
    goal: Goal
    pattern: str | None
    parameters: Parameters | None
    options: Options
    progress: Progress | None

    def scheme(self) -> str:
        """A choice that only one scheme has forces that scheme."""
        goal, options = self.goal, self.options
        chosen = {"pattern": self.pattern, "parameters": self.parameters, "bounds": goal.bounds, **vars(options)}
        chosen |= {"p_fail_per_bootstrap": goal.per_bootstrap, "keys": goal.keys != "binary"}
        forcing = {scheme: [setting(name) for name in names if chosen[name]] for scheme, names in _OWN.items()}
        if options.scheme in forcing:
            forcing[options.scheme].insert(0, setting("scheme", options.scheme))
        if all(forcing.values()):
            raise InputError(f"{forcing['tfhe'][0]} is for TFHE, so it cannot be combined with {forcing['bgv'][0]}")
        if options.adder and options.layout != "bits":
            raise SettingError("adder", f"it works on bits, so it needs {setting('layout', 'bits')}")
        if options.unproven_variant == "ss" and options.public_key:
            raise SettingError("public_key", "the variant ss has no small secret, and so no public key")
        return next((scheme for scheme, causes in forcing.items() if causes), "auto")


def compile_netlist(circuit: Circuit, request: Request) -> AnyProgram:
    """It is in BGV only on request, since its bits fill no slots."""
    if request.scheme() != "bgv":
        from lathe.compiler.tfhe.mapping import compile_circuit

        return compile_circuit(
            circuit, request.goal, request.pattern, request.parameters, request.progress, request.options
        )
    if request.options.adder:
        raise SettingError("adder", "a netlist has adders of its own")
    gates = netlists.gates_of(circuit)
    found = _in_bgv(gates, replace(request, options=replace(request.options, layout=None)))
    return netlists.with_ports_of(circuit, verified(gates, found.program))


def compile_graphs(graphs: Sequence[Graph], request: Request) -> Sequence[AnyProgram]:
    """There are several only if they are reusable."""
    graphs = [with_scans_unrolled(graph) for graph in graphs]
    scheme, graph = request.scheme(), graphs[0]
    if scheme == "tfhe":
        return _in_tfhe(graphs, request)
    try:
        packed = _in_bgv(graph, request, bounded=scheme == "auto")
    except AbandonedError:
        return _in_tfhe_or_else_bgv(graph, request)
    except (InputError, NoSolutionError):
        if scheme == "bgv":
            raise
        return _in_tfhe(graphs, request)
    if scheme == "auto" and packed.cost >= _tfhe_floor(graph, packed.program, request):
        try:
            [other] = _in_tfhe(graphs, request)
        except (InputError, NoSolutionError):  # It is past one of TFHE's limits.
            return [verified(graph, packed.program)]
        if assess_jointly(other.parameter_sets, other.joint_demand, request.goal).cost <= packed.cost:
            return [other]
    return [verified(graph, packed.program)]


def _in_tfhe_or_else_bgv(graph: Graph, request: Request) -> Sequence[AnyProgram]:
    """If neither serves, the error is TFHE's."""
    try:
        return _in_tfhe([graph], request)
    except (InputError, NoSolutionError) as error:
        try:
            return [verified(graph, _in_bgv(graph, request).program)]
        except (InputError, NoSolutionError):
            raise error from None


def _in_bgv(graph: Graph, request: Request, bounded: bool = False) -> Choice:
    check_request(request.goal, None)
    return cheapest_bgv(graph, request.goal, request.options, request.progress, bounded)


def _in_tfhe(graphs: Sequence[Graph], request: Request) -> list[CompiledProgram]:
    if request.options.layout == "bits":
        split = list(map(on_bits, graphs))
        plain = replace(request, options=replace(request.options, layout=None))
        programs = _in_tfhe([each.graph for each in split], plain)
        return [each.joined(program) for each, program in zip(split, programs, strict=True)]
    arguments = request.goal, request.pattern, request.parameters, request.progress, request.options
    return compile_reusable(graphs, *arguments) if request.options.reusable else [compile_graph(graphs[0], *arguments)]


def _tfhe_floor(graph: Graph, packed: BgvProgram, request: Request) -> float:
    """About the least that TFHE could cost. A wide program takes it minutes to compile, which this spares."""
    if request.goal.cost_model == "key-size":
        return 0
    built, work = packed.graph, _needed_work(graph)
    labels = {label for step, label in zip(built.steps, built.step_labels, strict=True) if step.kind == "multiply"}
    sources, ports = {built.labels[label] for label in labels}, built.inputs.values()
    widest = max((steps for name, steps in work.items() if graph.source(name) in sources), default=0)
    products = min(widest * max(port.bits or 1 for port in ports), max(port.items for port in ports))
    products *= max(built.computation.span.bit_length() // BITS_IN_A_PRODUCT, 1)
    lookups = max(products / PRODUCTS_IN_A_LOOKUP, sum(work.values()) / SUMS_IN_A_LOOKUP)
    lookup = find(Query(precision=1, batch=64), request.goal) if lookups >= 0.1 else None
    return lookups * (lookup.cost or 0) if lookup else 0


def _needed_work(graph: Graph) -> dict[str, int]:
    """The scalar steps of each secret node, on no more elements than its readers take."""
    taken, found = Counter({name: prod(graph.shapes[name]) for name in graph.outputs.values()}), {}
    for name in reversed(secret_nodes(graph)):
        node, size = graph.nodes[name], prod(graph.shapes[name])
        steps = graph.work([name]) * min(taken[name], size) // max(size, 1)
        taken.update(dict.fromkeys(node.names, steps))
        found[name] = 0 if node.op in MOVES else steps
    return found
