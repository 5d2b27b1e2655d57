"""The operators that only move elements, and those that read only a shape."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.operators.call import Call, operator
from lathe.compiler.frontends.models.tensors import Tensor, concatenated, joined
from lathe.errors import require

MOVES = (
    *("DepthToSpace", "Expand", "Flatten", "GatherElements", "GatherND", "Reshape", "Slice", "SpaceToDepth"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)


@operator(*MOVES)
def move(call: Call) -> list[Tensor]:
    x = call.x
    results = joined([x], lambda positions: call.evaluated([*positions, *call.inputs[1:]]))
    return [x if (each.layer, each.shape) == (x.layer, x.shape) else each for each in results]


@operator("Identity", "Dropout")
def identity(call: Call) -> Tensor:
    require(not call.constant(2, False), "it is in training mode")
    return call.x


@operator("Shape", "Size")
def shape(call: Call) -> list[NDArray[Any]]:
    return call.evaluated([np.broadcast_to(np.float32(0), call.x.shape)])


@operator("Concat")
def concatenate(call: Call) -> Tensor:
    return concatenated([each for each in call.inputs if all(each.shape)], call.get("axis"))


@operator("Gather")
def gather(call: Call) -> Tensor:
    values, indices = call.inputs
    if isinstance(indices, Tensor):
        require(call.get("axis", 0) in (0, -len(values.shape)), "with computed indices, its axis must be the first")
        return chosen(call.constant(0), indices)
    return call.x.moved(lambda positions: positions.take(indices, call.get("axis", 0)))


def chosen(table: NDArray[Any], indices: Tensor) -> Tensor:
    """Reads constants at computed indices. A list of integers or strings is taken for the labels of classes."""
    if table.ndim == 1 and table.dtype.kind in "iuOU":
        if (lattice := lattice_of(indices.layer)) is None or not lattice.lies_within(0, np.inf):
            indices = entries(np.arange(len(table)), indices)  # A negative index counts from the end.
        return replace(indices, labels=tuple(table.tolist()), ranking=None)
    columns = [entries(column, indices) for column in table.reshape(len(table), -1).T]
    rows = concatenated([Tensor(each.layer, (*each.shape, 1)) for each in columns], -1)
    return Tensor(rows.layer, indices.shape + table.shape[1:])


def entries(table: NDArray[Any], indices: Tensor) -> Tensor:
    return indices.mapped(lambda x: table[np.rint(x).clip(-len(table), len(table) - 1).astype(np.intp)])


@operator("Pad")
def pad(call: Call) -> Tensor:
    x, mode = call.x, call.get("mode", "constant")
    widths = np.zeros((x.ndim, 2), np.intp)
    widths[call.constant(3, slice(None))] = np.reshape(call.constant(1, call.get("pads")), (2, -1)).T
    cuts = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in widths)
    options = {"constant_values": -1} if mode == "constant" else {}
    fill = np.asarray(call.constant(2, call.get("value", 0)), np.float64).sum()
    return x.picked(np.pad(x.positions[cuts], widths.clip(0), mode, **options), fill)


@operator("Resize")
def resize(call: Call) -> Tensor:
    require(call.get("mode", "nearest") == "nearest", "only the mode 'nearest' is supported")
    require(call.get("coordinate_transformation_mode") != "tf_crop_and_resize", "it crops")
    return call.x.moved(lambda positions: call.evaluated([positions.astype(float), *call.inputs[1:]])[0].astype(int))
