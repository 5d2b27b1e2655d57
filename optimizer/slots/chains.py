"""From the error that each step may add to the sizes of its primes, and to the primes themselves."""

from functools import cache
from itertools import islice
from math import ceil, hypot, log2, pi, sqrt
from typing import NamedTuple

from lathe.optimizer.bgv.primes import PRIME_BITS, UNSAFE, is_prime
from lathe.optimizer.point import Gadget
from lathe.optimizer.slots import noise
from lathe.optimizer.slots.circuits import levels
from lathe.optimizer.slots.noise import Errors
from lathe.optimizer.slots.parameters import NARROW_BITS, Glwe, Keyed, Shape, SlotsParameters, Stage
from lathe.optimizer.slots.series import series_gain

NOISE_STD = 3.2
SPARE = 0.25
"""Extra bits on each scale, for the noise of key switches and for primes that fall short of their size."""
SWITCH_SHARE = 1 / 4
"""A key switch may add this share of a rounding's variance."""
KEY_DIGITS = (1, 2, 3, 4, 6, 8)
SCARCE_BITS = 8
CLOSE_BITS = 14
"""Primes have at least so many bits more than 2N: enough to be found, and to lie close together where they must."""


class Structure(NamedTuple):
    """The choices that decide how many primes there are."""

    ring_size: int
    slots: int
    to_coefficients: int
    table: int
    squarings: int
    degree: int
    normalized: bool
    to_slots: int
    overflow: int

    @property
    def limbs(self) -> tuple[int, int, int, int]:
        """The number of primes that remain at the start of each stage, from the last stage to the first."""
        table = 1 + self.to_coefficients + self.table
        exponential = table + self.squarings + self.normalized + self.degree.bit_length()
        return 1 + self.to_coefficients, table, exponential, exponential + self.to_slots


def series_tolerances(allowed: Errors, normalized: bool, score: float) -> tuple[float, float]:
    """The deviation and the bias that the exponential may have before it is normalized."""
    if not normalized:
        return allowed.point, min(allowed.approximation, 2 * pi * allowed.drift)
    across = sqrt(allowed.approximation / 2.5)
    return min(2 * pi * allowed.phase * sqrt(3 / 4), 0.7 * across / score), min(0.3 * across, 2 * pi * allowed.drift)


def prime_sizes(structure: Structure, glwe: Glwe, allowed: Errors, score: float) -> list[float] | None:
    """The bits of each prime of the chain. This inverts `noise.step_errors`, with a fixed share for each term."""
    size, slots, _, depth, squarings, degree, normalized, _, overflow = structure
    least, products = log2(2 * size), squarings + normalized
    point, bias = series_tolerances(allowed, normalized, score)
    phase = allowed.phase / (2 if normalized else 1)

    def scale(gain: float, deviation: float, share: float) -> float:
        """Returns log2 of the scale at which a rounding error, times `gain`, is that share of the variance."""
        return log2(sqrt(noise.rounding(size) / share) * gain / deviation) + SPARE

    def diagonals(count: int, deviation: float) -> list[float]:
        gain = sum(map(noise.diagonal_gain, levels(size, slots, count, 1)))
        return [max(log2(sqrt(gain) / deviation) + SPARE, least + SCARCE_BITS)] * count

    entry = max(scale(1, allowed.entry, 1), log2(2 / allowed.constants))
    base = max(entry - log2(slots / 2) / 2 - (slots < size), least + SCARCE_BITS)
    # The scale before squaring number i, from the last, is at least 2^i times this.
    squares = scale(sqrt(squarings + 1), point, 0.1)
    z = max(scale(1, allowed.power, 1), scale(2, allowed.point, 1) if normalized else 0, squares, least + CLOSE_BITS)
    series = max(
        squarings + scale(sqrt(noise.series_sums(degree)), point, 0.45),
        squarings + log2(2 * (degree + 1) / bias) + degree.bit_length() + SPARE,
        products + squares,
        z,
    )
    x = max(
        scale(hypot(2**squarings * series_gain(overflow, squarings), sqrt(2) * pi * overflow), point, 0.45),
        scale(overflow * sqrt(2 * (glwe.rank + structure.to_slots) + 1.5), phase, 0.75),
        least + CLOSE_BITS + 1,
    )
    # The scale falls evenly from the series to z, which starts higher if that keeps the primes narrow.
    if series < NARROW_BITS:
        z = max(z, series - products * (NARROW_BITS - series))
    fall = (series - z) / max(products, 1)
    sizes = [
        base,
        *diagonals(structure.to_coefficients, sqrt(2) * allowed.diagonals),
        *[z if products else series] * depth,
        *(z + (number + 2) * fall for number in range(products)),
        *[x - 1] * degree.bit_length(),
        *diagonals(structure.to_slots, phase / sqrt(4 * noise.overflow_deviation(glwe) ** 2 + 1)),
    ]
    sizes = [ceil(8 * bits - 1e-9) / 8 for bits in sizes]
    sizes = [max(bits, log2(UNSAFE.stop) + 1 / 8) if bits > NARROW_BITS else bits for bits in sizes]
    return sizes if max(sizes) <= PRIME_BITS else None


