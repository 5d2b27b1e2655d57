"""Gives each key of a table its own slot, by a hash that is cheap on encrypted bits.

The hash of a key is an *offset* and a *bucket*. Its slot is the offset XOR a displacement that is stored for the bucket
(Belazzougui, Botelho and Dietzfelbinger, "Hash, displace, and compress", 2009).
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

FULLEST = 0.85
"""At most this share of the slots is used."""
CHUNK_BITS = 12
"""A key is mixed this many bits at a time."""
MOST_BUCKET_BITS = 22
TRIES = 64, 64
"""A bucket tries this many batches of that many displacements."""


class PerfectHash(NamedTuple):
    """A hash with a slot of its own for each key. Its low `slot_bits` are the offset, and the next ones the bucket. No
    key has slot 0.
    """

    mixers: list[Numbers]
    """The hash is the XOR of these tables, each read at one chunk of the key. With none, it is the key itself."""
    slot_bits: int
    displacements: Numbers
    slots: Numbers
    """The slot of each key."""


@lru_cache(maxsize=4)
def perfect_hash(keys: Sequence[int], width: int) -> PerfectHash:
    """Hashes distinct keys that differ in their low `width` bits. The same keys always give the same hash."""
    slot_bits, chance = int(len(keys) / FULLEST).bit_length(), np.random.default_rng(0)
    for mixers, bucket_bits, hashes in _hashes(np.array(keys, dtype=object), width, slot_bits, chance):
        offsets, buckets = hashes % 2**slot_bits, hashes >> slot_bits
        if (displacements := _displaced(offsets, buckets, slot_bits, bucket_bits, chance)) is not None:
            return PerfectHash(mixers, slot_bits, displacements, offsets ^ displacements[buckets])
    raise AssertionError("the hashes never end")


def _hashes(
    keys: NDArray[np.object_], width: int, slot_bits: int, chance: np.random.Generator
) -> Iterator[tuple[list[Numbers], int, Numbers]]:
    """Yields hashes that tell the keys apart, the cheapest first: their own low bits, and then random linear maps."""
    sizes = [min(max(slot_bits + more, 1), MOST_BUCKET_BITS) for more in (-2, 0, 2)]
    for bucket_bits in dict.fromkeys(min(each, max(width - slot_bits, 1)) for each in sizes):
        if _are_distinct(hashes := (keys % 2 ** (slot_bits + bucket_bits)).astype(np.int64)):
            yield [], bucket_bits, hashes
    chunks = [(keys >> at & 2**CHUNK_BITS - 1).astype(np.int64) for at in range(0, width, CHUNK_BITS)]
    for attempt in count():
        bucket_bits = sizes[min(attempt // 4, len(sizes) - 1)]
        mixers = [_linear_table(chance.integers(2 ** (slot_bits + bucket_bits), size=CHUNK_BITS)) for _ in chunks]
        hashes = np.bitwise_xor.reduce([mixer[chunk] for mixer, chunk in zip(mixers, chunks, strict=True)])
        if _are_distinct(hashes):
            yield mixers, bucket_bits, hashes


def _are_distinct(hashes: Numbers) -> bool:
    return len(np.unique(hashes)) == len(hashes)


def _linear_table(rows: Numbers) -> Numbers:
    """Returns, for each index, the XOR of the rows that its bits select."""
    table = np.zeros(1, np.int64)
    for row in rows:
        table = np.concatenate([table, table ^ row])
    return table


def _displaced(
    offsets: Numbers, buckets: Numbers, slot_bits: int, bucket_bits: int, chance: np.random.Generator
) -> Numbers | None:
    """Finds a displacement for each bucket, the fullest first. Returns None if one finds no room."""
    order = np.argsort(buckets, kind="stable")
    used, starts, sizes = np.unique(buckets[order], return_index=True, return_counts=True)
    displacements, taken = np.zeros(2**bucket_bits, np.int64), np.arange(2**slot_bits) == 0
    for at in np.argsort(-sizes, kind="stable").tolist():
        own = offsets[order[starts[at] : starts[at] + sizes[at]]]
        for _ in range(TRIES[0]):
            tried = chance.integers(len(taken), size=TRIES[1])
            if (fitting := tried[~taken[own ^ tried[:, None]].any(axis=1)]).size:
                break
        else:
            return None
        displacements[used[at]], taken[own ^ fitting[0]] = fitting[0], True
    return displacements
