"""Bounds the work of trying BGV on a program that TFHE may serve as well.

Effort is counted in blocks made, nodes lowered and steps placed, each about 0.2 ms. It is not a time, so the same
source gives the same program on every machine.
"""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

SLOTS_PER_BLOCK = 2048
"""Working on this many slots takes as long as making one more block."""
TERMS_PER_BLOCK = 8
STEPS_PER_BLOCK = 4
"""Adding up TERMS_PER_BLOCK blocks, or placing or pricing STEPS_PER_BLOCK steps, takes as long as making one block."""


class AbandonedError(Exception):
    """No BGV program was found within the allowance of effort, though one may exist."""


class Rival(NamedTuple):
    """What is known of TFHE's program for the same graph."""

    seconds: float
    """About how long it runs, which sets the effort that BGV is worth. It is 0 if the program needs no lookups."""
    cost: float = inf
    """Its price, if it has been compiled."""


@dataclass
class Effort:
    left: float = inf

    def spend(self, amount: float) -> None:
        self.left -= amount
        if self.left < 0:
            raise AbandonedError
