"""The parameters of the lookup on slots, as they are stored."""

from math import ceil, log2
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from lathe.errors import InputError
from lathe.optimizer.bgv.primes import MOST_PRIMES, Prime, check_prime
from lathe.optimizer.point import Gadget
from lathe.optimizer.security import Lwe, minimum_log2_std
from lathe.optimizer.slots.circuits import level_counts

WIDEST_DIGIT = 10
MOST_SQUARINGS = 16
NARROW_BITS = 50
"""Primes of more bits have slower arithmetic."""
RAISING_SPECIAL_PRIMES = 2

Count = Annotated[int, Field(ge=1, le=MOST_PRIMES, strict=True)]


class Glwe(NamedTuple):
    """The binary key of the ciphertexts that go in and come out. Its noise is a fraction of 2^64."""

    rank: int
    size: int
    log2_std: float

    @property
    def dimension(self) -> int:
        return self.rank * self.size


def default_glwe(security: float = 128) -> Glwe:
    """The shortest key of one polynomial whose noise leaves room for wide sums."""
    noises = {size: float(minimum_log2_std(size, security)) for size in (2048, 4096, 8192)}
    return next(Glwe(1, size, noise) for size, noise in noises.items() if noise < -45 or size == 8192)


class Keyed(NamedTuple):
    """The counts of primes in a key, and in each of its digits."""

    primes: int
    digit_primes: int
    special_primes: int

    @property
    def limbs(self) -> int:
        """The number of limbs in the key's stored bodies."""
        return -(-self.primes // self.digit_primes) * (self.primes + self.special_primes)


class Shape(NamedTuple):
    """The sizes that costs depend on. Each step's keys have the primes that are left when it starts."""

    ring_size: int
    slots: int
    to_coefficients: Keyed
    table: Keyed
    exponential: Keyed
    to_slots: Keyed
    degree: int
    normalized: bool
    baby_steps: int
    pack: Gadget
    return_level: int
    wide_primes: int = 0
    """The number of primes of more than `NARROW_BITS` bits."""

    @property
    def raising(self) -> Keyed:
        primes, _, special = self.to_slots
        return Keyed(primes, primes, min(special, RAISING_SPECIAL_PRIMES))


class Stage(BaseModel):
    """The primes that one step of the bootstrap uses up, the last first, and the shape of its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    primes: tuple[Prime, ...] = Field(min_length=1, max_length=MOST_PRIMES)
    digit_primes: Count
    special_primes: Count
    """How many of the special primes, from the first, the stage's keys have."""


class SlotsParameters(BaseModel):
    """The parameters of a ring of slots.

    Every prime is 1 modulo 2 × ring_size. The chain of primes is `base_prime`, and then the stages in this order.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    ring_size: Annotated[int, Field(ge=256, le=2**17, strict=True)]
    slots: Annotated[int, Field(ge=64, strict=True)]
    """The values that share a bootstrap."""
    noise_std: Annotated[float, Field(gt=0, le=1024)]
    """The deviation of the noise of encryptions under the main key, which is ternary."""
    base_prime: Prime
    to_coefficients: Stage
    table: Stage
    exponential: Stage
    """The primes of the squarings, and then those of the series."""
    to_slots: Stage
    special_primes: tuple[Prime, ...] = Field(min_length=1, max_length=MOST_PRIMES)
    overflow: Annotated[int, Field(ge=1, le=4096, strict=True)]
    """The series holds for phases of up to so many turns."""
    degree: Annotated[int, Field(ge=1, le=127, strict=True)]
    normalized: bool = False
    """Whether the last squaring takes one more prime to bring its result back to the unit circle."""
    baby_steps: Annotated[int, Field(ge=1, le=64, strict=True)]
    pack_base_log: Annotated[int, Field(ge=1, le=64, strict=True)]
    pack_level: Annotated[int, Field(ge=1, le=64, strict=True)]
    return_base_log: Annotated[int, Field(ge=1, le=12, strict=True)]
    return_level: Annotated[int, Field(ge=1, le=32, strict=True)]
    """With `return_base_log`, the gadget of the switch back to the GLWE key."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ring_size.bit_count() != 1 or self.slots.bit_count() != 1 or self.slots > self.ring_size:
            raise InputError(f"{self.slots} slots in a ring of {self.ring_size}: both are powers of two, in that order")
        every = self.chain + self.special_primes
        if len(every) > MOST_PRIMES:
            raise InputError(f"there are over {MOST_PRIMES} primes, with the special ones")
        for prime in every:
            check_prime(prime, 2 * self.ring_size, every)
        if (wanted := max(stage.special_primes for stage in self.stages)) > len(self.special_primes):
            raise InputError(f"a stage cannot take {wanted} of {len(self.special_primes)} special primes")
        if not self.normalized <= self.squarings <= MOST_SQUARINGS - self.normalized:
            depth = self.degree.bit_length()
            raise InputError(
                f"the exponential needs {depth} primes for its series, and {2 * self.normalized} to 16 more"
            )
        allowed = level_counts(self.slots)
        if len(self.to_slots.primes) not in allowed or len(self.to_coefficients.primes) not in allowed:
            raise InputError(f"a transform of {self.slots} slots has {allowed[0]} to {allowed[-1]} levels")
        if max(self.pack_base_log * self.pack_level, self.return_base_log * self.return_level) > 64:
            raise InputError("the digits of a gadget do not fit in 64 bits")
        return self

    @model_serializer(mode="wrap")
    def _without_unused(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {name: value for name, value in handler(self).items() if value is not False}

    @property
    def stages(self) -> tuple[Stage, Stage, Stage, Stage]:
        return self.to_coefficients, self.table, self.exponential, self.to_slots

    @property
    def chain(self) -> tuple[int, ...]:
        return (self.base_prime, *(prime for stage in self.stages for prime in stage.primes))

    @property
    def squarings(self) -> int:
        return len(self.exponential.primes) - self.degree.bit_length() - self.normalized

    @property
    def keys(self) -> list[Keyed]:
        """The shape of each stage's keys."""
        counts = [1 + sum(len(stage.primes) for stage in self.stages[: number + 1]) for number in range(4)]
        return [Keyed(n, each.digit_primes, each.special_primes) for n, each in zip(counts, self.stages, strict=True)]

    @property
    def shape(self) -> Shape:
        to_coefficients, table, exponential, to_slots = self.keys
        return Shape(
            self.ring_size,
            self.slots,
            to_coefficients,
            table,
            exponential,
            to_slots,
            self.degree,
            self.normalized,
            self.baby_steps,
            Gadget(self.pack_base_log, self.pack_level),
            self.return_level,
            sum(prime.bit_length() > NARROW_BITS for prime in self.chain + self.special_primes),
        )

    @property
    def log2_modulus(self) -> float:
        """log2 of the largest modulus that anything is encrypted under with the main key."""
        moduli = (self.chain[: key.primes] + self.special_primes[: key.special_primes] for key in self.keys)
        return max(sum(map(log2, primes)) for primes in moduli)

    def problem(self) -> Lwe:
        """Returns the LWE problem of the main key, with its modulus rounded up to a power of two."""
        bits = ceil(self.log2_modulus)
        return Lwe(self.ring_size, log2(self.noise_std) - bits, bits, "ternary")
