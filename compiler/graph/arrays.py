"""Arrays of exact integers: how they are read from user data, held in a graph and written to JSON."""

import reprlib
from base64 import b64decode, b64encode
from typing import Annotated, Any, Literal
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, StrictInt
from pydantic_core import core_schema

from lathe.compiler.graph.limits import MAX_DIMENSIONS, Shape, check_bits, check_shape
from lathe.errors import InputError

Values = NDArray[Any]
"""Integers, in a NumPy integer type or as Python objects."""

Length = Annotated[StrictInt, Field(ge=0)]

_LONGEST_LIST = 4096
_FEW = 32


def element_name(name: str, shape: Shape, position: int) -> str:
    """Names an element by its position in C order, as `x[1, 2]`."""
    return f"{name}[{', '.join(str(i) for i in np.unravel_index(position, shape))}]" if shape else name


def integers(data: object, name: str) -> Values:
    """Reads integers, booleans and whole floats without loss, as int64 where they fit."""
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and np.ma.is_masked(data):
        raise InputError(f"{name} has masked elements, which have no value")
    if isinstance(data, np.ndarray | np.generic) and np.can_cast(data.dtype, np.int64):
        check_shape(data.shape)
        return np.array(data, dtype=np.int64)
    try:
        array = np.asarray(data) if isinstance(data, np.ndarray | np.generic) else np.array(data, dtype=object)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    check_shape(array.shape)
    items: list[Any] = list(array.flat)
    if set(map(type, items)) - {int}:
        for position, item in enumerate(items):
            if (whole := exact_integer(item)) is None:
                raise _not_an_integer(item, name, element_name(name, array.shape, position))
            items[position] = whole
    try:
        return np.array(items, dtype=np.int64).reshape(array.shape)
    except OverflowError:
        check_bits(max(map(int.bit_length, items)))
        return np.array(items, dtype=object).reshape(array.shape)


def exact_integer(item: object) -> int | None:
    """The integer that `item` stands for, if there is no doubt: a float too large to count by ones may be rounded."""
    if isinstance(item, np.ndarray) and item.ndim == 0:
        item = item[()]
    if isinstance(item, int | np.integer | np.bool_):
        return int(item)
    if isinstance(item, float | np.floating) and item.is_integer() and abs(np.spacing(item)) <= 1:
        return int(item)
    return None


def _not_an_integer(item: object, name: str, element: str) -> InputError:
    if isinstance(item, list | tuple | np.ndarray):
        return InputError(f"{name} has rows of different lengths")
    if isinstance(item, float | np.floating):
        problem = "a float too large to be exact" if item.is_integer() else "not an integer"
        return InputError(f"{element} is {item}, which is {problem}")
    return InputError(f"{element} is {reprlib.repr(item)}, which is not an integer")


def ends(values: Values) -> tuple[int, int]:
    """Returns the least and the greatest value, or zeros for an empty array. Short arrays bypass NumPy, whose overhead
    adds up in a deep program.
    """
    if values.size > _FEW:
        return int(values.min()), int(values.max())
    items = values.ravel().tolist() or [0]
    return int(min(items)), int(max(items))


def compact(values: Values) -> Values:
    """The same integers in the narrowest signed type that holds them."""
    low, high = ends(values)
    return values.astype(np.min_scalar_type(min(low, -high - 1, -1)), copy=False)


def squeezed(values: Values) -> Values:
    """The same values, with length 1 along each axis where they agree."""
    for axis, length in enumerate(values.shape):
        rows = np.moveaxis(values, axis, 0)
        if length > 1 and (not rows.strides[0] or ((rows[-1:] == rows[:1]).all() and (rows == rows[:1]).all())):
            values = np.moveaxis(rows[:1].copy(), 0, axis) if rows.strides[0] else np.moveaxis(rows[:1], 0, axis)
    return values


class _Packed(BaseModel):
    """A long array in JSON: little-endian integers in C order."""

    model_config = ConfigDict(extra="forbid")

    shape: tuple[Length, ...] = Field(max_length=MAX_DIMENSIONS)
    type: Literal["int8", "int16", "int32", "int64"]
    base64: str

    def unpack(self) -> Values:
        flat = np.frombuffer(b64decode(self.base64, validate=True), np.dtype(self.type).newbyteorder("<"))
        return flat.reshape(check_shape(self.shape))


class Array:
    """An immutable array of integers that compares by value, and can be a field of a pydantic model."""

    __slots__ = ("_hash", "values")

    def __init__(self, data: object, name: str = "the array") -> None:
        self.values = compact(integers(data, name))
        self.values.flags.writeable = False
        self._hash = 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Array) and (other is self or np.array_equal(self.values, other.values))

    def __hash__(self) -> int:
        if not self._hash:
            values = self.values
            self._hash = hash((values.shape, *values.flat) if values.dtype == object else crc32(values.tobytes()))
        return self._hash

    def __repr__(self) -> str:
        return f"Array({np.array2string(self.values, separator=', ')})"

    @classmethod
    def _read(cls, data: object) -> "Array":
        if isinstance(data, dict):
            data = _Packed.model_validate(data).unpack()
        return data if isinstance(data, cls) else cls(data)

    def _write(self) -> object:
        values = self.values
        if 0 < values.size <= _LONGEST_LIST or values.dtype == object:
            return values.tolist()
        raw = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
        return {"shape": list(values.shape), "type": values.dtype.name, "base64": b64encode(raw).decode()}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            cls._read,
            core_schema.any_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(cls._write),
        )
