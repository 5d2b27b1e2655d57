"""Collects operations, remembers which row holds each wire, and makes the linear maps between the lookups."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lathe.compiler.assembly.scales import Scales, Unit
from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.torus import word
from lathe.compiler.network import Form, InputDigit, Lookup, Network, Public, Scaled

MOST_PENDING = 2048
"""The most products by public values that one linear map waits for, unless a single row needs more."""


class Place(NamedTuple):
    value: int
    row: int


class Row(NamedTuple):
    """One row of a linear map."""

    terms: Sequence[tuple[Place, int]]
    constant: int = 0


class Builder:
    def __init__(self, network: Network, scales: Scales) -> None:
        self.network, self.units = network, scales.wires
        self.operations: list[ops.Operation] = []
        self.labels: dict[str, int] = {}
        self.public_ranges: dict[int, tuple[int, int]] = {}
        self.places: dict[int, Place] = {}
        self._rows: list[int] = []
        values: dict[str, int] = {}
        for index, wire in enumerate(network.wires):
            if isinstance(wire, InputDigit):
                digits = len(network.layouts[wire.name].radices)
                if wire.name not in values:
                    values[wire.name] = self.add(ops.Input(name=wire.name), network.inputs[wire.name].size * digits)
                self.places[index] = Place(values[wire.name], wire.element * digits + wire.place)

    def add(self, operation: ops.Operation, rows: int) -> int:
        self.operations.append(operation)
        self._rows.append(rows)
        return len(self._rows) - 1

    def key_switch(self, value: int) -> int:
        return self.add(ops.KeySwitch(source=value), self._rows[value])

    def hold(self, wires: Iterable[int], value: int) -> None:
        """Notes that the rows of a value are those wires."""
        self.places.update((wire, Place(value, row)) for row, wire in enumerate(wires))

    def label(self, source: str) -> int:
        return self.labels.setdefault(source, len(self.labels))

    def public(self, wire: int) -> int:
        public = self.network.wires[wire]
        assert isinstance(public, Public)
        self.public_ranges[public.index] = public.low, public.high
        return public.index

    def selector(self, lookup: Lookup) -> int:
        return ops.NO_SELECTOR if lookup.selector is None else self.public(lookup.selector)

    def linear(self, rows: Sequence[Row]) -> int:
        sources = sorted({place.value for row in rows for place, _ in row.terms})
        first = dict(zip(sources, accumulate((self._rows[source] for source in sources), initial=0), strict=False))
        operation = ops.Linear(
            sources=tuple(sources),
            starts=np.cumsum([0, *(len(row.terms) for row in rows)]),
            columns=np.array([first[place.value] + place.row for row in rows for place, _ in row.terms]),
            weights=np.array([weight for row in rows for _, weight in row.terms], dtype=np.int64),
            constants=np.array([row.constant for row in rows], dtype=np.uint64),
        )
        return self.add(operation, len(rows))

    def forms(self, forms: Sequence[tuple[Form, Unit]]) -> int:
        """A value with one row for each form, at its unit."""
        pending = self._pending([form for form, _ in forms])
        if len(pending) > MOST_PENDING and len(forms) > 1:
            parts = forms[: len(forms) // 2], forms[len(forms) // 2 :]
            halves = [(self.forms(part), len(part)) for part in parts]
            return self.linear([Row([(Place(value, row), 1)]) for value, rows in halves for row in range(rows)])
        self._make(pending)
        return self.linear([self._row(form, unit) for form, unit in forms])

    def _row(self, form: Form, unit: Unit) -> Row:
        terms, unit = [], Unit(unit.scale, unit.modulus * form.divisor)
        for wire, weight in form.terms:
            scale, modulus = self.units[wire]
            # A multiple of the wire's modulus is a whole number of turns.
            factor = (weight * unit.scale * modulus // (unit.modulus * scale) + modulus // 2) % modulus - modulus // 2
            terms.append((self.places[wire], factor))
        return Row(terms, word(form.constant * unit.scale, unit.modulus))

    def _pending(self, forms: list[Form]) -> list[int]:
        """The public and scaled wires behind the forms that no row holds yet, in order."""
        found: set[int] = set()
        while forms:
            for index, _ in forms.pop().terms:
                if index not in self.places and index not in found:
                    found.add(index)
                    if isinstance(wire := self.network.wires[index], Scaled):
                        forms.append(wire.operand)
        return sorted(found)

    def _make(self, pending: list[int]) -> None:
        plain: list[int] = []
        layers: dict[int, dict[int, Scaled]] = defaultdict(dict)
        depths: dict[int, int] = {}
        for index in pending:
            if isinstance(wire := self.network.wires[index], Scaled):
                depths[index] = 1 + max(depths.get(term, 0) for term, _ in wire.operand.terms)
                layers[depths[index]][index] = wire
            else:
                plain.append(index)
        if plain:
            scales, moduli = np.array(
                [(unit.scale % unit.modulus, unit.modulus) for unit in map(self.units.__getitem__, plain)]
            ).T
            operation = ops.Plain(values=np.array(list(map(self.public, plain))), scales=scales, moduli=moduli)
            self.hold(plain, self.add(operation, len(plain)))
        for _, layer in sorted(layers.items()):
            operands = self.linear([self._row(wire.operand, self.units[index]) for index, wire in layer.items()])
            factors = np.array([self.public(wire.factor) for wire in layer.values()])
            self.hold(layer, self.add(ops.Scale(source=operands, factors=factors), len(layer)))
