"""Lookups by the bits of their index: bit extraction, circuit bootstraps and vertical packing."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.assembly.builder import Builder, Place, Row, rows_of
from lathe.compiler.assembly.groups import Group
from lathe.compiler.assembly.plan import UnfitError
from lathe.compiler.assembly.rotations import emit_signs
from lathe.compiler.assembly.scales import Unit
from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.torus import word
from lathe.compiler.graph.limits import MAX_TABLE_BITS
from lathe.compiler.network import Form, Lookup

HIGHEST_ENTRY = 2**16 - 1
MOST_BITS = MAX_TABLE_BITS + 2
"""Each block is padded to a power of two, which can lengthen a table."""


class Selections:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.tables: list[NDArray[np.uint16]] = []
        self._numbers: dict[tuple[int, int], int] = {}

    def emit(self, groups: Sequence[Group]) -> None:
        builder, part = self._builder, groups[0].part
        blocks = {argument: group.source for group in groups for argument in group.arguments}
        bits = self._extract(blocks, part)
        ggsws = builder.add(
            ops.CircuitBootstrap(
                source=builder.switched(builder.shares([row for rows in bits.values() for row in rows]), part),
                part=part,
                labels=np.array([builder.label(blocks[block]) for block, rows in bits.items() for _ in rows]),
            ),
            sum(map(len, bits.values())),
        )
        first = dict(zip(bits, np.cumsum([0, *map(len, bits.values())]).tolist(), strict=False))
        batches: dict[int, list[tuple[int, Lookup, list[int]]]] = defaultdict(list)
        for group in groups:
            index = [first[block] + place for block in reversed(group.arguments) for place in range(_width(block))]
            batches[len(index)] += [(wire, lookup, index) for wire, lookup in group.lookups.items()]
        for batch in batches.values():
            operation = ops.VerticalPacking(
                source=ggsws,
                part=part,
                bits=np.array([index for _, _, index in batch]),
                tables=np.array([self._table(lookup) for _, lookup, _ in batch]),
                selectors=np.array([builder.selector(lookup) for _, lookup, _ in batch]),
                units=np.array([word(*builder.units[wire]) for wire, _, _ in batch], dtype=np.uint64),
            )
            builder.hold((wire for wire, _, _ in batch), builder.add(operation, len(batch)))

    def _extract(self, blocks: dict[Form, str], part: int) -> dict[Form, list[Row]]:
        """For each bit of each block, a row at phase bit / 2: the block less its lower bits, times a power of two."""
        builder = self._builder
        sums = rows_of(builder.form_shares([(block, Unit(1, 2 ** _width(block))) for block in blocks]))
        terms = {block: list(row.terms) for block, row in zip(blocks, sums, strict=True)}
        bits: dict[Form, list[Row]] = {block: [] for block in blocks}
        for place in range(max(map(_width, blocks))):
            for block in (block for block in blocks if _width(block) > place):
                bits[block].append(Row([(term, sign << _width(block) - 1 - place) for term, sign in terms[block]]))
            if longer := [block for block in blocks if _width(block) > place + 1]:
                switched = builder.switched(builder.shares([bits[block][-1] for block in longer]), part)
                rows = [(row, 2 ** (64 - _width(block) + place), blocks[block]) for row, block in enumerate(longer)]
                signs = emit_signs(builder, switched, 1, rows)
                for row, block in enumerate(longer):
                    terms[block].append((Place(signs, row), -1))
        return bits

    def _table(self, lookup: Lookup) -> int:
        key = lookup.table, len(lookup.arguments)
        if key not in self._numbers:
            table = self._builder.network.tables[lookup.table].reshape(-1, *(block.span for block in lookup.arguments))
            bits = sum(map(_width, lookup.arguments))
            if table.max() > HIGHEST_ENTRY or len(table) << bits > 2**MOST_BITS:
                raise UnfitError(lookup.source, "a table is too large for vertical packing")
            padded = np.zeros((len(table), *(2 ** _width(block) for block in lookup.arguments)), np.uint16)
            padded[tuple(map(slice, table.shape))] = table
            self._numbers[key] = len(self.tables)
            self.tables.append(padded.reshape(len(table), -1))
        return self._numbers[key]


def _width(block: Form) -> int:
    return (block.span - 1).bit_length()
