"""Adds noise to a result, so that the key's owner cannot undo the steps that made it.

A result's noisy message is a product over the integers: of a mask, of public weights or of the owner's own noisy
input, and of a ciphertext that holds more than the output. Dividing the known factor out would give the other. After
the added noise, the quotient is wrong by about the plaintext prime or more in each coefficient. The mask polynomial
gets noise too, since it could be divided in the same way modulo Q.

The noise is drawn from a digest of the result as it was, so a run's bits depend only on its keys and inputs.
"""

import hashlib
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.bgv.parameters import BgvParameters

_DIGIT_BITS = 32


def flooded(words: NDArray[np.uint64], parameters: BgvParameters, variance: int) -> NDArray[np.uint64]:
    """Adds up to `variance` to each coefficient of a `Whole` block's phase, half by each polynomial."""
    size, seed = parameters.ring_size, hashlib.sha256(words.astype("<u8", copy=False).data).digest()
    found = words.astype(np.int64).reshape(len(parameters.plaintext_primes), 2, -1, size)
    primes = np.array(parameters.primes[: found.shape[2]])[:, None]
    # The mask is multiplied by the secret, whose coefficients are at most 1 in every variant but ss.
    of_mask = 0 if parameters.variant == "ss" else variance // 2
    for copy, (body, mask) in enumerate(found):
        for part, (polynomial, energy) in enumerate([(body, (variance - of_mask) * size), (mask, of_mask)]):
            polynomial += _noise(seed + bytes([copy, part]), energy, primes, size)
            polynomial -= primes * (polynomial >= primes)
    return found.view(np.uint64).ravel()


def _noise(seed: bytes, energy: int, primes: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """The residues of a random polynomial, whose coefficients' variances add up to at most `energy`.

    They are uniform in the widest range that fits, or if none does, `energy` of them are ±1.
    """
    bound = (isqrt(1 + 12 * energy // size) - 1) // 2
    shift = max(bound.bit_length() - _DIGIT_BITS, 0)
    widths = [min(_DIGIT_BITS, shift - done) for done in range(0, shift, _DIGIT_BITS)]
    stream = hashlib.shake_128(seed).digest(8 * size + 4 * size * len(widths))
    draws = np.frombuffer(stream, "<u8", size)
    if not bound:
        signs = np.where(draws & np.uint64(1), 1, -1)
        signs[np.argsort(draws, kind="stable")[energy:]] = 0
        return np.asarray(signs % primes)
    top = bound >> shift
    residues = ((draws % np.uint64(2 * top + (not shift))).astype(np.int64) - top) % primes
    for width, digits in zip(widths, np.frombuffer(stream, "<u4", offset=8 * size).reshape(-1, size), strict=True):
        # The quotient is off by at most one, so the difference is small, however the products wrap.
        quotients = (residues * (2.0**width / primes)).astype(np.int64)
        residues = ((residues << width) - quotients * primes + (digits >> _DIGIT_BITS - width)) % primes
    return np.asarray(residues)
