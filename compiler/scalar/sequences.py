"""Builds reductions, running totals and sorting on a row of scalar values from the elementwise operations."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from lathe.compiler.graph.arithmetic import FOLDS, SCANS
from lathe.compiler.graph.intervals import width
from lathe.compiler.graph.limits import check_bits
from lathe.compiler.linear import ZERO, LinearCombination, constant
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.operations import OPERATIONS, equal, extreme, less, negation, ordered, where

_COUNTED_BITS = 15
"""A sum of this many bits takes 16 values, which the cheapest lookup holds."""


def fold(op: str, e: Expressions, values: list[LinearCombination]) -> LinearCombination:
    if op == "add":
        return e.tightened(e.nodes.combine((1, value) for value in values))
    if bits := _as_bits(values):
        low, high = values[0].low, values[0].high
        if op in ("min", "max") or (op, low, high) == ("mul", 0, 1):
            return e.nodes.combine([(high - low, (any_of if op == "max" else all_of)(e, bits))], low)
    while len(values) > 1:
        paired = [OPERATIONS[op](e, a, b) for a, b in zip(values[::2], values[1::2], strict=False)]
        check_bits(max(width((value.low, value.high)) for value in paired))
        values = paired + values[2 * len(paired) :]
    return values[0] if values else constant(1)


def _as_bits(values: list[LinearCombination]) -> list[LinearCombination] | None:
    """If over two values can each be only one of the same two numbers, returns whether each is the greater."""
    if len(values) <= 2 or len({(value.low, value.high) for value in values}) > 1:
        return None
    if not all(value.terms and value.high - value.low == abs(value.stride) for value in values):
        return None
    return [value.shifted(-value.low).divided(value.high - value.low) for value in values]


def scan(op: str, e: Expressions, values: list[LinearCombination]) -> list[LinearCombination]:
    totals = values[:1]
    for value in values[1:]:
        totals.append(total := OPERATIONS[op](e, totals[-1], value))
        check_bits(width((total.low, total.high)))
    return totals


def any_of(e: Expressions, values: list[LinearCombination]) -> LinearCombination:
    """Tests whether any value is not 0. It counts a few at a time, so no lookup widens with the length of the row."""
    bits = deque(_truth(e, value) for value in values if value != ZERO)
    while len(bits) > 1:
        counted = [bits.popleft() for _ in range(min(_COUNTED_BITS, len(bits)))]
        bits.append(_truth(e, fold("add", e, counted)))
    return bits[0] if bits else ZERO


def all_of(e: Expressions, values: list[LinearCombination]) -> LinearCombination:
    return negation(e, any_of(e, [negation(e, _truth(e, value)) for value in values]))


def _truth(e: Expressions, value: LinearCombination) -> LinearCombination:
    return value if 0 <= value.low <= value.high <= 1 else negation(e, equal(e, value, ZERO))


def sort(e: Expressions, values: list[LinearCombination]) -> list[LinearCombination]:
    """Sorts by a network. Each exchange is one lookup, which the minimum and the maximum share."""
    values = list(values)
    for i, j in exchanges(len(values)):
        values[i], values[j] = ordered(e, values[i], values[j])
    return values


def exchanges(length: int) -> Iterator[tuple[int, int]]:
    """Yields the pairs of Batcher's merge exchange, a sorting network for any length: 19 for 8 values, 63 for 16."""
    top = (1 << (length - 1).bit_length()) // 2 if length else 0
    stride = top
    while stride:
        limit, half, distance = top, 0, stride
        while distance:
            yield from ((i, i + distance) for i in range(length - distance) if i & stride == half)
            limit, half, distance = limit // 2, stride, limit - stride
        stride //= 2


class _Contender(NamedTuple):
    value: LinearCombination
    digits: list[LinearCombination]
    """The digits of its position in the row, least significant first."""


def place_of(op: str, e: Expressions, values: list[LinearCombination]) -> LinearCombination:
    """Finds the position of the first "min" or "max", by a knockout tournament.

    Positions are carried in digits so small that choosing between two is no wider a lookup than comparing the values.
    """
    span = max(value.high for value in values) - min(value.low for value in values) + 1
    bits = min(max(span.bit_length() - 2, 2), 4)
    shifts = range(0, (len(values) - 1).bit_length(), bits)
    field = [
        _Contender(value, [constant((place >> shift) % 2**bits) for shift in shifts])
        for place, value in enumerate(values)
    ]
    while len(field) > 1:
        winners = [_winner(op, e, a, b) for a, b in zip(field[::2], field[1::2], strict=False)]
        field = winners + field[2 * len(winners) :]
    place = e.nodes.combine((1 << shift, digit) for shift, digit in zip(shifts, field[0].digits, strict=True))
    return place.narrowed(0, len(values) - 1)


def _winner(op: str, e: Expressions, first: _Contender, second: _Contender) -> _Contender:
    beaten = less(e, second.value, first.value) if op == "min" else less(e, first.value, second.value)
    digits = [where(e, beaten, b, a) for a, b in zip(first.digits, second.digits, strict=True)]
    return _Contender(extreme(op, e, first.value, second.value), digits)


REDUCERS: dict[str, Callable[[Expressions, list[LinearCombination]], LinearCombination]] = {
    **{name: partial(fold, op) for name, op in FOLDS.items()},
    "any": any_of,
    "all": all_of,
    "argmin": partial(place_of, "min"),
    "argmax": partial(place_of, "max"),
}
REWRITERS: dict[str, Callable[[Expressions, list[LinearCombination]], list[LinearCombination]]] = {
    **{name: partial(scan, op) for name, op in SCANS.items()},
    "sort": sort,
}
