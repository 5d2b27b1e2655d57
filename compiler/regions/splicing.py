"""Grows one network out of the networks of bodies, and the few lookups that lie between them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lathe.compiler.linear import LinearCombination, constant, total
from lathe.compiler.network import InputDigit, Linked, Lookup, Network, Public, Scaled, Table, Wire
from lathe.compiler.network.tables import DistinctTables, clearing_tables

CLEARED_BITS = 4
"""Two lookups take this many low bits off a wide value."""


class Splicer:
    def __init__(self) -> None:
        self.wires: list[Wire] = []
        self.distinct = DistinctTables()

    def add(self, wire: Wire, low: int, high: int) -> LinearCombination:
        self.wires.append(wire)
        return LinearCombination(((len(self.wires) - 1, 1),), 0, low, high)

    def splice(
        self, body: Network, digit: Callable[[InputDigit], LinearCombination], public: Callable[[Public], Public]
    ) -> Callable[[LinearCombination], LinearCombination]:
        """Copies the wires of a body, with its inputs replaced. Returns a function that restates the body's linear
        combinations on the new wires.
        """
        made: list[LinearCombination] = []
        tables = list(map(self.distinct.number, body.tables))

        def translated(form: LinearCombination) -> LinearCombination:
            parts = ((weight, made[wire]) for wire, weight in form.terms)
            return total(parts, form.constant, form.low, form.high, form.divisor)._replace(cyclic=form.cyclic)

        for wire in body.wires:
            if isinstance(wire, InputDigit):
                made.append(digit(wire))
                continue
            if isinstance(wire, Public):
                wire = public(wire)
            elif isinstance(wire, Scaled):
                wire = Scaled(made[wire.factor].terms[0][0], translated(wire.operand))
            else:
                assert isinstance(wire, Lookup)
                selector = None if wire.selector is None else made[wire.selector].terms[0][0]
                arguments = tuple(map(translated, wire.arguments))
                wire = replace(wire, arguments=arguments, table=tables[wire.table], selector=selector)
            made.append(self.add(wire, 0, 0))
        return translated

    def _lookup(self, argument: LinearCombination, table: Table, source: str) -> LinearCombination:
        return self.add(Lookup((argument,), self.distinct.number(table), source), int(table.min()), int(table.max()))

    def refreshed(self, form: LinearCombination, source: str) -> LinearCombination:
        """Returns the same value as the result of an identity lookup, which has none of its noise."""
        if form.span == 1:
            return constant(form.low)
        return self._lookup(form.shifted(-form.low), np.arange(form.span), source).shifted(form.low)

    def digits(self, form: LinearCombination, source: str) -> list[LinearCombination]:
        """Splits a wide value that starts at 0 into digits of `CLEARED_BITS` bits, with no wide table."""
        size, found = 2**CLEARED_BITS, []
        top_bit, other_bits = clearing_tables(size)
        while form.span > size:
            top = self._lookup(form._replace(high=size - 1, cyclic=True), top_bit, source)
            lower = total([(1, form), (-size // 2, top)], 0, 0, size - 1)._replace(cyclic=True)
            rest = self._lookup(lower, other_bits, source)
            found.append(total([(size // 2, top), (1, rest)], 0, 0, size - 1))
            form = total([(1, form), (-1, found[-1])], 0, 0, form.high // size, size)
        return [*found, self.refreshed(form, source)]

    def reads_links(self, form: LinearCombination, links: set[int]) -> bool:
        """Whether any noise of those links reaches a form, with no lookup in between."""
        wires = (self.wires[index] for index, _ in form.terms)
        return any(
            wire.link in links
            if isinstance(wire, Linked)
            else isinstance(wire, Scaled) and self.reads_links(wire.operand, links)
            for wire in wires
        )
