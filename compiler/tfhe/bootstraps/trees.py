"""Emits multi-input lookups, by a tree of bootstraps."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lathe.compiler.network import Lookup
from lathe.compiler.program import operations as ops
from lathe.compiler.tfhe.bootstraps.rotations import alike, multi_value, small_table
from lathe.compiler.tfhe.codegen.builder import Builder
from lathe.compiler.tfhe.codegen.groups import Group
from lathe.compiler.tfhe.codegen.plan import Plan
from lathe.compiler.tfhe.codegen.scales import Unit, reading_order
from lathe.compiler.tfhe.codegen.tables import folded
from lathe.optimizer.atomic_patterns import TREES


def packed_boxes(groups: Sequence[Group]) -> dict[int, int]:
    """Returns, for each part, the boxes of the one packing key that serves all its trees."""
    boxes: dict[int, int] = defaultdict(int)
    for group in groups:
        if group.method == "tree":
            boxes[group.part] = max(boxes[group.part], *(group.moduli[at] // 2 for at in reading_order(group)[1:]))
    return boxes


def emit_trees(builder: Builder, groups: Sequence[Group], plan: Plan, packed: int) -> None:
    forms = [(form, Unit(1, modulus)) for g in groups for form, modulus in zip(g.arguments, g.moduli, strict=True)]
    source, first_row = builder.switched(builder.form_shares(forms), groups[0].part), 0
    for group in groups:
        for lookups in alike(builder, group, same_unit=True):
            builder.hold(lookups, _tree(builder, (source, first_row), group, lookups, plan, packed))
        first_row += len(group.arguments)


def _tree(
    builder: Builder, arguments: tuple[int, int], group: Group, lookups: dict[int, Lookup], plan: Plan, packed: int
) -> int:
    """Emits one tree. `arguments` is the value that holds the group's arguments, and the row of the first."""
    (source, first_row), (wire, lookup), order = arguments, next(iter(lookups.items())), reading_order(group)
    spans, label = [argument.span for argument in group.arguments], builder.label(group.source)
    # By line and lookup, and then by argument from the last one read to the first.
    tables = np.stack([small_table(builder, each).reshape(-1, *spans) for each in lookups.values()], axis=1)
    slices = tables.transpose(0, 1, *(2 + place for place in reversed(order))).reshape(len(tables), -1, spans[order[0]])
    fields = {
        "rows": [first_row + order[0]],
        "labels": [label],
        "choices": [0],
        "pattern": next(name for name, packing in TREES.items() if packing == plan.packing),
        "selectors": [builder.selector(lookup)],
    }
    value = multi_value(builder, source, folded(slices, group.moduli[order[0]] // 2), builder.units[wire], fields)
    count = slices.shape[1]
    for place in order[1:]:
        span, boxes, count = spans[place], group.moduli[place] // 2, count // spans[place]
        rows = span * np.arange(count)[:, None] + np.minimum(np.arange(packed) // (packed // boxes), span - 1)
        packing = ops.Pack(source=value, part=group.part, rows=rows, by_trace=plan.packing != "packing")
        rotations = 1 if plan.packing == "rgsw" else count
        read: dict[str, Any] = {
            "source": source,
            "part": group.part,
            "boxes": boxes,
            "tables": builder.add(packing, count),
        }
        read |= {"rows": np.full(rotations, first_row + place), "labels": np.full(rotations, label)}
        operation = ops.RotateRgsw(count=count, **read) if plan.packing == "rgsw" else ops.RotateEncrypted(**read)
        value = builder.add(operation, count)
    return value
