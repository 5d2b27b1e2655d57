"""Brings values from any slots of any blocks into one block, by rotations and masks.

A secret *cell* is a block's number, shifted, and a slot of its period. A public one is negative.
"""

import numpy as np

from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.publics import ZERO, Cells
from lathe.compiler.program.bgv_slots import distances

SLOT_BITS = 16
SLOT = (1 << SLOT_BITS) - 1
ANY = np.iinfo(np.int64).min
"""The cell that is wanted in a slot that may hold anything."""


def cells_of(blocks: Blocks, block: int, slots: Cells) -> Cells:
    return block << SLOT_BITS | slots & blocks.period(block) - 1


def plaintext(wanted: Cells) -> Cells:
    """Keeps the public cells, and puts 0 in every other slot."""
    return np.where((wanted < 0) & (wanted != ANY), wanted, ZERO)


def fetch(blocks: Blocks, wanted: Cells) -> int:
    """Returns a block that holds those cells, in that order. Their number is a power of two."""
    if (block := int(wanted.max()) >> SLOT_BITS) >= 0 and not blocks.zeros[block].all():
        in_place = (wanted == cells_of(blocks, block, np.arange(len(wanted)))) | (wanted == ANY)
        if in_place.all():
            return block
    sources = np.unique(wanted[wanted >= 0] >> SLOT_BITS).tolist()
    period = max([len(wanted), *map(blocks.period, sources)])
    wanted = np.concatenate([wanted, np.full(period - len(wanted), ANY)])
    routes = _routes(blocks, wanted)
    count, strides, seeds = len(np.unique(routes)), list[int](), wanted
    # Where a cell is wanted many times, one copy is fetched, and then doubled.
    for stride in (1 << bit for bit in range(period.bit_length() - 1) if count > 2):
        near, far = seeds.reshape(-1, 2, stride).swapaxes(0, 1)
        if ((near == far) | (near == ANY) | (far == ANY)).all():
            halved = np.stack([np.where(near == ANY, far, near), np.full_like(far, ANY)], 1).ravel()
            if (fewer := len(np.unique(_routes(blocks, halved)))) < count - 1:
                count, strides, seeds = fewer, [*strides, stride], halved
    if not strides:
        return _routed(blocks, wanted, routes)
    block = _routed(blocks, np.where(seeds == ANY, ZERO, seeds), _routes(blocks, seeds))
    for stride in strides:
        distance = int(distances(blocks.ring_size, np.array(0), np.array(stride)))
        block = blocks.combine([(block, 1), (blocks.rotate(block, distance), 1)])
    return block


def _routes(blocks: Blocks, wanted: Cells) -> Cells:
    """Returns the block of each secret cell and the rotation that brings it, packed into one number as a cell is."""
    targets = np.flatnonzero(wanted >= 0)
    cells = wanted[targets]
    sources, inverse = np.unique(cells >> SLOT_BITS, return_inverse=True)
    periods = np.array(list(map(blocks.period, sources.tolist())), np.int64)[inverse]
    return np.asarray(cells & ~SLOT | distances(blocks.ring_size, cells & SLOT, targets) & periods - 1)


def _routed(blocks: Blocks, wanted: Cells, routes: Cells) -> int:
    targets, cared, terms = np.flatnonzero(wanted >= 0), wanted != ANY, []
    distinct = np.unique(routes).tolist()
    for route in distinct:
        block, own = blocks.rotate(route >> SLOT_BITS, route & SLOT), np.zeros(len(wanted), bool)
        own[targets[routes == route]] = True
        if (cared & ~own & ~np.resize(blocks.zeros[block], len(wanted))).any():
            block = blocks.masked(block, own, early=len(distinct) == 1)
        terms.append((block, 1))
    return blocks.add_plain(blocks.combine(terms), plaintext(wanted))
