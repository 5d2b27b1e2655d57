"""Finds the mappings of a circuit that are worth pricing in full, and estimates what each costs."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from math import ceil, inf, log2

from lathe.compiler.frontends.circuits import Logic
from lathe.compiler.tfhe.mapping._mapper import Mapping, Structure
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.operators import (
    CMUX,
    KEY_SWITCH,
    ROTATION,
    Rounding,
    circuit_bootstrap_work,
    key_switch_work,
    selector_check,
)
from lathe.optimizer.search import cheapest

LOUDEST = {4: 6000, 8: 3000, 16: 200}
"""For each plaintext size, the load past which a bootstrap needs a second level, at the default goal. It only guides
the search: every price comes from the optimizer."""
EFFORT_PER_GATE, MOST_EFFORT = 500_000, 500_000_000
"""The effort of one annealing. It is counted work, roughly nanoseconds, so one source always gives one program."""
TRIAL = 10
"""The starting points are compared on this fraction of the effort."""
MOST_QUIETING = 1.5
"""A quieter version of a mapping may have at most this many times its rotations."""
LARGE = 6000
"""A circuit of more gates than this gets a shorter search."""
BLOATED = 4
"""A structure with this many times the gates of the smallest is left out."""


@dataclass(frozen=True)
class Proposal:
    mapping: Mapping
    estimate: float


@dataclass(frozen=True)
class Family:
    """One mapping and its ever quieter versions, the likeliest to win first."""

    proposals: list[Proposal]
    large: bool
    selects: bool = False
    """Whether it is made of circuit bootstraps and vertical packings, and not of blind rotations."""

    @property
    def estimate(self) -> float:
        return self.proposals[0].estimate

    @property
    def doubt(self) -> float:
        """A proposal is priced only if its estimate is within this factor of the family's best."""
        return 1 if self.large else 1.25

    @property
    def rivalry(self) -> float:
        """Another family is priced only within this factor. Estimates miss the cheap parameters of shallow circuits."""
        return 1.2 if self.large else inf


class Proposer:
    def __init__(self, structures: Collection[Logic], goal: Goal) -> None:
        """`structures` are equivalent gate graphs of one circuit, from which the search may start."""
        fewest = min(map(len, structures))
        logics = [logic for logic in structures if len(logic) <= BLOATED * fewest]
        self._structures, self._goal = list(map(_structure, logics)), goal
        self._effort, self.large = min(EFFORT_PER_GATE * (fewest + 1), MOST_EFFORT), fewest > LARGE
        self._widths = [8, 12] if self.large else [8, 11, 14, 16]
        self._price = cache(self._rotation_price)

    def by_rotations(self, boxes: int, shares: bool) -> Family:
        size, starts = (boxes, LOUDEST[boxes]), list(self._starts())
        if starts[1:]:
            trials = [each.by_rotations(sums, size, shares, self._effort // TRIAL) for each, sums in starts]
            tried = [min(trials, key=self._estimate)]
            starts = [starts[trials.index(tried[0])]]
        else:
            tried = []
        structure, sums = starts[0]
        mapping = min([*tried, structure.by_rotations(sums, size, shares, self._effort)], key=self._estimate)
        found = [Proposal(each, each.rotations * self._unit_price(each)) for each in _quieter(mapping)]
        return Family(sorted(found, key=lambda proposal: proposal.estimate), self.large)

    def by_selectors(self) -> Family:
        count, mapping = min((each.by_selectors(self._widths) for each in self._structures), key=lambda each: each[0])
        check = selector_check("", 64 * CMUX + KEY_SWITCH, 256)
        work = Work.total([circuit_bootstrap_work(256, 4), key_switch_work(256, 4), Work(selections={8: 1})])
        found = cheapest([Demand((check,), work, "refined")], self._goal)
        return Family([Proposal(mapping, count * found.cost / 256 if found else inf)], self.large, selects=True)

    def _starts(self) -> Iterator[tuple[Structure, list[int]]]:
        """Yields the starting points of the annealing: a structure, and which of its sums are built from counters.

        Counters beat the annealing on a sum of many numbers. A sum of two may do better with its neighbours.
        """
        for structure in self._structures:
            every = list(range(len(structure.tall_sums)))
            tall = [number for number, is_tall in enumerate(structure.tall_sums) if is_tall]
            for sums in [every] if self.large else dict.fromkeys(map(tuple, (every, tall, []))):
                yield structure, list(sums)

    @staticmethod
    def _estimate(mapping: Mapping) -> int:
        """Counts the rotations of a mapping once it is quiet enough, which compares mappings of one plaintext size."""
        return mapping.quieted(LOUDEST.get(mapping.boxes, inf)).rotations

    def _unit_price(self, mapping: Mapping) -> float:
        return self._price(mapping.boxes, ceil(2 * log2(max(mapping.load, 16))))

    def _rotation_price(self, boxes: int, half_bits: int) -> float:
        """Prices one rotation, whose argument has 2 ** (half_bits / 2) times the variance of a bootstrap's result."""
        rounding = Rounding(boxes)
        check = rounding.check("", 2 ** (half_bits / 2 - 0.25) * ROTATION + KEY_SWITCH, 16)
        work = Work.total([rounding.work(256, 32), key_switch_work(256, 32)])
        found = cheapest([Demand((check,), work, least_size=rounding.least_size)], self._goal)
        return found.cost / 256 if found else inf


def _structure(logic: Logic) -> Structure:
    return Structure(logic.inputs, list(logic.gates()), logic.outputs.tolist())


def _quieter(mapping: Mapping) -> Iterator[Mapping]:
    yield mapping
    most = MOST_QUIETING * mapping.rotations
    loudest = LOUDEST[max(mapping.boxes, min(LOUDEST))]
    for limit in (loudest * 1.4, loudest, loudest * 0.7, loudest / 4):
        if limit < mapping.load and (quieted := mapping.quieted(limit)).rotations < most:
            yield quieted
