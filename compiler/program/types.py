"""The types of a program's values, and what operations ask of the keys."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lathe.compiler.program.secrets import RING, Secret, kind_of, part_of
from lathe.optimizer.bgv.steps import State
from lathe.optimizer.point import Conversion


class Batch(NamedTuple):
    """The type of a value that has `rows` ciphertexts in each lane."""

    kind: str
    """For LWE ciphertexts, the name of their secret. Otherwise "plain", or "glwe" or "ggsw" with the number of the
    part, as in the names of secrets.
    """
    rows: int

    def __str__(self) -> str:
        """
        >>> print(Batch("small1", 4), Batch("ggsw", 2))
        lwe<small1>[4] ggsw[2]
        """
        return f"lwe<{self.kind}>[{self.rows}]" if is_lwe(self.kind) else f"{self.kind}[{self.rows}]"


class Packed(State):
    """The type of one BGV ciphertext, which holds a value in each slot."""

    kind, rows = RING, 1

    def __str__(self) -> str:
        """
        >>> print(Packed(2, raised=True))
        packed<level 2, raised>
        """
        return f"packed<level {self.level}{', raised' * self.raised}{', quadratic' * self.quadratic}>"


Type = Batch | Packed


def is_lwe(kind: str) -> bool:
    return kind_of(kind) in ("large", "small")


@dataclass
class KeyDomain:
    """What the operations ask of one parameter set and its keys."""

    has_small: bool = False
    rotates: bool = False
    rotated: Secret | None = None
    """The secret of what its bootstraps read, if it has any."""
    switches: set[tuple[Secret, Secret]] = field(default_factory=set)
    """The origin and the target of each key switch that leads to its small secret."""
    packed_boxes: int = 0
    """The boxes of an encrypted table, or 0 if there is none."""
    selects: bool = False
    """Whether it has GGSW ciphertexts."""
    converts: bool = False
    """Whether any come from circuit bootstraps."""
    pairs: bool = False
    """Whether any of those give two from one blind rotation."""
    traces: bool = False
    """Whether any come packed from the client."""
    multiplies: bool = False
    packing: Literal["packing", "trace", "rgsw"] | None = None
    """How its encrypted tables are made and read."""

    def conversion(self, circuit_bootstrap: Literal["classic", "refined"] | None) -> Conversion | None:
        """Names the way in which its LWE ciphertexts go back into the ring, if any do.

        A tensor product shares the key of the refined circuit bootstrap, and cannot use the classic one's. All GGSW
        ciphertexts are taken to have the noise of the noisiest way that any of them is made.
        """
        if self.multiplies:
            return "refined" if self.selects else "tensor"
        if self.selects and not self.converts:
            return "sent-packed" if self.traces else "sent"
        return self.packing or (circuit_bootstrap if self.selects else None)


class KeyDomains(dict[int, KeyDomain]):
    """The domains by the number of their part. Each is made when it is first asked for."""

    def __missing__(self, part: int) -> KeyDomain:
        return self.setdefault(part, KeyDomain())

    def use(self, secret: Secret) -> KeyDomain:
        """Notes that some value is under that secret, and returns its domain."""
        domain = self[part_of(secret)]
        domain.has_small |= kind_of(secret) == "small"
        return domain
