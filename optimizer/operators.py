"""The noise weights and the work of each FHE operator. Patterns and compiled programs are both built from these."""

from dataclasses import dataclass
from functools import cache, cached_property
from math import ceil, log2, sqrt

import numpy as np

from lathe.optimizer.demand import SOURCES, Check, Work, noise
from lathe.optimizer.method import WIDEST_UNFOLDED_EXTENSION, WIDEST_UNFOLDING
from lathe.optimizer.point import Floats, Number

ROTATION = noise(bootstrap_key=1, bootstrap_rounding=1, bootstrap_fft=1)
KEY_SWITCH = noise(key_switch=1)
PACKING = noise(packing=1)
CMUX = noise(selector=1, cmux=1)
_MODULUS_SWITCH, _SELECTOR_SWITCH = noise(modulus_switch=1), noise(selector_switch=1)

_FRESH_AS_TRACES = noise(large_input=2**-12, public_input=2**-4)
"""The noise of a fresh factor is at most this share of its trace's, for any N from 64 and any digits."""

KEY_SWITCH_BATCH = 64
"""The ciphertexts that share a pass over a key-switch key."""
TABLE_BATCH = 16
"""The reads that share a pass over a secret table."""
WIDEST_SPREAD = 256
"""Noise that is spread over more selectors than this is given the tail of this many, which is nearly Gaussian."""
LEAST_DIMENSION = 512
"""No secure ring has a smaller kN."""

KEPT_SLOTS = {bits: f"kept_slot_{bits}" for bits in range(2, WIDEST_UNFOLDING + 1)}
"""By unfolding, the operation that counts the slots which a classic rotation drops and an unfolded one cannot."""
EXTENSION_WORK = ("dropped_slot", *KEPT_SLOTS.values(), "mixed_slot", "wide_extension")
"""What extended rotations count beside `rotation`. A `mixed_slot` takes one stage of the transform across slots in
every step. A `wide_extension` is one that cannot be unfolded, and has no price.
"""