def key_shapes(sizes: list[float], ring_size: int, score: float, rescaled: float, room: float) -> list[Keyed]:
    """For each number of digits, a key on primes of these sizes, if its modulus has at most `room` bits. `rescaled` is
    the bits of the least prime that its result is divided by at once."""
    ratio = noise.switching(ring_size, NOISE_STD, score) / noise.rounding(ring_size) / SWITCH_SHARE
    keys = []
    for width in {ceil(len(sizes) / digits) for digits in KEY_DIGITS}:
        digits = [sum(sizes[at : at + width]) for at in range(0, len(sizes), width)]
        special = max(ceil((max(digits) + log2(ratio * len(digits)) / 2 - rescaled) / NARROW_BITS), 1)
        if sum(sizes) + special * NARROW_BITS <= room:
            keys.append(Keyed(len(sizes), width, special))
    return keys


@cache
def pack_gadgets(glwe: Glwe) -> list[tuple[Gadget, float]]:
    """The quietest gadget of each level, with its deviation."""
    by_level = ([Gadget(bits, level) for bits in range(4, min(64 // level, 40) + 1)] for level in range(1, 7))
    return [min(((g, noise.packing_deviation(glwe, g)) for g in each), key=lambda pair: pair[1]) for each in by_level]


@cache
def return_gadgets(ring_size: int, glwe: Glwe, score: float) -> list[tuple[Gadget, float]]:
    by_level = ([Gadget(bits, level) for bits in range(1, min(64 // level, 12) + 1)] for level in (2, 3, 4, 6, 9, 14))
    pairs = ([(g, noise.lowering_deviation(ring_size, glwe, g, score)) for g in each] for each in by_level)
    return [min(each, key=lambda pair: pair[1]) for each in pairs]


@cache
def _primes_below(ring_size: int, bits: float, count: int) -> tuple[int, ...]:
    first = (int(2**bits) - 2) // (2 * ring_size) * 2 * ring_size + 1
    return tuple(islice((n for n in range(first, 1, -2 * ring_size) if n not in UNSAFE and is_prime(n)), count))


def realized(shape: Shape, sizes: list[float], overflow: int, lowering: Gadget) -> SlotsParameters:
    """Parameters with the largest distinct primes below these sizes."""
    keys = shape.to_coefficients, shape.table, shape.exponential, shape.to_slots
    wanted, primes = [*sizes, *[NARROW_BITS] * max(key.special_primes for key in keys)], dict[int, int]()
    # The primes of polynomials go first, so that they lie close together.
    series = range(keys[2].primes - shape.degree.bit_length(), keys[2].primes)
    for place in dict.fromkeys([*range(keys[0].primes, keys[1].primes), *series, *range(len(wanted))]):
        near = sum(abs(bits - wanted[place]) < 2 for bits in wanted)
        primes[place] = next(p for p in _primes_below(shape.ring_size, wanted[place], near) if p not in primes.values())
    chain = tuple(primes[place] for place in range(len(wanted)))
    to_coefficients, table, exponential, to_slots = (
        Stage(primes=chain[start : key.primes], digit_primes=key.digit_primes, special_primes=key.special_primes)
        for start, key in zip((1, *(key.primes for key in keys[:3])), keys, strict=True)
    )
    return SlotsParameters(
        ring_size=shape.ring_size,
        slots=shape.slots,
        noise_std=NOISE_STD,
        base_prime=chain[0],
        to_coefficients=to_coefficients,
        table=table,
        exponential=exponential,
        to_slots=to_slots,
        special_primes=chain[len(sizes) :],
        overflow=overflow,
        degree=shape.degree,
        normalized=shape.normalized,
        baby_steps=shape.baby_steps,
        pack_base_log=shape.pack.base_log,
        pack_level=shape.pack.level,
        return_base_log=lowering.base_log,
        return_level=lowering.level,
    )
