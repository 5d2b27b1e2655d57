"""A parameter set as someone presents it."""

from dataclasses import dataclass

from lathe.optimizer.lookup import ParameterSet


@dataclass(frozen=True)
class Claim:
    """The figures in `parameter_set` are its author's."""

    parameter_set: ParameterSet
    notes: tuple[str, ...] = ()
    """Its origin, and how it was read where that is not plain."""
    message_bits: int | None = None
    """How many of its bits are not carries, for a set that says so."""
