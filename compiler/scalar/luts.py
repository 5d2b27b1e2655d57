"""Lookup tables (LUTs) on a few small integers. Equal tables are one object, so work on them is done once."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from hashlib import blake2b
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.arrays import Values, compact
from lathe.compiler.graph.intervals import BOUNDS, Interval
from lathe.compiler.graph.limits import MAX_TABLE_BITS, Shape

SMALL = 1024
"""A table of up to this many entries is filled at once. A larger one waits until it is needed."""

_WORD = 2**61
_MAX_DEPTH = 24
_APPLY: dict[str, Callable[..., Values]] = {
    **{name: operation.apply for name, operation in ELEMENTWISE.items()},
    "identity": lambda a: a,
    "quarter_square": lambda a: a * a // 4,
}


class Lut:
    """A table that is filled when it is first read. `depth` is the length of the chain of unfilled ones behind it."""

    def __init__(self, shape: Shape, fill: Callable[[], Values], depth: int = 0) -> None:
        self.shape, self.size, self.depth = shape, prod(shape), depth
        self._fill = fill

    @cached_property
    def values(self) -> Values:
        return self._fill()

    @cached_property
    def bounds(self) -> Interval:
        return int(self.values.min()), int(self.values.max())

    @cached_property
    def linear(self) -> tuple[int, list[int]] | None:
        """The (constant, slopes) of the function, or None if it is not affine."""
        values = self.values
        first = int(values.flat[0])
        slopes = [
            int(values.flat[prod(self.shape[axis + 1 :])]) - first if length > 1 else 0
            for axis, length in enumerate(self.shape)
        ]
        rises = [slope * (length - 1) for slope, length in zip(slopes, self.shape, strict=True)]
        if self.bounds != (first + sum(min(r, 0) for r in rises), first + sum(max(r, 0) for r in rises)):
            return None
        exact = self.exact()
        if all((np.diff(exact, axis=axis) == slope).all() for axis, slope in enumerate(slopes)):
            return first, slopes
        return None

    @cached_property
    def quadratic(self) -> tuple[int, int, int] | None:
        """The integers (r, a, b) if the function is (x - r) (a (x - r) + b). Tables of under four entries have none."""
        if len(self.shape) != 1 or self.size < 4 or not (roots := np.flatnonzero(self.values == 0)).size:
            return None
        steps, root = np.diff(self.exact()), int(roots[0])
        curvature, odd = divmod(int(steps[1] - steps[0]), 2)
        if odd or not curvature or (np.diff(steps) != 2 * curvature).any():
            return None
        return root, curvature, int(steps[0]) + curvature * (2 * root - 1)

    def exact(self) -> Values:
        """Returns the values in a type where their differences cannot wrap."""
        return self.values.astype(np.min_scalar_type(-2 * _magnitude(self.bounds) - 1), copy=False)

    def at(self, indices: Sequence[Values]) -> Values:
        """Reads the table at those indices, each clamped to its axis."""
        pairs = zip(indices, self.shape, strict=True)
        return np.asarray(self.values[tuple(i.clip(0, n - 1).astype(np.intp, copy=False) for i, n in pairs)])


Operation = str | Lut
Axis = tuple[int, int]
"""An axis of the new table, and what to add to its index."""


class LutOperand(NamedTuple):
    """An operand written on the axes of a new table: constant + Σ weight * table(axes), where None is the identity.

    Its true value lies in low..high. An entry that puts it outside is never read, so the sum is clamped.
    """

    constant: int
    low: int
    high: int
    parts: tuple[tuple[int, Lut | None, tuple[Axis, ...]], ...]


class Canonical(NamedTuple):
    """A table written as scale * table + offset, so that tables that differ only in those share one `table`."""

    scale: int
    offset: int
    table: Lut


class LutPool:
    """Makes tables from values or by composition, and returns the same object for equal ones."""

    def __init__(self) -> None:
        self._by_content: dict[Hashable, Lut] = {}
        self._by_recipe: dict[Hashable, Lut] = {}
        self._canonical: dict[Lut, Canonical] = {}

    def intern(self, values: Values) -> Lut:
        values = compact(values)
        if values.dtype == object:
            content: Hashable = tuple(values.flat)
        else:
            content = values.tobytes() if values.size <= SMALL else blake2b(values.tobytes()).digest()
        key = values.shape, values.dtype, content
        if key not in self._by_content:
            self._by_content[key] = Lut(values.shape, lambda: values)
        return self._by_content[key]

    def compose(self, operation: Operation, operands: tuple[LutOperand, ...], shape: Shape) -> Lut:
        key = operation, operands, shape
        if (known := self._by_recipe.get(key)) is None:
            known = self._by_recipe[key] = self._compose(operation, operands, shape)
        return known

    def _compose(self, operation: Operation, operands: tuple[LutOperand, ...], shape: Shape) -> Lut:
        inner = [table for operand in operands for _, table, _ in operand.parts if table is not None]
        if isinstance(operation, Lut):
            plain = tuple(LutOperand(0, 0, n - 1, ((1, None, ((axis, 0),)),)) for axis, n in enumerate(shape))
            if operation.shape == shape and operands == plain:
                return operation
            inner.append(operation)
        fill = partial(_fill, operation, operands, shape)
        depth = 1 + max((table.depth for table in inner), default=0)
        if prod(shape) <= (2**MAX_TABLE_BITS if depth > _MAX_DEPTH else SMALL):
            return self.intern(fill())
        return Lut(shape, fill, depth)

    def canonical(self, table: Lut) -> Canonical:
        """Factors a table that is not constant. What is left has minimum 0 and gcd 1, and rises at its first step."""
        if table not in self._canonical:
            (low, high), flat = table.bounds, table.exact().ravel()
            rising = flat[np.argmax(flat != flat[0])] > flat[0]
            flat = flat - low if rising else high - flat
            step = int(np.gcd.reduce(flat[:: flat.size // SMALL | 1]))
            if step != 1:
                step = int(np.gcd.reduce(flat))
                flat //= step
            reduced = self.intern(flat.reshape(table.shape))
            self._canonical[table] = Canonical(step, low, reduced) if rising else Canonical(-step, high, reduced)
        return self._canonical[table]


def _magnitude(bounds: Interval) -> int:
    return max(-bounds[0], bounds[1])


def _fill(operation: Operation, operands: tuple[LutOperand, ...], shape: Shape) -> Values:
    dtype = np.dtype(np.int64 if _largest(operation, operands, shape) < _WORD else object)
    grids = np.indices(shape, sparse=True)
    arrays = []
    for operand in operands:
        total = np.full([1] * max(len(shape), 1), operand.constant, dtype=dtype)
        # From the last axis to the first, so that NumPy's inner loops are long.
        for weight, table, axes in reversed(operand.parts):
            indices = [grids[axis] + shift for axis, shift in axes]
            total = total + weight * (indices[0] if table is None else table.at(indices)).astype(dtype, copy=False)
        arrays.append(total.clip(np.array(operand.low, dtype), np.array(operand.high, dtype), out=total))
    result = operation.at(arrays) if isinstance(operation, Lut) else _APPLY[operation](*arrays)
    return np.broadcast_to(compact(result), shape or (1,)).reshape(shape)


def _largest(operation: Operation, operands: tuple[LutOperand, ...], shape: Shape) -> int:
    """Bounds the magnitude of every number that arises in filling the table."""
    ranges = [(operand.low, operand.high) for operand in operands]
    sizes = [_magnitude(bounds) for bounds in ranges]
    if isinstance(operation, str):
        sizes.append(_magnitude(BOUNDS[operation](*ranges)))
    for operand in operands:
        total = abs(operand.constant)
        for weight, table, axes in operand.parts:
            reach = shape[axes[0][0]] + abs(axes[0][1]) if table is None else _magnitude(table.bounds) + 1
            total += abs(weight) * reach
        sizes.append(total)
    return max(sizes)
