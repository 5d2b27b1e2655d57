"""Drops the low bits that a wide lookup does not depend on, so that a narrow one can take its place.

The top one of k low bits is a negacyclic function on 2^(k-1) boxes, however wide the argument is. Once it is
subtracted, so is the value of the other k - 1. Two lookups thus clear k bits, and one clears one.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lathe.compiler.network import Form, Lookup, Network, Read, Scaled, Table, Wire

WORTH_NARROWING = range(48, 2**16 + 1)
NARROW_ENOUGH = 16
MOST_AT_ONCE = 5


def low_bits_dropped(network: Network) -> Network:
    readers: dict[Form, list[int]] = defaultdict(list)
    for wire in network.wires:
        if isinstance(wire, Lookup) and len(wire.arguments) == 1 and wire.arguments[0].span in WORTH_NARROWING:
            readers[wire.arguments[0]].append(wire.table)
    found = {form: _ignored_bits([network.tables[table] for table in set(tables)]) for form, tables in readers.items()}
    plans = {form: plan for form, plan in found.items() if plan[0]}
    return _Extraction(network, plans).network if plans else network


def _ignored_bits(tables: list[Table]) -> tuple[int, int]:
    """(k, shift) such that each table depends only on (index + shift) >> k."""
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


class _Extraction:
    def __init__(self, network: Network, plans: dict[Form, tuple[int, int]]) -> None:
        self._wires: list[Wire] = []
        self._tables, self._made, self._places = list(network.tables), dict[object, int](), list[int]()
        narrowed: dict[Form, Form] = {}
        for wire in network.wires:
            if isinstance(wire, Scaled):
                wire = Scaled(self._places[wire.factor], self._moved(wire.operand))
            elif isinstance(wire, Read):
                wire = replace(wire, arguments=tuple(map(self._moved, wire.arguments)))
            elif isinstance(wire, Lookup):
                selector = None if wire.selector is None else self._places[wire.selector]
                form, table, arguments = wire.arguments[0], wire.table, tuple(map(self._moved, wire.arguments))
                if len(arguments) == 1 and form in plans:
                    if form not in narrowed:
                        narrowed[form] = self._narrowed(arguments[0], *plans[form], wire.source)
                    table, arguments = self._thinned(table, *plans[form]), (narrowed[form],)
                wire = Lookup(arguments, table, wire.source, selector)
            self._places.append(len(self._wires))
            self._wires.append(wire)
        outputs = {
            name: replace(output, digits=tuple(tuple(map(self._moved, digits)) for digits in output.digits))
            for name, output in network.outputs.items()
        }
        self.network = replace(network, wires=self._wires, tables=self._tables, outputs=outputs)

    def _moved(self, form: Form) -> Form:
        return replace(form, terms=tuple((self._places[wire], weight) for wire, weight in form.terms))

    def _narrowed(self, form: Form, bits: int, shift: int, source: str) -> Form:
        """(form + shift) >> bits."""
        form = replace(form, constant=form.constant + shift * form.divisor, high=form.high + shift)
        while bits:
            count = -(-bits // -(-bits // MOST_AT_ONCE))
            half, values = 2 ** (count - 1), np.arange(form.span)
            form = self._less(form, half, ("top", half, form.span), values // half % 2, source)
            if count > 1:
                rest = np.where(values // half % 2, half - 1 - values % half, values % half)
                form = self._less(form, 1, ("rest", half, form.span), rest, source)
            form, bits = replace(form, high=form.high >> count, divisor=form.divisor << count), bits - count
        return form

    def _less(self, form: Form, weight: int, key: object, table: Table, source: str) -> Form:
        self._wires.append(Lookup((form,), self._table(key, table), source))
        return replace(form, terms=(*form.terms, (len(self._wires) - 1, -weight * form.divisor)))

    def _thinned(self, number: int, bits: int, shift: int) -> int:
        table = self._tables[number]
        starts = np.arange(0, table.shape[-1] + shift, 2**bits)
        return self._table((number, bits, shift), table[..., np.maximum(starts - shift, 0)])

    def _table(self, key: object, table: Table) -> int:
        if key not in self._made:
            self._made[key] = len(self._tables)
            self._tables.append(table)
        return self._made[key]
