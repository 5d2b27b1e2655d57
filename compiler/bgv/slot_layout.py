"""Lays inputs into slots, and finds where outputs lie."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.bgv.arrays import Arrays, groups
from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.integers import Integers
from lathe.compiler.bgv.publics import ZERO, Cells
from lathe.compiler.bgv.routing import ANY, SLOT, SLOT_BITS, cells_of, fetch
from lathe.compiler.graph import Graph, Int
from lathe.compiler.graph.declaration import bit_width
from lathe.compiler.program.port import Port

Order = Literal["by-columns", "padded", "longest-first", "dense"]
"""How an input's elements lie in slots. All but `dense` pad each axis to a power of two. `padded` has the last axis in
neighbouring slots, and `longest-first` the longest. `by-columns` is `padded`, but it transposes the right factor of a
matrix product, whose columns then line up with the rows of the left factor."""
ORDERS: tuple[Order, ...] = get_args(Order)
BitPlaces = Literal["packed", "apart"] | None
"""An element's bits lie in neighbouring slots, or each in a block of its own. None holds it whole."""


def right_factors(graph: Graph) -> set[str]:
    """Finds the secret inputs that are the right factor of a product of two matrices."""
    products = (node.names for node in graph.nodes.values() if node.op == "matmul")
    matrices = (names[-1] for names in products if all(len(graph.shapes[name]) > 1 for name in names))
    return {name for name in matrices if name in graph.inputs and graph.inputs[name].secret}


def positions(shape: tuple[int, ...], order: Order) -> Cells:
    """Returns each element's position in the slots of all of an input's blocks."""
    axes = list(range(len(shape)))[::-1]
    if order == "by-columns":
        axes[:2] = axes[1::-1]
    if order == "longest-first":
        axes.sort(key=lambda axis: -shape[axis])
    found, stride = np.zeros(shape, np.int64), 1
    for axis in axes:
        found += stride * np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
        stride *= shape[axis] if order == "dense" else _room(shape[axis])
    return found


def port_for(declared: Int, size: int, order: Order, bits: BitPlaces, spacing: int) -> Port:
    """Lays out an input, with room for `spacing` slots to each element.

    An input that fills less than a ring is repeated, so that it rotates in a circle of its own.
    """
    width = bit_width(declared.low, declared.high) if bits else 1
    places = positions(declared.shape, order)[..., None] * _room(spacing)
    if bits == "packed":
        places = places + np.arange(width)
    period = min(_room(int(places.max()) + 1), size)
    if bits == "apart":
        places = places + np.arange(width) * (int(places.max()) // period + 1) * period
    held = []
    for _, items in groups(places.ravel() // period):
        held.append(np.zeros(period, np.uint32))
        held[-1][places.ravel()[items] % period] = items + 1
    fields = {**declared.ends, "bits": width if bits else None}
    return Port.model_validate({"shape": declared.shape, "blocks": tuple(held), **fields})


def laid(blocks: Blocks, port: Port) -> Integers:
    """Makes the blocks of an input."""
    cells = np.empty(port.items, np.int64)
    for contents in port.blocks:
        slots = np.flatnonzero(contents)
        cells[contents[slots] - 1] = cells_of(blocks, blocks.input(len(blocks.made), contents == 0), slots)
    return Integers(cells.reshape(*port.shape, port.bits or 1), (port.low, port.high))


def moved_to(blocks: Blocks, cells: Cells, held: Sequence[NDArray[np.uint32]]) -> list[int]:
    """Moves cells into the layout `held` of an input, with the same repeats and zeros, and returns the blocks."""
    made = []
    for contents in held:
        wanted = np.where(contents > 0, cells[contents.astype(np.int64) - 1], ZERO)
        periods = map(blocks.period, np.unique(wanted[wanted >= 0] >> SLOT_BITS).tolist())
        made.append(fetch(blocks, np.resize(wanted, max([len(wanted), *periods]))))
    return made


def read_off(arrays: Arrays, value: Integers, in_bits: bool) -> tuple[Port, list[int]]:
    """Returns an output's port and its blocks. Their other slots are cleared, so that they tell nothing else."""
    blocks, cells = arrays.blocks, arrays.isolated(value.cells).ravel()
    public, inverse = np.unique(cells[cells < 0], return_inverse=True)
    encrypted = public.copy()
    for start in range(0, len(public), blocks.ring_size):
        part = public[start : start + blocks.ring_size]
        block = fetch(blocks, np.concatenate([part, np.full(_room(len(part)) - len(part), ANY)]))
        encrypted[start : start + len(part)] = cells_of(blocks, block, np.arange(len(part)))
    cells[cells < 0] = encrypted[inverse]
    distinct, firsts, inverse = np.unique(cells, return_index=True, return_inverse=True)
    made, held = [], []
    for block, members in groups(distinct >> SLOT_BITS):
        made.append(block)
        held.append(np.zeros(blocks.period(block), np.uint32))
        held[-1][distinct[members] & SLOT] = firsts[members] + 1
    port = Port(
        shape=value.shape,
        low=value.range[0],
        high=value.range[1],
        bits=value.cells.shape[-1] if in_bits else None,
        blocks=tuple(held),
        holders=firsts[inverse].astype(np.uint32) if len(distinct) < len(cells) else None,
    )
    return port, made


def _room(count: int) -> int:
    return 1 << (count - 1).bit_length()
