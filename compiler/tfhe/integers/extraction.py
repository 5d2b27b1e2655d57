"""Drops the low bits that a wide lookup does not depend on, so that a narrow one can take its place.

Two lookups on 2^(k-1) boxes clear k bits, however wide the argument is: see `clearing_tables`.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Lookup, Network, Table
from lathe.compiler.network.rewiring import Rewiring
from lathe.compiler.network.tables import clearing_tables

WORTH_NARROWING = range(48, 2**16 + 1)
NARROW_ENOUGH = 16
MOST_AT_ONCE = 5


def low_bits_dropped(network: Network) -> Network:
    readers: dict[LinearCombination, list[int]] = defaultdict(list)
    for wire in network.wires:
        if isinstance(wire, Lookup) and len(wire.arguments) == 1 and wire.arguments[0].span in WORTH_NARROWING:
            readers[wire.arguments[0]].append(wire.table)
    found = {form: _ignored_bits([network.tables[table] for table in set(tables)]) for form, tables in readers.items()}
    plans = {form: plan for form, plan in found.items() if plan[0]}
    return _Extraction(network, plans).network() if plans else network


def _ignored_bits(tables: list[Table]) -> tuple[int, int]:
    """Finds (k, shift) such that each table depends only on (index + shift) >> k."""
    span = tables[0].shape[-1]
    changes = 1 + np.flatnonzero(np.any([np.diff(table).reshape(-1, span - 1).any(axis=0) for table in tables], axis=0))
    if not changes.size:
        return 0, 0
    # A table of one step needs half as many boxes as it has entries.
    pitch, enough = int(np.gcd.reduce(changes - changes[0])), NARROW_ENOUGH * (2 if changes.size == 1 else 1)
    bits = 0
    while pitch % 2 ** (bits + 1) == 0 and span > enough << bits:
        bits += 1
    return bits, int(-changes[0] % 2**bits)


class _Extraction(Rewiring):
    def __init__(self, network: Network, plans: dict[LinearCombination, tuple[int, int]]) -> None:
        super().__init__(network)
        self._plans, self._made, self._narrowings = (
            plans,
            dict[object, int](),
            dict[LinearCombination, LinearCombination](),
        )

    def lookup(self, wire: Lookup) -> Lookup:
        form, copy = wire.arguments[0], super().lookup(wire)
        if len(wire.arguments) > 1 or form not in self._plans:
            return copy
        if form not in self._narrowings:
            self._narrowings[form] = self._narrowed(copy.arguments[0], *self._plans[form], wire.source)
        return replace(copy, arguments=(self._narrowings[form],), table=self._thinned(wire.table, *self._plans[form]))

    def _narrowed(self, form: LinearCombination, bits: int, shift: int, source: str) -> LinearCombination:
        """Adds the lookups that compute (form + shift) >> bits."""
        form = form._replace(constant=form.constant + shift * form.divisor, high=form.high + shift)
        while bits:
            count = -(-bits // -(-bits // MOST_AT_ONCE))
            half = 2 ** (count - 1)
            top_bit, other_bits = (np.resize(table, form.span) for table in clearing_tables(2**count))
            form = self._less(form, half, ("top", half, form.span), top_bit, source)
            if count > 1:
                form = self._less(form, 1, ("rest", half, form.span), other_bits, source)
            form, bits = form._replace(high=form.high >> count, divisor=form.divisor << count), bits - count
        return form

    def _less(self, form: LinearCombination, weight: int, key: object, table: Table, source: str) -> LinearCombination:
        wire = self.add(Lookup((form,), self._table(key, table), source))
        return form._replace(terms=(*form.terms, (wire, -weight * form.divisor)))

    def _thinned(self, number: int, bits: int, shift: int) -> int:
        table = self.tables[number]
        starts = np.arange(0, table.shape[-1] + shift, 2**bits)
        return self._table((number, bits, shift), table[..., np.maximum(starts - shift, 0)])

    def _table(self, key: object, table: Table) -> int:
        if key not in self._made:
            self._made[key] = len(self.tables)
            self.tables.append(table)
        return self._made[key]
