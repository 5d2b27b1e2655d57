"""The choices that turn one network into one FHE graph."""

from dataclasses import dataclass
from typing import Literal

from lathe.optimizer.errors import NoSolutionError


@dataclass(frozen=True)
class Plan:
    rotation: Literal["ks-pbs", "pbs-ks", "ks-free", "lmp"] = "ks-pbs"
    sharing: Literal["many-lut", "multi-value"] | None = None
    """How tables on one argument share a rotation."""
    widest_shared: int = 2**16
    """The most boxes that a shared rotation may have, counting interleaved tables."""
    blocks: Literal["wop", "tree"] | None = "wop"
    """The method for a lookup on several arguments."""
    widest: int = 2**16
    """With `wop`, a lookup on one argument of more values goes by its bits too."""
    shorten: bool = True
    """Whether a table that ends as its own negation, plus a constant, may run on into the other half of the torus."""


class UnfitError(NoSolutionError):
    """The plan cannot express some part of the network."""

    def __init__(self, source: str, problem: str) -> None:
        super().__init__(f"{source}: {problem}")
        self.source, self.problem = source, problem
