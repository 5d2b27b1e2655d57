"""Restates a network for inputs that are sent as GGSW bits.

Such a bit can choose between ciphertexts, but is not one that can be added. So a lookup that reads only such inputs
becomes a table on their bits, and any other reader gets each bit from a table of two entries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lathe.compiler.graph.limits import MAX_SECRET_TABLE_BITS, MAX_TABLE_BITS
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Lookup, Network, Read, Wire
from lathe.compiler.network.rewiring import Rewiring
from lathe.compiler.program.port import IN_BITS, Sending
from lathe.compiler.tfhe.lowering.digits import SPARE_BITS
from lathe.errors import InputError

SHORT_INDEX = 12
"""A table may always be read on this many bits, since each costs only a CMux or two."""

Weights = dict[InputDigit, int]


def sent_as(network: Network, send: Mapping[str, Sending]) -> Network:
    """Records how each input is sent, and restates the readers of those that are sent as GGSW bits."""
    names = [name for name, form in send.items() if form in IN_BITS and network.sent.get(name) != form]
    if tables := [name for name in names if name in network.sent]:
        raise InputError(f"input {tables[0]} is a table with a secret index, so it cannot be sent as GGSW bits")
    if names and network.multiplies:
        raise InputError("a program with tensor products takes no GGSW bits")
    return replace(_GgswInputs(network, names).in_bits() if names else network, sent={**network.sent, **send})


def _bit_layout(name: str, layout: Layout) -> tuple[Layout, list[range]]:
    """Returns the layout in bits, and for each old digit the places of its bits."""
    if layout.moduli or any(radix & (radix - 1) for radix in layout.radices[:-1]):
        raise InputError(f"input {name} is sent as bits, so it cannot be held in residues")
    ends = np.cumsum([0, *((radix - 1).bit_length() for radix in layout.radices)]).tolist()
    return Layout(offset=layout.offset, radices=(2,) * max(ends[-1], 1)), list(map(range, ends, ends[1:]))


class _GgswInputs(Rewiring):
    """Copies a network without the digits of some inputs, and makes their readers use their bits."""

    def __init__(self, network: Network, names: Sequence[str]) -> None:
        super().__init__(network)
        self._layouts = {name: _bit_layout(name, network.layouts[name]) for name in names}
        self._digits = {
            number: wire
            for number, wire in enumerate(network.wires)
            if isinstance(wire, InputDigit) and wire.name in names
        }
        self._made: dict[object, int] = {}

    def in_bits(self) -> Network:
        network = self.network(set(range(len(self.old.wires))) - set(self._digits))
        return replace(network, layouts=network.layouts | {name: layout for name, (layout, _) in self._layouts.items()})

    def renumbered(self, form: LinearCombination) -> LinearCombination:
        return self.rounded(form, "a public factor")

    def _copied(self, wire: Wire) -> Wire:
        return (isinstance(wire, Read) and self._read_by_bits(wire)) or super()._copied(wire)

    def lookup(self, wire: Lookup) -> Lookup:
        selector = None if wire.selector is None else self.numbers[wire.selector]
        if (found := self._on_bits(wire.arguments, MAX_TABLE_BITS)) is None:
            arguments = self._all_rounded(wire.arguments, wire.source)
            return replace(wire, arguments=arguments, selector=selector)
        bits, sums = found
        rows = tuple(
            (tuple(weights.get(bit, 0) for bit in bits), form.constant, form.divisor, form.low, form.high)
            for form, weights in zip(wire.arguments, sums, strict=True)
        )
        if (wire.table, rows) not in self._made:
            axes = np.indices((2,) * len(bits), dtype=np.int64, sparse=True)
            index = []
            for row, constant, divisor, low, high in rows:
                total = constant + sum(weight * axis for weight, axis in zip(row, axes, strict=True) if weight)
                index.append(np.clip(total // divisor, low, high) - low)
            self._made[wire.table, rows] = len(self.tables)
            self.tables.append(self.tables[wire.table][(..., *index)])
        return Lookup(tuple(map(self._argument, bits)), self._made[wire.table, rows], wire.source, selector)

    def _read_by_bits(self, read: Read) -> Read | None:
        found = self._on_bits(read.arguments, MAX_SECRET_TABLE_BITS)
        if found is None or any(form.divisor > 1 for form in read.arguments):
            return None
        bits, sums = found
        pairs = list(zip(read.strides, sums, strict=True))
        return replace(
            read,
            start=read.start + sum(s * form.constant for s, form in zip(read.strides, read.arguments, strict=True)),
            arguments=tuple(map(self._argument, bits)),
            strides=tuple(sum(stride * weights.get(bit, 0) for stride, weights in pairs) for bit in bits),
        )

    def _on_bits(self, forms: Sequence[LinearCombination], most: int) -> tuple[list[InputDigit], list[Weights]] | None:
        """Finds the bits that some sums read, highest first, and their weights in each sum.

        Returns None if the sums read anything else, or too many bits.
        """
        if any(wire not in self._digits for form in forms for wire, _ in form.terms):
            return None
        sums = list(map(self._weights, forms))
        bits = sorted({bit for each in sums for bit in each}, key=lambda bit: (bit.name, bit.element, -bit.place))
        own = sum((form.span - 1).bit_length() for form in forms)
        small = all(abs(form.constant) + sum(abs(weight) for _, weight in form.terms) < 2**32 for form in forms)
        return (bits, sums) if small and len(bits) <= min(most, max(SHORT_INDEX, own + SPARE_BITS)) else None

    def _weights(self, form: LinearCombination) -> Weights:
        weights = {}
        for number, weight in form.terms:
            if digit := self._digits.get(number):
                for power, place in enumerate(self._layouts[digit.name][1][digit.place]):
                    weights[replace(digit, place=place)] = weight << power
        return weights

    def rounded(self, form: LinearCombination, source: str) -> LinearCombination:
        """Copies a sum, and gets each bit in it from a lookup, whose result is an LWE ciphertext that can be added."""
        terms = [(self.numbers[wire], weight) for wire, weight in form.terms if wire not in self._digits]
        for bit, weight in self._weights(form).items():
            if "identity" not in self._made:
                self._made["identity"] = len(self.tables)
                self.tables.append(np.arange(2))
            copy = Lookup((self._argument(bit),), self._made["identity"], source)
            terms.append((self._wire(("copy", bit), copy), weight))
        return form._replace(terms=tuple(sorted(terms)))

    def _argument(self, bit: InputDigit) -> LinearCombination:
        return LinearCombination(((self._wire(bit, bit), 1),), 0, 0, 1)

    def _wire(self, key: object, wire: Wire) -> int:
        if key not in self._made:
            self._made[key] = self.add(wire)
        return self._made[key]
