"""TFHE on LWE ciphertexts. Any rounding may fail, so a line's risk is that of the roundings which it causes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lathe.compiler.bgv.effort import Rival
from lathe.compiler.graph import Graph
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.demands import Demands, other_work
from lathe.compiler.schemes.protocol import Offer, ProgramAssessment, SetReport
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.assessment import Alternative, assess_jointly, failures_of, shares_of
from lathe.optimizer.conversions import BOUNDED_BITS
from lathe.optimizer.demand import Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import JointDemand
from lathe.optimizer.noise_models.failure import NEVER
from lathe.optimizer.point import Floats
from lathe.spelling import setting

if TYPE_CHECKING:
    from lathe.compiler.request import Request


class Tfhe:
    def candidates(self, graphs: Sequence[Graph], request: "Request", rival: Rival | None = None) -> Offer:
        try:
            return Offer(_compiled(graphs, request))
        except (InputError, NoSolutionError) as error:
            return Offer(refusal=error)

    def requirements(self, program: CompiledProgram) -> JointDemand:
        return program.joint_demand

    def solve(self, program: CompiledProgram, goal: Goal) -> Alternative | None:
        """Searches for one parameter set. It returns None for a program with several parts or with slots, whose
        operations depend on their parameters.
        """
        from lathe.optimizer.audit import best_parameters

        demand, *others = self.requirements(program).parts
        return None if others or demand.slots else best_parameters(program.parameter_sets[0], demand, goal)

    def assess(self, program: CompiledProgram, goal: Goal, by_line: bool = False) -> ProgramAssessment:
        joint, timed = self.requirements(program), replace(goal, cost_model="time")
        sizes = {"stored_key_bytes": program.keys.stored_bytes, "result_bytes": program.result_bytes()}
        figures = assess_jointly(program.parameter_sets, joint, goal)
        if (reuse := program.graph.reuse) and reuse.stored:  # The optimizer does not know of the key that stores.
            sizes["evaluation_key_bytes"] = program.keys.expanded_bytes
        risks = {name: getattr(figures, name) for name in ("log2_p_fail", "log2_p_fail_per_bootstrap")}
        risks = {name: min(each + _bounded_bits(program), 0.0) for name, each in risks.items()}
        return ProgramAssessment(
            **vars(figures) | sizes | risks,
            parameter_sets=list(_set_reports(program, joint, timed)),
            operation_seconds=list(_seconds(program, joint, timed)) if by_line else [],
            risks=dict(_risks(program, goal)) if by_line else {},
        )


def _compiled(graphs: Sequence[Graph], request: "Request") -> list[CompiledProgram]:
    from lathe.compiler.autotune import compile_graph, compile_reusable
    from lathe.compiler.autotune.sizes import check_expansion, size_of
    from lathe.compiler.tfhe.bit_layout import on_bits

    options = request.options
    in_the_ring = "glwe" in (options.send or {}).values()
    if options.batch > 1 and (
        options.layout or options.reusable or in_the_ring or size_of(graphs[0]).reads_a_secret_table
    ):
        graphs = [in_batch(graph, options.batch) for graph in graphs]  # Such ports cannot be shared out among cases.
        return _compiled(graphs, replace(request, options=replace(options, batch=1)))
    for graph in graphs if options.layout or options.reusable else ():
        check_expansion(
            graph,
            size_of(graph),
            f"with {setting('reusable', True) if options.reusable else setting('layout', 'bits')}",
        )
    if options.layout == "bits":
        split = [on_bits(with_scans_unrolled(graph)) for graph in graphs]
        programs = _compiled([each.graph for each in split], request.without_layout())
        return [each.joined(program) for each, program in zip(split, programs, strict=True)]
    arguments = request.goal, request.pattern, request.parameters, request.progress, request.options
    return compile_reusable(graphs, *arguments) if request.options.reusable else [compile_graph(graphs[0], *arguments)]


def _set_reports(program: CompiledProgram, joint: JointDemand, goal: Goal) -> Iterator[SetReport]:
    sets, graph = program.parameter_sets, program.graph
    rotations = [0] * len(sets)
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.RingOp):
            rotations[op.part] += op.blind_rotations(sets) * graph.times(position)
    checks, failures = failures_of(sets, joint, goal)
    by_part = np.split((failures + checks.log2_counts)[:, 0], np.cumsum([len(part.checks) for part in joint.parts]))
    by_part[0] = np.append(by_part[0], joint.slot_figures(sets, goal).log2_p_fail)
    for each, count, seconds, own in zip(sets, rotations, joint.costs(goal.costs, sets, goal), by_part, strict=False):
        yield SetReport(
            parameters=each,
            blind_rotations=count,
            predicted_seconds=seconds,
            log2_p_fail=_union(own + _bounded_bits(program)),
        )


def _risks(program: CompiledProgram, goal: Goal) -> Iterator[tuple[str, dict[str, Any]]]:
    sets = program.parameter_sets
    joint = Demands(program.graph, by_label=True).joint([each.circuit_bootstrap for each in sets])
    checks, failures = failures_of(sets, joint, goal)
    totals, places = (failures + checks.log2_counts)[:, 0], defaultdict(list)
    for place, check in enumerate(check for part in joint.parts for check in part.checks):
        places[check.label].append(place)
    for source, own in places.items():
        shares = shares_of(checks.weights[own[totals[own].argmax()]])
        loudest = max(shares, key=shares.__getitem__, default=None)
        yield (
            source,
            {
                "log2_p_fail": _union(totals[own] + _bounded_bits(program)),
                "noise_source": loudest,
                "noise_shares": shares,
            },
        )


def _bounded_bits(program: CompiledProgram) -> float:
    """Returns the bits to add to a log2 failure probability, since the search counts the errors of converted inputs as
    Gaussian.
    """
    return BOUNDED_BITS * bool(program.graph.converted)


def _union(log2_probabilities: Floats) -> float:
    return min(float(np.logaddexp2.reduce(log2_probabilities, initial=NEVER)), 0.0)


def _seconds(program: CompiledProgram, joint: JointDemand, goal: Goal) -> Iterator[float]:
    """Yields each operation's time. Time is linear in work, so a unit's price is what one more would add."""

    def total(demand: JointDemand) -> float:
        return sum(demand.costs(goal.costs, program.parameter_sets, goal))

    @cache
    def price(payer: object, unit: str | int) -> float:
        def more(work: Work, owner: object) -> Work:
            extra = Work({unit: 1}) if isinstance(unit, str) else Work(selections={unit: 1})
            return Work.total([work, extra]) if owner == payer else work

        parts = tuple(replace(part, work=more(part.work, number)) for number, part in enumerate(joint.parts))
        return total(JointDemand(parts, {key: more(work, key) for key, work in joint.crossings.items()})) - total(joint)

    graph = program.graph
    in_slots = dict(zip(graph.slots, joint.slot_figures(program.parameter_sets, goal).seconds, strict=True))
    for position, (op, (payer, work)) in enumerate(zip(graph.operations, other_work(graph), strict=True)):
        if isinstance(op, ops.Rotation) and not op.priced_apart:
            times = graph.times(position)
            work = Work.total([work, op.rounding.work(len(op.rows) * times, graph.calls(position), op.repeats * times)])
        units = *work.operations.items(), *work.selections.items()
        yield in_slots.get(position, 0) + sum(count * price(payer, unit) for unit, count in units)
