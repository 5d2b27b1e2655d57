"""The parameters of a BGV key set, as they are stored."""

from pydantic import BaseModel, ConfigDict

from lathe.optimizer.bgv.steps import Variant


class BgvParameters(BaseModel):
    """Every prime is 1 modulo 2 × ring_size. The secret is ternary, and fresh noise is Gaussian."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    ring_size: int
    plaintext_primes: tuple[int, ...]
    """A program runs once modulo each, on the same keys."""
    primes: tuple[int, ...]
    """The modulus of level 0."""
    levels: tuple[int, ...]
    """How many of those, from the first, each level keeps."""
    special_primes: tuple[int, ...]
    """They extend the modulus during a key switch."""
    digit_primes: int
    """A key switch splits its input into digits of this many primes, from the first. It is 0 if there is none."""
    noise_std: float
    variant: Variant = "standard"
