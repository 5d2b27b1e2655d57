"""Checks that the steps of a run of equal levels are also wired alike, so that one body can stand for them all."""

from collections.abc import Sequence
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.rolling.dataflow import POSITION_BITS, POSITION_MASK, Dataflow, stacked
from lathe.compiler.rolling.placement import Placement
from lathe.compiler.rolling.schedule import FEWEST_STEPS, Level, Run

MOST_LAG = 64
"""How many steps back a step may read."""
_MULTIPLES = (1, 2, 3, 4)
_WIDENING = frozenset({"add", "sub", "mul", "neg", "lshift", "sum", "matmul"})


class Read(NamedTuple):
    """One argument of a group, in every step."""

    addresses: Values
    """The addresses that it reads, by step, member and element. There is one member if all read the same."""
    run: int
    inner: Values
    """By member and element, whether the loop itself computes it."""


class Group(NamedTuple):
    members: Values
    """The operations of the group, by step and member."""
    reads: list[Read]


class Recurrence(NamedTuple):
    start: int
    stop: int
    """The scan stands for the levels from `start` to before `stop`."""
    first: int
    """The scan's first step. Those before it are written out, and give the initial carries."""
    groups: list[Group]
    lags: list[int]
    """For each group, how many steps its results are kept."""


def recurrence(placement: Placement, levels: Sequence[Level], run: Run) -> Recurrence | None:
    """Returns the recurrence in a run of levels, if its steps are wired alike. It tries multiples of the run's period,
    since the wiring may repeat more slowly than the levels do.
    """
    for period in (run.period * multiple for multiple in _MULTIPLES):
        if run.stop - run.start >= FEWEST_STEPS * period:
            stop = _narrowest_cut(placement.flow, levels, run.stop, period)
            if found := _wired(placement, levels, range(stop - period, run.start - 1, -period)[::-1]):
                return found
    return None


def _narrowest_cut(flow: Dataflow, levels: Sequence[Level], stop: int, period: int) -> int:
    """Chooses the level at which the last step ends, so that few values pass between steps and sums stay with their
    lookups.
    """
    start = stop - 4 * period
    last_read = {read: at for at in range(start, stop) for each in levels[at] for read in flow.reads[each]}
    change = np.zeros(4 * period + 1, np.int64)
    for at in range(start, stop):
        for each in levels[at]:
            node, _, shape, _ = flow.kinds[flow.kind[each]]
            weight = prod(shape) * (3 if node and node.op in _WIDENING else 2)
            change[at + 1 - start] += weight
            change[last_read.get(each, at) + 1 - start] -= weight
    return stop - int(np.argmin(np.cumsum(change)[2 * period : period : -1]))


def _wired(placement: Placement, levels: Sequence[Level], starts: range) -> Recurrence | None:
    flow, period, steps = placement.flow, starts.step, len(starts)
    cells = np.array(list(chain.from_iterable(levels[starts[0] : starts[-1] + period]))).reshape(steps, -1)
    width, cell_of = cells.shape[1], np.full(len(flow.kind), -1)
    cell_of[cells.ravel()] = np.arange(cells.size)
    groups, columns, outer = [], [], []
    lags, wrong = np.zeros(width, np.int64), np.zeros(steps, bool)
    for last in (group for level in levels[starts[-1] : starts[-1] + period] for group in placement.groups(level)):
        columns.append(cell_of[last] % width)
        members, reads = cells[:, columns[-1]], []
        operands = [flow.operands[each] for each in members.ravel().tolist()]
        for argument, shape in enumerate(flow.kinds[flow.kind[last[0]]].shapes):
            addresses, run = stacked([each[argument] for each in operands], prod(shape))
            addresses = addresses.reshape(*members.shape, addresses.shape[1])
            if (addresses == addresses[:, :1]).all():
                addresses = addresses[:, :1]
            read = cell_of[addresses >> POSITION_BITS]
            relative = read - width * np.arange(steps)[:, None, None]
            same = (read >= 0) & (relative == relative[-1]) & ((addresses ^ addresses[-1]) & POSITION_MASK == 0)
            inner = same[-2]
            wrong |= ~same[:, inner].all(axis=1)
            np.maximum.at(lags, read[-1, inner] % width, steps - 1 - read[-1, inner] // width)
            outer.append(read[:, ~inner])
            reads.append(Read(addresses, run, inner))
        groups.append(Group(members, reads))
    latest = max(int(each.max(initial=-1)) for each in outer) // width
    first = max(int(lags.max()), int(np.flatnonzero(wrong).max(initial=-1)) + 1, latest + 1)
    if first > steps // 2 - 1 or not 0 < lags.max() <= MOST_LAG:
        return None
    return Recurrence(starts[first], starts[-1] + period, first, groups, [int(lags[each].max()) for each in columns])
