"""Folds the scales of linear layers into their weights, and rounds their sums to a grid.

A linear layer is not rounded by itself. The layer that reads it chooses a step for each group, and asks for it in units
of that step over one divisor. All scales are so folded into the weights, and requantization is `clip(sum // divisor)`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from math import ceil, hypot, sqrt
from typing import Any, Literal

import numpy as np

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.calibration import Calibration
from lathe.compiler.frontends.models.costs import Costs
from lathe.compiler.frontends.models.fixed_point import (
    Choice,
    Fixed,
    Rounding,
    applied,
    on_integers,
)
from lathe.compiler.frontends.models.grids import Grid, ends_of, widths
from lathe.compiler.frontends.models.integers import (
    Integers,
    Rows,
    contraction,
    line,
    whole,
)
from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.layers import Layer, in_order
from lathe.compiler.frontends.models.rounding import rounded_weights
from lathe.compiler.graph.floats import Doubles

PLAINLY_ROUNDED = 2**12
"""From this precision on, each weight is simply rounded to the nearest."""
MOST_WINDOWS = 2**13
"""Weights are fitted to about this many of a convolution's windows."""

_Rounded = Literal["clip", "table"]
LINEAR = layers.Move | layers.Affine | layers.Add | layers.Sum | layers.Contract


