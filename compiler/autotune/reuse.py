"""Compiles functions whose results can be their inputs, or each other's, under one key set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lathe.compiler.autotune.candidates import EFFORT
from lathe.compiler.autotune.choice import check_request
from lathe.compiler.autotune.extensions import extenders
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.lowerings import last_resorts, representations
from lathe.compiler.autotune.pricing import Pricing
from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.network import Lookup, Network
from lathe.compiler.network.printing import show
from lathe.compiler.options import Options
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram, Search
from lathe.compiler.program.demands import CircuitBootstrap, Demands, Extender, extended
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.noise import variances
from lathe.compiler.program.ports import Reuse
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen import Plan, UnfitError, generate_code
from lathe.compiler.tfhe.integers import lower_in
from lathe.errors import InputError, LatheError
from lathe.optimizer.demand import SOURCES, Demand, Work, noise
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.progress import Progress

_SHARED = [("many-lut", 16), ("multi-value", 32), ("many-lut", 64)]
_PLANS: dict[str | None, list[Plan]] = {
    None: [Plan(), *(Plan(sharing=sharing, widest_shared=most) for sharing, most in _SHARED)],  # type: ignore[arg-type]
    "ks-pbs": [Plan(blocks=None)],
    "extended": [Plan(blocks=None)],
    "many-lut": [Plan(sharing="many-lut", blocks=None, widest_shared=2**8)],
    "multi-value": [Plan(sharing="multi-value", blocks=None, widest_shared=2**8)],
}


@rare_collections()
def compile_reusable(
    graphs: Sequence[Graph],
    goal: Goal,
    pattern: str | None,
    parameters: Parameters | None,
    progress: Progress | None,
    options: Options,
) -> list[CompiledProgram]:
    """They have one parameter set, the cheapest for one run of each."""
    check_request(goal, pattern)
    graphs = list(map(with_scans_unrolled, graphs))
    if pattern not in _PLANS:
        raise InputError(f"a reusable program cannot force {pattern}, only {', '.join(filter(None, _PLANS))}")
    if options.representation not in (None, "radix"):
        raise InputError(f"a reusable program is in radix digits, so it cannot force {options.representation}")
    for graph in graphs:
        if not any(each.secret for each in graph.inputs.values()):
            raise InputError(f"{graph.name} has no secret input, so it has nothing to reuse")
    best, pricing = None, Pricing(goal, parameters, options.threads)
    for each in [options, *(last_resorts(options) if parameters else ())]:
        families = _Families(graphs, _PLANS[pattern], each, progress)
        for family in families:
            extends, demands = _demands(family, goal, pattern, parameters)
            if found := pricing.improvement(demands, pricing.idleness(*family)):
                best, families.solved = (family, families.networks, extends[found.index], found), True
        if best:
            break
    if best is None:
        quoting = graphs[0].model_copy(update={"lines": {k: v for graph in graphs for k, v in graph.lines.items()}})
        raise pricing.error(quoting, families.refusal)
    family, networks, extend, solution = best
    # The set is the cheapest for all of them together, which bounds none of several alone.
    bound = solution.cost if len(graphs) == 1 else 0
    search = None if parameters else Search(lower_bound=bound, cut_short=("candidates",) * families.cut_short)
    programs = []
    for graph, network, built in zip(graphs, networks, family, strict=True):
        listing = show(graph.name, network) if options.show == "network" else None
        program = finished(
            graph.name, (graph.inputs, graph.returns), extended(built, extend), solution.parameters, goal
        )
        program = program.model_copy(update={"assumptions": assumed_part(graph), "search": search, "listing": listing})
        programs.append(program)
    return programs


class _Families:
    """Graphs for all the functions, whose ports agree in digits, encoding and noise."""

    def __init__(self, graphs: Sequence[Graph], plans: list[Plan], options: Options, progress: Progress | None) -> None:
        self._graphs, self._progress = graphs, progress
        self._plans = [replace(plan, public_key=options.public_key) for plan in plans]
        self._choices = [each for each in representations(options) if each.kind == "radix"]
        self.solved = self.cut_short = False
        self.networks: list[Network] = []
        """Those of the latest family."""
        self.refusal: LatheError | None = None

    def __iter__(self) -> Iterator[list[FheGraph]]:
        peers, spent = [each for graph in self._graphs for each in graph.inputs.items() if each[1].secret], 0
        for done, choices in enumerate(self._choices):
            if spent > (EFFORT if self.solved else 10 * EFFORT):
                self.cut_short = True
                return
            try:
                networks = self.networks = [lower_in(graph, choices, peers) for graph in self._graphs]
                for plan in self._plans if any(map(_shares, networks)) else self._plans[:1]:
                    spent += sum(len(network.wires) for network in networks)
                    yield _agreed(networks, plan, self._graphs)
            except (InputError, UnfitError) as error:
                self.refusal = self.refusal or error
            if self._progress:
                self._progress(done + 1, len(self._choices))


def _shares(network: Network) -> bool:
    arguments = [wire.arguments for wire in network.wires if isinstance(wire, Lookup)]
    return len(set(arguments)) < len(arguments)


def _agreed(networks: Sequence[Network], plan: Plan, sources: Sequence[Graph]) -> list[FheGraph]:
    def modulus(graph: FheGraph) -> int:
        return next(iter(graph.inputs.values())).encodings[0].modulus

    built = [generate_code(network, replace(plan, port_modulus=1)) for network in networks]
    for graph, source in zip(built, sources, strict=True):
        if not any(isinstance(op, ops.Rotation | ops.CircuitBootstrap) for op in graph.operations):
            raise InputError(f"no output of {source.name} depends on a secret, so it has nothing to reuse")
    plan = replace(plan, port_modulus=max(map(modulus, built)))
    pairs = zip(networks, built, strict=True)
    built = [graph if modulus(graph) == plan.port_modulus else generate_code(network, plan) for network, graph in pairs]
    # No output depends on the noise of the inputs, but for those that are inputs.
    loudest = noise(large_input=1, public_input=plan.public_key)
    for graph in built:
        values = variances(graph)
        loudest = np.vstack([loudest, *(values[result.value] for result in graph.outputs.values())]).max(axis=0)
    weights = {source: float(weight) for source, weight in zip(SOURCES, loudest, strict=True) if weight}
    reuse = Reuse(noise=weights, selects=any(graph.selects for graph in built))
    return [changed(graph, reuse=reuse) for graph in built]


def _demands(
    family: Sequence[FheGraph], goal: Goal, pattern: str | None, parameters: Parameters | None
) -> tuple[list[Extender | None], list[Demand]]:
    """The functions' failures are summed, so each alone meets the goal."""
    analyses = list(map(Demands, family))
    extends: list[Extender | None] = [None]
    if pattern in (None, "extended"):
        extends = [*extenders(sum((each.extendable_boxes for each in analyses), Counter()), goal, pattern is not None)]
    kind: CircuitBootstrap = (parameters and parameters.circuit_bootstrap) or "refined"

    def together(extend: Extender | None) -> Demand:
        parts = [each.demand(kind, extend) for each in analyses]
        checks, work = tuple(check for part in parts for check in part.checks), Work.total(part.work for part in parts)
        return replace(parts[0], checks=checks, work=work, least_size=max(part.least_size for part in parts))

    return extends, list(map(together, extends))
