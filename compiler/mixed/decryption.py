"""Decrypts LWE ciphertexts of bits in slots, under a BGV encryption of their secret.

A ciphertext of the bit m is rounded to the plaintext prime t, so that its phase is t m / 2 plus a small error. Twice
that is a small integer modulo t, and t is odd, so its parity is m. The same polynomial finds it for every prime.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from lathe.compiler.bgv import formulas
from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.publics import Cells


def secret_slots(ring_size: int, dimension: int, rows: int) -> Cells:
    """Returns the coefficient of the secret that each slot holds. Slot i serves ciphertext i modulo `rows`.

    >>> secret_slots(8, 4, 4).tolist()
    [0, 1, 0, 1, 2, 3, 2, 3]
    """
    slots = np.arange(min(ring_size, dimension * rows))
    share = dimension * rows // len(slots)
    return slots // rows * share + slots % share


def rotations(ring_size: int, dimension: int, rows: int) -> list[tuple[int, int]]:
    """Lists the baby step and the giant step of each diagonal."""
    count = max(dimension * rows // ring_size, 1)
    babies = 1 << isqrt(count).bit_length() - 1
    return [(baby, giant) for giant in range(0, count, babies) for baby in range(babies)]


def phases(blocks: Blocks, bodies: int, secret: int, steps: Sequence[tuple[int, int]], masks: Cells) -> int:
    """Adds the product of the masks and the secret to a block of bodies. `masks` has a plaintext for each of the steps.

    Each rotation follows another by the same distance, so the products take two keys.
    """
    babies = [secret]
    while len(babies) <= steps[-1][0]:
        babies.append(blocks.rotate(babies[-1], 1))
    total = None
    for plaintexts in masks.reshape(-1, len(babies), masks.shape[-1])[::-1]:
        terms = list(map(blocks.multiply_plain, babies, plaintexts))
        terms += [] if total is None else [blocks.rotate(total, len(babies))]
        total = blocks.combine([(each, 1) for each in terms])
    assert total is not None
    while blocks.period(total) > blocks.period(bodies):
        total = blocks.combine([(total, 1), (blocks.rotate(total, blocks.period(total) // 2), 1)])
    return blocks.combine([(bodies, 1), (total, 1)])


def parities(blocks: Blocks, block: int, reach: int) -> int:
    """Takes the parity of integers of at most that size."""
    table = tuple(each % 2 for each in range(-reach, reach + 1))
    return blocks.evaluate(formulas.on_whole((table,), -reach), [block])[0]
