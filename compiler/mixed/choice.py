"""Compiles the stages of each proposed cut, and keeps the cheapest mixed program.

Stages are compiled from the last, since each tells the ones before it how it wants its inputs: TFHE at which scale,
and BGV with how little noise.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf, log2

from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.bgv.choice import cheapest_bgv
from lathe.compiler.bgv.effort import Rival
from lathe.compiler.graph import Graph, Int
from lathe.compiler.mixed.cuts import LEAST_GAIN, proposed_cuts
from lathe.compiler.mixed.packed_ports import Arrival, PackedPorts
from lathe.compiler.mixed.stages import Passage, Stage, stages_of
from lathe.compiler.program.compiled import CompiledProgram, requirements_of
from lathe.compiler.program.crossings import Crossing, mixed_specification, scaled
from lathe.compiler.program.graph import LARGEST_RING, FheGraph
from lathe.compiler.request import Request
from lathe.compiler.scalar.scalarize import check_assumptions
from lathe.compiler.schemes import SCHEMES, scheme_of
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen.plan import Conversions
from lathe.errors import InputError, LatheError, NoSolutionError
from lathe.optimizer import conversions
from lathe.optimizer.verdict import oversizes

MOST_CUTS = 3
"""The most cuts that are compiled, unless a mixed program was asked for."""
USUAL_DIMENSION = 2048
"""A BGV stage is compiled for LWE secrets of this many coefficients, and again if its sources turn out to have more."""
USUAL_RINGS = (2**14, 2**15)
"""The largest ring that is tried first, without and with a way back to slots. A larger one seldom wins."""


def cheapest_mixed(graph: Graph, request: Request, rival: Rival | None) -> CompiledProgram | None:
    """Returns the cheapest program, unverified. With a `rival`, None means that none was found to beat it."""
    ranges, best, refusal = ranges_of(graph), None, None
    cost, seconds = (rival.cost, rival.seconds) if rival else (inf, inf)
    cuts = proposed_cuts(graph, ranges, insistent=rival is None)
    if rival and rival.seconds < inf:
        cuts = [cut for cut in cuts if cut.packed_seconds + cut.lwe_share * seconds < seconds / LEAST_GAIN]
    if cuts or not rival:
        check_assumptions(graph)  # A stage has only those that its outputs read.
    for cut in cuts[: MOST_CUTS if rival else None]:
        if best and (cut.packed_seconds >= seconds or cut.seconds > LEAST_GAIN * cuts[0].seconds):
            continue
        try:
            program = _Compilation(graph, request, *stages_of(graph, ranges, cut), rival and Rival(seconds, cost)).run()
        except (InputError, NoSolutionError) as error:
            refusal = refusal or error
            continue
        if program and (figures := scheme_of(program).assess(program, request.goal)).cost < cost:
            if problem := next(oversizes(figures.evaluation_key_bytes, figures.ciphertext_bytes, request.goal), None):
                refusal = refusal or NoSolutionError(f"no mixed program for {graph.name}: {problem}")
            elif len(program.sets) <= (request.goal.max_keys or inf):
                best, cost, seconds = program, figures.cost, figures.predicted_seconds
    if best or rival:
        return best
    raise refusal or _undivided(graph, bool(cuts))


def _undivided(graph: Graph, has_cuts: bool) -> LatheError:
    cause = "it would have too many parameter sets" if has_cuts else "no division of it gains from both BGV and TFHE"
    return NoSolutionError(f"no mixed program for {graph.name}: {cause}")


class _Compilation:
    def __init__(
        self, graph: Graph, request: Request, stages: list[Stage], passages: list[Passage], rival: Rival | None
    ) -> None:
        self._graph, self._request, self._stages, self._passages, self._rival = graph, request, stages, passages, rival
        self._returning = [each for each in passages if stages[each.target].is_packed]
        self._dimensions = {each.name: USUAL_DIMENSION for each in self._returning}
        self._share = request.goal.log2_p_fail - log2(len(stages) + len(self._returning)) - 1e-3
        """log2 of the failure probability that each stage, and each rounding to slots, may have."""
        self._programs: dict[int, CompiledProgram] = {}
        self._crossings = {
            each.name: Crossing(name=each.name, source=each.source, target=each.target) for each in passages
        }

    def run(self) -> CompiledProgram | None:
        left = self._rival.cost if self._rival else inf
        for number, stage in reversed(list(enumerate(self._stages))):
            if not (program := self._packed(number, left) if stage.is_packed else self._on_lwe(number)):
                return None
            if (left := left - scheme_of(program).assess(program, program.goal).cost) <= 0:
                return None
            if self._outgrows(program):
                return self.run()
            self._programs[number] = program
        return self._joined([self._programs[number] for number in range(len(self._stages))])

    def _outgrows(self, program: CompiledProgram) -> bool:
        """Whether a stage has a longer LWE secret than later stages were compiled for. If so, it records the new
        length.
        """
        secrets, dimensions = program.graph.output_secrets, program.keys.dimensions
        found = {name: dimensions[secrets[name]] for name in self._dimensions.keys() & secrets.keys()}
        longer = {name: 1 << (each - 1).bit_length() for name, each in found.items() if each > self._dimensions[name]}
        self._dimensions |= longer
        return bool(longer)

    def _rounding_bound(self, passage: Passage) -> float:
        size = self._stages[passage.target].graph.inputs[passage.name].size
        return conversions.rounding_bound(self._dimensions[passage.name], size, self._share)

    def _packed(self, number: int, cost: float) -> CompiledProgram | None:
        graph, request, arriving, leaving = self._stages[number].graph, self._request, {}, {}
        for each in self._passages:
            if each.target == number:
                reach = conversions.reach_for(self._rounding_bound(each))
                arriving[each.name] = Arrival(f"{each.name} secret", self._dimensions[each.name], reach, each.label)
            elif each.source == number:
                leaving[each.name] = scaled(self._programs[each.target].graph.inputs[each.name])
        secrets = {each.key: Int(0, 1, (each.dimension,)) for each in arriving.values()}
        graph, goal = changed(graph, inputs=graph.inputs | secrets), replace(request.goal, log2_p_fail=self._share)
        options, rival = replace(request.options, batch=1), self._rival and Rival(self._rival.seconds, cost)
        program, ports = None, PackedPorts(arriving, leaving, USUAL_RINGS[bool(arriving)])
        search = partial(cheapest_bgv, graph, goal, options, request.progress, rival)
        with suppress(NoSolutionError):
            program = search(ports)
        if not program and not (rival and arriving):
            program = search(replace(ports, largest_ring=LARGEST_RING))
        if not program:
            return None
        for name in arriving:
            self._crossings[name] = changed(self._crossings[name], decryption=ports.decryption(program.graph, name))
        return program

    def _on_lwe(self, number: int) -> CompiledProgram:
        request, margins = self._request, {}
        for each in (each for each in self._returning if each.source == number):
            room = conversions.reach_for(bound := self._rounding_bound(each)) / 2 - bound
            margins[each.name] = room / max(self._programs[each.target].ring.plaintext_primes)
        arriving = frozenset(each.name for each in self._passages if each.target == number)
        goal = replace(request.goal, log2_p_fail=self._share - conversions.BOUNDED_BITS * bool(arriving))
        options = replace(request.options, batch=1, show=None, conversions=Conversions(arriving, margins))
        offer = SCHEMES["tfhe"].candidates([self._stages[number].graph], replace(request, goal=goal, options=options))
        if offer.refusal:
            raise offer.refusal
        return offer.programs[0]

    def _joined(self, stages: list[CompiledProgram]) -> CompiledProgram:
        graph, crossings = self._graph, tuple(self._crossings.values())
        public = Graph(inputs={name: each for name, each in graph.inputs.items() if not each.secret}, outputs={})
        has_public_key = self._request.options.public_key
        return CompiledProgram(
            name=graph.name,
            inputs=graph.inputs,
            returns=graph.returns,
            requirements=requirements_of(self._request.goal),
            graph=FheGraph(inputs={}, public=public, operations=(), outputs={}, labels=(), public_key=has_public_key),
            keys=mixed_specification(stages, crossings),
            stages=tuple(stages),
            crossings=crossings,
            output_order=tuple(graph.outputs),
        )
