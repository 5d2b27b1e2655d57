"""Curves of cost against precision, with their arguments as people write them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Unpack

from lathe.optimization import goal_from, query_from
from lathe.optimizer.atomic_patterns import PATTERNS
from lathe.optimizer.curves import CurvePoint, compare
from lathe.optimizer.errors import InputError, NoSolutionError
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import MOST_BITS, refuse_wide_table
from lathe.optimizer.quantities import bound, log2_probability
from lathe.optimizer.query import find
from lathe.settings import GoalSettings

PRECISIONS, NORMS, SWEEP_NORMS = f"1..{MOST_BITS}", (1, 16, 256, 4096), (16,)
MOST_VALUES = 9


@dataclass(frozen=True)
class Curves:
    points: list[CurvePoint]
    patterns: Sequence[str]
    goal: Goal
    swept: bool

    def picture(self, kind: str) -> bytes:
        from lathe import plots

        return plots.render((plots.sweep_figure if self.swept else plots.curves_figure)(self.points, self.goal), kind)


def trace(
    precision: str = PRECISIONS,
    norm: Sequence[float | str] = (),
    pattern: Sequence[str] = (),
    sweep_p_fail: Sequence[str] = (),
    tables: int | None = None,
    batch: int = 1,
    *,
    progress: Callable[[float, float], None],
    **settings: Unpack[GoalSettings],
) -> Curves:
    """The optimum of each pattern, at each precision, norm and failure probability."""
    goal = goal_from(**settings)
    if (count := max(len(norm), len(sweep_p_fail))) > MOST_VALUES:
        raise InputError(f"a curve takes at most {MOST_VALUES} norms or failure probabilities, not {count}")
    if sweep_p_fail and ("p_fail" in settings or "p_fail_per_bootstrap" in settings):
        raise InputError("--sweep-p-fail sets the failure probability; leave out --p-fail and --p-fail-per-bootstrap")
    goals = [replace(goal, log2_p_fail=p) for p in dict.fromkeys(map(log2_probability, sweep_p_fail))] or [goal]
    offered = [name for name in goal.target.patterns or PATTERNS if PATTERNS[name].least_tables <= max(tables or 1, 1)]
    patterns = list(dict.fromkeys(pattern)) or offered
    asked = (
        query_from(precision=bits, norm=v, tables=tables, batch=batch)
        for v in norm or (SWEEP_NORMS if sweep_p_fail else NORMS)
        for bits in precisions(precision)
    )
    cases, points = list(product(goals, dict.fromkeys(asked))), []
    for done, (each, query) in enumerate(cases):
        points += compare((find(replace(query, pattern=name), each) for name in patterns), each)
        progress(done + 1, len(cases))
    if not points:
        raise NoSolutionError("no point of these curves has parameters; `lathe optimize` says why for any one of them")
    return Curves(points, patterns, goal, bool(sweep_p_fail))


def precisions(text: str) -> range:
    _, low, high = bound("precision", text)
    high = max(low, MOST_BITS) if text.rstrip().endswith("..") else high
    return range(1 if text.lstrip().startswith("..") else low, max(refuse_wide_table(high), 1) + 1)
