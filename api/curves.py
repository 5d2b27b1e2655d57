"""Curves of cost against precision or batch, with their arguments as people write them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Unpack

from lathe.errors import InputError, NoSolutionError, SettingError, blaming
from lathe.goals import goal_from
from lathe.optimization import query_from
from lathe.optimizer.atomic_patterns import SLOTS, offered_for, pattern_named
from lathe.optimizer.curves import CurvePoint, compare
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import MOST_BITS, refuse_wide_table
from lathe.optimizer.quantities import bound, log2_probability
from lathe.optimizer.query import find, may_share
from lathe.settings import LookupSettings, refuse_others
from lathe.spelling import command, setting

PRECISIONS, NORMS, SWEEP_NORMS = f"1..{MOST_BITS}", (1, 16, 256, 4096), (16,)
MOST_VALUES = 9
BATCH_PRECISIONS = (4, 8)


@dataclass(frozen=True)
class Curves:
    points: list[CurvePoint]
    patterns: Sequence[str]
    goal: Goal
    swept: bool
    by_batch: bool = False

    def picture(self, kind: str) -> bytes:
        from lathe import plots

        figure = plots.batch_figure if self.by_batch else plots.sweep_figure if self.swept else plots.curves_figure
        return plots.render(figure(self.points, self.goal), kind)


def curve(
    precision: int | str = PRECISIONS,
    norm: float | Sequence[float] = (),
    *,
    pattern: str | Sequence[str] = (),
    sweep_p_fail: Sequence[float | str] = (),
    sweep_batch: Sequence[int] = (),
    tables: int | None = None,
    batch: int = 1,
    **settings: Unpack[LookupSettings],
) -> list[CurvePoint]:
    """The least cost of a lookup with each `pattern`, at each `precision` in a range such as "1..12", and each `norm`.

    By default, they are all the patterns that apply, and four norms. `sweep_p_fail` gives a curve for each of some
    failure probabilities. `sweep_batch` sets cost against some batches, by default at 4 and 8 bits and norm 16.
    Where a pattern has no parameters, there is no point.

    >>> [point.precision for point in curve("2..4", 5, pattern="ks-pbs")]
    [2, 3, 4]
    """
    refuse_others(settings, LookupSettings)
    lists = _listed(norm), _listed(pattern), _listed(sweep_p_fail)
    return trace(str(precision), *lists, tables, batch, sweep_batch=_listed(sweep_batch), **settings).points


def _listed(values: Any) -> list[Any]:
    return [*values] if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def trace(
    precision: str = PRECISIONS,
    norm: Sequence[float | str] = (),
    pattern: Sequence[str] = (),
    sweep_p_fail: Sequence[float | str] = (),
    tables: int | None = None,
    batch: int = 1,
    *,
    sweep_batch: Sequence[int | str] = (),
    progress: Callable[[float, float], None] = lambda done, total: None,
    **settings: Unpack[LookupSettings],
) -> Curves:
    """The optimum of each pattern, at each precision, norm, batch and failure probability."""
    goal = goal_from(**settings)
    for name, values in (("norm", norm), ("sweep_p_fail", sweep_p_fail), ("sweep_batch", sweep_batch)):
        if len(values) > MOST_VALUES:
            raise SettingError(name, f"a curve takes at most {MOST_VALUES} values, not {len(values)}")
    with blaming("sweep_p_fail"):
        if sweep_p_fail and (fixed := [name for name in ("p_fail", "p_fail_per_bootstrap") if settings.get(name)]):
            raise InputError(f"it sets the failure probability; leave out {setting(fixed[0])}")
        goals = [replace(goal, log2_p_fail=p) for p in dict.fromkeys(map(log2_probability, sweep_p_fail))] or [goal]
    offered = [name for name, each in offered_for(goal).items() if each.least_tables <= max(tables or 1, 1)]
    precisions = BATCH_PRECISIONS if sweep_batch and precision == PRECISIONS else _precisions(precision)
    if sweep_batch and (sweep_p_fail or batch != 1):
        raise SettingError("sweep_batch", f"leave out {setting('sweep_p_fail' if sweep_p_fail else 'batch')}")
    if sweep_batch and len(precisions) > MOST_VALUES:
        raise SettingError("precision", f"each has a panel against the batch, so it takes at most {MOST_VALUES}")
    asked = [
        query_from(precision=bits, norm=v, tables=tables, batch=count)
        for v in norm or (SWEEP_NORMS if sweep_p_fail or sweep_batch else NORMS)
        for bits in precisions
        for count in sweep_batch or [batch]
    ]
    offered += [SLOTS.name] * any(may_share(query, goal) for query in asked)
    with blaming("pattern"):
        patterns = list(dict.fromkeys(pattern_named(name, goal.target).name for name in pattern)) or offered
    cases, points = list(product(goals, dict.fromkeys(asked))), []
    for done, (each, query) in enumerate(cases):
        points += compare((find(replace(query, pattern=name), each) for name in patterns), each, query.batch)
        progress(done + 1, len(cases))
    if not points:
        raise NoSolutionError(f"no point of these curves has parameters; {command('optimize')} says why for any one")
    return Curves(points, patterns, goal, bool(sweep_p_fail), bool(sweep_batch))


@blaming("precision")
def _precisions(text: str) -> range:
    _, low, high = bound("precision", text)
    high = max(low, MOST_BITS) if text.rstrip().endswith("..") else high
    return range(1 if text.lstrip().startswith("..") else low, max(refuse_wide_table(high), 1) + 1)
