"""Fixed-point values, and the steps that change their grid: putting several on one, and shifting to a coarser one."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log2
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.graph import Array, Table
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.shapes import contiguous_strides
from lathe.compiler.reals.arrays import single
from lathe.compiler.reals.intervals import EPSILON, Box, magnitude

_FEW_WEIGHTS = 512
"""With up to this many weights, units other than powers of two are tried, since they make weights such as 0.3 and 0.7
exact.
"""
_MOST_FRACTION_BITS = 256
_HALVINGS = 2.0 ** np.arange(61)
_DIVISORS = np.unique([*range(1, 33), 40, 50, 100, 1000, *_HALVINGS, *3 * _HALVINGS[:20]])
_ROUNDING_NOISE = 8 * EPSILON


class Errors(NamedTuple):
    """Bounds on the distance from a computed value to the exact one, in arrays that broadcast to it."""

    usual: Any
    """The bound if every decision so far has come out as it does on real numbers."""
    worst: Any
    """The bound that always holds."""


def errors_by(rule: Callable[..., Any], *values: "Fixed") -> Errors:
    """Applies a rule to the usual errors of some values, and to their worst ones."""
    usual = single(rule(*(each.errors.usual for each in values)))
    if all(each.errors.worst is each.errors.usual for each in values):
        return Errors(usual, usual)
    return Errors(usual, single(rule(*(each.errors.worst for each in values))))


def doubt(terms: int = 0) -> float:
    """The share of the sizes involved that covers all roundings of doubles in one step of the analysis."""
    return (terms + 64) * EPSILON


@dataclass(frozen=True, eq=False)
class Fixed:
    """The integers `q` stand for `offset + scale * q`. A scale may be negative, and a constant's is 0."""

    q: Argument
    shape: Shape
    scale: Any
    offset: Any
    box: Box
    """Bounds on the exact value."""
    errors: Errors

    @cached_property
    def is_constant(self) -> bool:
        return not np.any(self.scale)

    @cached_property
    def magnitude(self) -> Any:
        return magnitude(self.box)

    @cached_property
    def middle(self) -> Any:
        return (self.box[0] + self.box[1]) / 2

    @cached_property
    def radius(self) -> Any:
        return (self.box[1] - self.box[0]) / 2

    def size(self, error: Any) -> Any:
        """Bounds each of the terms that it is made of."""
        return self.magnitude + error + 2 * np.abs(self.offset)

    @property
    def steps(self) -> float:
        """About how many integers it spans."""
        return float(np.max(2 * ratio(self.radius, np.abs(self.scale))))


def constant(box: Box, shape: Shape) -> Fixed:
    error = box[1] - box[0]
    return Fixed(0, shape, np.float64(0), single(box[0] + error / 2), box, Errors(error, error))


def ratio(above: Any, below: Any) -> Any:
    """Divides, and gives 0 where the divisor is 0."""
    return above / np.where(below == 0, np.inf, below)


def snapped(values: Any) -> Any:
    """Removes what can only be the rounding of doubles from values that are whole, so that ties stay ties."""
    nearest = np.rint(values)
    return np.where(np.abs(values - nearest) <= _ROUNDING_NOISE * np.abs(values), nearest, values)


