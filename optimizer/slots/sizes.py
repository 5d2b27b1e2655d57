"""The sizes of the keys of the lookup on slots."""

from lathe.optimizer.slots.circuits import Level, levels, rotation_keys
from lathe.optimizer.slots.parameters import Glwe, Keyed, Shape, SlotsParameters

SHORTEST_RUN = 8
"""A diagonal whose values repeat in runs of this length, or more, stores each value once."""


def transforms(shape: Shape) -> list[tuple[Keyed, tuple[Level, ...]]]:
    """The keys and the levels of the transform to the slots, and of that back."""
    counts = shape.to_slots.primes - shape.exponential.primes, shape.to_coefficients.primes - 1
    return [
        (key, levels(shape.ring_size, shape.slots, count, shape.baby_steps))
        for key, count in zip((shape.to_slots, shape.to_coefficients), counts, strict=True)
    ]


def stored_words(shape: Shape, glwe: Glwe) -> list[int]:
    up, down = ([key.limbs] * (1 + rotation_keys(transform)) for key, transform in transforms(shape))
    limbs = [shape.return_level, *[shape.raising.limbs] * glwe.rank, *up, shape.exponential.limbs, shape.table.limbs]
    trace = (glwe.size.bit_length() - 1 + glwe.rank) * glwe.dimension * shape.pack.level
    return [trace, *(count * shape.ring_size for count in limbs + down)]


def diagonal_words(ring_size: int, level: Level) -> int:
    """Counts the words in one limb of all the diagonals of a level."""
    return level.diagonals * (ring_size if 2 * level.period * SHORTEST_RUN > ring_size else 2 * level.period)


def expanded_bytes(shape: Shape, glwe: Glwe) -> int:
    matrices = sum(
        diagonal_words(shape.ring_size, level) * (key.primes + key.special_primes)
        for key, transform in transforms(shape)
        for level in transform
    )
    lowering = 2 * (glwe.rank + 1) * shape.return_level * shape.ring_size
    return 8 * (2 * sum(stored_words(shape, glwe)) + lowering + matrices)


def key_words(parameters: SlotsParameters, glwe: Glwe) -> list[int]:
    """The words in the bodies of each part of the stored keys."""
    return stored_words(parameters.shape, glwe)


def key_bytes(parameters: SlotsParameters, glwe: Glwe) -> int:
    """Returns the size of the expanded keys, with the matrices of the transforms."""
    return expanded_bytes(parameters.shape, glwe)


def memory_bytes(parameters: SlotsParameters, glwe: Glwe) -> int:
    """Estimates the peak memory of a bootstrap: `key_bytes`, and the ciphertexts that it holds at one time."""
    (top, transform), _ = transforms(parameters.shape)
    sums = (2 * max(level.giants for level in transform) + 8) * (top.primes + top.special_primes)
    powers = 4 * (2 ** min((len(parameters.table.primes) + 3) // 2, 5) + 16) * parameters.shape.table.primes
    return key_bytes(parameters, glwe) + 8 * parameters.ring_size * (max(sums, powers) + 4 * top.primes)
