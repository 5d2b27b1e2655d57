"""Emits lookups on one argument, by blind rotation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.network import Lookup
from lathe.compiler.program import operations as ops
from lathe.compiler.program.torus import encode, word
from lathe.compiler.tfhe.codegen.builder import Builder, Place, Row
from lathe.compiler.tfhe.codegen.groups import Group
from lathe.compiler.tfhe.codegen.plan import Plan, UnfitError
from lathe.compiler.tfhe.codegen.scales import Unit
from lathe.compiler.tfhe.codegen.tables import folded, steps

HIGHEST_STEP = 2**30


class Job(NamedTuple):
    """One rotation: the row that it reads, and the lookups that it serves, by wire."""

    row: int
    lookups: dict[int, Lookup]

    @property
    def first(self) -> Lookup:
        return next(iter(self.lookups.values()))


def emit_rotations(builder: Builder, groups: Sequence[Group], plan: Plan, switch_results: bool) -> None:
    forms, part = [(group.arguments[0], Unit(1, group.moduli[0])) for group in groups], groups[0].part
    if plan.rotation == "ks-free":
        value = builder.forms(forms)
    elif plan.rotation == "lmp":
        value = builder.key_switch(_with_padding_bit(builder, builder.forms(forms), groups))
    else:
        value = builder.switched(builder.form_shares(forms), part)
    batches: dict[tuple[int, int, Unit | None], list[Job]] = defaultdict(list)
    for row, group in enumerate(groups):
        boxes = group.moduli[0] if plan.rotation == "lmp" else group.moduli[0] // 2
        for lookups in _shares(builder, group, boxes, plan):
            waves = plan.sharing == "multi-value" and len(lookups) > 1
            batches[boxes, len(lookups), builder.units[next(iter(lookups))] if waves else None].append(
                Job(row, lookups)
            )
    pattern = "pbs-ks" if switch_results else plan.rotation
    made = [
        (
            _rotate(builder, value, boxes, jobs, pattern)
            if unit is None
            else _multi_value(builder, value, boxes, jobs, plan),
            jobs,
        )
        for (boxes, _, unit), jobs in batches.items()
    ]
    for result, jobs in made:
        wires = [wire for job in jobs for wire in job.lookups]
        builder.hold(wires, builder.key_switch(result, part) if switch_results else result)


def _shares(builder: Builder, group: Group, boxes: int, plan: Plan) -> Iterator[dict[int, Lookup]]:
    """Divides a group's lookups into sets that each take one rotation."""
    most = plan.widest_shared // boxes
    if plan.sharing is None or not most:
        yield from ({wire: lookup} for wire, lookup in group.lookups.items())
        return
    for lookups in alike(builder, group, plan.sharing == "multi-value"):
        items = list(lookups.items())
        size = len(items) if plan.sharing == "multi-value" else 1 << (most.bit_length() - 1)
        yield from (dict(items[start : start + size]) for start in range(0, len(items), size))


def alike(builder: Builder, group: Group, same_unit: bool) -> list[dict[int, Lookup]]:
    """Divides a group's lookups into sets that could share a rotation, if it had room for all their tables."""
    found: dict[tuple[int | None, int | None, Unit | None], dict[int, Lookup]] = defaultdict(dict)
    for wire, lookup in group.lookups.items():
        found[lookup.selector, lookup.share, builder.units[wire] if same_unit else None][wire] = lookup
    return list(found.values())


def distinct_sets(builder: Builder, jobs: Sequence[Job]) -> tuple[list[Job], dict[str, Any]]:
    """Picks a job for each distinct set of tables. Also returns the operation's fields that say which each job uses."""
    starts: dict[tuple[tuple[int, Unit], ...], int] = {}
    distinct, choices, count = [], [], 0
    for job in jobs:
        key = tuple([(lookup.table, builder.units[wire]) for wire, lookup in job.lookups.items()])
        if key not in starts:
            starts[key], table = count, builder.network.tables[job.first.table]
            count += table.size // table.shape[-1]
            distinct.append(job)
        choices.append(starts[key])
    return distinct, {
        "rows": [job.row for job in jobs],
        "labels": [builder.label(job.first.source) for job in jobs],
        "choices": choices,
        "selectors": [builder.selector(job.first) for job in jobs],
    }


