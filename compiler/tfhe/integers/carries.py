"""Propagates carries, and only those that the ranges say can happen."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lathe.compiler.linear import LinearCombination, constant
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.nodes import Call
from lathe.compiler.scalar.operations import floor_divide
from lathe.compiler.tfhe.integers.bit_heap import BitHeap
from lathe.compiler.tfhe.integers.choices import Representation
from lathe.compiler.tfhe.integers.columns import Columns
from lathe.compiler.tfhe.integers.number import WideInteger, digit_count


class Split(NamedTuple):
    digits: list[LinearCombination]
    upper: WideInteger
    """What lies above the digits, with its own carries not yet propagated."""


class Carries:
    """Turns columns into digits. One lookup takes `capacity` values."""

    def __init__(self, expressions: Expressions, choices: Representation) -> None:
        self.e, self.choices, self.base, self.prefix = expressions, choices, choices.base, choices.prefix
        self.capacity, self.columns = max(choices.capacity, 2 * self.base), Columns(expressions.nodes, self.base)
        self._depths: dict[int, int] = {}

    def split(self, number: WideInteger, count: int, fresh: bool = False) -> Split:
        """Splits off the low `count` digits. With `fresh`, each is the result of a lookup, with little noise."""
        work = _CarryChain(self, number)
        digits = work.by_prefix(count, fresh) if self.prefix else [work.digit(at, fresh) for at in range(count)]
        return Split(digits, work.upper(count, number))

    def low_digits(
        self, number: WideInteger, count: int, top: int | None = None, fresh: bool = False
    ) -> list[LinearCombination]:
        """Returns the number's digits modulo base^count. The last is reduced modulo `top`, a divisor of the base."""
        work = _CarryChain(self, number, count)
        if self.prefix:
            digits = work.by_prefix(count - 1, fresh)
        else:
            digits = [work.digit(place, fresh) for place in range(count - 1)]
        return [*digits, self.remainder(work.reduced(count - 1, top or self.base), top or self.base)]

    def lowest_column(self, number: WideInteger) -> LinearCombination:
        """Returns a value that one lookup can take, and that is congruent to the number modulo the base."""
        return _CarryChain(self, number, 1).reduced(0, self.base)

    def shifted_down(self, number: WideInteger, count: int) -> WideInteger:
        """Computes floor(number / base^count). No digit is kept, so one lookup can carry across several columns."""
        if self.prefix:
            return self.split(number, count).upper
        work, place = _CarryChain(self, number), 0
        while place < count:
            value, unit, place = work.reduced(place), self.base, place + 1
            while place < count and self._one_lookup(wider := work.joined(value, unit, place), unit * self.base):
                work.clear(place)
                value, unit, place = wider, unit * self.base, place + 1
            work.add(place, self.quotient(value, unit))
        return work.upper(count, number)

    def _one_lookup(self, value: LinearCombination, unit: int) -> bool:
        """Says whether one lookup can compute value // unit.

        A table of one step needs boxes only for its longer side (the chaining of Guimarães §3.1.2).
        """
        below = unit - value.low % unit
        one_step = value.high // unit == value.low // unit + 1
        return (max(below, value.span - below) if one_step else value.span) <= self.capacity

    def quotient(self, value: LinearCombination, unit: int) -> LinearCombination:
        if value.low // unit == value.high // unit:
            return constant(value.low // unit)
        return floor_divide(self.e, value, constant(unit))

    def remainder(self, value: LinearCombination, unit: int) -> LinearCombination:
        if value.low // unit == value.high // unit:
            return value.shifted(-(value.low // unit) * unit)
        return self.e.call("mod", value, constant(unit))

    def digits_by_lookups(self, value: LinearCombination, count: int) -> list[LinearCombination]:
        """Splits one value into its low `count` digits, each by a lookup on all of it."""
        return [self.remainder(self.quotient(value, self.base**place), self.base) for place in range(count)]

    def depth(self, value: LinearCombination) -> int:
        """Estimates how many lookups come before a value, from the nodes that this object has seen."""
        for index, _ in value.terms:
            if index not in self._depths:
                operands = node.operands if isinstance(node := self.e.nodes[index], Call) else ()
                inner = (self._depths.get(term, 0) for operand in operands for term, _ in operand.terms)
                self._depths[index] = 1 + max(inner, default=-1)
        return max((self._depths[index] for index, _ in value.terms), default=0)


class _CarryChain:
    """One number's columns while their carries move up. They hold terms that start at 0, beside one constant."""

    def __init__(self, carries: Carries, number: WideInteger, count: int | None = None) -> None:
        self._c, self._nodes, self._base = carries, carries.e.nodes, carries.base
        self._terms: dict[int, BitHeap] = defaultdict(lambda: BitHeap(carries.depth))
        columns, self._constant = carries.columns.tidied(number, count)
        for place, column in enumerate(columns):
            for leaf, weight in column.items():
                self.add(place, self._nodes.scaled(weight, leaf))

    def add(self, place: int, value: LinearCombination) -> None:
        """Adds a value to a column. The columns below it must be finished, since the constant changes."""
        self._constant += value.low * self._base**place
        if value.terms:
            self._terms[place].add(value.shifted(-value.low))

    def joined(self, value: LinearCombination, unit: int, place: int) -> LinearCombination:
        """Returns value + unit * column, for the column at `place`."""
        return self._nodes.combine(
            [(1, value), *((unit, term) for term in self._terms[place])], unit * self._own(place)
        )

    def clear(self, place: int) -> None:
        self._constant -= self._own(place) * self._base**place
        self._terms.pop(place, None)

    def _own(self, place: int) -> int:
        return int(self._constant // self._base**place % self._base)

    def reduced(self, place: int, modulus: int | None = None, most: int | None = None) -> LinearCombination:
        """Compresses a column until its terms add up to at most `most`, and takes it out as one value.

        Carries go to the next column. With a `modulus`, they are dropped.
        """
        terms, most = self._terms[place], most or self._c.capacity - 1
        while terms.total > most:
            chunk = self._chunk(terms, most)
            if modulus:
                self.add(place, self._c.remainder(chunk, modulus))
            else:
                self._carry(place, chunk, fresh=False)
        value = self.joined(constant(0), 1, place)
        self.clear(place)
        return value

    def _chunk(self, terms: BitHeap, most: int) -> LinearCombination:
        """Takes the shallowest terms that one lookup can add up, and no more of them than it has to."""
        room, excess, chosen = self._c.capacity - 1, terms.total - most + self._base - 1, []
        if terms.widest > room + 1 - self._base:
            return terms.take(terms.widest)
        while excess > 0 and (high := terms.earliest(room)):
            chosen.append(terms.take(high))
            room, excess = room - high, excess - high
        return self._nodes.combine((1, term) for term in chosen)

    def _carry(self, place: int, value: LinearCombination, fresh: bool) -> None:
        """Puts back the digits of a value that was taken out of a column."""
        c, base = self._c, self._base
        if value.span > max(c.capacity, base * base):
            for at in range(digit_count(value.high + 1, base)):
                self.add(place + at, c.remainder(c.quotient(value, base**at) if at else value, base))
            return
        digit, carry = self._divided(value, fresh)
        self.add(place, digit)
        self.add(place + 1, carry)

    def _divided(self, value: LinearCombination, fresh: bool) -> tuple[LinearCombination, LinearCombination]:
        carry = self._c.quotient(value, self._base)
        return self._less(value, carry, fresh), carry

    def _less(self, value: LinearCombination, carry: LinearCombination, fresh: bool) -> LinearCombination:
        free = self._nodes.combine([(1, value), (-self._base, carry)]).narrowed(0, self._base - 1)
        is_loud = free.squared_norm > self._c.choices.loudest
        return self._c.remainder(value, self._base) if fresh or is_loud else free

    def digit(self, place: int, fresh: bool) -> LinearCombination:
        digit, carry = self._divided(self.reduced(place), fresh)
        self.add(place + 1, carry)
        return digit

    def by_prefix(self, count: int, fresh: bool) -> list[LinearCombination]:
        """Finds the low digits by a parallel prefix. Columns are first compressed until each carry is one bit."""
        base, values = self._base, []
        for place in range(count):
            own = self._own(place)
            if own and self._terms[place].total + own > 2 * base - 2 + (place == 0):
                # The constant takes the room of a digit, so the rest of the column comes down to one.
                values.append(self.reduced(place, most=base - 1))
            else:
                values.append(self.reduced(place, most=2 * base - 2 + (place == 0) - own))
            value = values[-1]
            if value.high > 2 * base - 2 + (place == 0):
                values[-1], carry = self._divided(value, False)
                self.add(place + 1, carry)
        carries = [constant(0), *_prefix_carries(self._c, values)]
        self.add(count, carries[-1])
        sums = [self._nodes.combine([(1, value), (1, carry)]) for value, carry in zip(values, carries, strict=False)]
        return [self._less(total, carry, fresh) for total, carry in zip(sums, carries[1:], strict=True)]

    def upper(self, count: int, number: WideInteger) -> WideInteger:
        base, unit = self._base, int(self._base**count)
        terms = [
            (place - count, term)
            for place, column in sorted(self._terms.items(), key=lambda item: item[0])
            for term in column
        ]
        return (WideInteger.of_terms(terms, base) + self._constant // unit).within(
            number.low // unit, number.high // unit
        )


def _prefix_carries(c: Carries, values: Sequence[LinearCombination]) -> list[LinearCombination]:
    """Computes the carry out of each column, by Sklansky's network.

    A run of columns has the state 0, 1 or 2 if it stops a carry, passes it on or makes one. The state of two runs is a
    function of twice the upper state plus the lower.
    """
    e, base = c.e, c.base

    def state(value: LinearCombination, middle: int) -> LinearCombination:
        return e.call("max", e.call("min", value.shifted(1 - middle), constant(2)), constant(0))

    states = [state(value, base - 1) for value in values]
    width = 1
    while width < len(states):
        for place in range(len(states)):
            if place & width:
                lower = states[place // width * width - 1]
                states[place] = state(e.nodes.combine([(2, states[place]), (1, lower)]), 3)
        width *= 2
    return [c.quotient(each, 2) for each in states]
