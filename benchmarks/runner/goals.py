"""Figures that are held to a goal. A goal for a time is a ratio to another time from the same run."""

from collections.abc import Callable
from dataclasses import dataclass

MISSED = "**missed**"
Format = Callable[[float], str]


def number(value: float) -> str:
    """Writes three significant digits, or the whole number if that is longer."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def times(ratio: float) -> str:
    return f"{number(ratio)}×"


@dataclass(frozen=True)
class Figure:
    """A cell of a table, which shows a value beside its goal."""

    text: str
    met: bool = True

    def __str__(self) -> str:
        return self.text


def at_least(value: float, goal: float | None, form: Format = times) -> Figure:
    return Figure(form(value)) if goal is None else _judged(form(value), f"goal {form(goal)}", value >= goal)


def at_most(value: float, limit: float | None, form: Format = number) -> Figure:
    return Figure(form(value)) if limit is None else _judged(form(value), f"limit {form(limit)}", value <= limit)


def within_errors(value: float, error: float, low: float, high: float, digits: int = 2) -> Figure:
    """Holds an estimate to a range. It misses only if it is more than four standard errors outside."""
    text, met = f"{value:.{digits}f} ± {error:.{digits}f}", bool(low - 4 * error <= value <= high + 4 * error)
    return Figure(text if met else f"{text} ({MISSED})", met)


def _judged(value: str, bound: str, met: bool) -> Figure:
    return Figure(f"{value} ({bound})" if met else f"{value} ({bound}, {MISSED})", bool(met))
