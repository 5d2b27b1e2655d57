"""The compiler's passes, in order: from graphs to the cheapest programs that meet a goal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import inf

from lathe.compiler.analysis.printing import show as show_graph
from lathe.compiler.autotune.choice import check_request
from lathe.compiler.autotune.forests import has_large_trees
from lathe.compiler.autotune.verification import is_quick_to_simulate, verified, verify_rewriting
from lathe.compiler.bgv import netlists
from lathe.compiler.bgv.effort import Rival
from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.frontends.circuits.bit_ports import with_ports_of
from lathe.compiler.graph import Graph
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.program.compiled import CompiledProgram, requirements_of
from lathe.compiler.program.printing import show as show_program
from lathe.compiler.request import Request
from lathe.compiler.rolling import rolled
from lathe.compiler.schemes import SCHEMES, scheme_of
from lathe.compiler.schemes.floors import least_lookups, tfhe_floor
from lathe.compiler.schemes.protocol import Offer
from lathe.errors import NoSolutionError, SettingError

NOISE_ROOM = 1.5
"""About how many times its own variance a successor of a lasting program may have."""

MANY_LOOKUPS = 256
"""From this many, by `least_lookups`, BGV is tried before TFHE, which may take long to compile."""
SECONDS_PER_LOOKUP = 0.02
"""The approximate time that TFHE takes for each lookup that `least_lookups` counts. It only sets BGV's effort."""
LEAST_MIXED_SECONDS = 1.0
"""A program that runs faster than this is not worth the time of dividing it between the schemes."""


@dataclass(frozen=True)
class Compilation:
    """What the passes have made so far. There are several graphs only if they are reusable, and so share keys."""

    request: Request
    scheme: str
    sources: Sequence[Graph]
    graphs: Sequence[Graph] = ()
    offers: Sequence[Offer] = ()
    programs: Sequence[CompiledProgram] = ()


def roll_loops(state: Compilation) -> Compilation:
    """Turns the nodes that a Python loop repeated into array nodes and scans. A graph with large decision trees is left
    alone, since rolling would hide them.
    """
    graphs = [each if has_large_trees(each) else rolled(each) for each in state.sources]
    for source, graph in zip(state.sources, graphs, strict=True):
        verify_rewriting(source, graph)
    return replace(state, graphs=graphs)


def price_candidates(state: Compilation) -> Compilation:
    """Asks each scheme for its cheapest program.

    A scheme infers ranges, and then for each of its candidates forms regions, lowers the bodies, emits operations,
    analyses their noise and searches for parameters. BGV's effort is bounded. It goes first if the program needs no
    lookups or very many, and TFHE then follows only if it may win. Otherwise TFHE's price is what BGV has to beat.
    """
    graphs, request, bgv = state.graphs, state.request, SCHEMES["bgv"]
    if state.scheme != "auto":
        return replace(state, offers=[SCHEMES[state.scheme].candidates(graphs, request)])
    count, packed = least_lookups(graphs[0]) * request.options.batch, Offer()
    if goes_first := not 0 < count < MANY_LOOKUPS or request.options.layout == "bits":
        packed = bgv.candidates(graphs, request, Rival(count * SECONDS_PER_LOOKUP))
        if packed.programs and _price(packed, request) < tfhe_floor(graphs[0], packed.programs[0], count, request):
            return replace(state, offers=[packed])
    lookups = SCHEMES["tfhe"].candidates(graphs, request)
    if not (lookups.programs or packed.programs or packed.refusal):
        packed = bgv.candidates(graphs, request, Rival(inf) if count else None)
    elif lookups.programs and not goes_first:
        figures = SCHEMES["tfhe"].assess(lookups.programs[0], request.goal)
        packed = bgv.candidates(graphs, request, Rival(figures.predicted_seconds, figures.cost))
    return replace(state, offers=[lookups, packed])


def price_mixtures(state: Compilation) -> Compilation:
    """Offers a program with stages in both schemes, if one beats the best so far, unless that is fast already."""
    request = state.request
    if state.scheme != "auto" or request.options.layout or request.options.pins or request.goal.cost_model != "time":
        return state
    cost = min((_price(offer, request) for offer in state.offers if offer.programs), default=inf)
    if cost < LEAST_MIXED_SECONDS:
        return state
    return replace(state, offers=[*state.offers, SCHEMES["mixed"].candidates(state.graphs, request, Rival(cost, cost))])


