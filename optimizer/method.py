"""How a parameter set rotates: the kind of its LWE key, the bits that one step takes, and how its keys are held."""

from dataclasses import dataclass
from typing import Literal, cast

from lathe.errors import InputError
from lathe.optimizer.security import Secret

KeyDistribution = Literal["binary", "block-binary", "ternary"]
METHOD_BOUNDS = ("block_length", "unfolding", "seeded_keys")
"""The fields that the search chooses, and users may bound."""
LONGEST_BLOCK, WIDEST_UNFOLDING = 6, 4
WIDEST_UNFOLDED_EXTENSION = 8
"""An unfolded step transforms across the slots of an extension, and the noise model has room for that much error."""
LONGEST_RATED_BLOCK = 8
"""A set with blocks this long can be judged, though Lathe neither chooses nor runs it."""
SPARE_HOPS = 65
"""A blind rotation by automorphisms takes at most n plus this many automorphisms."""

BLOCK_ASSUMPTION = (
    "LWE with a block-binary secret, and GLWE with a secret that starts with it, are as hard as the known attacks "
    "suggest (Lee, Min, Seo and Song, §3.1)"
)


@dataclass(frozen=True)
class Method:
    key_distribution: KeyDistribution = "binary"
    """A ternary LWE key is rotated by automorphisms. A block-binary one is also the start of the GLWE key."""
    block_length: int = 1
    unfolding: int = 1
    seeded_keys: int = 0
    """How many keys are expanded from their seed as they are used: first the key switch's, then the bootstrap's."""

    def __post_init__(self) -> None:
        if self.shared != (self.block_length > 1):
            raise InputError("block-binary keys, and no others, have a block_length of 2 or more")
        if self.unfolding > 1 and self.key_distribution != "binary":
            raise InputError(f"unfolding is for binary keys, and not for {self.key_distribution} ones")
        if self.seeded_keys > 1 and not self.classic:
            raise InputError("seeded_keys is at most 1 unless the keys are binary and not unfolded")

    @property
    def classic(self) -> bool:
        return self.key_distribution == "binary" and self.unfolding == 1

    @property
    def shared(self) -> bool:
        return self.key_distribution == "block-binary"

    @property
    def width(self) -> int:
        """The coefficients of the LWE key that one step takes."""
        return self.block_length * self.unfolding

    @property
    def terms(self) -> int:
        """The number of GGSW ciphertexts that one step reads."""
        return self.block_length * ((1 << self.unfolding) - 1)

    @property
    def extends(self) -> bool:
        return self.key_distribution != "ternary" and self.seeded_keys < 2

    @property
    def kernel(self) -> tuple[str, int]:
        """The backend's name for the blind rotation kernel, and the width of its steps."""
        binary = "classic" if self.classic else "unfolded"
        return {"binary": binary, "block-binary": "blocks", "ternary": "automorphisms"}[
            self.key_distribution
        ], self.width

    @property
    def lwe_secret(self) -> Secret:
        return cast(Secret, f"block-{self.block_length}" if self.shared else self.key_distribution)

    @property
    def glwe_secret(self) -> Secret:
        """The kind of secret as which the GLWE key is rated. One that starts with a block-binary key is rated as if it
        were block-binary throughout, which is easier to guess.
        """
        return self.lwe_secret if self.shared else "binary"

    @property
    def moments(self) -> tuple[float, float]:
        """The mean square and the variance of a coefficient of the LWE key."""
        density = 1 / (self.block_length + 1)
        return (2 / 3, 2 / 3) if self.key_distribution == "ternary" else (density, density * (1 - density))


CLASSIC = Method()
