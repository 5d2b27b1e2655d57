"""The NumPy functions that work along an axis of traced values: sorting, running totals, taking and convolution."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lathe.compiler.frontends.python.dtypes import INTEGER
from lathe.compiler.frontends.python.memory import check_addressed
from lathe.compiler.frontends.python.promotion import computed, shaped_like
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import Tracer, find_recording, lift
from lathe.errors import InputError


def _along(op: str, function: Callable[..., Any], recording: Recording, x: Any, axis: int | None = None) -> Tracer:
    x = lift(recording, x)
    if axis is None:
        x, axis = x.ravel(), 0
    return computed(op, partial(function, axis=axis), recording, x, axis=normalize_axis_index(axis, x.ndim))


def _sort(recording: Recording, x: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    """Equal integers cannot be told apart, so every `kind` gives the same."""
    return _along("sort", partial(np.sort, kind=kind, stable=stable), recording, x, axis)


def _accumulate(op: str, ufunc: np.ufunc, recording: Recording, x: Any, axis: int = 0) -> Tracer:
    return _along(op, ufunc.accumulate, recording, x, axis)


def _take(recording: Recording, x: Any, indices: Any, axis: int | None = None, *, mode: Any = "raise") -> Any:
    x = lift(recording, x)
    if find_recording(indices) is None:
        length = x.size if axis is None or not x.ndim else x.shape[normalize_axis_index(axis, x.ndim)]
        check_addressed(x.size // max(length, 1) * np.size(indices))
        return x.rearranged(lambda positions: np.take(positions, indices, axis, mode=mode))
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    indices = lift(recording, indices).converted(INTEGER)
    if mode == "wrap":
        indices = indices % x.shape[axis]
    elif mode == "clip":
        indices = np.clip(indices, 0, x.shape[axis] - 1)
    elif mode != "raise":
        raise InputError(f"np.take has the modes 'raise', 'wrap' and 'clip', and not {mode!r}")
    result = x[(*[slice(None)] * axis, indices)]
    return result.copy() if result.ndim else result[()]


def _take_along_axis(recording: Recording, x: Any, indices: Any, axis: int | None = -1) -> Any:
    x = lift(recording, x)
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    if lift(recording, indices).ndim != x.ndim or lift(recording, indices).kind.dtype == bool:
        raise InputError("np.take_along_axis needs integer indices with as many dimensions as the array")
    grids = np.indices(x.shape, sparse=True)
    return x[(*grids[:axis], indices, *grids[axis + 1 :])]


def _vectors(recording: Recording, name: str, *operands: Any) -> list[Tracer]:
    vectors = [lift(recording, operand) for operand in operands]
    if any(vector.ndim > 1 or not vector.size for vector in vectors):
        raise InputError(
            f"np.{name} takes two vectors that are not empty\n"
            "In two dimensions, write np.tensordot(sliding_window_view(image, kernel.shape), kernel)."
        )
    return [vector.ravel() for vector in vectors]


def _slide(recording: Recording, longer: Tracer, shorter: Tracer, mode: str) -> Tracer:
    overhang = shorter.size - 1
    margins = {"valid": (0, 0), "same": (overhang - overhang // 2, overhang // 2), "full": (overhang, overhang)}
    if mode not in margins:
        raise InputError(f"the mode must be 'valid', 'same' or 'full', not {mode!r}")
    return computed("correlate", np.correlate, recording, np.pad(longer, margins[mode]), shorter)


def _correlate(recording: Recording, a: Any, v: Any, mode: str = "valid") -> Tracer:
    a, v = _vectors(recording, "correlate", a, v)
    return _slide(recording, a, v, mode) if a.size >= v.size else _slide(recording, v, a, mode)[::-1]


def _convolve(recording: Recording, a: Any, v: Any, mode: str = "full") -> Tracer:
    shorter, longer = sorted(_vectors(recording, "convolve", v, a), key=len)
    return _slide(recording, longer, shorter[::-1], mode)


def _tensordot(recording: Recording, a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b = lift(recording, a), lift(recording, b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    summed = [a.shape[axis] for axis in left]
    if summed != [b.shape[axis] for axis in right]:
        raise InputError(f"np.tensordot cannot sum axes {left} of shape {a.shape} with axes {right} of {b.shape}")
    a, b = np.moveaxis(a, left, range(-len(left), 0)), np.moveaxis(b, right, range(len(right)))
    rows, columns = a.shape[: a.ndim - len(left)], b.shape[len(right) :]
    matrices = a.reshape(prod(rows), prod(summed)), b.reshape(prod(summed), prod(columns))
    return computed("matmul", np.matmul, recording, *matrices).reshape(rows + columns)


def _einsum(recording: Recording, subscripts: Any, *operands: Any, optimize: Any = False) -> Tracer:
    """Multiplies the operands from left to right, each by one stack of matrix products."""
    given, arrow, wanted = str(subscripts).replace(" ", "").partition("->")
    terms, values = given.split(","), [lift(recording, each) for each in operands]
    values = [each if each.kind.is_real else each.converted(INTEGER) for each in values]
    if len(terms) < 2 or not all(len(set(term)) == len(term) == sum(map(str.isalpha, term)) for term in terms):
        raise InputError("on traced values, np.einsum takes two operands or more, and a different letter for each axis")
    lengths: dict[str, int] = {}
    if list(map(len, terms)) != [each.ndim for each in values] or any(
        lengths.setdefault(letter, length) != length
        for term, each in zip(terms, values, strict=True)
        for letter, length in zip(term, each.shape, strict=True)
    ):
        raise InputError(f"np.einsum cannot read shapes {', '.join(str(each.shape) for each in values)} as {given}")
    wanted = wanted if arrow else "".join(sorted(letter for letter in lengths if given.count(letter) == 1))
    if len(set(wanted) & set(lengths)) < len(wanted):
        raise InputError(f"np.einsum cannot make the axes {wanted} from {given}")

    def grouped(x: Any, letters: str, *groups: str) -> Any:
        """Gives it one axis for each group of letters, and sums over the other letters."""
        kept = "".join(groups)
        x = np.transpose(x, [letters.index(each) for each in (*kept, *sorted(set(letters) - set(kept)))])
        x = x.sum(axis=tuple(range(len(kept), len(letters)))) if len(kept) < len(letters) else x
        return x.reshape([prod(lengths[each] for each in group) for group in groups])

    result, left = values[0], terms[0]
    for number, (value, right) in enumerate(zip(values[1:], terms[1:], strict=True), 2):
        later = wanted + "".join(terms[number:])
        stack, summed, rows = (
            "".join(each for each in left if (each in right, each in later) == role)
            for role in ((True, True), (True, False), (False, True))
        )
        columns = "".join(each for each in right if each not in left and each in later)
        product = grouped(result, left, stack, rows, summed) @ grouped(value, right, stack, summed, columns)
        left = stack + rows + columns
        result = product.reshape([lengths[each] for each in left])
    return shaped_like(grouped(result, left, *wanted), partial(np.einsum, subscripts, optimize=optimize), *operands)


SEQUENCE_HANDLERS: dict[object, Callable[..., Any]] = {
    np.sort: _sort,
    np.cumsum: partial(_along, "cumsum", np.cumsum),
    np.cumprod: partial(_along, "cumprod", np.cumprod),
    np.add.accumulate: partial(_accumulate, "cumsum", np.add),
    np.multiply.accumulate: partial(_accumulate, "cumprod", np.multiply),
    np.minimum.accumulate: partial(_accumulate, "cummin", np.minimum),
    np.maximum.accumulate: partial(_accumulate, "cummax", np.maximum),
    np.take: _take,
    np.take_along_axis: _take_along_axis,
    np.correlate: _correlate,
    np.convolve: _convolve,
    np.tensordot: _tensordot,
    np.einsum: _einsum,
}
