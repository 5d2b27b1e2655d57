"""The protocol through which the rest of the compiler uses a scheme, and the types that its methods return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from lathe.compiler.bgv.effort import Rival
from lathe.compiler.graph import Graph
from lathe.compiler.program.compiled import CompiledProgram
from lathe.errors import LatheError
from lathe.optimizer.assessment import Alternative, Assessment
from lathe.optimizer.goal import Goal
from lathe.optimizer.verdict import AnyParameters, Frozen

if TYPE_CHECKING:
    from lathe.compiler.request import Request


class Offer(NamedTuple):
    """The cheapest program that a scheme found for each source, or why it found none."""

    programs: Sequence[CompiledProgram] = ()
    refusal: LatheError | None = None
    """Why it found no program. It is None, with no program, if a bounded search gave up."""


class SetReport(Frozen):
    """One parameter set, and its share of the program."""

    parameters: AnyParameters
    blind_rotations: int
    predicted_seconds: float
    """The time of its operations, and of the key switches that lead to it."""
    log2_p_fail: float
    """The probability that any rounding under its keys fails."""


class CrossingReport(Frozen):
    """A value that is converted between two stages of a mixed program."""

    source: str
    """The place in the source that makes it."""
    stages: tuple[int, int]
    to: Literal["lwe", "slots"]
    values: int
    """The number of values that cross. Each is a bit if they go to slots."""
    predicted_seconds: float
    log2_p_fail: float
    """The probability that it fails. This and the time leave out the operations and the noise that the stages have for
    it.
    """


class ProgramAssessment(Assessment):
    """What a program achieves, derived from its operations and its parameters."""

    parameter_sets: list[SetReport]
    crossings: list[CrossingReport] = []  # noqa: RUF012
    operation_seconds: list[float] = []  # noqa: RUF012  (pydantic copies it)
    risks: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    """For each place in the source, the fields of an explanation's `Line` that say how near it is to failing."""


class Scheme(Protocol):
    def candidates(self, graphs: Sequence[Graph], request: "Request", rival: Rival | None = None) -> Offer:
        """Lowers the sources in each way that may win, and prices those. With a `rival`, it may give up early."""

    def requirements(self, program: CompiledProgram) -> Any:
        """Returns what the program's operations ask of its parameters, in the terms of this scheme's optimizer."""

    def solve(self, program: CompiledProgram, goal: Goal) -> Alternative | None:
        """Searches for the cheapest parameters that meet those requirements and the goal."""

    def assess(self, program: CompiledProgram, goal: Goal, by_line: bool = False) -> ProgramAssessment:
        """Derives security, failure probability and cost. `by_line` adds `operation_seconds` and `risks`."""
