"""This benchmark compiles programs on tables of 100 to 100,000 rows, and divides each predicted time by the number of
rows. It shows whether the compiler's plans stay good as a program grows. The last column is the largest of those times
over the time at 100 rows. Nothing is run, so the figures are the same on every machine.
"""

from collections.abc import Iterator
from functools import partial

import lathe
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.goals import at_most, number, times
from benchmarks.runner.tables import Row
from benchmarks.workloads import applications

ROWS, MOST_GROWTH = (100, 1000, 10_000, 100_000), 1.2
MAKERS = {
    name: getattr(applications, name) for name in ("q6", "row_filter", "group_count", "similar", "similar_secret")
}
MAKERS["lut8"] = partial(applications.lookups, 8)


def measure(name: str, options: Options) -> Iterator[Row]:
    each = {count: lathe.compile(MAKERS[name](count)).report.predicted_seconds / count for count in ROWS}
    cells = {f"{count:,} rows": f"{number(seconds * 1e6)} µs" for count, seconds in each.items()}
    yield Row(
        {"Program": f"`{name}`", **cells, "Growth": at_most(max(each.values()) / each[ROWS[0]], MOST_GROWTH, times)}
    )


CASES = cases_of(measure, MAKERS)
