"""The parameters of a BGV key set, as they are stored."""

from itertools import pairwise
from math import ceil, log2
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lathe.errors import InputError
from lathe.optimizer.bgv.primes import MOST_PRIMES, Prime, check_prime
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.steps import State, Variant
from lathe.optimizer.security import Lwe

MOST_PLAINTEXT_PRIMES = 64
MOST_LEVELS = 256

Count = Annotated[int, Field(ge=0, le=MOST_PRIMES, strict=True)]


class BgvParameters(BaseModel):
    """The parameters of a BGV key set.

    Every prime is 1 modulo 2 × ring_size, or a plaintext prime 2 × slots. The secret is ternary, and fresh noise is
    Gaussian.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    ring_size: Annotated[int, Field(ge=16, le=2**16, strict=True)]
    plaintext_primes: tuple[Prime, ...] = Field(min_length=1, max_length=MOST_PLAINTEXT_PRIMES)
    """The factors of the plaintext modulus. A program runs once modulo each, on the same keys."""
    primes: tuple[Prime, ...] = Field(min_length=1, max_length=MOST_PRIMES)
    """The primes of the ciphertext modulus at level 0."""
    levels: tuple[Count, ...] = Field(min_length=1, max_length=MOST_LEVELS)
    """How many of those, from the first, each level keeps. A level may keep all that the one before has."""
    special_primes: tuple[Prime, ...] = Field(max_length=MOST_PRIMES)
    """The extra primes that extend the modulus during a key switch."""
    digit_primes: Count
    """A key switch splits its input into digits of this many primes, from the first. It is 0 if there is none."""
    noise_std: Annotated[float, Field(gt=0, le=1024)]
    variant: Variant = "standard"
    refresh: Refresh | None = Field(default=None, exclude_if=lambda plan: plan is None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ring_size.bit_count() != 1:
            raise InputError(f"the ring size, {self.ring_size}, is not a power of two")
        if len(self.primes + self.special_primes) > MOST_PRIMES:
            raise InputError(f"there are over {MOST_PRIMES} primes, with the special ones")
        every = self.plaintext_primes + self.primes + self.special_primes
        for prime in every:
            order = 2 * (self.slots if prime in self.plaintext_primes else self.ring_size)
            check_prime(prime, order, every)
        if self.levels[0] != len(self.primes) or any(upper < lower for upper, lower in pairwise((*self.levels, 1))):
            raise InputError("levels must start at the number of primes, never rise, and end at 1 or more")
        if self.digit_primes > len(self.primes):
            raise InputError("a digit has more primes than the modulus")
        if self.special_primes and not self.digit_primes:
            raise InputError("there are special primes, but no key switch")
        if self.variant == "ss" and (self.special_primes or len(self.levels) > 1):
            raise InputError("the ss variant cannot switch modulus, so it has one level and no special primes")
        if plan := self.refresh:
            fits = plan.ring_size == self.ring_size and self.variant == "standard" and self.digit_primes
            if not (fits and len(self.levels) > plan.top and all(map(plan.admits, self.plaintext_primes))):
                raise InputError("the plan of a refresh does not fit the other parameters")
        return self

    @property
    def slots(self) -> int:
        return self.refresh.slots if self.refresh else self.ring_size

    @property
    def log2_modulus(self) -> float:
        """log2 of the largest modulus that anything is encrypted under: level 0's, with the special primes."""
        return sum(map(log2, self.primes + self.special_primes))

    @property
    def level_bits(self) -> list[float]:
        """log2 of each level's modulus."""
        return [sum(map(log2, self.primes[:kept])) for kept in self.levels]

    @property
    def reproducible(self) -> bool:
        """Whether every machine computes the same ciphertexts. BGV always does, since it has no floating point."""
        return True

    def problems(self) -> dict[str, Lwe]:
        """Returns the LWE problem of each key, with its modulus rounded up to a power of two. A variant has none."""
        bits = ceil(self.log2_modulus)
        found = {"ring key": Lwe(self.ring_size, log2(self.noise_std) - bits, max(bits, 8), "ternary")}
        if plan := self.refresh:
            bits = plan.subring_prime.bit_length()
            found["subring key"] = Lwe(plan.subring_size, log2(self.noise_std) - bits, max(bits, 8), "binary")
        return found if self.variant == "standard" else {}

    def ciphertext_words(self, state: State) -> int:
        """Counts the words of a ciphertext, with its copy for each plaintext prime."""
        return len(self.plaintext_primes) * (2 + state.quadratic) * self.levels[state.level] * self.ring_size
