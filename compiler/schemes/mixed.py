"""Programs whose stages are in either scheme. A run fails if any stage or crossing does, and their times add up."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lathe.compiler.bgv.effort import Rival
from lathe.compiler.graph import Graph
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.operations import PackedOp
from lathe.compiler.program.parity import reaches
from lathe.compiler.schemes.protocol import CrossingReport, Offer, ProgramAssessment, Scheme
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer import conversions
from lathe.optimizer.assessment import Alternative
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import NEVER
from lathe.optimizer.verdict import problems, rated

if TYPE_CHECKING:
    from lathe.compiler.request import Request


class Mixed:
    def __init__(self, schemes: dict[str, Scheme]) -> None:
        self._schemes = schemes

    def candidates(self, graphs: Sequence[Graph], request: "Request", rival: Rival | None = None) -> Offer:
        from lathe.compiler.mixed.choice import cheapest_mixed

        try:
            found = cheapest_mixed(in_batch(graphs[0], request.options.batch), request, rival)
        except (InputError, NoSolutionError) as error:
            return Offer(refusal=error)
        return Offer([found] if found else [])

    def requirements(self, program: CompiledProgram) -> list[Any]:
        return [self._schemes[stage.scheme].requirements(stage) for stage in program.stages]

    def solve(self, program: CompiledProgram, goal: Goal) -> Alternative | None:
        """Returns None: parameters cannot be searched again, since each stage's operations are made for those of the
        others.
        """
        return None

    def assess(self, program: CompiledProgram, goal: Goal, by_line: bool = False) -> ProgramAssessment:
        """Combines the assessments of the stages and the crossings. Lines belong to the stages, so `by_line` adds
        nothing.
        """
        stages = [self._schemes[stage.scheme].assess(stage, goal) for stage in program.stages]
        crossings = [crossing_report(program, number, goal) for number in range(len(program.crossings))]
        rounded, converting = (
            [each.log2_p_fail for each in crossings],
            sum(each.predicted_seconds for each in crossings),
        )
        keys, riskiest = rated(problems(*program.sets)), max(stages, key=lambda each: each.log2_p_fail)
        crossing_keys = 8 * sum(program.keys.crossing_words)
        extra = {"time": converting, "key-size": crossing_keys}.get(goal.cost_model, 0)
        return ProgramAssessment(
            security_bits=min(key.security_bits for key in keys.values()),
            keys=keys,
            security_assumptions=tuple(dict.fromkeys(text for each in stages for text in each.security_assumptions)),
            log2_p_fail=min(float(np.logaddexp2.reduce([each.log2_p_fail for each in stages] + rounded)), 0.0),
            log2_p_fail_per_bootstrap=max([each.log2_p_fail_per_bootstrap for each in stages] + rounded),
            binding=riskiest.binding,
            noise_shares=riskiest.noise_shares,
            cost=sum(each.cost for each in stages) + extra,
            predicted_seconds=sum(each.predicted_seconds for each in stages) + converting,
            evaluation_key_bytes=sum(each.evaluation_key_bytes for each in stages) + crossing_keys,
            ciphertext_bytes=max(each.ciphertext_bytes for each in stages),
            stored_key_bytes=program.keys.stored_bytes,
            result_bytes=program.result_bytes(),
            parameter_sets=[found for each in stages for found in each.parameter_sets],
            crossings=crossings,
        )


def crossing_report(program: CompiledProgram, number: int, goal: Goal) -> CrossingReport:
    crossing, key = program.crossings[number], program.keys.crossings[number]
    source, target = program.stages[crossing.source], program.stages[crossing.target]
    result = source.graph.outputs[crossing.name]
    count, label = prod(result.port.shape), result.label
    if crossing.decryption:
        primes = key.plaintext_primes
        room = crossing.decryption.reach / 2 - (result.margin or 1) * max(primes)
        room *= reaches(target.graph, primes, crossing, crossing.decryption)
        failure = conversions.log2_rounding_failure(key.dimension, count * len(primes), room)
        words = len(crossing.decryption.diagonals) * min(target.graph.ring_size, key.dimension * key.rows)
        seconds = conversions.to_slots_seconds(words, len(primes), goal)
    else:
        secret, failure = target.keys.secrets[key.secret], NEVER
        seconds = conversions.to_lwe_seconds(source.graph.ring_size, secret.rank, secret.size, len(result.steps), goal)
        label = cast(PackedOp, source.graph.operations[result.steps[0]]).label
    return CrossingReport(
        source=source.graph.labels[label],
        stages=(crossing.source, crossing.target),
        to="slots" if crossing.decryption else "lwe",
        values=count,
        predicted_seconds=seconds,
        log2_p_fail=failure,
    )
