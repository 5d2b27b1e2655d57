"""The kind of a traced value's elements, which follows the dtype that NumPy would give it."""

from array import array
from typing import Any, NamedTuple

import numpy as np

from lathe.errors import InputError


class Kind(NamedTuple):
    dtype: np.dtype[Any]
    """Boolean, an integer type or a float type, which NumPy's rules promote. int64 stands for unbounded integers."""
    unlike_numpy: bool = False
    """Whether these are unbounded integers where NumPy has Booleans, floats or objects."""

    @property
    def is_narrow(self) -> bool:
        return self.dtype not in (INTEGER.dtype, BOOLEAN.dtype) and not self.is_real

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def in_graph(self) -> str | None:
        """The `kind` of a node that holds such values."""
        return "boolean" if self == BOOLEAN else None


INTEGER, BOOLEAN = Kind(np.dtype(np.int64)), Kind(np.dtype(np.bool_))
COUNT = Kind(BOOLEAN.dtype, unlike_numpy=True)
"""A sum of Booleans. It may be 2, where NumPy has True, so whatever would read it as a Boolean array is refused."""
WHOLE = Kind(INTEGER.dtype, unlike_numpy=True)
"""Integers that NumPy would hold as floats or as objects."""
REAL = Kind(np.dtype(np.float64))
"""Real numbers. A narrower float type is real too, and matters only to an exact table."""


def kind_of(dtype: Any) -> Kind:
    dtype = np.dtype(dtype)
    if (dtype.kind in "biu" or dtype in (np.float16, np.float32)) and dtype.isnative:
        return Kind(dtype)
    if dtype not in (np.float64, object):
        raise InputError(f"traced values are integers, Booleans or floats, and cannot be {dtype}")
    return WHOLE


def constant_kind(value: Any) -> Kind:
    """The kind of a constant. Refuses arrays with rules of their own, such as masked arrays and data frames."""
    if isinstance(value, list | tuple):
        samples = {(type(item), _has_fractions(item)): item for item in value if np.isscalar(item)}
        return promoted(
            [constant_kind(item) for item in (*samples.values(), *(i for i in value if not np.isscalar(i)))]
        )
    if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return Kind(value.dtype.newbyteorder("=")) if value.dtype.kind in "biu" or _has_fractions(value) else WHOLE
    if isinstance(value, bytearray | memoryview | array):
        return constant_kind(np.asarray(value))
    if hasattr(value, "__array__"):
        raise InputError(
            f"a {type(value).__name__} does not behave like a plain NumPy array, so it cannot be traced\n"
            "Make it a plain NumPy array first."
        )
    if isinstance(value, float):
        return REAL if _has_fractions(value) else WHOLE
    return BOOLEAN if isinstance(value, bool) else INTEGER


def _has_fractions(value: Any) -> bool:
    """Whether it holds a float that is not whole, or is too large to count by ones."""
    if not isinstance(value, float | np.floating | np.ndarray) or np.result_type(value).kind != "f":
        return False
    with np.errstate(invalid="ignore"):
        return not np.all((np.rint(value) == value) & (np.abs(np.spacing(value)) <= 1))


def promoted(kinds: list[Kind]) -> Kind:
    """The kind of an array that joins values of those kinds."""
    return resulting(np.result_type(*{kind.dtype for kind in kinds}), kinds) if kinds else WHOLE


def resulting(dtype: np.dtype[Any], operands: list[Kind]) -> Kind:
    """The kind of a result to which NumPy gives that dtype."""
    if dtype.kind == "f" and any(each.is_real for each in operands):
        return Kind(dtype)
    kind = kind_of(dtype)
    return Kind(kind.dtype, True) if Kind(kind.dtype, True) in operands else kind


def count_as_mask(use: str) -> InputError:
    return InputError(
        f"this value is an integer here and a Boolean in NumPy, as a sum of comparisons is, so {use} is ambiguous\n"
        "Join conditions with |, or say which you mean with .astype(bool) or .astype(int)."
    )
