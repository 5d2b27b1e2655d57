"""How a ciphertext is refreshed, and what it does at each level. docs/reference/bgv-bootstrapping.md gives the method.

Its slots go *down* into coefficients, on the last levels. Under the key of a subring, it is rounded to the modulus t²,
where a coefficient is t m + e for a small e. It starts again at level 0 with those as its plaintext, which goes *up*
into slots. A polynomial then removes each e. backend/bgv/src/refresh does the same, step for step.
"""

from collections import Counter
from functools import cached_property
from itertools import accumulate, pairwise
from math import ceil, log2, sqrt
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from lathe.errors import require
from lathe.optimizer.bgv.primes import PRIME_BITS, UNSAFE, is_prime
from lathe.optimizer.point import Number

DIGIT_BITS = 2
"""The bits in each digit of the key switch to the subring's key."""
LARGEST_BOUND = 1023
WIDEST_STAGE = 7
LOW_BABY_STEPS = 8
"""The most baby steps in a stage of the slots-to-coefficients transform."""

Size = Annotated[int, Field(ge=4, le=2**16, strict=True)]
Stages = Annotated[tuple[Annotated[int, Field(ge=1, le=WIDEST_STAGE, strict=True)], ...], Field(min_length=1)]


class Stage(NamedTuple):
    """One level of a transform: the butterflies of the distances from 2^low to under 2^high, as one sparse matrix.

    The stage of the distance 1 also has the butterfly between the two rows.
    """

    low: int
    high: int
    wraps: bool
    """Whether it spans a whole row, which halves its diagonals."""
    wide: bool
    """Whether it works modulo t², as the way up does."""
    most_baby_steps: int

    @property
    def rows(self) -> int:
        return 1 if self.low else 2

    @property
    def diagonals(self) -> int:
        return self.rows << (self.high - self.low + (not self.wraps))

    @property
    def dimension(self) -> int:
        """The dimension of the subring in which the stage's diagonals lie."""
        return 2 << self.high

    @property
    def baby_steps(self) -> int:
        """The number of rotated copies of the source, counting the source itself. The rotations share one
        decomposition, and each has its own key.
        """
        return min(1 << self.diagonals.bit_length() // 2, self.most_baby_steps)

    @property
    def giant_steps(self) -> int:
        return self.diagonals // self.baby_steps

    def distances(self, slots: int) -> set[int]:
        """Returns the distances of the stage's rotations. All its giant steps use the same distance."""
        along = self.baby_steps // self.rows
        babies = {(step << self.low) + row * slots // 2 for step in range(along) for row in range(self.rows)}
        return babies - {0} | ({along << self.low} if self.giant_steps > 1 else set())


class Layer(NamedTuple):
    """The operation counts of one level of the polynomial that removes the error."""

    products: int
    relinearizations: int
    switches: int
    scalings: int
    terms: int
    """The most products in one sum."""
    leaf_terms: int
    """The powers in a leaf, which is their sum with coefficients modulo t². Only one level has leaves."""


class Refresh(BaseModel):
    """The plan that all the refreshes of a program follow."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ring_size: Size
    slots: Size
    """The number of slots. If it is less than the ring size, plaintexts lie in a subring, and t can be smaller."""
    subring_size: Size
    """The dimension of the uniform binary key under which a ciphertext is rounded."""
    subring_prime: Annotated[int, Field(gt=2, lt=2**PRIME_BITS, strict=True)]
    """The modulus of that key."""
    down: Stages
    """The butterflies in each stage of the slots-to-coefficients transform, from the least distance."""
    up: Stages
    """The butterflies in each stage of the coefficients-to-slots transform, from the greatest distance. Those beyond
    the subring's size are done before the modulus is raised.
    """
    baby_steps: Literal[2, 4, 8, 16]
    """The most baby steps in a stage of `up`. More of them take fewer key switches, and more keys."""
    bound: Annotated[int, Field(ge=1, le=LARGEST_BOUND, strict=True)]
    """The largest error that the polynomial removes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        sizes, prime = [self.subring_size, self.slots, self.ring_size], self.subring_prime
        nested = sizes == sorted(sizes) and all(size.bit_count() == 1 for size in sizes)
        require(nested, "the subring, the slots and the ring must be powers of two, none larger than the next")
        whole = (2 << sum(self.down), 2 << sum(self.up)) == (self.slots, self.subring_size)
        require(whole, "the stages of a refresh do not make up its transforms")
        usable = prime % (2 * self.ring_size) == 1 and is_prime(prime) and prime not in UNSAFE
        require(usable, f"{prime} cannot be the prime of the subring")
        return self

    @property
    def degree(self) -> int:
        """The degree of the odd polynomial that has a given value and slope at each error from -bound to bound."""
        return 4 * self.bound + 1

    @property
    def top(self) -> int:
        """The level of a refreshed ciphertext."""
        return len(self.up) + self.degree.bit_length()

    @property
    def values(self) -> int:
        """An upper bound on the number of values within one refresh whose noise must stay within a bound."""
        return self.degree + len(self.down) + len(self.up) + 2

    @property
    def subring_digits(self) -> int:
        return ceil(self.subring_prime.bit_length() / DIGIT_BITS)

    @cached_property
    def stages_down(self) -> list[Stage]:
        return [self._stage(low, high, False) for low, high in pairwise(accumulate(self.down, initial=0))]

    @cached_property
    def stages_up(self) -> list[Stage]:
        return [self._stage(low, high, True) for low, high in pairwise(accumulate(self.up[::-1], initial=0))][::-1]

    def _stage(self, low: int, high: int, wide: bool) -> Stage:
        return Stage(low, high, 2 << high == self.slots, wide, self.baby_steps if wide else LOW_BABY_STEPS)

    @cached_property
    def distances_down(self) -> set[int]:
        return {distance for stage in self.stages_down for distance in stage.distances(self.slots)}

    @cached_property
    def distances_up(self) -> set[int]:
        return {distance for stage in self.stages_up for distance in stage.distances(self.slots)}

    @property
    def low_primes(self) -> int:
        """The most primes that a ciphertext may have when it is refreshed. The keys of the slots-to-coefficients
        transform have only these primes, and so are small.
        """
        return len(self.down) + 3

    @cached_property
    def layers(self) -> list[Layer]:
        """Counts the steps of Paterson and Stockmeyer's method, on the odd powers.

        The first levels make the odd powers under 2^leaves, and each level but the last squares the highest power. A
        polynomial is then its upper half times such a square, plus its lower half, which is split again in the same
        sum, so that one relinearization serves all the terms.
        """
        depth, counts = self.degree.bit_length(), Counter[tuple[str, int]]()
        leaves = depth // 2

        def count(length: int, level: int) -> None:
            """Adds the steps for the powers under `length`, whose sum is made at that level."""
            halves = [bit for bit in range(leaves + (level > leaves), level + 1) if length > 1 << bit]
            counts.update({("products", level): len(halves), ("switches", level): 1})
            counts["relinearizations", level] += bool(halves)
            if level == leaves:
                counts["scalings", level] += length // 2
                return
            for bit in halves:
                count(min(length, 2 << bit) - (1 << bit), bit - 1)
            count(min(length, 2 << leaves), leaves)

        count(self.degree + 1, depth - 1)
        for level in range(depth - 1):
            powers = 1 + (1 << level) // 2 * (level < leaves)
            counts.update({(name, level): powers for name in ("products", "relinearizations", "switches")})
        return [
            Layer(
                products=counts["products", level],
                relinearizations=counts["relinearizations", level],
                switches=counts["switches", level],
                scalings=counts["scalings", level],
                terms=max(level - leaves, 1),
                leaf_terms=(1 << leaves) // 2 * (level == leaves),
            )
            for level in range(depth)
        ]

    def error_std(self, t: Number, noise_std: float) -> Number:
        """The deviation that the subring's key switch and the rounding of the mask to t² give e.

        Each rounding error of the mask meets a bit of the key less 1/2, since the evaluator adds the other half to the
        body. A digit of the key switch has a mean square of 3/2, or for the top two at most 4.
        """
        digits = (1.5 * self.subring_digits + 5) * self.ring_size * (noise_std**2 + 1 / 12)
        switch = sqrt(digits + (1 + self.ring_size) / 12) / self.subring_prime
        return np.hypot(sqrt(self.subring_size / 48), t * t * switch)

    def slack(self, t: Number, depth: Number, noise_std: float) -> Number:
        """Returns how much of `bound` is left for the ciphertext's own noise, once `error_std` has taken its share.
        That share is exceeded with probability 2 e^-depth.

        A sum of uniform errors has lighter tails than a Gaussian of its variance. Rounding the body makes e an integer.
        """
        return self.bound + 0.5 - np.sqrt(2 * depth) * self.error_std(t, noise_std)

    def admits(self, t: int) -> bool:
        """Whether the plan works for the plaintext prime t: all errors differ modulo t, and t² fits a word."""
        return 2 * self.bound < t and 2 * log2(t) < PRIME_BITS
