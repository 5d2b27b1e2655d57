"""Chooses the groups that share rings of slots. All the lookups of a ring read the same tables, so it aligns them.

One activation on sums with different ranges has different tables. But each is a window on the widest, once that has its
first and last entries repeated, so moving an argument up lets it read that one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lathe.compiler.network import Network
from lathe.compiler.tfhe.codegen.groups import Group, Ring
from lathe.optimizer.slots import WIDEST_DIGIT

WIDEST_TRIED = 8
"""A table is matched only against this many of the widest tables at its depth."""

Entries = tuple[tuple[int, ...], ...]
"""The entries of some tables, by index and then by table."""


class _Window(NamedTuple):
    """Some tables, as the entries `start` to `stop` of `middle`. Past its ends are copies of its first and last."""

    middle: Entries
    start: int
    stop: int

    def on(self, wider: Entries) -> "_Window | None":
        """Returns the same tables as a window on other entries, if they are one."""
        length, room = len(self.middle), len(wider) - len(self.middle)
        places = range(room if self.stop > length else 0, 1 + (0 if self.start < 0 else room))
        at = next((at for at in places if wider[at : at + length] == self.middle), None)
        return None if at is None else _Window(wider, self.start + at, self.stop + at)


def share_rings(network: Network, groups: Sequence[Group], least: int) -> None:
    """Gives the method `slots` to each class of like groups that makes at least so many lookups in a run."""
    for members in _classes(network, groups):
        count = sum(group.times for group, _ in members) * network.cases
        if count >= least or any(group.method == "slots" for group, _ in members):
            _align(members)


def _classes(network: Network, groups: Sequence[Group]) -> Iterator[list[tuple[Group, _Window]]]:
    window = cache(lambda tables, cyclic: _window(network, tables, cyclic))
    levels = defaultdict[tuple[int, int, bool], dict[_Window, list[Group]]](lambda: defaultdict(list))
    for group in (group for group in groups if _could_share(network, group)):
        cyclic, tables = group.arguments[0].cyclic, tuple(lookup.table for lookup in group.lookups.values())
        levels[group.region, group.depth, cyclic][window(tables, cyclic)].append(group)
    for (_, _, cyclic), level in levels.items():
        classes = defaultdict[Entries, list[tuple[Group, _Window]]](list)
        for own in sorted(level, key=lambda each: -len(each.middle)):
            wider = () if cyclic else list(classes)[:WIDEST_TRIED]
            found = next(filter(None, map(own.on, wider)), own)
            classes[found.middle] += [(group, found) for group in level[own]]
        yield from classes.values()


def _align(members: Sequence[tuple[Group, _Window]]) -> None:
    start, stop = min(own.start for _, own in members), max(own.stop for _, own in members)
    if stop - start > 2**WIDEST_DIGIT:
        members = sorted(members, key=lambda member: (member[1].start, member[1].stop))
        _align(members[: len(members) // 2])
        _align(members[len(members) // 2 :])
        return
    middle = np.array(members[0][1].middle, dtype=object)
    ring = Ring(middle[np.arange(start, stop).clip(0, len(middle) - 1)].T)
    for group, own in members:
        moved = group.arguments[0].shifted(own.start - start << group.dropped)
        group.method, group.ring = "slots", ring
        group.arguments = (moved._replace(low=0, high=(stop - start << group.dropped) - 1),)


def _could_share(network: Network, group: Group) -> bool:
    if group.method != "rotation":
        return group.method == "slots"
    [argument] = group.arguments
    fits = argument.span <= 2**WIDEST_DIGIT and not (argument.cyclic and argument.span.bit_count() > 1)
    fixed = all(lookup.selector is None for lookup in group.lookups.values())
    return fits and fixed and network.regions[group.region].kind == "map"


def _window(network: Network, numbers: tuple[int, ...], cyclic: bool) -> _Window:
    entries = np.stack([network.tables[number] for number in numbers], axis=1)
    changes = np.flatnonzero((entries[1:] != entries[:-1]).any(axis=1)).tolist()
    first, last = (changes[0], changes[-1] + 2) if changes and not cyclic else (0, len(entries))
    return _Window(tuple(map(tuple, entries[first:last].tolist())), -first, len(entries) - first)
