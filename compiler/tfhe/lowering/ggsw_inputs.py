"""Restates a network for inputs that are sent as GGSW bits.

Such a bit can choose between ciphertexts, but is not one that can be added. So a lookup that reads only such inputs
becomes a table on their bits, and any other reader gets each bit from a table of two entries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lathe.compiler.graph.limits import MAX_SECRET_TABLE_BITS, MAX_TABLE_BITS
from lathe.compiler.layout import Layout
from lathe.compiler.network import Form, InputDigit, Lookup, Network, Product, Read, Scaled, Wire
from lathe.compiler.program.port import IN_BITS, Sending
from lathe.compiler.tfhe.lowering.digits import SPARE_BITS
from lathe.optimizer.errors import InputError

SHORT_INDEX = 12
"""A table on this many bits costs a CMux or two for each."""

Weights = dict[InputDigit, int]


def sent_as(network: Network, send: Mapping[str, Sending]) -> Network:
    names = [name for name, form in send.items() if form in IN_BITS]
    if tables := [name for name in names if name in network.sent]:
        raise InputError(f"input {tables[0]} is a table with a secret index, so it cannot be sent as GGSW bits")
    if names and any(isinstance(wire, Product) for wire in network.wires):
        raise InputError("a program with tensor products takes no GGSW bits")
    return replace(_GgswInputs(network, names).network() if names else network, sent={**network.sent, **send})


def _bit_layout(name: str, layout: Layout) -> tuple[Layout, list[range]]:
    """With the places of each old digit's bits."""
    if layout.moduli or any(radix & (radix - 1) for radix in layout.radices[:-1]):
        raise InputError(f"input {name} is sent as bits, so it cannot be held in residues")
    ends = np.cumsum([0, *((radix - 1).bit_length() for radix in layout.radices)]).tolist()
    return Layout(offset=layout.offset, radices=(2,) * max(ends[-1], 1)), list(map(range, ends, ends[1:]))


class _GgswInputs:
    def __init__(self, network: Network, names: Sequence[str]) -> None:
        self._old, self._tables = network, list(network.tables)
        self._layouts = {name: _bit_layout(name, network.layouts[name]) for name in names}
        self._wires: list[Wire] = []
        self._numbers: dict[int, int] = {}
        """The new number of each old wire that is not a digit of those inputs."""
        self._made: dict[object, int] = {}

    def network(self) -> Network:
        for number, wire in enumerate(self._old.wires):
            if isinstance(wire, InputDigit) and wire.name in self._layouts:
                continue
            if isinstance(wire, Scaled):
                wire = Scaled(self._numbers[wire.factor], self._summed(wire.operand, "a public factor"))
            elif isinstance(wire, Lookup):
                wire = self._lookup(wire)
            elif isinstance(wire, Read):
                wire = self._read(wire)
            self._numbers[number] = len(self._wires)
            self._wires.append(wire)
        outputs = {
            name: replace(
                out, digits=tuple(tuple(self._summed(form, out.source) for form in row) for row in out.digits)
            )
            for name, out in self._old.outputs.items()
        }
        layouts = self._old.layouts | {name: layout for name, (layout, _) in self._layouts.items()}
        return replace(self._old, layouts=layouts, wires=self._wires, tables=self._tables, outputs=outputs)

    def _lookup(self, lookup: Lookup) -> Lookup:
        selector = None if lookup.selector is None else self._numbers[lookup.selector]
        if (found := self._on_bits(lookup.arguments, MAX_TABLE_BITS)) is None:
            arguments = tuple(self._summed(form, lookup.source) for form in lookup.arguments)
            return replace(lookup, arguments=arguments, selector=selector)
        bits, sums = found
        rows = tuple(
            (tuple(weights.get(bit, 0) for bit in bits), form.constant, form.divisor, form.low, form.high)
            for form, weights in zip(lookup.arguments, sums, strict=True)
        )
        if (lookup.table, rows) not in self._made:
            axes = np.indices((2,) * len(bits), dtype=np.int64, sparse=True)
            index = []
            for row, constant, divisor, low, high in rows:
                total = constant + sum(weight * axis for weight, axis in zip(row, axes, strict=True) if weight)
                index.append(np.clip(total // divisor, low, high) - low)
            self._made[lookup.table, rows] = len(self._tables)
            self._tables.append(self._tables[lookup.table][(..., *index)])
        return Lookup(tuple(map(self._argument, bits)), self._made[lookup.table, rows], lookup.source, selector)

    def _read(self, read: Read) -> Read:
        found = self._on_bits(read.arguments, MAX_SECRET_TABLE_BITS)
        if found is None or any(form.divisor > 1 for form in read.arguments):
            return replace(read, arguments=tuple(self._summed(form, read.source) for form in read.arguments))
        bits, sums = found
        pairs = list(zip(read.strides, sums, strict=True))
        return replace(
            read,
            start=read.start + sum(s * form.constant for s, form in zip(read.strides, read.arguments, strict=True)),
            arguments=tuple(map(self._argument, bits)),
            strides=tuple(sum(stride * weights.get(bit, 0) for stride, weights in pairs) for bit in bits),
        )

    def _on_bits(self, forms: Sequence[Form], most: int) -> tuple[list[InputDigit], list[Weights]] | None:
        """The bits that the forms read, highest first, and their weights in each, if they are few and all there is."""
        if any(wire in self._numbers for form in forms for wire, _ in form.terms):
            return None
        sums = list(map(self._weights, forms))
        bits = sorted({bit for each in sums for bit in each}, key=lambda bit: (bit.name, bit.element, -bit.place))
        own = sum((form.span - 1).bit_length() for form in forms)
        small = all(abs(form.constant) + sum(abs(weight) for _, weight in form.terms) < 2**32 for form in forms)
        return (bits, sums) if small and len(bits) <= min(most, max(SHORT_INDEX, own + SPARE_BITS)) else None

    def _weights(self, form: Form) -> Weights:
        weights = {}
        for number, weight in form.terms:
            if number not in self._numbers and isinstance(digit := self._old.wires[number], InputDigit):
                for power, place in enumerate(self._layouts[digit.name][1][digit.place]):
                    weights[replace(digit, place=place)] = weight << power
        return weights

    def _summed(self, form: Form, source: str) -> Form:
        """The form, with its bits as ciphertexts that can be added."""
        terms = [(self._numbers[wire], weight) for wire, weight in form.terms if wire in self._numbers]
        for bit, weight in self._weights(form).items():
            if "identity" not in self._made:
                self._made["identity"] = len(self._tables)
                self._tables.append(np.arange(2))
            copy = Lookup((self._argument(bit),), self._made["identity"], source)
            terms.append((self._wire(("copy", bit), copy), weight))
        return form._replace(terms=tuple(sorted(terms)))

    def _argument(self, bit: InputDigit) -> Form:
        return Form(((self._wire(bit, bit), 1),), 0, 0, 1)

    def _wire(self, key: object, wire: Wire) -> int:
        if key not in self._made:
            self._made[key] = len(self._wires)
            self._wires.append(wire)
        return self._made[key]
