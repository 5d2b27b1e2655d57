"""The ways to compute a secret node. The cover chooses one for each, and emission carries it out."""

from typing import NamedTuple

from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.nodes import Cut


class Scaling(NamedTuple):
    """A public value times a secret one, or by a tensor product, a secret one times another."""

    factor: LinearCombination
    operand: LinearCombination


Method = Cut | Scaling | LinearCombination
"""One lookup, a scaling, or a sum of other nodes."""


def arguments(method: Method) -> tuple[LinearCombination, ...]:
    """The values that a method reads."""
    if isinstance(method, Cut):
        return method.leaves
    return (method,) if isinstance(method, LinearCombination) else method
