"""Lookups on one argument that fills the torus, by the full-domain bootstraps of Guimarães §4.1.4."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.network import Table
from lathe.compiler.program import operations as ops
from lathe.compiler.program.torus import encode, word
from lathe.compiler.tfhe.bootstraps.rotations import Job, add_signs, alike, distinct_sets, multi_value, small_table
from lathe.compiler.tfhe.codegen.builder import Builder, Place, Row
from lathe.compiler.tfhe.codegen.groups import Group
from lathe.compiler.tfhe.codegen.plan import Plan
from lathe.compiler.tfhe.codegen.scales import Unit


class _Batch(NamedTuple):
    """Rotations with one number of boxes, whose results have one unit."""

    boxes: int
    unit: Unit
    jobs: list[Job]

    @property
    def wires(self) -> list[int]:
        return [wire for job in self.jobs for wire in job.lookups]


def emit_full_domain(builder: Builder, groups: Sequence[Group], plan: Plan, packed: int) -> None:
    """Emits the lookups of some groups. `packed` is the most boxes that any argument of the program has."""
    value = builder.forms([(group.arguments[0], Unit(1, group.moduli[0])) for group in groups])
    chained = plan.rotation == "fdfb-chain"
    source = builder.key_switch(_interleaved(builder, value, groups) if chained else value)
    for batch in _batches(builder, groups, shared=not chained):
        if chained:
            made = _read_interleaved(builder, source, batch)
        elif plan.rotation == "fdfb-pubmux":
            made = _read_chosen_half(builder, source, batch, packed)
        else:
            made = _read_by_product(builder, source, batch)
        builder.hold(batch.wires, made)


def _batches(builder: Builder, groups: Sequence[Group], shared: bool) -> Iterator[_Batch]:
    found: dict[tuple[int, Unit, int], list[Job]] = defaultdict(list)
    for row, group in enumerate(groups):
        for lookups in alike(builder, group, True) if shared else (dict([item]) for item in group.lookups.items()):
            found[group.moduli[0] // 2, builder.units[next(iter(lookups))], len(lookups)].append(Job(row, lookups))
    return (_Batch(boxes, unit, jobs) for (boxes, unit, _), jobs in found.items())


def _halves(table: Table, boxes: int) -> NDArray[Any]:
    """Splits a table between the halves of the torus. The axes are the half, the selector's value, and the box."""
    padded = np.atleast_2d(table)[:, np.minimum(np.arange(2 * boxes), table.shape[-1] - 1)]
    return np.stack([padded[:, :boxes], padded[:, boxes:]])


def _interleaved(builder: Builder, value: int, groups: Sequence[Group]) -> int:
    """Moves the phases of the upper half by half a turn and half a step, to between those of the lower half."""
    signs = [(each.moduli[0] // 2, word(each.moduli[0] + 1, 2 * each.moduli[0]), each.source) for each in groups]
    return add_signs(builder, value, signs, 1)


def _read_interleaved(builder: Builder, source: int, batch: _Batch) -> int:
    distinct, fields = distinct_sets(builder, batch.jobs)
    halves = np.concatenate([_halves(builder.network.tables[job.first.table], batch.boxes) for job in distinct], axis=1)
    tables = encode(np.moveaxis(halves, 0, -1).reshape(-1, 1, 2 * batch.boxes), *batch.unit)
    offsets = np.zeros((len(tables), 1), np.uint64)
    operation = ops.Rotate(
        source=source, boxes=2 * batch.boxes, tables=tables, offsets=offsets, pattern="fdfb-chain", **fields
    )
    return builder.add(operation, len(batch.jobs))


def _sets(builder: Builder, batch: _Batch) -> tuple[list[NDArray[np.int64]], dict[str, Any]]:
    """Returns each distinct set of tables, by half, selector, table and box, and the fields of `distinct_sets`."""
    distinct, fields = distinct_sets(builder, batch.jobs)
    tables = ([_halves(small_table(builder, each), batch.boxes) for each in job.lookups.values()] for job in distinct)
    return [np.stack(each, axis=2) for each in tables], fields


def _read_chosen_half(builder: Builder, source: int, batch: _Batch, packed: int) -> int:
    """Builds an encrypted table of the half that the argument is in, and rotates it.

    Each box is the sign times a public difference, plus a public sum. The upper half is read negated.
    """
    (sets, fields), boxes, count = _sets(builder, batch), batch.boxes, len(batch.wires)
    lower, upper = np.concatenate(sets, axis=1)
    centre = int(min(lower.min(), upper.min()) + max(lower.max(), upper.max())) // 2
    entries = np.broadcast_to((lower - centre).reshape(len(lower), -1, 1), (len(lower), lower[0].size, boxes))
    chosen = multi_value(builder, source, (entries, (lower - upper).reshape(len(lower), -1)), batch.unit, fields)
    places = boxes * np.arange(count)[:, None] + np.arange(packed) // (packed // boxes)
    tables = builder.add(ops.Pack(source=chosen, rows=places, by_trace=True), count)
    rows, labels = (np.repeat(fields[name], lower.shape[1]) for name in ("rows", "labels"))
    read = builder.add(
        ops.RotateEncrypted(source=source, rows=rows, boxes=boxes, labels=labels, tables=tables, pattern="fdfb-pubmux"),
        count,
    )
    constant = word(centre * batch.unit.scale, batch.unit.modulus)
    return builder.linear([Row([(Place(read, row), 1)], constant) for row in range(count)])


def _read_by_product(builder: Builder, source: int, batch: _Batch) -> int:
    """Reads each table as if it were negacyclic, and corrects the upper half by a tensor product.

    One rotation gives, in order: a bit that is 1 on the upper half, each table's negacyclic value, and each correction.
    """
    (sets, fields), (scale, modulus) = _sets(builder, batch), batch.unit
    lower, upper = np.concatenate(sets, axis=1)
    middles, tables = lower.min(axis=-1) + lower.max(axis=-1), lower.shape[1]
    entries = np.concatenate([0 * lower[:, :1], lower, middles[..., None] - lower - upper], axis=1)
    middles = np.concatenate([np.ones_like(middles[:, :1]), middles, 0 * middles], axis=1)
    read = multi_value(builder, source, (entries, middles), Unit(1, modulus), fields)

    starts = (1 + 2 * tables) * np.arange(len(batch.jobs))[:, None]
    factors = starts + np.append(0, 1 + tables + np.arange(tables))
    signs = np.repeat(np.arange(0, factors.size, 1 + tables), tables)
    product = ops.TensorProduct(
        source=builder.linear([Row([(Place(read, row), 1)]) for row in factors.ravel().tolist()]),
        rows=np.column_stack([signs, np.delete(np.arange(factors.size), signs)]),
        moduli=np.full(len(signs), modulus, np.uint64),
        labels=np.repeat(fields["labels"], tables),
        pattern="fdfb-tensor",
    )
    lacking, continued = builder.add(product, len(signs)), (starts + 1 + np.arange(tables)).ravel().tolist()
    return builder.linear(
        [Row([(Place(read, row), scale), (Place(lacking, at), scale)]) for at, row in enumerate(continued)]
    )
