"""Times the optimizer against its goals. Prints the table of docs/benchmarks.md.

    python benchmarks/optimizer.py [--cpu-time]

No answer is cached, and each query is asked once. Exits with status 1 if a goal is missed.
"""

import argparse
import platform
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from lathe.errors import NoSolutionError
from lathe.goals import goal_from
from lathe.optimization import optimize
from lathe.optimizer.atomic_patterns import PATTERNS
from lathe.optimizer.query import Query, find

NORMS, BITS = (1, 16, 256, 4096), range(1, 25)
QUERY_SECONDS, CURVE_SECONDS, ALL_SECONDS = 0.05, 1.0, 10.0


def refused(bits: int, pattern: str) -> None:
    with suppress(NoSolutionError):
        optimize(bits, 16, pattern=pattern)


def main(clock: Callable[[], float]) -> bool:
    def seconds(work: Callable[[], object]) -> float:
        start = clock()
        work()
        return clock() - start

    first, goal = seconds(partial(optimize, 4, 5)), goal_from()
    curves = [
        [seconds(partial(find, Query(bits, norm, pattern), goal)) for bits in BITS]
        for pattern in PATTERNS
        for norm in NORMS
    ]
    free = [seconds(partial(optimize, bits, norm)) for norm in NORMS for bits in BITS]
    rows = [
        ("The first query, which builds the tables", [first], None),
        ("A query with a pattern", [point for curve in curves for point in curve], QUERY_SECONDS),
        ("A query over all patterns", free, QUERY_SECONDS),
        ("A refusal, with its advice", [seconds(partial(refused, bits, "ks-pbs")) for bits in range(13, 25)], None),
        ("One curve, 1 to 24 bits", [sum(curve) for curve in curves], CURVE_SECONDS),
        (f"All curves: {len(PATTERNS)} patterns, {len(NORMS)} norms", [sum(map(sum, curves))], ALL_SECONDS),
    ]
    print(f"{platform.machine()}, Python {platform.python_version()}, {clock.__name__}\n")
    print("| Work | Runs | Median | Slowest | Goal |\n|---|---|---|---|---|")
    for name, times, limit in rows:
        cells = (f"{value * 1e3:,.0f} ms" if value else "" for value in (statistics.median(times), max(times), limit))
        print(f"| {name} | {len(times)} | {' | '.join(cells)} |")
    return all(limit is None or max(times) < limit for _, times, limit in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cpu-time", action="store_true", help="count this thread's time, on a busy machine")
    sys.exit(not main(time.thread_time if parser.parse_args().cpu_time else time.perf_counter))
