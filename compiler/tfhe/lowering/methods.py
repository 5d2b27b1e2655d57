"""The ways to compute a secret atom. The covering chooses one for each, and emission carries it out."""

from typing import NamedTuple

from lathe.compiler.tfhe.lowering.linear import Affine
from lathe.compiler.tfhe.lowering.nodes import Cut


class Scaling(NamedTuple):
    """A public value times a secret one, or by a tensor product, a secret one times another."""

    factor: Affine
    operand: Affine


Method = Cut | Scaling | Affine
"""One lookup, a scaling, or a sum of other atoms."""


def arguments(method: Method) -> tuple[Affine, ...]:
    """The values that a method reads."""
    if isinstance(method, Cut):
        return method.leaves
    return (method,) if isinstance(method, Affine) else method
