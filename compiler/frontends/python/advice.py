"""Advice on what to write in place of something that cannot be traced."""

import math
from typing import Any

import numpy as np

NOT_STORABLE = (
    "cannot store traced values in this NumPy array\n"
    "Make it inside the function, by np.zeros, np.full or np.array(values), or write a = a + x for a += x."
)
HIDDEN_IN_A_LIST = (
    "NumPy does not see traced values inside a list here\nMake the list an array, as in np.array([a, b])."
)

_SECRET_LENGTH = "The length of its result would depend on the inputs."
_GROUPS = {
    "nonzero flatnonzero argwhere extract compress trim_zeros": (
        f"{_SECRET_LENGTH} Keep a mask, and use np.where(mask, x, 0), np.argmax(mask) or mask.sum()."
    ),
    "unique unique_values unique_counts unique_all unique_inverse": (
        f"{_SECRET_LENGTH} np.bincount(x, minlength=n) counts each value."
    ),
    "intersect1d union1d setdiff1d setxor1d": f"{_SECRET_LENGTH} np.isin(a, b) marks the shared values.",
    "percentile quantile": "Index np.sort(x), or use np.median.",
    "isclose allclose": "Compare abs(a - b) with a tolerance, or use np.array_equal.",
    "piecewise": "Use np.select.",
    "place": "Use np.where.",
    "bit_count": "On an array, write np.bitwise_count(x).",
    "bit_length": "On an array, write lathe.apply(int.bit_length, x).",
    "flat": "Use x.ravel().",
    "view": "Use x[...] for a view, and x.astype(dtype) for a cast.",
    "to_bytes tobytes packbits unpackbits byteswap": "Take bits and bytes with shifts, as in (x >> 8) & 255.",
}
_INSTEAD = {name: advice for names, advice in _GROUPS.items() for name in names.split()}


def instead_of(name: str, is_elementwise: bool = False) -> str:
    """Advice for a function or an attribute of NumPy's that has no handler."""
    if is_elementwise:
        return "lathe.apply(f, x, ...) takes any function of a few integers."
    return _INSTEAD.get(name, "Build it from the operations that the manual lists in docs/reference/numpy.md.")


def instead_of_call(function: Any) -> str | None:
    """Returns the whole error message for a known function that has asked a traced value for a plain one, or None."""
    if isinstance(function, np.ufunc):
        return HIDDEN_IN_A_LIST
    if type(function) is type and (function in (int, float, bool) or issubclass(function, np.generic)):
        name = "np." * issubclass(function, np.generic) + function.__name__
        return f"{name}(x) must give a plain number, and x depends on the inputs\nWrite x.astype({name})."
    if function is range:
        return (
            "the length of a loop cannot depend on the inputs\n"
            "Loop to the largest length, and use np.where to skip the extra steps."
        )
    if function is bin:
        return (
            "a value that depends on the inputs cannot be converted to text\n"
            "Use x.bit_count(), x.bit_length() or (x >> k) & 1."
        )
    if any(function is each for each in (np.zeros, np.ones, np.empty, np.arange, np.eye, np.identity)):
        return (
            "a shape cannot depend on the inputs\n"
            "Make an array of the largest shape, and mask it, as in np.arange(8) < n."
        )
    if names := [name for name, each in vars(math).items() if each is function and callable(each)]:
        is_alike = isinstance(getattr(np, names[0], None), np.ufunc) and names[0] != "remainder"
        spelling = f"np.{names[0]}" if is_alike else f"lathe.apply(math.{names[0]}, ...)"
        return f"math.{names[0]} takes plain numbers, and this one depends on the inputs\nUse {spelling}."
    return None


def instead_of_scipy(name: str) -> str:
    return {
        "scipy.special.logsumexp": "Write m + np.log(np.exp(x - m).sum()), where m = x.max().",
        "scipy.special.log_softmax": "Write y - np.log(np.exp(y).sum()), where y = x - x.max().",
    }.get(name, "Write it with NumPy's functions.")
