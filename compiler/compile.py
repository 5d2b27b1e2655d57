"""Chooses between TFHE and BGV for a whole program, and compiles it in that scheme."""

from collections import Counter
from collections.abc import Sequence
from math import prod

from lathe.compiler.autotune.choice import check_request
from lathe.compiler.autotune.verification import verified
from lathe.compiler.bgv import netlists
from lathe.compiler.bgv.lowering import secret_nodes
from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.graph import Graph
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.graph.shapes import MOVES
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.operations.packed import Multiply
from lathe.compiler.request import Request
from lathe.compiler.rolling import rolled
from lathe.compiler.schemes import SCHEMES, scheme_of
from lathe.compiler.schemes.protocol import Offer
from lathe.errors import SettingError
from lathe.optimizer.query import Query, find

PRODUCTS_IN_A_LOOKUP, SUMS_IN_A_LOOKUP = 16, 100_000
"""TFHE makes fewer tensor products, or sums of two ciphertexts, at the cost of its cheapest lookup."""
BITS_IN_A_PRODUCT = 16
"""No single ciphertext of TFHE holds a wider one."""


def compile_netlist(circuit: Circuit, request: Request) -> CompiledProgram:
    """Compiles a circuit. It goes to BGV only on request, since its bits fill no slots."""
    if request.scheme() != "bgv":
        from lathe.compiler.tfhe.mapping import compile_circuit

        return compile_circuit(
            circuit, request.goal, request.pattern, request.parameters, request.progress, request.options
        )
    if request.options.adder:
        raise SettingError("adder", "a netlist has adders of its own")
    gates = netlists.gates_of(circuit)
    [program] = _cheapest([gates], request.without_layout(), "bgv")
    return netlists.with_ports_of(circuit, program)


def compile_graphs(graphs: Sequence[Graph], request: Request) -> Sequence[CompiledProgram]:
    """Compiles each graph to a program. Reusable graphs are compiled together, so that they share keys."""
    return _cheapest(list(map(rolled, graphs)), request, request.scheme())


def _cheapest(graphs: Sequence[Graph], request: Request, scheme: str) -> Sequence[CompiledProgram]:
    """Takes the offer with the lowest price. If no scheme has one, it raises the first scheme's refusal."""
    check_request(request.goal, request.pattern)
    offers = _offers(graphs, request) if scheme == "auto" else [SCHEMES[scheme].candidates(graphs, request)]
    if not (made := [offer for offer in offers if offer.programs]):
        raise next(offer.refusal for offer in offers if offer.refusal)
    best = min(made, key=lambda offer: _price(offer, request)) if made[1:] else made[0]
    return best.programs if best.verified else list(map(verified, graphs, best.programs))


def _offers(graphs: Sequence[Graph], request: Request) -> list[Offer]:
    """Asks BGV first, since its effort is bounded, and TFHE only if it may win. BGV gets more effort if TFHE fails."""
    packed = SCHEMES["bgv"].candidates(graphs, request, bounded=True)
    if packed.programs and _price(packed, request) < _tfhe_floor(
        with_scans_unrolled(graphs[0]), packed.programs[0], request
    ):
        return [packed]
    lookups = SCHEMES["tfhe"].candidates(graphs, request)
    if not (lookups.programs or packed.programs or packed.refusal):
        packed = SCHEMES["bgv"].candidates(graphs, request)
    return [lookups, packed]


def _price(offer: Offer, request: Request) -> float:
    return sum(scheme_of(program).assess(program, request.goal).cost for program in offer.programs)


def _tfhe_floor(graph: Graph, packed: CompiledProgram, request: Request) -> float:
    """Estimates the least that TFHE could cost. A wide program takes it minutes to compile, which this spares."""
    if request.goal.cost_model == "key-size":
        return 0
    built, work = packed.graph, _needed_work(graph)
    labels = {op.label for op in built.operations if isinstance(op, Multiply)}
    sources, ports = {built.labels[label] for label in labels}, built.inputs.values()
    widest = max((steps for name, steps in work.items() if graph.source(name) in sources), default=0)
    products = min(widest * max(port.bits or 1 for port in ports), max(port.items for port in ports))
    products *= max(built.computation.span.bit_length() // BITS_IN_A_PRODUCT, 1)
    lookups = max(products / PRODUCTS_IN_A_LOOKUP, sum(work.values()) / SUMS_IN_A_LOOKUP)
    lookup = find(Query(precision=1, batch=64), request.goal) if lookups >= 0.1 else None
    return lookups * (lookup.cost or 0) if lookup else 0


def _needed_work(graph: Graph) -> dict[str, int]:
    """Counts the scalar steps of each secret node, on no more elements than its readers take."""
    taken, found = Counter({name: prod(graph.shapes[name]) for name in graph.outputs.values()}), {}
    for name in reversed(secret_nodes(graph)):
        node, size = graph.nodes[name], prod(graph.shapes[name])
        steps = graph.work([name]) * min(taken[name], size) // max(size, 1)
        taken.update(dict.fromkeys(node.names, steps))
        found[name] = 0 if node.op in MOVES else steps
    return found
