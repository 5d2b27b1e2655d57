"""Rewrites operations on long rows as trees of the same operations on short ones."""

from math import prod

from lathe.compiler.graph.arithmetic import SCANS
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.shapes import contiguous_strides

LONGEST_ROW = 32
"""A row of up to this many elements is read by one lane."""
FAN_IN = 16
"""A longer one is cut into groups of about this many."""

_NEUTRAL = {"sum": 0, "cumsum": 0, "any": 0, "product": 1, "cumprod": 1}
"""The value that pads a row, for each operation that needs one. The others are padded by repeating elements."""


def columns(b: Builder, array: Argument, start: int, count: int) -> Argument:
    """Slices the last axis."""
    shape = b.shape(array)
    return b.view(array, start, (*shape[:-1], count), contiguous_strides(shape))


def filled(b: Builder, value: int, shape: tuple[int, ...]) -> Argument:
    return b.view(b.add("constant", value=value), 0, shape, (0,) * len(shape))


def _padded(b: Builder, array: Argument, before: int, after: int, value: int | None) -> Argument:
    """Lengthens the last axis at one end, by that value or else by copies of the first elements.

    A view can pad only with zeros, so any other value is added afterwards.
    """
    *leading, length = b.shape(array)
    shape = (*leading, before + after)

    def joined(own: Argument, padding: Argument) -> Argument:
        return b.add("concatenate", *((padding, own) if before else (own, padding)), axis=len(leading))

    if value is None:
        return joined(array, columns(b, array, 0, before + after))
    spaced = joined(array, filled(b, 0, shape))
    return b.add("add", spaced, joined(filled(b, 0, (*leading, length)), filled(b, value, shape))) if value else spaced


def grouped(b: Builder, array: Argument, most: int, neutral: int | None) -> Argument:
    """Cuts the last axis into equal groups of `most` elements or fewer, along a new last axis.

    The last group is filled up with `neutral`, or else with copies of the first elements.
    """
    *leading, length = b.shape(array)
    count = -(-length // most)
    size = -(-length // count)
    if missing := count * size - length:
        array = _padded(b, array, 0, missing, neutral)
    return b.reshape(array, (*leading, count, size))


def _as_matrix(b: Builder, array: Argument) -> Argument:
    *leading, length = b.shape(array)
    return b.reshape(array, (prod(leading), length))


def reduced(b: Builder, op: str, rows: Argument, longest: int = LONGEST_ROW) -> Argument:
    """Reduces each row of a matrix. No step reads more than `longest` elements."""
    count = b.shape(rows)[0]
    while b.shape(rows)[1] > longest:
        groups = grouped(b, rows, FAN_IN if longest <= LONGEST_ROW else longest, _NEUTRAL.get(op))
        rows = b.reshape(b.add(op, _as_matrix(b, groups), axes=(1,)), (count, b.shape(groups)[1]))
    return b.add(op, rows, axes=(1,))


def place_of(b: Builder, op: str, rows: Argument) -> Argument:
    """Computes `argmin` or `argmax` of each row by a tournament, in which each winner brings its place along."""
    (count, length), places, stride = b.shape(rows), None, 1
    while True:
        most = FAN_IN if b.shape(rows)[1] > LONGEST_ROW else LONGEST_ROW
        groups = _as_matrix(b, grouped(b, rows, most, None))
        winners: Argument = b.add(op, groups, axes=(1,))
        if places is not None:
            earlier = b.move_axis(_as_matrix(b, grouped(b, places, most, None)), 1, 0)
            winners = b.add("add", b.add("mul", winners, stride), b.add("choose", earlier, winners))
        if (left := b.shape(groups)[0] // count) == 1:
            return b.add("assume", winners, low=0, high=length - 1)
        best = b.add("smallest" if op == "argmin" else "largest", groups, axes=(1,))
        rows, places = b.reshape(best, (count, left)), b.reshape(winners, (count, left))
        stride *= b.shape(groups)[1]


def sorted_rows(b: Builder, rows: Argument, highest: int) -> Argument:
    """Sorts by a bitonic network, each of whose stages is one exchange on two views. `highest` bounds the elements."""
    count, length = b.shape(rows)
    size = 1 << (length - 1).bit_length()
    array = _padded(b, rows, 0, size - length, highest) if size > length else rows
    for merged in range(size.bit_length() - 1):
        for half in (1 << bits for bits in range(merged, -1, -1)):
            shape, mirrors = (count * size // (2 * half), half), half == 1 << merged
            first = b.view(array, 0, shape, (2 * half, 1))
            second = b.view(array, 2 * half - 1 if mirrors else half, shape, (2 * half, -1 if mirrors else 1))
            array = b.add("concatenate", b.add("min", first, second), b.add("max", first, second), axis=1)
    return columns(b, b.reshape(array, (count, size)), 0, length)


def accumulated(b: Builder, op: str, rows: Argument) -> Argument:
    """Computes running totals within each group, and then joins each group with the total of all before it."""
    count, length = b.shape(rows)
    if length <= LONGEST_ROW or op == "sort":
        return b.add(op, rows, axis=1)
    groups = grouped(b, rows, FAN_IN, _NEUTRAL.get(op))
    _, many, size = shape = b.shape(groups)
    local = b.reshape(b.add(op, _as_matrix(b, groups), axis=1), shape)
    totals = accumulated(b, op, b.view(local, size - 1, (count, many - 1), (many * size, size)))
    if op in _NEUTRAL:
        before = _padded(b, totals, 1, 0, _NEUTRAL[op])
    else:
        before = b.add("concatenate", columns(b, rows, 0, 1), totals, axis=1)
    return columns(
        b, b.reshape(b.add(SCANS[op], b.reshape(before, (count, many, 1)), local), (count, many * size)), 0, length
    )
