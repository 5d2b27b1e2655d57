"""The scheme of BGV on packed ciphertexts.

Only decryption and refreshes can fail, so a line's risk is given as the bits that its noise leaves spare.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lathe.compiler.bgv.effort import Rival
from lathe.compiler.graph import Graph
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.operations import PackedOp
from lathe.compiler.schemes.protocol import Offer, ProgramAssessment, SetReport
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.assessment import Alternative
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.steps import Computation
from lathe.optimizer.goal import Goal

if TYPE_CHECKING:
    from lathe.compiler.request import Request


class Bgv:
    def candidates(self, graphs: Sequence[Graph], request: "Request", rival: Rival | None = None) -> Offer:
        from lathe.compiler.bgv.choice import cheapest_bgv
        from lathe.compiler.bgv.reusable import reusable_bgv

        try:
            if request.options.reusable:
                batched = [in_batch(graph, request.options.batch) for graph in graphs]
                return Offer(reusable_bgv(batched, request.goal, request.options))
            graph = in_batch(graphs[0], request.options.batch)
            found = cheapest_bgv(graph, request.goal, request.options, request.progress, rival)
        except (InputError, NoSolutionError) as error:
            return Offer(refusal=error)
        return Offer([found] if found else [])

    def requirements(self, program: CompiledProgram) -> Computation:
        return program.graph.computation

    def solve(self, program: CompiledProgram, goal: Goal) -> Alternative | None:
        """Searches for cheaper parameters in the same ring, since the slots depend on the ring."""
        from lathe.optimizer.bgv.search import cheapest

        computation = self.requirements(program)
        if computation.variant == "standard" and (found := cheapest(computation, goal)):
            return Alternative(parameters=found, **vars(assess(found, computation, goal)))
        return None

    def assess(self, program: CompiledProgram, goal: Goal, by_line: bool = False) -> ProgramAssessment:
        graph, figures = program.graph, assess(program.ring, self.requirements(program), goal)
        spare: dict[str, list[float]] = {}
        for op, bits in zip(graph.operations, figures.step_spare_bits, strict=True) if by_line else ():
            assert isinstance(op, PackedOp)
            spare.setdefault(graph.labels[op.label], []).append(bits)
        return ProgramAssessment(
            **vars(figures) | {"stored_key_bytes": program.keys.stored_bytes, "result_bytes": program.result_bytes()},
            parameter_sets=[SetReport(parameters=program.ring, blind_rotations=0, **vars(figures))],
            operation_seconds=list(figures.step_seconds),
            risks={source: {"spare_bits": min(bits)} for source, bits in spare.items()},
        )
