"""A packed ciphertext, as it travels."""

from math import prod

from pydantic import NonNegativeInt

from lathe.backend.key_records import Seeded
from lathe.compiler.storage import Record, Words
from lathe.optimizer.bgv.parameters import BgvParameters


class Whole(Record):
    """Coefficients, by plaintext prime, polynomial and prime of the modulus."""

    words: Words
    factor: tuple[NonNegativeInt, ...]
    """What its slots hold their values times, modulo each plaintext prime."""


def limbs_of(block: Seeded | Whole, parameters: BgvParameters) -> int:
    """The primes of its modulus, or 0 if it has the wrong size for any."""
    words = 2 * len(block.bodies) if isinstance(block, Seeded) else len(block.words)
    limbs, rest = divmod(words, prod([2, len(parameters.plaintext_primes), parameters.ring_size]))
    return 0 if rest or limbs > len(parameters.primes) else limbs
