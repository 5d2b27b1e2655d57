"""What a program declares about an input."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from operator import index, not_
from typing import Annotated, Any, ClassVar, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, StrictBool, StrictInt

from lathe.compiler.graph.arithmetic import WORD_BITS, first_outside, magnitude
from lathe.compiler.graph.arrays import Array, Values, ends, integers, squeezed
from lathe.compiler.graph.limits import Shape, check_bits, check_shape
from lathe.errors import InputError


def check_range(low: int, high: int) -> None:
    check_bits(max(low.bit_length(), high.bit_length()))
    if low > high:
        raise InputError(f"the range {low}..{high} is empty: low must not be above high")


def bit_width(low: int, high: int) -> int:
    """The bits that hold low..high, in two's complement if low is negative.

    >>> bit_width(0, 7), bit_width(-8, 7), bit_width(0, 0)
    (3, 4, 1)
    """
    return max(high.bit_length(), 1) if low >= 0 else max(~low, high).bit_length() + 1


def _end(given: Any, name: str) -> int | Values:
    return integers(given, name) if isinstance(given, list | tuple | range) or np.ndim(given) else index(given)


def _varying(end: int | Values) -> Array | None:
    return Array(kept) if isinstance(end, np.ndarray) and (kept := squeezed(end)).size > 1 else None


def _exact(each: Array | None, common: int) -> Values:
    values = each.values if each else np.array(common, dtype=object)
    return values.astype(np.int64 if magnitude(values).bit_length() <= WORD_BITS else object)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(
            f"the shapes {' and '.join(map(str, shapes))} of a range and its bounds do not match"
        ) from None


def check_spread(shapes: Sequence[Shape], whole: Shape) -> None:
    if common_shape([whole, *shapes]) != whole:
        raise InputError(f"bounds of shape {max(shapes, key=len)} do not broadcast to the shape {whole}")


ElementEnds = Annotated[Array | None, Field(exclude_if=not_)]


@dataclass(frozen=True, init=False)
class Int:
    """Declares an input: an integer from `low` to `high`, both included, or an array of them with this `shape`.

    With `secret=False` the input is not encrypted, and the server sees it. If `low` and `high` are arrays, each element
    has its own range, and the shape may be left out.
    """

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")

    low: StrictInt
    high: StrictInt
    shape: tuple[StrictInt, ...] = ()
    secret: StrictBool = True
    broadcast: Annotated[StrictBool, Field(exclude_if=not_)] = field(default=False, compare=False, repr=False)
    """Whether one integer may be given for all of its elements."""
    lows: ElementEnds = field(default=None, repr=False)
    highs: ElementEnds = field(default=None, repr=False)
    """Each element's own ends, where they differ. `low` and `high` are then the least and the greatest of them."""

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: SupportsIndex | Sequence[SupportsIndex] = (),
        secret: bool = True,
        broadcast: bool = False,
        *,
        lows: Array | None = None,
        highs: Array | None = None,
    ) -> None:
        try:
            lengths = tuple(map(index, shape)) if isinstance(shape, Sequence) else (index(shape),)
            given = [_end(low, "low"), _end(high, "high")]
        except TypeError:
            raise InputError(f"Int takes integers, but got low={low!r}, high={high!r}, shape={shape!r}") from None
        if shapes := [end.shape for end in given if isinstance(end, np.ndarray)]:
            lengths = lengths or common_shape(shapes)
            check_spread(shapes, lengths)
        (least, _), (_, most) = (ends(end) if isinstance(end, np.ndarray) else (end, end) for end in given)
        lows, highs = lows or _varying(given[0]), highs or _varying(given[1])
        vars(self).update(
            low=least, high=most, shape=lengths, secret=secret, broadcast=broadcast, lows=lows, highs=highs
        )
        self.__post_init__()

    def __post_init__(self) -> None:
        check_range(self.low, self.high)
        if any(length < 1 for length in self.shape):
            raise InputError(f"the lengths in an input's shape must be 1 or more, but it is {self.shape}")
        if not isinstance(self.secret, bool):
            raise InputError(f"secret must be True or False, not {self.secret!r}")
        check_shape(self.shape)
        if not self.varies:
            return
        low, high = self.bounds
        check_spread([low.shape, high.shape], self.shape)
        if (ends(low)[0], ends(high)[1]) != (self.low, self.high):
            raise InputError("'low' must be the least of 'lows', and 'high' the greatest of 'highs'")
        if empty := first_outside(low, low, high):
            check_range(*empty[2:])

    @property
    def varies(self) -> bool:
        """Whether its elements have different ranges."""
        return self.lows is not None or self.highs is not None

    @property
    def ends(self) -> dict[str, Any]:
        """The fields that state its range, which ports and assumptions have too."""
        return {"low": self.low, "high": self.high, "lows": self.lows, "highs": self.highs}

    @property
    def bounds(self) -> tuple[Values, Values]:
        """The ends of each element, in arrays that broadcast to its shape."""
        return _exact(self.lows, self.low), _exact(self.highs, self.high)

    @property
    def span(self) -> int:
        return self.high - self.low + 1

    @property
    def size(self) -> int:
        return prod(self.shape)
