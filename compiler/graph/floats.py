"""Arrays of finite floats: how they are read from user data, held in a graph and written to JSON."""

import reprlib
from decimal import Decimal
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

from lathe.compiler.graph.arrays import element_name
from lathe.compiler.graph.limits import check_shape
from lathe.errors import InputError

Doubles = NDArray[np.float64]


def floats(data: object, name: str) -> Doubles:
    """Reads numbers as the nearest doubles, and refuses NaN and infinities."""
    if isinstance(data, np.ndarray) and np.ma.is_masked(data):
        raise InputError(f"{name} has masked elements, which have no value")
    try:
        array = np.asarray(data) if hasattr(data, "__array__") else np.array(data, dtype=object)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    check_shape(array.shape)
    for position, item in enumerate(() if array.dtype.kind in "biuf" else array.flat):
        if isinstance(item, list | tuple) or np.ndim(item):
            raise InputError(f"{name} has rows of different lengths")
        if not isinstance(item[()] if isinstance(item, np.ndarray) else item, Real | Decimal | np.bool_):
            element = element_name(name, array.shape, position)
            raise InputError(f"{element} is {reprlib.repr(item)}, which is not a real number")
    try:
        with np.errstate(over="ignore"):
            doubles = array.astype(np.float64)
    except OverflowError:
        raise InputError(f"{name} has a number that is too large for a float") from None
    if not (finite := np.isfinite(doubles)).all():
        position = int(finite.argmin())
        raise InputError(
            f"{element_name(name, array.shape, position)} is {doubles.flat[position]}, which is not finite"
        )
    return doubles


class Floats:
    """An immutable array of finite doubles that compares by value, and can be a field of a pydantic model."""

    __slots__ = ("values",)

    def __init__(self, data: object, name: str = "the array") -> None:
        self.values: Doubles = data.values if isinstance(data, Floats) else np.asarray(floats(data, name) + 0.0)
        self.values.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Floats) and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values.tobytes())

    def __repr__(self) -> str:
        return np.array2string(self.values, separator=", ")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            cls,
            core_schema.any_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda each: each.values.tolist()),
        )
