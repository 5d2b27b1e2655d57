"""The ways to compute a secret node. The cover chooses one for each, and the legalizer carries it out."""

from typing import NamedTuple

from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.nodes import Cut
from lathe.compiler.tfhe.clearing import Cleared


class Scaling(NamedTuple):
    """A product that needs no lookup: of a public value and a secret, or of two secrets by a tensor product."""

    factor: LinearCombination
    operand: LinearCombination


Method = Cut | Scaling | Cleared | LinearCombination
"""One lookup, a scaling, a chain of lookups that clears the digits of a sum, or a sum of other nodes."""


def arguments(method: Method) -> tuple[LinearCombination, ...]:
    """Returns the values that a method reads."""
    if isinstance(method, Cut):
        return method.leaves
    if isinstance(method, Cleared):
        return (method.sum,)
    return (method,) if isinstance(method, LinearCombination) else method
