"""Emits lookups on the bits of their index (WoP-PBS): bit extraction, circuit bootstraps and vertical packing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph.limits import MAX_TABLE_BITS
from lathe.compiler.linear import LinearCombination, total
from lathe.compiler.network import InputDigit, Lookup
from lathe.compiler.program import operations as ops
from lathe.compiler.program.torus import word
from lathe.compiler.tfhe.bootstraps.diagrams import emit_diagrams
from lathe.compiler.tfhe.bootstraps.rotations import emit_signs
from lathe.compiler.tfhe.codegen.builder import Builder, Place, Row, rows_of
from lathe.compiler.tfhe.codegen.glwe_inputs import PackedInputs, index_bits
from lathe.compiler.tfhe.codegen.groups import Group
from lathe.compiler.tfhe.codegen.plan import UnfitError
from lathe.compiler.tfhe.codegen.scales import Unit

HIGHEST_ENTRY = 2**16 - 1
MOST_BITS = MAX_TABLE_BITS + 2
"""The most index bits of a table, once each of its arguments is padded to a power of two."""
_PAIRED_DIGITS = (0, 3, 1, 2)
"""The digit for each index that a paired circuit bootstrap spells, with its first GGSW ciphertext as the low bit."""


def can_be_paired(groups: Sequence[Group]) -> bool:
    """Says whether some groups read only clear tables, and mostly at digits of two bits."""
    widths = [_width(argument) for argument in {argument for group in groups for argument in group.arguments}]
    plain = not any(group.reads or group.choices for group in groups)
    return plain and max(widths, default=0) == 2 and widths.count(2) >= widths.count(1)


class WopEmitter:
    def __init__(self, builder: Builder, packings: PackedInputs, paired: bool) -> None:
        self._builder, self._packings, self._paired = builder, packings, paired
        self.tables: list[NDArray[np.uint16]] = []
        self._numbers: dict[tuple[int, int, bool], int] = {}

    def emit(self, groups: Sequence[Group]) -> None:
        for sent in (True, False):
            if alike := [group for group in groups if group.sent == sent]:
                arguments = {argument: group.source for group in alike for argument in group.arguments}
                if self._paired and not sent and can_be_paired(alike):
                    self._in_pairs(alike, arguments)
                    continue
                labels = np.array(
                    [
                        self._builder.label(arguments[argument])
                        for argument in arguments
                        for _ in range(_width(argument))
                    ]
                )
                made = (self._sent if sent else self._converted)(arguments, labels, groups[0].part)
                ggsws = self._builder.add(made, len(labels))
                first = dict(zip(arguments, np.cumsum([0, *map(_width, arguments)]).tolist(), strict=False))
                self._look_up(alike, ggsws, first)
                self._read(alike, ggsws, first)
                for group in (group for group in alike if group.choices):
                    emit_diagrams(self._builder, group, ggsws, first)

    def _in_pairs(self, groups: Sequence[Group], arguments: dict[LinearCombination, str]) -> None:
        """Emits lookups whose arguments take one blind rotation each. Two bits come in a Gray code."""
        builder, part = self._builder, groups[0].part
        forms = [(total([(8 >> _width(each), each)], -1, 0, 0), Unit(1, 8)) for each in arguments]
        source = builder.switched(builder.form_shares(forms), part)
        labels = np.array(list(map(builder.label, arguments.values())))
        ggsws = builder.add(ops.CircuitBootstrap(source=source, part=part, labels=labels, paired=True), 2 * len(labels))
        self._look_up(groups, ggsws, {argument: 2 * row for row, argument in enumerate(arguments)}, paired=True)

    def _converted(
        self, arguments: dict[LinearCombination, str], labels: NDArray[np.uint32], part: int
    ) -> ops.Operation:
        rows = [row for rows in self._extract(arguments, part).values() for row in rows]
        source = self._builder.switched(self._builder.shares(rows), part)
        return ops.CircuitBootstrap(source=source, part=part, labels=labels)

    def _sent(self, arguments: dict[LinearCombination, str], labels: NDArray[np.uint32], part: int) -> ops.Operation:
        bits = cast(list[InputDigit], [self._builder.network.wires[argument.terms[0][0]] for argument in arguments])
        names = list(dict.fromkeys(bit.name for bit in bits))
        inputs, positions = np.array([(names.index(bit.name), self._packings.position(bit)) for bit in bits]).T
        return ops.InputBits(part=part, names=tuple(names), inputs=inputs, positions=positions, labels=labels)

    def _read(self, groups: Sequence[Group], ggsws: int, first: dict[LinearCombination, int]) -> None:
        """Emits the reads of secret tables. Those of one line are adjacent, so that the kernel passes over it once."""
        batches: dict[tuple[str, int], list[tuple[int, int, list[int]]]] = defaultdict(list)
        for wire, read in (each for group in groups for each in group.reads.items()):
            index = [first[read.arguments[number]] + place for _, number, place in index_bits(read)]
            batches[read.name, len(index)].append((self._packings.position(read), wire, index))
        for (name, _), batch in batches.items():
            starts, wires, bits = zip(*sorted(batch), strict=True)
            operation = ops.ReadTable(
                source=ggsws, part=groups[0].part, name=name, starts=np.array(starts), bits=np.array(bits)
            )
            self._builder.hold(wires, self._builder.add(operation, len(batch)))

    def _look_up(
        self, groups: Sequence[Group], ggsws: int, first: dict[LinearCombination, int], paired: bool = False
    ) -> None:
        builder, part = self._builder, groups[0].part
        batches: dict[int, list[tuple[int, Lookup, list[int]]]] = defaultdict(list)
        for group in (group for group in groups if group.lookups):
            index = [
                first[argument] + place for argument in reversed(group.arguments) for place in range(_width(argument))
            ]
            batches[len(index)] += [(wire, lookup, index) for wire, lookup in group.lookups.items()]
        for batch in batches.values():
            operation = ops.VerticalPacking(
                source=ggsws,
                part=part,
                bits=np.array([index for _, _, index in batch]),
                tables=np.array([self._table(lookup, paired) for _, lookup, _ in batch]),
                selectors=np.array([builder.selector(lookup) for _, lookup, _ in batch]),
                units=np.array([word(*builder.units[wire]) for wire, _, _ in batch], dtype=np.uint64),
            )
            builder.hold((wire for wire, _, _ in batch), builder.add(operation, len(batch)))

    def _extract(self, arguments: dict[LinearCombination, str], part: int) -> dict[LinearCombination, list[Row]]:
        """Brings each bit of each argument to the phase bit / 2, by clearing the lower bits and shifting."""
        builder = self._builder
        sums = rows_of(builder.form_shares([(argument, Unit(1, 2 ** _width(argument))) for argument in arguments]))
        terms = {argument: list(row.terms) for argument, row in zip(arguments, sums, strict=True)}
        bits: dict[LinearCombination, list[Row]] = {argument: [] for argument in arguments}
        for place in range(max(map(_width, arguments))):
            for argument in (argument for argument in arguments if _width(argument) > place):
                bits[argument].append(
                    Row([(term, sign << _width(argument) - 1 - place) for term, sign in terms[argument]])
                )
            if longer := [argument for argument in arguments if _width(argument) > place + 1]:
                switched = builder.switched(builder.shares([bits[argument][-1] for argument in longer]), part)
                rows = [
                    (row, 2 ** (64 - _width(argument) + place), arguments[argument])
                    for row, argument in enumerate(longer)
                ]
                signs = emit_signs(builder, switched, 1, rows)
                for row, argument in enumerate(longer):
                    terms[argument].append((Place(signs, row), -1))
        return bits

    def _table(self, lookup: Lookup, paired: bool) -> int:
        key = lookup.table, len(lookup.arguments), paired
        if key not in self._numbers:
            table = self._builder.network.tables[lookup.table].reshape(
                -1, *(argument.span for argument in lookup.arguments)
            )
            bits = sum(map(_width, lookup.arguments))
            if table.max() > HIGHEST_ENTRY or len(table) << bits > 2**MOST_BITS:
                raise UnfitError(lookup.source, "a table is too large for vertical packing")
            padded = np.zeros((len(table), *(2 ** _width(argument) for argument in lookup.arguments)), np.uint16)
            padded[tuple(map(slice, table.shape))] = table
            for axis, argument in enumerate(lookup.arguments, 1):
                padded = padded.take(_PAIRED_DIGITS, axis) if paired and _width(argument) == 2 else padded
            self._numbers[key] = len(self.tables)
            self.tables.append(padded.reshape(len(table), -1))
        return self._numbers[key]


def _width(argument: LinearCombination) -> int:
    return (argument.span - 1).bit_length()
