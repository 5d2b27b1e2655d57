"""Emits lookups that share the bootstraps of a ring of slots."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lathe.compiler.program import operations as ops
from lathe.compiler.program.torus import encode
from lathe.compiler.tfhe.codegen.builder import Builder
from lathe.compiler.tfhe.codegen.groups import Group, Ring
from lathe.compiler.tfhe.codegen.scales import Unit
from lathe.optimizer.slots import usual_margin


def emit_slots(builder: Builder, groups: Sequence[Group]) -> None:
    """Emits an operation for each class of like groups. The search then joins its low bits into digits."""
    alike = defaultdict[tuple[Ring, int], list[Group]](list)
    for group in groups:
        assert group.ring
        alike[group.ring, group.moduli[0] >> group.dropped].append(group)
    for (ring, length), members in alike.items():
        _emit(builder, members, ring, length)


def _emit(builder: Builder, groups: Sequence[Group], ring: Ring, length: int) -> None:
    """Emits one `slots` operation for groups that share a ring. An argument that drops fewer low bits than another is
    read as if it had more, which are 0.
    """
    source = builder.forms([(group.arguments[0], Unit(1, group.moduli[0])) for group in groups])
    top, dropped = length.bit_length() - 1, max(group.dropped for group in groups)
    entries = ring.tables[:, np.arange(length).clip(max=ring.tables.shape[1] - 1)]
    tables = [encode(table, *builder.units[wire]) for table, wire in zip(entries, groups[0].lookups, strict=True)]
    operation = ops.Slots(
        source=source,
        digits=((1, 1),) * dropped + ((top, 1),),
        tables=np.stack(tables),
        margin=int(usual_margin(dropped + top) * 2**64),
        labels=np.array([builder.label(group.source) for group in groups]),
    )
    wires = [wire for group in groups for wire in group.lookups]
    builder.hold(wires, builder.add(operation, len(wires)))
