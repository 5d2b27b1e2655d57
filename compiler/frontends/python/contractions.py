"""Sums of products over axes, such as `einsum`, each as products of matrices."""

from functools import partial
from math import prod
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from lathe.compiler.frontends.python.dtypes import INTEGER
from lathe.compiler.frontends.python.promotion import computed, shaped_like
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import Handler, Tracer, lift
from lathe.errors import InputError

_UNNAMED = "0123456789!#$%&*"
"""Letters for the axes that an ellipsis stands for."""


def _tensordot(recording: Recording, a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b = lift(recording, a), lift(recording, b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    summed = [a.shape[axis] for axis in left]
    if summed != [b.shape[axis] for axis in right]:
        raise InputError(f"cannot sum axes {left} of shape {a.shape} with axes {right} of {b.shape}")
    a, b = np.moveaxis(a, left, range(-len(left), 0)), np.moveaxis(b, right, range(len(right)))
    rows, columns = a.shape[: a.ndim - len(left)], b.shape[len(right) :]
    matrices = a.reshape(prod(rows), prod(summed)), b.reshape(prod(summed), prod(columns))
    return computed("matmul", np.matmul, recording, *matrices).reshape(rows + columns)


def _dot(recording: Recording, a: Any, b: Any) -> Tracer:
    a, b = lift(recording, a), lift(recording, b)
    if b.ndim > 2 and a.ndim > 1:
        return _tensordot(recording, a, b, (-1, -2))
    return computed("matmul" if a.ndim and b.ndim else "mul", np.dot, recording, a, b)


def _inner(recording: Recording, a: Any, b: Any) -> Tracer:
    a, b = lift(recording, a), lift(recording, b)
    return _dot(recording, a, np.swapaxes(b, -1, -2) if a.ndim and b.ndim > 1 else b)


def _kron(recording: Recording, a: Any, b: Any) -> Any:
    a, b = lift(recording, a), lift(recording, b)
    if not a.ndim or not b.ndim:
        return a * b
    left, right = ((1,) * (max(a.ndim, b.ndim) - each.ndim) + each.shape for each in (a, b))
    a = a.reshape([each for length in left for each in (length, 1)])
    b = b.reshape([each for length in right for each in (1, length)])
    return (a * b).reshape(np.multiply(left, right))


def _matrix_power(recording: Recording, a: Any, n: int) -> Any:
    x = lift(recording, a)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or n < 0:
        raise InputError("np.linalg.matrix_power takes square matrices, and a power that is not negative")
    if n < 2:
        return x if n else np.full_like(x, np.eye(x.shape[-1], dtype=bool))
    half = _matrix_power(recording, x, n // 2)
    return half @ half @ x if n % 2 else half @ half


def _einsum(
    recording: Recording, *arguments: Any, optimize: Any = False, dtype: Any = None, casting: Any = "safe"
) -> Tracer:
    """Multiplies the operands one after another, each by one stack of matrix products."""
    subscripts, operands = (arguments[0], arguments[1:]) if isinstance(arguments[0], str) else _spelled(arguments)
    values = [lift(recording, each) for each in operands]
    np.einsum(subscripts, *(np.zeros([1] * each.ndim) for each in values))  # NumPy checks the subscripts.
    terms, wanted = _terms(subscripts, values)
    if len(terms) == 1 and set(terms[0]) == set(wanted):  # NumPy gives a view, and ignores the dtype.
        return values[0].rearranged(partial(np.einsum, subscripts))
    if dtype is not None:
        values = list(operands := tuple(each.astype(dtype, casting=casting) for each in values))
    lengths = _lengths(subscripts, terms, values)
    (left, result), *others = (_plain(*pair, lengths) for pair in zip(terms, values, strict=True))

    def grouped(x: Any, letters: str, *groups: str) -> Any:
        """Gives `x` one axis for each group of letters, and sums over the other letters."""
        kept = "".join(groups)
        x = np.transpose(x, [letters.index(each) for each in (*kept, *sorted(set(letters) - set(kept)))])
        x = x.sum(axis=tuple(range(len(kept), len(letters)))) if len(kept) < len(letters) else x
        return x.reshape([prod(lengths[each] for each in group) for group in groups])

    while others:  # One that shares a letter goes first, since an outer product takes a product for each pair.
        right, value = others.pop(next((at for at, (term, _) in enumerate(others) if set(term) & set(left)), 0))
        later = wanted + "".join(term for term, _ in others)
        stack, summed, rows = (
            "".join(each for each in left if (each in right, each in later) == role)
            for role in ((True, True), (True, False), (False, True))
        )
        columns = "".join(each for each in right if each not in left and each in later)
        product = grouped(result, left, stack, rows, summed) @ grouped(value, right, stack, summed, columns)
        left = stack + rows + columns
        result = product.reshape([lengths[each] for each in left])
    return shaped_like(grouped(result, left, *wanted), partial(np.einsum, subscripts, optimize=optimize), *operands)


def _spelled(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Returns the subscripts and the operands of a call like `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    letters: dict[Any, str] = {**dict(enumerate(ascii_uppercase + ascii_lowercase)), ...: "..."}
    paired = len(arguments) // 2 * 2
    if not all(axis in letters for axes in (*arguments[1::2], *arguments[paired:]) for axis in axes):
        raise InputError("np.einsum names axes by the numbers 0 to 51")
    given, wanted = (
        ["".join(map(letters.__getitem__, axes)) for axes in lists] for lists in (arguments[1::2], arguments[paired:])
    )
    return "->".join([",".join(given), *wanted]), arguments[:paired:2]


def _terms(subscripts: str, values: list[Tracer]) -> tuple[list[str], str]:
    """Returns a letter for each axis of each operand, and of the result."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    counts = [value.ndim - sum(map(str.isalpha, term)) for term, value in zip(given.split(","), values, strict=True)]
    unnamed = _UNNAMED[: max(counts)]
    terms = [
        term.replace("...", unnamed[len(unnamed) - count :])
        for term, count in zip(given.split(","), counts, strict=True)
    ]
    once = "".join(sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1))
    return terms, wanted.replace("...", unnamed) if arrow else unnamed + once


def _lengths(subscripts: str, terms: list[str], values: list[Tracer]) -> dict[str, int]:
    """The length of each letter's axis, to which one of length 1 broadcasts."""
    axes = [pair for term, value in zip(terms, values, strict=True) for pair in zip(term, value.shape, strict=True)]
    lengths = dict(axes) | {letter: length for letter, length in axes if length != 1}
    if any(length not in (1, lengths[letter]) for letter, length in axes):
        shapes = ", ".join(str(each.shape) for each in values)
        raise InputError(f"np.einsum cannot read shapes {shapes} as {subscripts}")
    return lengths


def _plain(term: str, x: Tracer, lengths: dict[str, int]) -> tuple[str, Any]:
    """Returns an operand and its letters, with each letter once. It takes diagonals, and drops the axes that only
    broadcast.
    """
    x = x if x.kind.is_real else x.converted(INTEGER)
    if len(letters := "".join(dict.fromkeys(term))) < len(term):
        x = x.rearranged(lambda layout: np.einsum(layout, list(map(letters.index, term)), list(range(len(letters)))))
    kept = "".join(letter for letter, length in zip(letters, x.shape, strict=True) if length == lengths[letter])
    return kept, x if kept == letters else x.reshape([lengths[letter] for letter in kept])


CONTRACTION_HANDLERS: dict[object, Handler] = {
    np.tensordot: _tensordot,
    np.dot: _dot,
    np.inner: _inner,
    np.vdot: lambda recording, a, b: _dot(recording, np.ravel(a), np.ravel(b)),
    np.vecdot: lambda recording, a, b: _einsum(recording, "...i,...i->...", a, b),
    np.outer: lambda recording, a, b: lift(recording, a).reshape(-1, 1) * lift(recording, b).reshape(-1),
    np.kron: _kron,
    np.linalg.matrix_power: _matrix_power,
    np.einsum: _einsum,
}
