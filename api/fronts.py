"""The Pareto front of one lookup, with its arguments as people write them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Unpack

from lathe.bars import reporting
from lathe.display import Displayed, Section
from lathe.goals import goal_from
from lathe.optimization import query_from
from lathe.optimizer import curves
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.tables.sets import front_table
from lathe.progress import Progress
from lathe.settings import LookupSettings, spelled_out


class Front(Displayed, list[ParameterSet]):
    """Parameter sets, from the cheapest to that with the smallest keys."""

    def __init__(self, sets: Iterable[ParameterSet], goal: Goal) -> None:
        super().__init__(sets)
        self.goal = goal

    def sections(self) -> Iterator[Section]:
        yield front_table(self, self.goal.cost_model)


@spelled_out
def front(
    precision: int,
    norm: float = 1,
    *,
    pattern: str | None = None,
    message_modulus: int | None = None,
    tables: int | None = None,
    radices: Sequence[int] = (),
    circuit_bootstrap: str | None = None,
    batch: int = 1,
    progress: Progress | bool = True,
    **settings: Unpack[LookupSettings],
) -> Front:
    """Returns the Pareto front of cost against key size for one lookup, which is described as for `lathe.optimize`.

    The answer is a list of parameter sets, with the cheapest first. Each later one costs more and has smaller keys.
    """
    goal = goal_from(**settings)
    query = query_from(
        precision=precision,
        norm=norm,
        pattern=pattern,
        message_modulus=message_modulus,
        tables=tables,
        radices=radices,
        circuit_bootstrap=circuit_bootstrap,
        batch=batch,
    )
    with reporting("Tracing the front", progress):
        return Front(curves.front(query, goal), goal)
