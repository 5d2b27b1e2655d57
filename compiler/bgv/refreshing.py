"""Puts refreshes into a lowering. Blocks that repeat with a short period can share one.

Such blocks are masked to different repeats and added up. After the refresh each is masked out again, and doubled
until it fills the ring as before. That takes a level on either side.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.lowering import Lowered, Refreshing
from lathe.optimizer.bgv.refresh_points import Gate, Levels, fewest_points, greedy_points

PACKING_LEVELS = 2
PATIENCE = 300**2
"""Each fruitless call of the solver counts as the square of the circuit's gates, so small ones are always solved."""


class Points(NamedTuple):
    """Where a circuit is refreshed."""

    order: list[int]
    """The gates, sorted by how many refreshes come before them."""
    groups: dict[int, list[list[int]]]
    """The gates that share each refresh, by the last gate in that order which comes before it."""
    refreshes: int
    """The number of refreshes, including those of reusable outputs."""


class Circuit:
    """The blocks of a lowering that its outputs need, as gates."""

    def __init__(self, lowered: Lowered) -> None:
        made, outputs = lowered.blocks.made, {name: held for name, (_, held) in lowered.outputs.items()}
        live = {block for held in outputs.values() for block in held}
        for number in reversed(range(len(made))):
            live.update(made[number].sources if number in live else ())
        self.lowered, self._blocks = lowered, sorted(live)
        places = {block: place for place, block in enumerate(self._blocks)}
        self._gates = [
            Gate(tuple(map(places.__getitem__, made[block].sources)), int(made[block].kind.startswith("multiply")))
            for block in self._blocks
        ]
        self._reused = {places[block] for name in lowered.reused for block in outputs[name]}
        self.key_switches = sum(made[block].kind in ("multiply", "rotate") for block in live)
        self.period = max(map(len, lowered.blocks.zeros))
        self._solved: dict[Levels, set[int]] = {}
        self._patience = PATIENCE

    def _fewest(self, levels: Levels) -> set[int]:
        """Asks the solver, until it has spent `PATIENCE` on this circuit without beating the greedy placement."""
        if levels not in self._solved:
            greedy = greedy_points(self._gates, levels)
            found = fewest_points(self._gates, levels, greedy, self._reused) if self._patience > 0 else greedy
            self._solved[levels] = found
            self._patience -= len(self._gates) ** 2 * (found == greedy)
        return self._solved[levels]

    def points(self, slots: int, top: int, last: int, packs: bool, exact: bool = False) -> Points:
        """Chooses the refreshes. If it `packs`, all of them leave a level on either side."""
        levels = Levels(top if self._reused else 0, top + packs, last - packs)
        chosen = self._fewest(levels) if exact else greedy_points(self._gates, levels)
        waves, members = list[int](), defaultdict[int, list[int]](list)
        for place, gate in enumerate(self._gates):
            waves.append(max((waves[source] + (source in chosen) for source in gate.sources), default=0))
            members[waves[-1]] += [place] * (place in chosen)
        ends = {wave: place for place, wave in enumerate(waves)}
        groups = {ends[wave]: list(self._grouped(each, slots if packs else 0)) for wave, each in members.items()}
        count = sum(map(len, groups.values())) + len(self._reused - chosen)
        return Points(sorted(range(len(waves)), key=waves.__getitem__), groups, count)

    def _grouped(self, members: list[int], slots: int) -> Iterator[list[int]]:
        """Groups gates that can share a refresh, filling each ring with the longest periods that are left. The members
        are in one wave, so none depends on another.
        """
        yield from ([place] for place in members if place in self._reused)
        left = sorted((place for place in members if place not in self._reused), key=self._period, reverse=True)
        while left:
            room = max(slots // self._period(left[0]), 1)
            yield left[:room]
            del left[:room]

    def _period(self, place: int) -> int:
        return self.lowered.blocks.period(self._blocks[place])

    def refreshed(self, refreshing: Refreshing, points: Points) -> Lowered:
        """Returns the lowering with those refreshes, and one for each block of a reusable output."""
        old, made = self.lowered.blocks, dict[int, int]()
        blocks = old.emptied(refreshing.plan.slots, refreshing.plan.top, bool(self._reused))
        for place in points.order:
            made[self._blocks[place]] = blocks.copy(old, self._blocks[place], made)
            for group in points.groups.get(place, ()):
                members = [self._blocks[member] for member in group]
                blocks.source = old.sources[members[0]]
                made |= zip(members, _refreshed(blocks, [made[member] for member in members]), strict=True)
        outputs = {
            name: (
                port,
                [blocks.refresh(made[block]) if name in self.lowered.reused else made[block] for block in held],
            )
            for name, (port, held) in self.lowered.outputs.items()
        }
        return replace(self.lowered, blocks=blocks, outputs=outputs, refreshing=refreshing)


def _refreshed(blocks: Blocks, members: list[int]) -> list[int]:
    """Refreshes some blocks together. The first has the longest period."""
    if len(members) == 1:
        return [blocks.refresh(members[0])]
    period, doublings = blocks.period(members[0]), (len(members) - 1).bit_length()
    masks = [np.arange(period << doublings) // period == number for number in range(len(members))]
    packed = blocks.refresh(blocks.combine([(blocks.masked(*pair), 1) for pair in zip(members, masks, strict=True)]))
    found = [blocks.masked(packed, mask) for mask in masks]
    for doubling in reversed(range(doublings)):
        found = [blocks.combine([(block, 1), (blocks.rotate(block, period << doubling), 1)]) for block in found]
    return found
