"""Views: which element of one array each element of another is, as a formula wherever there is one.

Arrays are flat here, in C order. A view is a chain of steps, each of which maps an index to one of the next step. An
index that falls outside a step, or at last outside the source, is a *hole*, and reads 0. So padding needs no list.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from math import prod
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from lathe.compiler.graph.shapes import contiguous_strides
from lathe.compiler.graph.strides import nested_strides
from lathe.compiler.storage import Narrow, Record
from lathe.errors import require

Positions = NDArray[np.int64]
HOLE = -1
MOST_INDICES = 2**40
MOST_LISTED = 2**25
"""The most positions that are listed to learn how often an element is read."""
SHORT_LIST = 2**10
"""Up to this many positions are listed, unless plain strides give them."""
_MOST_LAPS = 2**8

Count = Annotated[int, Field(ge=1, le=MOST_INDICES)]


class Strided(Record):
    """The index is read in the mixed radix `shape`, and each digit moves by its stride."""

    step: Literal["strided"] = "strided"
    offset: int = 0
    shape: tuple[Count, ...] = Field(max_length=64)
    strides: tuple[int, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.shape) == len(self.strides), "each axis of a view needs a stride")
        require(max(self.size, *map(abs, (*self.ends, *self.strides))) <= MOST_INDICES, "a view is too large")
        return self

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ends(self) -> tuple[int, int]:
        moves = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(min(move, 0) for move in moves), self.offset + sum(max(move, 0) for move in moves)

    @property
    def injective(self) -> bool:
        """Whether each stride passes all that the smaller ones can reach, which proves that no position repeats."""
        reach = 0
        for stride, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and stride <= reach:
                return False
            reach += stride * (length - 1)
        return True

    def at(self, indices: Positions) -> Positions:
        """Returns the position of each index. It moves by the last stride for every index, and corrects that at each
        carry into an earlier axis.
        """
        found = indices * (self.strides[-1] if self.shape else 0) + self.offset
        for axis in range(len(self.shape) - 1, 0, -1):
            indices = indices // self.shape[axis]
            found += indices * (self.strides[axis - 1] - self.shape[axis] * self.strides[axis])
        return found


class Listed(Record):
    step: Literal["listed"] = "listed"
    positions: Narrow

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Listed) and np.array_equal(self.positions, other.positions)

    def __hash__(self) -> int:
        return hash(self.positions.tobytes())

    @property
    def size(self) -> int:
        return len(self.positions)

    @cached_property
    def ends(self) -> tuple[int, int]:
        return int(self.positions.min(initial=0)), int(self.positions.max(initial=0))

    @property
    def injective(self) -> bool:
        return False

    def at(self, indices: Positions) -> Positions:
        return self.positions.take(indices, mode="clip").astype(np.int64)


class View(Record):
    size: Count
    steps: tuple[Annotated[Strided | Listed, Field(discriminator="step")], ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(all(step.size for step in self.steps), "a view has an empty step")
        return self

    def of(self, inner: "View") -> "View":
        """Composes two views: this one reads the result of `inner`."""
        guard = () if inner.steps or self.is_complete(inner.size) else (Strided(shape=(inner.size,), strides=(1,)),)
        return View(size=self.size, steps=(*self.steps, *inner.steps, *guard))

    def is_complete(self, source_size: int) -> bool:
        """Whether it surely has no hole."""
        ends = [(0, self.size - 1), *(step.ends for step in self.steps)]
        sizes = [*(step.size for step in self.steps), source_size]
        return all(low >= 0 and high < size for (low, high), size in zip(ends, sizes, strict=True))

    def at(self, indices: Positions, source_size: int) -> Positions:
        """The position that each index reads, or `HOLE`."""
        holes, (low, high) = None, (0, self.size - 1)
        for step in (*self.steps, None):
            size = step.size if step else source_size
            if low < 0 or high >= size:
                outside = (indices < 0) | (indices >= size)
                holes = outside if holes is None else holes | outside
            if step:
                indices, (low, high) = step.at(indices), step.ends
        return indices if holes is None else np.where(holes, HOLE, indices)


def strided(offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> View:
    """The view with those strides, in as few axes as can hold it.

    >>> strided(0, (2, 1, 3), (3, 7, 1)).steps
    ()
    """
    axes: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if axes and axes[-1][1] == length * stride:
            axes[-1] = axes[-1][0] * length, stride
        elif length > 1:
            axes.append((length, stride))
    if not offset and [stride for _, stride in axes] in ([], [1]):
        return View(size=prod(shape))
    step = Strided(offset=offset, shape=tuple(each for each, _ in axes), strides=tuple(each for _, each in axes))
    return View(size=prod(shape), steps=(step,))


def listed(positions: Positions) -> View:
    """The view that reads those positions. It keeps the list only if no strides, cyclic shifts or padding give it.

    >>> listed(np.array([1, 4, 2, 5])).steps
    (Strided(step='strided', offset=1, shape=(2, 2), strides=(1, 3)),)
    """
    positions = positions.ravel().astype(np.int64)
    if loops := nested_strides(positions):
        return strided(int(positions[0]), *loops)
    if positions.size > SHORT_LIST and len(filled := np.flatnonzero(positions != HOLE)):
        outer, inner = _padding(filled, positions.size), _cycles(positions[filled])
        if outer and inner:
            return outer.of(inner)
    return View(size=positions.size, steps=(Listed(positions=positions),))


def _padding(filled: Positions, size: int) -> View | None:
    """The view that numbers those indices and has holes at the others, if they form a box in some array.

    A step can cut only its first axis short, so each axis comes to the front in turn.
    """
    if len(filled) == size:
        return View(size=size)
    if not (loops := nested_strides(filled)) or any(outer % inner for outer, inner in pairwise(loops[1])):
        return None
    counts, spacings = (loops[0], loops[1]) if loops[1][-1:] == (1,) else ((*loops[0], 1), (*loops[1], 1))
    radices = [outer // inner for outer, inner in pairwise(spacings)]
    steps = [Strided(offset=-int(filled[0]), shape=(size,), strides=(1,))]
    for count in counts:
        turned = [*radices, count]
        steps.append(Strided(shape=(count, *radices), strides=(1, *contiguous_strides(tuple(turned))[:-1])))
        radices = turned[1:]
    return View(size=size, steps=tuple(steps))


def _cycles(positions: Positions) -> View | None:
    """The view that reads those positions, if along each axis they move by a stride, perhaps around a cycle."""
    size, axes = len(positions), list[_Axis]()
    while len(positions) > 1:
        if not (axis := next((each for each in _axes(positions) if each.fits(positions)), None)):
            return None
        axes.insert(0, axis)
        positions = positions[:: axis.length] - axis.stride * axis.start
    laps = [-(-(axis.start + axis.length) // axis.period) for axis in axes]
    spacings = contiguous_strides(tuple(each * axis.period for each, axis in zip(laps, axes, strict=True)))
    start = sum(spacing * axis.start for spacing, axis in zip(spacings, axes, strict=True))
    shape = tuple(length for each, axis in zip(laps, axes, strict=True) for length in (each, axis.period))
    if prod(shape) > _MOST_LAPS * size:
        return None
    wrapped = strided(int(positions[0]), shape, tuple(stride for axis in axes for stride in (0, axis.stride)))
    return strided(start, tuple(axis.length for axis in axes), spacings).of(wrapped)


class _Axis(NamedTuple):
    """An axis that may wrap round a cycle. Its index i lies at `stride * ((start + i) % period)`."""

    length: int
    stride: int
    period: int
    start: int

    def moves(self) -> Positions:
        """Returns the offset of each of its positions from the first."""
        return self.stride * ((self.start + np.arange(self.length)) % self.period - self.start)

    def fits(self, positions: Positions) -> bool:
        rows = positions[: len(positions) // self.length * self.length].reshape(-1, self.length)
        return rows.size == positions.size and bool((rows - rows[:, :1] == self.moves()).all())


def _axes(positions: Positions) -> Iterator[_Axis]:
    """Proposes innermost axes: the first run, and the cycles that wrap after that run or after one element."""
    moves = np.diff(positions)
    run = _leading(moves == moves[0]) + 1
    yield _Axis(run, int(moves[0]), run, 0)
    for before, stride in ((run, int(moves[0])), (1, int(moves[1]))) if run < len(positions) else ():
        if stride and (period := 1 - int(moves[before - 1]) // stride) >= before:
            axis = _Axis(len(positions), stride, period, period - before)
            yield axis._replace(length=max(_leading(positions - positions[0] == axis.moves()), 2))


def _leading(marks: NDArray[np.bool_]) -> int:
    """Counts the true marks before the first false one."""
    return len(marks) if marks.all() else int(marks.argmin())


class Reuse(NamedTuple):
    """Bounds on how often one element is read."""

    by_all: int
    by_a_lane: int


class Taps(Record):
    """The elements that each lane reads of an array of `source_size` elements. A lane takes an equal share of each
    view, in turn.
    """

    lanes: Count
    source_size: Count
    views: tuple[View, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            all(view.size % self.lanes == 0 for view in self.views), "its views do not divide evenly among its lanes"
        )
        require(self.count <= 2**28, "a lane reads too many elements")
        return self

    @cached_property
    def count(self) -> int:
        """The number of elements that one lane reads."""
        return sum(view.size for view in self.views) // self.lanes

    @cached_property
    def complete(self) -> bool:
        return all(view.is_complete(self.source_size) for view in self.views)

    def at(self, lanes: Positions) -> Positions:
        """Returns the positions that those lanes read, by lane and tap."""
        shares = [(view, view.size // self.lanes) for view in self.views]
        parts = [view.at(lanes[:, None] * share + np.arange(share), self.source_size) for view, share in shares]
        return np.concatenate(parts, axis=1)

    @cached_property
    def reuse(self) -> Reuse:
        return _reuse(self)


@lru_cache(maxsize=64)
def _reuse(taps: Taps) -> Reuse:
    """Bounds how often taps read one element. It is cached, since equal layers and the candidates of one program have
    equal taps.
    """
    if len(taps.views) == 1 and all(step.injective for step in taps.views[0].steps):
        return Reuse(1, 1)
    if max(taps.lanes * taps.count, taps.source_size // 8) > MOST_LISTED:
        return Reuse(taps.lanes * taps.count, taps.count)
    positions = np.sort(taps.at(np.arange(taps.lanes)), axis=1)
    repeated = (positions[:, 1:] == positions[:, :-1]) & (positions[:, 1:] != HOLE)
    return Reuse(int(np.bincount(positions[positions != HOLE]).max(initial=1)), 1 + int(repeated.sum(axis=1).max()))