@dataclass(frozen=True)
class Rounding:
    """How a blind rotation reads a phase. Its table has `boxes` entries on half of the torus.

    It is `extension` times longer than N, or holds `stride` interleaved tables. `companion`, in eighths, is how far
    from the midpoint an odd exponent is still moved to an even one. A multi-value extract spreads each edge between
    two boxes over up to `spread` places.
    """

    boxes: int
    extension: int = 1
    companion: int = 0
    stride: int = 1
    spread: int = 1

    @cached_property
    def noise(self) -> Floats:
        """The noise of the modulus switch. The companion switch moves exponents within τ of the midpoint, which adds τ²
        to the variance 1/12 of each rounding.
        """
        return (self.stride / self.extension) ** 2 * (1 + 12 * (self.companion / 8) ** 2) * _MODULUS_SWITCH

    @property
    def least_size(self) -> int:
        return ceil(self.boxes * self.stride * self.spread / self.extension)

    def products(self, bits: int = 1) -> float:
        """Returns the mean number of external products in a step on that many key bits.

        A step needs every slot, or half of them if all its exponents are even, or a quarter if all are multiples of 4,
        and so on. The companion switch makes more than half of the exponents even.

        >>> [Rounding(16, extension).products() for extension in (1, 2, 4, 8)]
        [1.0, 1.5, 2.75, 5.375]
        >>> Rounding(16, 2).products(bits=2), Rounding(16, 2, companion=2).products(bits=2)
        (1.75, 1.4375)
        """
        gaps = (2**power for power in range(1, self.extension.bit_length()))
        return self.extension * (1.0 - sum(((1 + self.companion / 4) / gap) ** bits / gap for gap in gaps))

    def check(self, label: str, incoming: Floats, count: float = 1) -> Check:
        """Returns the check that `incoming` noise, with that of the modulus switch, stays within a box. If the boxes do
        not divide the table, their edges are up to half a coefficient off, which takes some slack.
        """
        slack = self.stride / self.extension / 4 if self.boxes & (self.boxes - 1) else 0.0
        return Check(label, 1 / (4 * self.boxes), incoming + self.noise, count, slack + self.spread // 2 / 2)

    def work(self, count: float, batches: float = 1, repeats: float = 0) -> Work:
        """Returns the work of `count` such rotations in `batches` batches. `repeats` of them read the same input as the
        one before.
        """
        passes = min(batches, count)
        if self.extension > 1:
            # Classic rotations each sort the key their own way, so they share no pass over it. Unfolded ones do, and
            # the arithmetic of their other slots hides part of it. The square root is fitted to timings.
            work = {name: count * amount for name, amount in _extension_work(self.extension, self.companion).items()}
            return Work(work | {"rotation_pass": count, "hidden_pass": count - passes / sqrt(self.extension)})
        work = {"rotation": count, "rotation_pass": passes, "shared_pass": count - passes}
        return Work(work | {"repeated_input": repeats} if repeats else work)


@cache
def _extension_work(extension: int, companion: int) -> dict[str, float]:
    """Returns the arithmetic of one extended rotation. Its `rotation` is that of a classic one."""
    products = Rounding(1, extension, companion).products
    work = {"rotation": products(), "dropped_slot": extension - products()}
    if extension > WIDEST_UNFOLDED_EXTENSION:
        return work | {"wide_extension": 1}
    kept = {name: products(bits) - products() for bits, name in KEPT_SLOTS.items()}
    return work | kept | {"mixed_slot": products(2) * log2(extension)}


def multi_value_noise(steps_square: float, table_square: float) -> Floats:
    """The noise of one table of a multi-value bootstrap.

    `steps_square` is the squared norm of the table's steps, and `table_square` the mean square of twice its
    centred entries. Errors in the mask meet a binary key, half of whose energy is in its mean: that half is
    correlated from one coefficient to the next, and adds up as the table does rather than as its steps.
    """
    through_the_key = (steps_square + table_square) / 2
    return noise(bootstrap_key=steps_square, bootstrap_rounding=through_the_key, bootstrap_fft=through_the_key)


def factor_noise(factor: Floats, modulus: Number) -> Floats:
    """What one factor's noise becomes in a tensor product, for one factor or for rows of them.

    The 1 beside the modulus covers the product's own floating-point error, and the relinearization.

    >>> {source: float(weight) for source, weight in zip(SOURCES, factor_noise(3 * ROTATION, 4)) if weight}
    {'tensor': 17.0, 'tensor_rotation': 48.0}
    """
    found, square = np.zeros_like(factor), np.square(modulus, dtype=float)
    found[..., SOURCES.index("tensor")] = 1 + square * (1 + factor @ _FRESH_AS_TRACES)
    found[..., SOURCES.index("tensor_rotation")] = square * (factor * ROTATION).max(axis=-1)
    return found


def selector_check(label: str, incoming: Floats, count: float = 1, paired: bool = False) -> Check:
    """Returns the check of a circuit bootstrap, which tells two phases apart, or four if it is `paired`."""
    return Check(label, 1 / 8 if paired else 1 / 4, incoming + _SELECTOR_SWITCH, count)


def key_switch_work(count: float, batches: float = 1) -> Work:
    return Work({"key_switch": count, "key_switch_pass": batches * ceil(count / batches / KEY_SWITCH_BATCH)})


def packing_work(count: float, batches: float = 1) -> Work:
    return Work({"pack": count, "pack_pass": batches * ceil(count / batches / 4)})


def circuit_bootstrap_work(count: float, batches: float = 1) -> Work:
    return Work({"circuit_bootstrap": count, "circuit_bootstrap_pass": batches})


def rgsw_work(count: float, tables: float, batches: float = 1) -> Work:
    """Returns the work of full RGSW bootstraps. Each is priced as a circuit bootstrap, and each table as one CMux."""
    return Work(circuit_bootstrap_work(count, batches).operations, {1: tables})


def tensor_work(products: float, factors: float) -> Work:
    return Work({"tensor": products, "trace": factors})


def sent_bit_work(count: float, traced: float) -> Work:
    """Returns the work of receiving `count` bits as GGSW ciphertexts, of which `traced` came packed."""
    return Work({"sent_bit": count, "traced_bit": traced})


def table_read_work(bits: int, count: float, lines: float) -> Work:
    """Returns the work of `count` vertical packings on `lines` lines of secret tables. Reads of one line share the
    expansion of its masks.
    """
    passes = lines * ceil(count / max(lines, 1) / TABLE_BATCH)
    return Work({"table_entry": count * 2.0**bits, "unseeded_entry": passes * 2.0**bits}, {bits: count})


def diagram_work(cmuxes: float, spread: int) -> Work:
    """Returns the work of the CMuxes of decision diagrams. Their noise has a tail no heavier than that of a table on
    `spread` bits.
    """
    return Work({"diagram_node": cmuxes}, {min(spread, WIDEST_SPREAD): 0})


def coherent_cmuxes(width: Number, diagrams: int) -> Number:
    """Bounds, in CMuxes, a diagram's share of the noise that may be the same in all of so many diagrams.

    That is what a CMux between two leaves takes from their `width` values, which no filler hides. Each value's digits
    have at most 3 times the mean square of uniform ones, and are one of the kN/2 or more that a CMux is charged for.

    >>> coherent_cmuxes(1, 128)
    1.5
    """
    return diagrams * width * 3 / (LEAST_DIMENSION / 2)


def addition_work(count: float) -> Work:
    """Returns the work of `count` additions of a multiple of one LWE ciphertext to another."""
    return Work({"addition": count})
