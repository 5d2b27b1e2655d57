"""Curves of cost against precision or batch, with their arguments as people write them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Unpack

from lathe.bars import reporting
from lathe.display import Displayed, Section, Table
from lathe.errors import InputError, NoSolutionError, SettingError, blaming, require
from lathe.goals import goal_from
from lathe.optimization import query_from
from lathe.optimizer.atomic_patterns import SLOTS, offered_for, pattern_named
from lathe.optimizer.curves import CurvePoint, compare
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import MOST_BITS, refuse_wide_table
from lathe.optimizer.quantities import bound, failure_exponent, format_cost, log2_probability
from lathe.optimizer.query import find, may_share
from lathe.progress import Progress, ignored
from lathe.settings import LookupSettings, spelled_out
from lathe.spelling import command, setting

PRECISIONS, NORMS, SWEEP_NORMS = f"1..{MOST_BITS}", (1, 16, 256, 4096), (16,)
MOST_VALUES = 9
BATCH_PRECISIONS = (4, 8)


class Curves(Displayed, list[CurvePoint]):
    """The list of points that `lathe.curve` returns. It prints as tables, and `lathe.plot` draws it."""

    def __init__(
        self, points: Iterable[CurvePoint], patterns: Sequence[str], goal: Goal, swept: bool, by_batch: bool
    ) -> None:
        super().__init__(points)
        self.patterns, self.goal, self.swept, self.by_batch = patterns, goal, swept, by_batch

    def sections(self) -> Iterator[Section]:
        panels: dict[tuple[str, float, float], dict[int, dict[str, str]]] = {}
        for point in self:
            bits, place = (f" for {point.precision} bits", point.batch) if self.by_batch else ("", point.precision)
            row = panels.setdefault((bits, point.norm, point.target_log2_p_fail), {}).setdefault(place, {})
            row[point.pattern] = format_cost(point.cost, self.goal.cost_model) + " *" * point.winner
        for (bits, norm, log2_p_fail), rows in panels.items():
            exponent = failure_exponent(log2_p_fail)
            title = (
                f"{self.goal.cost_model.capitalize()}{bits} at norm {norm:g} and failure probability 2^{exponent:g} (* "
                "marks the cheapest pattern)"
            )
            cells = [(place, *(row.get(name, "-") for name in self.patterns)) for place, row in rows.items()]
            yield Table(title, cells, ("batch" if self.by_batch else "bits", *self.patterns))


@spelled_out
def curve(
    precision: int | str | Iterable[int] = PRECISIONS,
    norm: float | Iterable[float | str] = (),
    *,
    pattern: str | Iterable[str] = (),
    sweep_p_fail: Iterable[float | str] = (),
    sweep_batch: Iterable[int | str] = (),
    tables: int | None = None,
    batch: int = 1,
    progress: Progress | bool = True,
    **settings: Unpack[LookupSettings],
) -> Curves:
    """Returns the least cost of a lookup for each `pattern`, `precision` and `norm`, as a list of points.

    `precision` is a number, a list, a `range`, or text such as "1..12". `lathe.plot` draws the result.
    By default it compares all the patterns that apply, at four norms. A point with no parameters is left out.

    `sweep_p_fail` gives a curve for each of those failure probabilities. `sweep_batch` gives the cost at each of those
    batch sizes, by default at 4 and 8 bits and norm 16.

    >>> [point.precision for point in curve("2..4", 5, pattern="ks-pbs")]
    [2, 3, 4]
    """
    norm, pattern, sweep_p_fail, sweep_batch = map(_listed, (norm, pattern, sweep_p_fail, sweep_batch))
    goal = goal_from(**settings)
    for name, values in (("norm", norm), ("sweep_p_fail", sweep_p_fail), ("sweep_batch", sweep_batch)):
        if len(values) > MOST_VALUES:
            raise SettingError(name, f"a curve takes at most {MOST_VALUES} values, not {len(values)}")
    with blaming("sweep_p_fail"):
        if sweep_p_fail and (fixed := [name for name in ("p_fail", "p_fail_per_bootstrap") if settings.get(name)]):
            raise InputError(f"it already sets the failure probability; leave out {setting(fixed[0])}")
        goals = [replace(goal, log2_p_fail=p) for p in dict.fromkeys(map(log2_probability, sweep_p_fail))] or [goal]
    offered = [name for name, each in offered_for(goal).items() if each.least_tables <= max(tables or 1, 1)]
    precisions = BATCH_PRECISIONS if sweep_batch and str(precision) == PRECISIONS else _precisions(precision)
    if sweep_batch and (sweep_p_fail or batch != 1):
        raise SettingError(
            "sweep_batch", f"it cannot be combined with {setting('sweep_p_fail' if sweep_p_fail else 'batch')}"
        )
    if sweep_batch and len(precisions) > MOST_VALUES:
        raise SettingError(
            "precision", f"a sweep of batches draws a panel for each precision, so give at most {MOST_VALUES}"
        )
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
    with reporting("Optimizing", progress) as advance:
        for done, (each, query) in enumerate(cases):
            points += compare((find(replace(query, pattern=name), each) for name in patterns), each, query.batch)
            (advance or ignored)(done + 1, len(cases))
    if not points:
        raise NoSolutionError(
            f"no parameters meet the goal at any point of these curves; {command('optimize')} gives the reason for a "
            "single point"
        )
    return Curves(points, patterns, goal, bool(sweep_p_fail), bool(sweep_batch))


def _listed(values: Any) -> list[Any]:
    return [*values] if isinstance(values, Iterable) and not isinstance(values, str) else [values]


@blaming("precision")
def _precisions(given: object) -> list[int]:
    """
    >>> _precisions("..2,8"), _precisions(range(4, 9, 2)), _precisions([5, "23.."])
    ([1, 2, 8], [4, 6, 8], [5, 23, 24])
    """
    found = set[int]()
    for text in (text.strip() for each in _listed(given) for text in str(each).split(",")):
        _, low, high = bound("precision", text)
        high = max(low, MOST_BITS) if text.endswith("..") else high
        found.update(range(1 if text.startswith("..") else low, max(refuse_wide_table(high), 1) + 1))
    require(found, "it is empty")
    return sorted(found)
