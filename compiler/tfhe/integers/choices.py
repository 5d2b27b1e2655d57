"""The choices that shape how wide integers are held (Bergerat §2.3 and §4.1)."""

from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["radix", "crt", "native-crt", "hybrid"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Representation:
    kind: Kind = "radix"
    """With any kind but `radix`, sums and products are done on residues, and the other operations on digits."""
    base: int = 4
    """The radix of a digit, a power of two."""
    capacity: int = 16
    """How many values a digit and its carry buffer hold: twice the base, or more."""
    whole: int = 16
    """A value that takes no more values than this stays in one ciphertext."""
    limb: int = 1
    """How many digits of each factor go into one table of partial products. Several make a multi-input lookup."""
    halves: bool = False
    """Whether a product of two digits is always read as two digits, whose tables can then share a rotation."""
    loudest: int = 100
    """A digit is its column less the carry, which needs no lookup, while its squared norm is at most this."""
    excess_price: int = 0
    """The extra price of a lookup that exceeds the capacity, as in `Strategy`. It keeps two lookups from being fused
    into such a one.
    """
    by_cost: bool = False
    """Whether each product, or sum of products, uses residues only if that looks cheaper than digits."""
    prefix: bool = False
    """Whether carries use a parallel prefix, with more lookups in fewer steps. Otherwise they ripple."""
    signs: bool = False
    """Whether a comparison of two numbers in digits is a tree of lookups, whose leaves read only their digits."""