class Requantizer(ABC):
    """The part of a quantizer that every kind of layer calls on, to read the linear layers before it."""

    def __init__(self, calibration: Calibration, costs: Costs, choice_of: Callable[[Layer], Choice]) -> None:
        self._model, self._groups, self._values = calibration.model, calibration.groups, calibration.values
        self._fitted, self._costs, self._choice_of = slice(calibration.fitted), costs, choice_of
        self._roundings: dict[Layer, Rounding] = {}

    @abstractmethod
    def fixed(self, layer: Layer) -> Fixed:
        """Returns a layer's values, with one scale and one offset in each group unless it lies on a lattice."""

    def _even(self, layer: Layer) -> Fixed:
        """Returns a layer's values, with one scale and one offset in each group."""
        x = self.fixed(layer)
        if self._groups.are_even(layer, x.scale, x.offset):
            return x
        step = self._groups.reduced(layer, np.minimum, x.scale) / 16
        compute = partial(line, factor=whole(x.scale / step), offset=whole(x.offset / step))
        return Fixed(applied(layer, compute, x.integers), step, np.zeros(layer.size))

    def _is_free(self, layer: Layer) -> bool:
        """Says whether a layer has integers without a requantization of its own or of a linear layer before it."""
        if lattice_of(layer) or not isinstance(layer, LINEAR):
            return True
        return self._keeps_groups(layer) and all(map(self._is_free, layer.sources))

    def _keeps_groups(self, layer: Layer) -> bool:
        """Says whether a linear layer can work on the integers of its sources as they are."""
        if isinstance(layer, layers.Move):
            owners = layer.picked((np.full(each.size, at) for at, each in enumerate(layer.sources)), -1)
            return bool(((self._groups.reduced(layer, np.maximum, owners) == owners) | (owners < 0)).all())
        if isinstance(layer, layers.Affine):
            return self._groups.are_even(layer, layer.factor, layer.offset)
        return isinstance(layer, layers.Sum)

    def _deviation(self, layer: Layer, rounding: Rounding) -> float:
        """Returns the error that rounding each weight of a linear layer adds, in units, times the root of 12."""
        if isinstance(layer, layers.Contract) or not isinstance(layer, LINEAR) or not self._passes_units(layer):
            terms = layer.taps.shape[2] if isinstance(layer, layers.Contract) else 1
            integers = self.fixed(layer.source if isinstance(layer, LINEAR) else layer).integers
            rounding.sources.update(each.owner for each in in_order([integers], lambda x: not self._rounds(x)))
            return sqrt(terms * max(float(integers.rows[:64].var(axis=0).mean()), 1 / 4))
        parts = [self._deviation(each, rounding) for each in layer.sources]
        if isinstance(layer, layers.Sum):
            return parts[0] * sqrt(layer.taps.shape[1])
        return hypot(*parts) if isinstance(layer, layers.Add) else max(parts)

    def _extents(self, source: Layer, reader: Layer) -> Doubles:
        """Returns about how wide the proven range of a linear layer is, for each element of a layer that reads it."""
        if not isinstance(source, LINEAR):
            x = self.fixed(source)
            own = x.scale * np.ptp(x.integers.rows)
        elif isinstance(source, layers.Contract):
            x = self.fixed(source.source)
            own = source.times(x.scale[None] * np.ptp(x.integers.rows), abs(source.weights))[0]
        else:
            parts = [self._extents(each, each)[None] for each in source.sources]
            own = abs(source.evaluate(*parts) - source.evaluate(*(0 * each for each in parts)))[0]
        return self._groups.passed(self._groups.reduced(source, np.maximum, own), source, reader, 0)

    def _rounds(self, integers: Integers) -> bool:
        return integers.owner in self._roundings

    def _passes_units(self, layer: Layer) -> bool:
        return not isinstance(layer, layers.Affine) or self._groups.are_even(layer, layer.factor)

    def _in_units(self, layer: Layer, unit: Doubles, owner: Layer) -> Fixed:
        """Approximates a layer by multiples of a unit, and any offset. An unread element has the unit inf."""
        if not isinstance(layer, LINEAR) or not self._groups.are_even(layer, unit):
            return self._multiplied(self.fixed(layer), layer, unit, owner)
        if isinstance(layer, layers.Contract):
            return self._contracted(layer, unit, owner)
        if isinstance(layer, layers.Affine):
            if not self._passes_units(layer):
                x = self.fixed(layer.source)
                scaled = Fixed(x.integers, x.scale * layer.factor, layer.evaluate(x.offset))
                return self._multiplied(scaled, layer, unit, owner)
            with np.errstate(divide="ignore"):
                x = self._in_units(layer.source, unit / layer.factor, owner)
            return Fixed(x.integers, unit, layer.evaluate(x.offset))
        units = (self._groups.passed(unit, layer, each, np.inf) for each in layer.sources)
        parts = [self._in_units(each, own, owner) for each, own in zip(layer.sources, units, strict=True)]
        offset = layer.evaluate(*(each.offset[None] for each in parts))[0]
        return Fixed(applied(owner, on_integers(layer), *(each.integers for each in parts)), unit, offset)

    def _multiplied(self, x: Fixed, layer: Layer, unit: Doubles, owner: Layer) -> Fixed:
        factor = whole(x.scale / unit)
        self._note_weights(owner, abs(np.asarray(factor)), float(np.max(abs(factor) * np.ptp(x.integers.rows))))
        missed = x.scale - factor * _finite(unit)
        offset = x.offset + missed * self._groups.mean(layer, x.integers.rows[self._fitted].mean(axis=0))
        return Fixed(applied(owner, partial(line, factor=factor, offset=0), x.integers), unit, offset)

    def _contracted(self, layer: layers.Contract, unit: Doubles, owner: Layer) -> Fixed:
        """Rounds the weights, and corrects the bias by the mean of the error that is left."""
        x, (count, height, _) = self._even(layer.source), layer.taps.shape
        columns = unit.reshape(count, height, -1)[:, :1]
        weights = layer.weights * x.scale[layer.taps[:, 0], None] / columns
        rows, targets = x.integers.rows[self._fitted], self._values[layer][self._fitted]
        if self._choice_of(owner).precision < PLAINLY_ROUNDED:
            cases, places = _windows(len(rows), height)
            by_group = targets.reshape(len(rows), count, height, -1)
            for at, taps in enumerate(layer.taps):
                inputs = rows[cases[:, None], taps[places]].astype(np.float64)
                weights[at] = rounded_weights(weights[at], inputs, by_group[cases, at, places] / columns[at])
        rounded: Rows = np.broadcast_to(whole(weights), weights.shape)
        self._note_weights(owner, abs(rounded), float(abs(rounded).sum(axis=1).max()) * float(np.ptp(rows)))
        sums = applied(owner, partial(contraction, layer, rounded), x.integers)
        error = (targets - _finite(unit) * sums.rows[self._fitted]).reshape(len(rows), count, height, -1)
        offset = np.broadcast_to(error.mean(axis=(0, 2))[:, None], error.shape[1:])
        return Fixed(sums, unit, offset.ravel())

    def _note_weights(self, owner: Layer, sizes: Any, span: float) -> None:
        rounding = self._roundings[owner]
        rounding.largest_weight, rounding.span = max(rounding.largest_weight, int(sizes.max())), rounding.span + span

    def _sums(self, owner: Layer, source: Layer, width: Doubles, steps: int = 1) -> Fixed:
        """Approximates a layer in units that divide each of so many steps of a width, and records that divisor."""
        rounding = self._roundings[owner]
        rounding.deviation, rounding.steps = self._deviation(source, rounding), steps
        rounding.divisor = self._costs.nearest_divisor(rounding.deviation * self._choice_of(owner).precision / steps)
        return self._in_units(source, width / (steps * rounding.divisor), owner)

    def _unclipped(self, owner: Layer, source: Layer, kind: Literal["sign", "output"]) -> Fixed:
        self._roundings[owner] = Rounding(kind, owner.size)
        if self._is_free(source):
            return self.fixed(source) if kind == "output" or isinstance(owner, layers.Sign) else self._even(source)
        return self._sums(owner, source, widths(*ends_of(self._groups, source, self._values[source])))

    def _on_grid(self, owner: Layer, source: Layer, grid: Grid, kind: _Rounded = "clip", top: int = 0) -> Fixed:
        """Requantizes a layer to a grid. Its weights get the precision that its choice asks for over `top` steps, by
        default all of the grid's.
        """
        top = top or grid.top
        rounding = self._roundings[owner] = Rounding(kind, source.size, top)
        sums = self._sums(owner, source, grid.step * top, top)
        return _divided(owner, sums, grid, rounding.divisor)

    def _near_grid(self, owner: Layer, low: float, high: float, kind: _Rounded, step: float = 0) -> Fixed:
        """Requantizes a layer's source to about one grid. Integers that have one scale already are only divided."""
        source, top, ones = owner.source, self._choice_of(owner).top, np.ones(owner.source.size)
        step = step or (high - low) / top
        if not self._is_free(source) or np.ptp((x := self.fixed(source)).scale):
            return self._on_grid(owner, source, Grid(low * ones, step * ones, round((high - low) / step)), kind, top)
        scale = float(x.scale[0])
        divisor = self._costs.nearest_divisor(step / scale)
        self._roundings[owner] = Rounding(kind, source.size, top, top, divisor, span=float(np.ptp(x.integers.rows)))
        if divisor == 1 and not np.ptp(x.offset) and np.ptp(x.integers.rows) <= 4 * top:
            return x
        start = x.offset[0] + scale * (np.floor((low - x.offset[0]) / scale) + (divisor - 1) / 2 % 1)
        top = ceil((high - start) / (scale * divisor))
        return _divided(owner, x, Grid(start * ones, scale * divisor * ones, top), divisor)


def _divided(owner: Layer, sums: Fixed, grid: Grid, divisor: int) -> Fixed:
    start = whole((sums.offset - grid.offset) / sums.scale + (divisor - 1) / 2)
    integers = applied(owner, lambda q: np.clip(line(q, 1, start) // divisor, 0, grid.top), sums.integers)
    return Fixed(integers, grid.step, grid.offset)


def _finite(unit: Doubles) -> Doubles:
    return np.where(np.isfinite(unit), unit, 0)


def _windows(cases: int, height: int) -> tuple[Any, Any]:
    """Returns the cases and the places of the windows to which weights are fitted."""
    count = cases * height
    chosen = np.arange(count) if count <= MOST_WINDOWS else np.random.default_rng(0).integers(count, size=MOST_WINDOWS)
    return np.divmod(chosen, height)
