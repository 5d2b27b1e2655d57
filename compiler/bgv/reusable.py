"""Compiles functions whose results can be inputs again, on one set of parameters and keys.

An output is moved to the slots of the input that it can stand for, and is refreshed. All the inputs are whole, or all
are in bits, so that an input's layout follows from its declaration.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from lathe.compiler.analysis.ranges import Ranges, ranges_of
from lathe.compiler.bgv.adders import ADDERS
from lathe.compiler.bgv.choice import check_graph, largest_ring, program_of
from lathe.compiler.bgv.effort import Effort
from lathe.compiler.bgv.forms import Forms, proposed_forms
from lathe.compiler.bgv.lowering import Lowered, Peers, lower
from lathe.compiler.bgv.refresh_choice import RefreshSearch, proposed
from lathe.compiler.graph import Graph
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.ports import ProgramPorts, other_layout
from lathe.compiler.program.reuse import Reuse
from lathe.compiler.scalar.scalarize import check_assumptions
from lathe.errors import NoSolutionError, SettingError
from lathe.optimizer.goal import Goal


def reusable_bgv(graphs: Sequence[Graph], goal: Goal, options: Options) -> list[CompiledProgram]:
    """Returns the programs that are cheapest for one run of each, unverified."""
    if options.unproven_variant:
        raise SettingError("unproven_variant", "it has no refresh, which a reusable program needs")
    graphs = list(map(with_scans_unrolled, graphs))
    for graph in graphs:
        check_graph(graph)
        check_assumptions(graph)
    ranges, pins = list(map(ranges_of, graphs)), options.pins
    old, old_ports = (pins.old.ring, pins.old_ports) if pins and pins.old else (None, None)
    peers = [(name, declared) for graph in graphs for name, declared in graph.inputs.items() if declared.secret]
    peers += [(name, port.declared) for name, port in old_ports.inputs.items()] if old_ports else []
    proposals, refusals = [], list[NoSolutionError]()
    for forms in _agreed_forms(graphs, ranges, options):
        for adder in (
            [options.adder] if options.adder else ADDERS if any(each.in_bits for each in forms) else ["ripple"]
        ):
            lowering = partial(_lowered, graphs, ranges, forms, adder, peers)
            try:
                proposals.append(proposed(lowering, old.slots if old else largest_ring(forms[0])))
            except NoSolutionError as error:
                refusals.append(error)
    if old_ports:
        proposals = [each for each in proposals if all(_takes(it.lowered, old_ports) for it in each.circuits)]
    search = RefreshSearch(goal, options.public_key, inf, Effort(), old)
    search.run(proposals)
    if not search.best:
        names = ", ".join(graph.name for graph in graphs)
        problem = search.obstacle() or "no one layout of the values in slots fits all the functions"
        raise (
            refusals[0]
            if refusals and not proposals
            else NoSolutionError(f"{names} cannot be compiled to reusable BGV: {problem}")
        )
    made, parameters = search.best
    rotations = {step.operand for each in made for step in each.computation.steps if step.kind == "rotate"}
    reuse = Reuse(noise={}, selects=False, rotations=tuple(sorted(rotations)))
    return [program_of(graph, goal, each, parameters, reuse) for graph, each in zip(graphs, made, strict=True)]


def _agreed_forms(graphs: Sequence[Graph], ranges: Sequence[Ranges], options: Options) -> Iterator[list[Forms]]:
    """Yields forms for all the graphs with whole inputs and one modulus, if there are such, and then with bits."""
    pairs = list(zip(graphs, ranges, strict=True))
    whole = [next(proposed_forms(*pair, ("polynomials",))) for pair in pairs]
    moduli = {forms.modulus for forms in whole} - {None}
    in_bits = any(forms.in_bits & graph.inputs.keys() for forms, graph in zip(whole, graphs, strict=True))
    if options.layout != "bits" and len(moduli) <= 1 and not in_bits:
        yield [replace(forms, modulus=next(iter(moduli), None)) for forms in whole]
    if options.layout == "bits" or not moduli:
        yield [next(proposed_forms(*pair, ("all-bits",))) for pair in pairs]


def _takes(lowered: Lowered, old: ProgramPorts) -> bool:
    """Whether a lowering's inputs have the same layout as the old inputs with the same declaration."""
    pairs = ((port, stored) for port in lowered.inputs.values() for stored in old.inputs.values())
    return not any(port.declared == stored.declared and other_layout(port, stored) for port, stored in pairs)


def _lowered(
    graphs: Sequence[Graph], ranges: Sequence[Ranges], forms: Sequence[Forms], adder: str, peers: Peers, slots: int
) -> list[Lowered]:
    each = zip(graphs, ranges, forms, strict=True)
    return [lower(*three, slots, "padded", adder, Effort(), levelled=False, peers=peers) for three in each]
