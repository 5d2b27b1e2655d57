"""One mutant's way through Lathe, in steps that may each refuse it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

import lathe

MEMORY = 2**30
"""How far a worker's address space may grow."""
MOST_ELEMENTS = 2**12
"""A program with more inputs or scalar steps is read, and not run."""


@dataclass
class Trial:
    chance: Random
    passed: set[str] = field(default_factory=set)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        with suppress(lathe.InputError):
            yield
            self.passed.add(name)


def random_inputs(declared: Mapping[str, lathe.Int], chance: Random) -> dict[str, Any]:
    def values(each: lathe.Int) -> list[int]:
        return [chance.choice((each.low, each.high, chance.randint(each.low, each.high))) for _ in range(each.size)]

    return {name: np.array(values(each), dtype=object).reshape(each.shape) for name, each in declared.items()}
