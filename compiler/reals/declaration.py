"""What a program declares about a real input."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, StrictBool, StrictInt

from lathe.compiler.graph.declaration import Int, check_spread, common_shape
from lathe.compiler.graph.floats import Floats
from lathe.errors import InputError


@dataclass(frozen=True, init=False)
class Real:
    """Declares an input: a real number from `low` to `high`, both included, or an array of them with this `shape`.

    With `secret=False` the input is not encrypted, and the server sees it. If `low` and `high` are arrays, each element
    has its own range, and the shape may be left out.
    """

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")

    low: Floats
    high: Floats
    shape: tuple[StrictInt, ...] = ()
    secret: StrictBool = True
    real: Literal[True] = field(default=True, repr=False)
    """Marks the declaration as real in JSON, where it could otherwise be read as an `Int`."""

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: SupportsIndex | Sequence[SupportsIndex] = (),
        secret: bool = True,
    ) -> None:
        ends = Floats(low, "low"), Floats(high, "high")
        lengths = Int(0, 0, shape).shape or common_shape([end.values.shape for end in ends])
        vars(self).update(low=ends[0], high=ends[1], shape=lengths, secret=secret, real=True)
        self.__post_init__()

    def __post_init__(self) -> None:
        Int(0, 0, self.shape, self.secret)  # It checks them both.
        check_spread([self.low.values.shape, self.high.values.shape], self.shape)
        low, high = np.broadcast_arrays(self.low.values, self.high.values)
        if (empty := low > high).any():
            at = empty.argmax()
            raise InputError(f"the range {low.flat[at]}..{high.flat[at]} is empty: low must not be above high")