def choose_cheapest(state: Compilation) -> Compilation:
    """Takes the offer with the lowest price. If no scheme has one, it raises the first scheme's refusal."""
    if not (made := [offer for offer in state.offers if offer.programs]):
        raise next(offer.refusal for offer in state.offers if offer.refusal)
    best = min(made, key=lambda offer: _price(offer, state.request)) if made[1:] else made[0]
    return replace(state, programs=best.programs)


def keep_assumptions(state: Compilation) -> Compilation:
    """Gives each program the checks of what its author assumed. What rolling proved of a loop needs no check."""
    assumed = (
        assumed_part(in_batch(source, state.request.options.batch)) if source.assumptions else None
        for source in state.sources
    )
    pairs = zip(state.programs, assumed, strict=True)
    return replace(state, programs=[program.model_copy(update={"assumptions": each}) for program, each in pairs])


def verify(state: Compilation) -> Compilation:
    """Simulates each program against its source, if that is quick or is asked for. Its bodies were checked already."""
    options = state.request.options
    for graph, program in zip(state.sources, state.programs, strict=True):
        if options.verify or all(map(is_quick_to_simulate, program.graphs)):
            verified(in_batch(graph, options.batch), program)
    return state


PASSES: tuple[Callable[[Compilation], Compilation], ...] = (
    roll_loops,
    price_candidates,
    price_mixtures,
    choose_cheapest,
    keep_assumptions,
    verify,
)


def compile_graphs(graphs: Sequence[Graph], request: Request, scheme: str | None = None) -> Sequence[CompiledProgram]:
    """Compiles each graph to a program. Reusable graphs are compiled together, so that they share keys."""
    start = Compilation(request, scheme or request.scheme(), graphs)
    check_request(request.goal, request.pattern)
    return reduce(lambda state, step: step(state), PASSES, start).programs


def compile_lasting(graphs: Sequence[Graph], request: Request) -> Sequence[CompiledProgram]:
    """Compiles a program that is meant to have successors, on parameters that leave room for noisier weights."""
    roomy = replace(request.goal, log2_p_fail=NOISE_ROOM * request.goal.log2_p_fail)
    try:
        programs = compile_graphs(graphs, replace(request, goal=roomy))
    except NoSolutionError:
        return compile_graphs(graphs, request)
    return [each.model_copy(update={"requirements": requirements_of(request.goal)}) for each in programs]


def compile_netlist(circuit: Circuit, request: Request) -> CompiledProgram:
    """Compiles a circuit. It goes to BGV only on request, since its bits fill no slots."""
    options = replace(request.options, pins=request.options.pins and request.options.pins.keys_only())
    if options.batch > 1 and (
        request.scheme() == "bgv" or options.reusable or options.representation or options.digit_bits
    ):
        raise SettingError(
            "batch",
            "a netlist cannot be batched in BGV, as a reusable program, or with a forced representation or digit size",
        )
    if request.scheme() == "mixed":
        raise SettingError(
            "scheme", "a netlist cannot be a mixed program, since it has no array operations to give to BGV"
        )
    if request.scheme() != "bgv":
        from lathe.compiler.autotune.circuits import compile_circuit

        return compile_circuit(circuit, request.goal, request.pattern, request.parameters, request.progress, options)
    if options.adder:
        raise SettingError("adder", "it does not apply to a netlist, which has its own adders")
    [program] = compile_graphs([netlists.gates_of(circuit)], request.without_layout(), "bgv")
    return with_ports_of(circuit, program)


def shown(stage: str, source: Graph | Circuit, program: CompiledProgram) -> str:
    """Returns the text of one of the three representations: "graph", "network" or "program"."""
    if stage == "graph":
        return show_graph(rolled(source) if isinstance(source, Graph) else netlists.gates_of(source))
    if stage == "network" and program.listing is None:
        return f"# {program.name} has no network, since BGV lowers whole arrays.\n{show_program(program)}"
    return show_program(program) if stage == "program" else program.listing or ""


def _price(offer: Offer, request: Request) -> float:
    return sum(scheme_of(program).assess(program, request.goal).cost for program in offer.programs)
