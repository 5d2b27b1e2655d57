"""This tool runs Lathe's optimizer under the settings of Bergerat et al., and prints the first three tables of
[Lathe beside the paper](reference/paper.md). It fails if a set from the paper's Tables 1 and 2 is cheaper than Lathe's
optimum.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf, log2

from benchmarks.runner.cases import Options
from benchmarks.runner.tables import Row
from lathe.datasets.published import published_sets
from lathe.optimizer.assessment import assess
from lathe.optimizer.cost_models import CostModel, OperationCount
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.point import Number, Point
from lathe.optimizer.query import Query, demand_of, find
from lathe.optimizer.search import cheapest
from lathe.optimizer.targets import PAPER

NORMS = (1, 4, 16, 256, 1024, 16384)
BITS = range(1, 25)
GOAL = Goal(log2_p_fail=-35, cost_model="operations", target=PAPER)
HIGHEST = {"ks-free": 7, "pbs-ks": 8, "lmp": 10, "ks-pbs": 11, "tree/2": 16, "tree/3": 21, "wop/2": 24, "wop/4": 24}
WOPS = ("wop/1", "wop/2", "wop/4")


@dataclass(frozen=True)
class PlainPackingCount(OperationCount):
    """Packs a table with a key switch for each of its boxes, in place of the base-aware one."""

    def ring_prices(self, x: Point) -> dict[str, Number]:
        return super().ring_prices(x) | {"pack": 2 * x.boxes * x.k * x.N * x.pack.level * (x.k + 1) * x.N}


class PlainPackingGoal(Goal):
    @property
    def costs(self) -> CostModel:
        return PlainPackingCount()


@cache
def optimum(line: str, bits: int, norm: int, goal: Goal) -> ParameterSet | None:
    """A line is a pattern, with its number of blocks after a slash."""
    pattern, _, blocks = line.partition("/")
    bounds = (*goal.bounds, ("blocks", int(blocks), int(blocks))) if blocks else goal.bounds
    query = Query(bits, norm, pattern, circuit_bootstrap="classic" if pattern == "wop" else None)
    return find(query, replace(goal, bounds=bounds))


def cost(lines: str | Sequence[str], bits: int, norm: int, goal: Goal = GOAL) -> float:
    found = (optimum(line, bits, norm, goal) for line in ([lines] if isinstance(lines, str) else lines))
    return min((each.cost or inf for each in found if each), default=inf)


def highest(line: str, norm: int, goal: Goal = GOAL) -> int:
    return next(bits for bits in reversed(BITS) if cost(line, bits, norm, goal) < inf)


def overtakes(lines: str | Sequence[str], rivals: str | Sequence[str], norm: int, goal: Goal = GOAL) -> int:
    """Returns the least precision from which the rivals are never cheaper."""
    return 1 + max(bits for bits in BITS if cost(rivals, bits, norm, goal) < cost(lines, bits, norm, goal))


def ratio(line: str, bits: int, other: str, other_bits: int, norm: int) -> str:
    costs = cost(line, bits, norm), cost(other, other_bits, norm)
    return "none" if inf in costs else f"2^{log2(costs[0] / costs[1]):.1f}"


def gigabytes(line: str, norm: int) -> str:
    found = optimum(line, 18, norm, GOAL)
    return f"{(found.evaluation_key_bytes or 0) / 1e9:.2f}" if found else "none"


def ordered(norm: int) -> str:
    costs = ([cost(line, bits, norm) for line in ("ks-pbs", "pbs-ks", "ks-free")] for bits in BITS)
    return ", ".join(f"not at {bits}" for bits, row in zip(BITS, costs, strict=True) if row != sorted(row)) or "yes"


def by_norm(subject: str, claims: Iterable[tuple[str, object, Callable[[int], object]]]) -> Iterator[Row]:
    for label, paper, measure in claims:
        yield Row({subject: label, "Paper": paper} | {f"ν = {norm}": measure(norm) for norm in NORMS})


def highest_precisions(options: Options) -> Iterator[Row]:
    def row(line: str, goal: Goal = GOAL, remark: str = "") -> tuple[str, object, Callable[[int], object]]:
        return f"`{line}`{remark}", HIGHEST[line], lambda norm: highest(line, norm, goal)

    smaller_n = replace(GOAL, bounds=(("lwe_dimension", 0, 1200),))
    smaller_size = replace(GOAL, bounds=(("polynomial_size", 0, 2**17),))
    probes = [row(line, smaller_n, ", n ≤ 1200") for line in ("pbs-ks", "ks-pbs")]
    probes += [row(line, smaller_size, ", N ≤ 2^17") for line in ("lmp", "ks-pbs")]
    return by_norm("Highest precision", [*map(row, HIGHEST), *probes])


def crossovers(options: Options) -> Iterator[Row]:
    plain, trees = PlainPackingGoal(**vars(GOAL)), ("ks-pbs", "tree/2", "tree/3")
    rows: list[tuple[str, object, Callable[[int], object]]] = [
        ("§3.3: `tree/2` beats `ks-pbs` from", 6, lambda v: overtakes("tree/2", "ks-pbs", v)),
        ("§3.3: `tree/3` beats both from", 10, lambda v: overtakes("tree/3", trees, v)),
        ("the same, with plain packing", 10, lambda v: overtakes("tree/3", trees, v, plain)),
        ("§3.3: `tree/3` at 21 bits over `ks-pbs` at 1", "over 2^20", lambda v: ratio("tree/3", 21, "ks-pbs", 1, v)),
        ("§4.2.3: `wop/1` beats `ks-pbs` from", 10, lambda v: overtakes("wop/1", "ks-pbs", v)),
        ("§4.2.3: `wop` beats `ks-pbs` and `tree` from", "10 or 11", lambda v: overtakes(WOPS, trees, v)),
        ("the same, with plain packing", "10 or 11", lambda v: overtakes(WOPS, trees, v, plain)),
        ("§4.2.3: `wop/4` at 24 bits over `ks-pbs` at 1", "2^10", lambda v: ratio("wop/4", 24, "ks-pbs", 1, v)),
        ("§4.2.3: `tree/3` over `wop/2`, at 18 bits", "2^7", lambda v: ratio("tree/3", 18, "wop/2", 18, v)),
        ("§4.2.3: GB of keys for `tree/3` at 18 bits", 1.65, lambda v: gigabytes("tree/3", v)),
        ("§4.2.3: GB of keys for `wop/2` at 18 bits", 0.926, lambda v: gigabytes("wop/2", v)),
        ("§4.2.4: `wop/1` beats `lmp` from", "no figure", lambda v: overtakes("wop/1", "lmp", v)),
        ("§5.4: `ks-pbs` ≤ `pbs-ks` ≤ `ks-free`", "yes", ordered),
    ]
    return by_norm("Claim", rows)


def sets(options: Options) -> Iterator[Row]:
    """Prices each set of Tables 1 and 2 under Lathe's model of the paper."""
    goal = replace(GOAL, log2_p_fail=-13.9)
    for index in range(1, 13):
        theirs = ParameterSet(**published_sets()[f"bergerat-{index}"].parameter_set)
        # Empty carry bits above those that are extracted multiply the noise as a larger norm would.
        carry_bits = theirs.precision - (max(theirs.blocks) - 1).bit_length()
        demand = demand_of(theirs.model_copy(update={"norm": theirs.norm * 2**carry_bits}))
        figures, found = assess(theirs.parameters, demand, goal), cheapest([demand], goal)
        ours = found.cost if found else inf
        cells = {
            "Set": index,
            "Pattern": f"`{theirs.pattern}`",
            "Its failure": f"2^{figures.log2_p_fail:.2f}",
            "Per bootstrap": f"2^{figures.log2_p_fail_per_bootstrap:.2f}",
            "Its cost (10^6)": f"{figures.cost / 1e6:,.1f}",
            "Lathe's optimum": f"{ours / 1e6:,.1f}",
            "Ratio": f"{ours / figures.cost:.3f}",
        }
        yield Row(cells, ours <= figures.cost * (1 + 1e-9))


CASES = {"precisions": highest_precisions, "crossovers": crossovers, "sets": sets}
