"""The operations that join many elements, from elementwise ones. Halving an axis that lies in slots is a rotation."""

from collections.abc import Callable, Sequence

import numpy as np

from lathe.compiler.analysis.bounds import union
from lathe.compiler.bgv.blocks import UnfitError
from lathe.compiler.bgv.integers import Arithmetic, Integers
from lathe.compiler.graph.arrays import Values


def moved(arithmetic: Arithmetic, parts: Sequence[Integers], move: Callable[[list[Values]], Values]) -> Integers:
    """Rearranges the elements of some arrays by `move`, a function that only moves elements."""
    range = union(*(part.range for part in parts))
    cells = [arithmetic.fitted(part, range).cells for part in parts]
    rows = [each.reshape(-1, each.shape[-1]) for each in cells]
    starts = np.cumsum([0, *map(len, rows)])
    places = [np.arange(starts[number], starts[number + 1]).reshape(part.shape) for number, part in enumerate(parts)]
    return Integers(np.concatenate(rows)[move(places)], range)


def fold(arithmetic: Arithmetic, op: str, value: Integers, axes: Sequence[int]) -> Integers:
    """Reduces along the axes by halving. Those that lie across ciphertexts go first, since they need no rotation."""
    kept = tuple(length for axis, length in enumerate(value.shape) if axis not in axes)
    if not value.cells.size:
        return arithmetic.constant(int(op in ("mul", "and")), kept)
    for axis in sorted(axes, key=lambda axis: -_stride(value, axis)):
        while (length := value.shape[axis]) > 1:
            half = 1 << (length - 1).bit_length() - 1
            rest = [_taken(value, axis, half, length), _neutral(arithmetic, op, value, axis, 2 * half - length)]
            value = arithmetic.apply(op, _taken(value, axis, 0, half), _joined(arithmetic, rest, axis))
    return value.viewed(lambda places: places.reshape(kept))


def scan(arithmetic: Arithmetic, op: str, value: Integers, axis: int) -> Integers:
    length = value.shape[axis]
    for distance in (1 << level for level in range(max(length - 1, 0).bit_length())):
        earlier = [_neutral(arithmetic, op, value, axis, distance), _taken(value, axis, 0, length - distance)]
        value = arithmetic.apply(op, value, _joined(arithmetic, earlier, axis))
    return value


def matmul(arithmetic: Arithmetic, left: Integers, right: Integers) -> Integers:
    rows = left.viewed(lambda places: places[..., None]) if len(right.shape) > 1 else left
    stacked = len(left.shape) > 1 and len(right.shape) > 1
    products = arithmetic.apply("mul", rows, right.viewed(lambda places: places[..., None, :, :]) if stacked else right)
    return fold(arithmetic, "add", products, [len(products.shape) - min(len(right.shape), 2)])


def picked(whole: Arithmetic, op: str, array: Integers, index: Integers) -> Integers:
    """Computes `index` or `choose` at a public index: each row is multiplied by whether it is the one, and all are
    added. That treats every bit alike, so it serves an array in either form."""
    length, (low, high) = array.shape[0], index.range
    if not -length <= low <= high < length:
        raise UnfitError(f"this index spans {low}..{high}, and must lie in {-length}..{length - 1}")
    rows = np.arange(low, high + 1) if low >= 0 else np.arange(length)
    places = whole.apply("mod", index, whole.constant(length)).cells
    cells = array.cells[rows]
    if op == "index":
        places = places.reshape(*index.shape, *[1] * (cells.ndim - 1))
        cells = cells.reshape(len(rows), *[1] * len(index.shape), *cells.shape[1:])
    chosen = whole.publics.apply("eq", places, whole.publics.constant(rows.reshape(-1, *[1] * (cells.ndim - 1))))
    products = Integers(whole.arrays.multiply(cells, chosen)[..., None], array.range)
    return Integers(fold(whole, "add", products, [0]).cells[..., 0], array.range)


def correlate(arithmetic: Arithmetic, array: Integers, kernel: Integers) -> Integers:
    """Correlates an array with a kernel. Each entry of the kernel multiplies a shifted copy of the array, unless there
    are fewer results than entries: then each result is a dot product.
    """
    shape = tuple(length - size + 1 for length, size in zip(array.shape, kernel.shape, strict=True))

    def window(start: tuple[int, ...], lengths: tuple[int, ...]) -> Integers:
        places = tuple(slice(first, first + length) for first, length in zip(start, lengths, strict=True))
        return Integers(array.cells[places], array.range)

    if np.prod(shape) < np.prod(kernel.shape):
        products = (arithmetic.apply("mul", window(start, kernel.shape), kernel) for start in np.ndindex(shape))
        sums = [fold(arithmetic, "add", each, range(len(shape))) for each in products]
        return moved(arithmetic, sums, lambda places: np.reshape(places, shape))
    entries = ((start, Integers(kernel.cells[start], kernel.range)) for start in np.ndindex(kernel.shape))
    return arithmetic.chain("add", [arithmetic.apply("mul", window(start, shape), each) for start, each in entries])


def _stride(value: Integers, axis: int) -> int:
    """Measures how far apart the cells of a value lie along an axis."""
    line = np.moveaxis(value.cells, axis, 0)
    return int(np.ptp(line.reshape(len(line), -1)[:, 0]))


def _taken(value: Integers, axis: int, start: int, stop: int) -> Integers:
    return Integers(value.cells[(*[slice(None)] * axis, slice(start, stop))], value.range)


def _neutral(arithmetic: Arithmetic, op: str, like: Integers, axis: int, length: int) -> Integers:
    low, high = like.range
    neutral = {"add": 0, "mul": 1, "and": 1, "or": 0, "min": high, "max": low}[op]
    return arithmetic.constant(neutral, (*like.shape[:axis], length, *like.shape[axis + 1 :]))


def _joined(arithmetic: Arithmetic, parts: Sequence[Integers], axis: int) -> Integers:
    return moved(arithmetic, [part for part in parts if part.shape[axis]], lambda each: np.concatenate(each, axis))