class Emitter:
    """Adds integer nodes to a graph. Without a builder it adds nothing, as while precisions are being searched."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder
        self.largest_weight = 0.0

    def add(self, op: str, *args: Argument, **fields: Any) -> Argument:
        return self.builder.add(op, *args, **fields) if self.builder else ""

    def constant(self, values: Any) -> Argument:
        """Adds a constant, given as whole doubles of any size."""
        if not self.builder:
            return ""
        values = np.asarray(values, np.float64)
        exact = values.astype(np.int64) if np.abs(values).max() < 2**62 else np.vectorize(int, [object])(values)
        return self.builder.add("constant", value=Array(exact)) if values.ndim else int(exact)

    def weights(self, values: Any) -> Argument:
        if self.builder:
            self.largest_weight = max(self.largest_weight, float(np.abs(values).max()))
        return self.constant(values)

    def affine(self, q: Argument, weights: Any, constants: Any = 0.0) -> Argument:
        if not self.builder:
            return ""
        if not np.any(weights):
            return self.constant(single(constants))
        q = q if np.all(weights == 1) else self.add("mul", q, self.weights(single(weights)))
        return self.add("add", q, self.constant(single(constants))) if np.any(constants) else q

    def clip(self, q: Argument, low: Any, high: Any) -> Argument:
        return self.add("min", self.add("max", q, self.constant(low)), self.constant(high))

    def lookup(self, q: Argument, start: int, entries: Any) -> Argument:
        if not (builder := self.builder):
            return ""
        name = f"%table{len(builder.tables)}"
        while name in builder.tables:
            name += "'"
        builder.tables[name] = Table(start=start, values=Array(entries.astype(np.int64)))
        return builder.add("lookup", q, table=name, outside="clamp")

    def spread(self, q: Argument, shape: Shape) -> Argument:
        """Broadcasts to a shape."""
        if not self.builder or (own := self.builder.shape(q)) == shape:
            return q
        strides = [stride * (length > 1) for length, stride in zip(own, contiguous_strides(own), strict=True)]
        return self.builder.view(q, 0, shape, [0] * (len(shape) - len(own)) + strides)


def candidate_units(scales: Sequence[Any], base: float = 0.0) -> Any:
    """Returns some fractions of the scales, or of `base`, from the largest down."""
    sizes = np.abs(np.concatenate([np.ravel(each) for each in scales]))
    if base:  # The scales may be far finer than it is.
        return base / np.union1d(_DIVISORS, 2.0 ** np.arange(_MOST_FRACTION_BITS))
    ends = {sizes.max(), sizes[sizes > 0].min()} if sizes.any() else {1.0}
    if sizes.size > _FEW_WEIGHTS:
        return max(ends) / _HALVINGS
    return np.sort(np.divide.outer(list(ends), _DIVISORS).ravel())[::-1]


def coarsest_unit(units: Any, loss: Callable[[float], Any], budget: float, likely: Sequence[float] = ()) -> float:
    """Returns about the largest unit whose loss is within the budget. Losses mostly fall with the unit, so it bisects,
    and then tries the `likely` ones."""
    found = float(units[min(bisect_left(units, True, key=lambda unit: loss(unit) <= budget), len(units) - 1)])
    return next((float(unit) for unit in likely if unit > found and loss(unit) <= budget), found)


def exact_units(units: Any, weights: Any) -> Any:
    """Returns the largest unit of which all the weights are multiples, if there is one."""
    if np.size(weights) > _FEW_WEIGHTS:
        return units[:0]
    counts = np.divide.outer(np.ravel(weights), units)
    return units[(np.abs(counts - np.rint(counts)) < 2.0**-30).all(axis=0)][:1]


def _regridded(value: Fixed, unit: Any, origin: float | None) -> tuple[Any, Any, Any, Any, Any]:
    """Returns the weights and the constants that take a value to a grid, the share of its scale that is lost, its new
    offset, and what is lost of the old one. The offset makes up for the lost share at the middle of the range."""
    weights = np.rint(value.scale / unit)
    lost = ratio(value.scale - weights * unit, value.scale)
    lost = np.where(np.abs(lost) <= _ROUNDING_NOISE, 0.0, lost)
    offset = value.offset + lost * (value.middle - value.offset)
    if origin is None:
        return weights, 0.0, np.abs(lost), offset, 0.0
    constants = np.rint((offset - origin) / unit)
    return weights, constants, np.abs(lost), origin, np.abs(offset - origin - constants * unit)


def aligned(
    emit: Emitter, values: Sequence[Fixed], budget: float, origin: float | None = None, base: float = 0.0
) -> list[Fixed]:
    """Gives values one positive scale, by integer weights, at an added error of about `budget` at most.

    With an `origin`, that is the offset of them all. With a `base`, the scale divides that.
    """
    first = values[0]
    if (
        not base
        and not np.ndim(first.scale)
        and first.scale > 0
        and all(_is_on(each, first.scale, origin) for each in values)
    ):
        return list(map(_doubted, values))

    def loss(unit: Any) -> Any:
        """Returns the error that moving the values to a unit adds, for one unit or for a vector of them."""
        total = 0.0
        for value in values:
            axes = max(map(np.ndim, (value.scale, value.offset, value.radius)))
            _, _, lost, _, shifted = _regridded(value, np.reshape(unit, (-1, *[1] * axes)), origin)
            total = total + (lost * value.radius + shifted).reshape(np.size(unit), -1).max(axis=1)
        return total

    scales = [np.broadcast_arrays(each.scale, each.offset, each.radius)[0] for each in values]
    units = candidate_units(scales, base)
    if sum(map(np.size, scales)) > _FEW_WEIGHTS:
        unit = coarsest_unit(units, lambda unit: loss(unit)[0], budget)
    else:
        unit = float(next(iter(units[loss(units) <= budget]), units[-1]))
    return [_on_grid(emit, each, unit, origin) for each in values]


def _doubted(value: Fixed) -> Fixed:
    return replace(value, errors=errors_by(lambda e: e + doubt() * value.size(e), value))


def _is_on(value: Fixed, scale: float, origin: float | None) -> bool:
    return bool(np.all(value.scale == scale) and (origin is None or np.all(value.offset == origin)))


def _on_grid(emit: Emitter, value: Fixed, unit: float, origin: float | None) -> Fixed:
    weights, constants, lost, offset, shifted = _regridded(value, unit, origin)
    more = shifted + doubt() * (shifted + 2 * abs(origin or 0))
    errors = errors_by(lambda e: e + lost * (value.radius + e) + more + 2 * doubt() * value.size(e), value)
    q = emit.spread(emit.affine(value.q, weights, constants), value.shape)
    return Fixed(q, value.shape, np.float64(unit), single(np.asarray(offset, np.float64)), value.box, errors)


def rounded(
    emit: Emitter, values: Sequence[Fixed], step: float, least_shift: int, origin: float | None = None
) -> list[Fixed]:
    """Gives values one scale and one offset. If `step` is at least that many bits coarser, it shifts them to about it.

    Without an `origin`, the offset is that of a constant if there is one, so that a clip's ends stay exact.
    """
    if origin is None:
        offsets = [
            each.offset for each in sorted(values, key=lambda each: not each.is_constant) if not np.ndim(each.offset)
        ]
        origin = float(offsets[0]) if offsets else 0.0
    values = aligned(emit, values, step / 4, origin)
    unit = float(values[0].scale)
    if (bits := floor(log2(max(step / unit, 1)))) < least_shift:
        return values
    half, found = unit * 2.0 ** (bits - 1), []
    for value in values:
        q = emit.add("rshift", emit.add("add", value.q, 1 << bits - 1), bits)
        errors = errors_by(lambda e: (e + half) * (1 + doubt()), value)
        found.append(replace(value, q=q, scale=np.float64(2 * half), errors=errors))
    return found