def _rotate(builder: Builder, source: int, boxes: int, jobs: Sequence[Job], pattern: str) -> int:
    def words(wire: int, lookup: Lookup) -> NDArray[np.uint64]:
        """Encodes a table as torus words. For each value of its selector, the boxes are followed by the offset."""
        scale, modulus = unit = builder.units[wire]
        if (key := (lookup.table, boxes, unit)) not in builder.encoded:
            entries, middles = folded(np.atleast_2d(builder.network.tables[lookup.table]).astype(object), boxes)
            builder.encoded[key] = encode(
                np.column_stack([2 * entries - middles[:, None], middles]), scale, 2 * modulus
            )
        return builder.encoded[key]

    distinct, fields = distinct_sets(builder, jobs)
    sets = np.concatenate([np.array([words(*item) for item in job.lookups.items()]) for job in distinct], axis=1)
    sets = sets.swapaxes(0, 1)
    operation = ops.Rotate(
        source=source,
        part=builder.part(source),
        boxes=boxes,
        tables=sets[..., :-1],
        offsets=sets[..., -1],
        pattern=pattern,
        **fields,
    )
    return builder.add(operation, len(jobs) * operation.results)


def _multi_value(builder: Builder, source: int, boxes: int, jobs: Sequence[Job], plan: Plan) -> int:
    distinct, fields = distinct_sets(builder, jobs)
    sets = [
        folded(
            np.stack([np.atleast_2d(small_table(builder, lookup)) for lookup in job.lookups.values()], axis=1), boxes
        )
        for job in distinct
    ]
    entries, middles = (np.concatenate(part) for part in zip(*sets, strict=True))
    unit = builder.units[next(iter(jobs[0].lookups))]
    fields |= {"extract": plan.extract, "pattern": "multi-value-extract" if plan.extract else "multi-value"}
    return multi_value(builder, source, (entries, middles), unit, fields)


def small_table(builder: Builder, lookup: Lookup) -> NDArray[np.int64]:
    table = builder.network.tables[lookup.table]
    if table.max() > HIGHEST_STEP:
        raise UnfitError(lookup.source, "a table's entries are too large for a multi-value bootstrap")
    return table.astype(np.int64)


def multi_value(
    builder: Builder, source: int, tables: tuple[NDArray[Any], NDArray[Any]], unit: Unit, fields: dict[str, Any]
) -> int:
    """Emits a multi-value bootstrap. `tables` is what `folded` returns, with the axes set, table and box."""
    entries, middles = tables
    operation = ops.MultiValue(
        source=source,
        part=builder.part(source),
        boxes=entries.shape[-1],
        steps=steps(entries, middles),
        unit=word(unit.scale, 2 * unit.modulus),
        offsets=encode(middles, unit.scale, 2 * unit.modulus),
        **fields,
    )
    return builder.add(operation, len(operation.rows) * operation.results)


def emit_signs(builder: Builder, source: int, boxes: int, rows: Sequence[tuple[int, int, str]]) -> int:
    """Emits a sign bootstrap for each (row, height, label), which gives 0 in the boxes and `height` opposite them."""
    heights, choices = np.unique(np.array([height for _, height, _ in rows], dtype=np.uint64), return_inverse=True)
    halves = heights[:, None] >> np.uint64(1)
    operation = ops.Rotate(
        source=source,
        part=builder.part(source),
        rows=np.array([row for row, _, _ in rows]),
        boxes=boxes,
        labels=np.array([builder.label(label) for _, _, label in rows]),
        choices=choices,
        selectors=np.full(len(rows), ops.NO_SELECTOR),
        tables=np.repeat(-halves[:, None], boxes, axis=-1),
        offsets=halves,
    )
    return builder.add(operation, len(rows))


def add_signs(builder: Builder, value: int, signs: Sequence[tuple[int, int, str]], weight: int) -> int:
    """Adds a multiple of its own sign to each row of a value. `signs` has the boxes, height and label of each."""
    switched, batches, made = builder.key_switch(value), defaultdict(list), dict[int, Place]()
    for row, (boxes, height, label) in enumerate(signs):
        batches[boxes].append((row, height, label))
    for boxes, batch in batches.items():
        result = emit_signs(builder, switched, boxes, batch)
        made.update((row, Place(result, at)) for at, (row, _, _) in enumerate(batch))
    return builder.linear([Row([(Place(value, row), 1), (made[row], weight)]) for row in range(len(signs))])


def _with_padding_bit(builder: Builder, value: int, groups: Sequence[Group]) -> int:
    """Makes room for a padding bit by halving each phase. That leaves a random top bit, which a bootstrap clears."""
    halved = builder.add(ops.Halve(source=value), len(groups), "large")
    return add_signs(builder, halved, [(group.moduli[0], 2**63, group.source) for group in groups], -1)
