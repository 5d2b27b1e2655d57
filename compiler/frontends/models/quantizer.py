"""Turns float layers into integers, for given bits.

A linear layer is not rounded by itself. The layer that reads it chooses a step for each group, and asks for it in units
of that step over one divisor. All scales are so folded into the weights, and requantization is `clip(sum // divisor)`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import ceil, hypot, sqrt
from typing import Any, Literal, NamedTuple

import numpy as np

from lathe.compiler.frontends.models import grids, layers, ports, softmax
from lathe.compiler.frontends.models.calibration import Calibration
from lathe.compiler.frontends.models.costs import Costs
from lathe.compiler.frontends.models.exact import exact_rounding
from lathe.compiler.frontends.models.grids import Grid, ends_of, widths
from lathe.compiler.frontends.models.integers import (
    Compute,
    Integers,
    Rows,
    contraction,
    line,
    moved,
    tabulated,
    taken,
    whole,
)
from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.layers import Layer, in_order
from lathe.compiler.frontends.models.rounding import rounded_weights
from lathe.compiler.graph import Int, Scaling
from lathe.compiler.graph.floats import Doubles
from lathe.compiler.graph.scaling import Scaled

PLAINLY_ROUNDED = 2**12
"""From this precision, weights are rounded to the nearest."""
MOST_WINDOWS = 2**13
"""Weights are fitted to about this many of a convolution's windows."""
MOST_PAIRED = 16
"""Among up to this many scores, the largest is found from the signs of all their differences."""
TREE_UNITS = 8
"""About the error of a forest's rounded leaves, in those of one."""

_Rounded = Literal["clip", "table"]
_LINEAR = layers.Move | layers.Affine | layers.Add | layers.Sum | layers.Contract


class Choice(NamedTuple):
    """How finely a layer is computed."""

    top: int
    """Its values are the integers from 0 to this."""
    precision: float
    """Its rounded weights add as much error as a grid of this many steps would."""


class Fixed(NamedTuple):
    """Integers q that stand for offset + scale * q, with a scale and an offset for each element."""

    integers: Integers
    scale: Doubles
    offset: Doubles

    @property
    def values(self) -> Doubles:
        return self.offset + self.scale * self.integers.rows


@dataclass
class Rounding:
    """What a layer did with its `Choice`."""

    kind: Literal["input", "clip", "table", "sign", "output"]
    count: int
    """How many values it rounds."""
    top: int = 0
    """0 if it rounds only weights."""
    steps: int = 1
    """How many times the divisor goes into the range of its sums."""
    divisor: int = 1
    deviation: float = 0
    """That of the integers that its weights multiply, over all terms of a sum. It is 0 if it has no weights."""
    largest_weight: int = 0
    span: float = 0
    """About how many values its sums could take."""
    sources: set[Layer] = field(default_factory=set)


class Quantizer:
    def __init__(self, calibration: Calibration, costs: Costs, choice_of: Callable[[Layer], Choice]) -> None:
        self._model, self._groups, self._values = calibration.model, calibration.groups, calibration.values
        self._fitted, self._costs, self._choice_of = slice(calibration.fitted), costs, choice_of
        self._fixed: dict[Layer, Fixed] = {}
        self._imposed: dict[Layer, Doubles] = {}
        self.inputs: dict[layers.Input, Int] = {}
        self.scores: dict[Layer, Doubles] = {}
        """What each comparison and each ArgMax reads, as it is approximated."""
        self._roundings: dict[Layer, Rounding] = {}
        for layer in self._model.layers:
            if isinstance(layer, layers.Quantize | layers.Trees) and ports.inputs_behind(self._model, layer):
                self._imposed |= ports.passed_back(layer.source, self._own_grid(layer))
        for layer in self._model.layers:  # In order, so that no recursion is deep.
            if not isinstance(layer, _LINEAR):
                self.fixed(layer)
        self.outputs = {each: self.fixed(each) for each in self._model.outputs}

    @property
    def roundings(self) -> dict[Layer, Rounding]:
        """Those that the outputs depend on."""
        used = {each.owner for each in in_order(fixed.integers for fixed in self.outputs.values())}
        return {each: self._roundings[each] for each in self._model.layers if each in used and each in self._roundings}

    def fixed(self, layer: Layer) -> Fixed:
        """Returns a layer's values, with one scale and one offset in each group unless it lies on a lattice."""
        if layer not in self._fixed:
            lattice = lattice_of(layer)
            if lattice and lattice.compute:
                integers = _apply(layer, lattice.compute, *(self.fixed(each).integers for each in layer.sources))
                self._fixed[layer] = Fixed(integers, lattice.scale, lattice.offset)
            else:
                self._fixed[layer] = _METHODS.get(type(layer), Quantizer._requantized)(self, layer)
        return self._fixed[layer]

    def _even(self, layer: Layer) -> Fixed:
        """Returns a layer's values, with one scale and one offset in each group."""
        x = self.fixed(layer)
        if self._groups.are_even(layer, x.scale, x.offset):
            return x
        step = self._groups.reduced(layer, np.minimum, x.scale) / 16
        compute = partial(line, factor=whole(x.scale / step), offset=whole(x.offset / step))
        return Fixed(_apply(layer, compute, x.integers), step, np.zeros(layer.size))

    def _is_free(self, layer: Layer) -> bool:
        """Says whether a layer has integers without a requantization of its own or of a linear layer before it."""
        if lattice_of(layer) or not isinstance(layer, _LINEAR):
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

    # Linear layers, in the units that their reader asks for.

    def _deviation(self, layer: Layer, rounding: Rounding) -> float:
        """Returns the error that rounding each weight of a linear layer adds, in units, times the root of 12."""
        if isinstance(layer, layers.Contract) or not isinstance(layer, _LINEAR) or not self._passes_units(layer):
            terms = layer.taps.shape[2] if isinstance(layer, layers.Contract) else 1
            integers = self.fixed(layer.source if isinstance(layer, _LINEAR) else layer).integers
            rounding.sources.update(each.owner for each in in_order([integers], lambda x: not self._rounds(x)))
            return sqrt(terms * max(float(integers.rows[:64].var(axis=0).mean()), 1 / 4))
        parts = [self._deviation(each, rounding) for each in layer.sources]
        if isinstance(layer, layers.Sum):
            return parts[0] * sqrt(layer.taps.shape[1])
        return hypot(*parts) if isinstance(layer, layers.Add) else max(parts)

    def _extents(self, source: Layer, reader: Layer) -> Doubles:
        """Returns about how wide the proven range of a linear layer is, for each element of a layer that reads it."""
        if not isinstance(source, _LINEAR):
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
        if not isinstance(layer, _LINEAR) or not self._groups.are_even(layer, unit):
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
        return Fixed(_apply(owner, _on_integers(layer), *(each.integers for each in parts)), unit, offset)

    def _multiplied(self, x: Fixed, layer: Layer, unit: Doubles, owner: Layer) -> Fixed:
        factor = whole(x.scale / unit)
        self._note_weights(owner, abs(np.asarray(factor)), float(np.max(abs(factor) * np.ptp(x.integers.rows))))
        missed = x.scale - factor * _finite(unit)
        offset = x.offset + missed * self._groups.mean(layer, x.integers.rows[self._fitted].mean(axis=0))
        return Fixed(_apply(owner, partial(line, factor=factor, offset=0), x.integers), unit, offset)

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
        sums = _apply(owner, partial(contraction, layer, rounded), x.integers)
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
        """Requantizes a layer. Its weights are as precise as its choice asks of `top` steps, by default all of them."""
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

    # Each kind of layer.

    def _input(self, layer: layers.Input) -> Fixed:
        values, ones = self._values[layer], np.ones(layer.size)
        if layer.ends:
            declared, scale, offset = Int(*layer.ends, layer.shape), ones, 0 * ones
        else:
            if layer in self._imposed:
                offset, scale, top = self._imposed[layer]
            else:
                offset, scale, most = grids.input_grid(self._groups, layer, values, self._choice_of(layer).top)
                self._roundings[layer], top = Rounding("input", layer.size, most), most * ones
            # Ties then go to the even multiple of the scale, as those of QuantizeLinear do.
            first = np.rint(offset / scale) * (layer in self._imposed)
            first *= (first * scale == offset) & (abs(first) < 2**16)
            low, high = (whole(each.reshape(layer.shape)) for each in (first, first + top))
            declared, offset = Int(low, high, layer.shape), offset - first * scale
        scaling = scaling_of(scale, offset, layer.shape)
        self.inputs[layer] = Scaled(declared, scaling) if layer.saturates else declared
        return Fixed(Integers(self.sent(layer, values), None, (), layer), scale, offset)

    def sent(self, layer: layers.Input, cases: Doubles) -> Rows:
        """Returns the integers that a client sends for those cases."""
        declared, values = self.inputs[layer], cases.reshape(-1, *layer.shape)
        nearest = declared.scaling.quantize(values) if isinstance(declared, Scaled) else values
        return np.asarray(nearest.clip(*declared.bounds), np.int64).reshape(cases.shape)

    def _requantized(self, layer: Layer) -> Fixed:
        """Gives a linear layer or a clip a grid of its own."""
        source, limits = layer, (-np.inf, np.inf)
        if isinstance(layer, layers.Clip):
            source, limits = layer.source, (layer.low, layer.high)
        grid = grids.linear_grid(
            self._groups, layer, self._values[source], self._extents(source, layer), limits, self._choice_of(layer).top
        )
        return self._on_grid(layer, source, grid)

    def _move(self, layer: layers.Move) -> Fixed:
        shrinks = layer.size < sum(each.size for each in layer.sources)
        if not (self._is_free(layer) or (self._keeps_groups(layer) and not shrinks)):
            return self._requantized(layer)
        parts = list(map(self._even, layer.sources))
        scale = self._groups.reduced(layer, np.maximum, layer.picked((each.scale for each in parts), 0))
        offset = self._groups.reduced(layer, np.maximum, layer.picked((each.offset for each in parts), -np.inf))
        constants = layer.picked((np.zeros(each.size) for each in layer.sources), layer.constants)
        alone = self._groups.reduced(layer, np.maximum, abs(constants))
        scale, offset = np.where(scale, scale, np.where(alone, alone, 1) / 64), np.where(scale, offset, 0)
        compute = partial(moved, layer, np.rint((constants - offset) / scale).astype(np.int64))
        return Fixed(_apply(layer, compute, *(each.integers for each in parts)), scale, offset)

    def _affine(self, layer: layers.Affine) -> Fixed:
        if not self._keeps_groups(layer):
            return self._requantized(layer)
        x = self._even(layer.source)
        integers = _apply(layer, partial(line, factor=whole(np.sign(layer.factor)), offset=0), x.integers)
        return Fixed(integers, x.scale * np.where(layer.factor, abs(layer.factor), 1), layer.evaluate(x.offset))

    def _sum(self, layer: layers.Sum) -> Fixed:
        if not self._is_free(layer):
            return self._requantized(layer)
        x = self._even(layer.source)
        integers = _apply(layer, _on_integers(layer), x.integers)
        return Fixed(integers, x.scale[layer.taps[:, 0]], layer.evaluate(x.offset[None])[0])

    def _product(self, layer: layers.Product) -> Fixed:
        a, b = (self._narrowed(x) if isinstance(x, layers.Product) else self._even(x) for x in layer.sources)
        first, second = (whole(each.offset / each.scale) for each in (a, b))
        integers = _apply(layer, lambda x, y: line(x, 1, first) * line(y, 1, second), a.integers, b.integers)
        return Fixed(integers, a.scale * b.scale, np.zeros(layer.size))

    def _narrowed(self, layer: layers.Product) -> Fixed:
        """Requantizes a product that is to be multiplied again."""
        values, top = self._values[layer], self._choice_of(layer).top
        grid = grids.linear_grid(self._groups, layer, values, self._extents(layer, layer), (-np.inf, np.inf), top)
        return self._on_grid(layer, layer, grid)

    def _maximum(self, layer: layers.Maximum) -> Fixed:
        """Requantizes first, since narrow values are far cheaper to compare."""
        source, limits = layer.source, (layer.low, layer.high)
        if self._is_free(source) and np.isinf(limits).all():
            x = self._even(source)
        else:
            largest = self._values[source].take(layer.taps.T, axis=1).max(axis=1)
            grid = grids.linear_grid(
                self._groups, layer, largest, self._extents(source, layer), limits, self._choice_of(layer).top
            )
            offset, step = (self._groups.passed(each, layer, source, 1) for each in (grid.offset, grid.step))
            x = self._on_grid(layer, source, Grid(offset, step, grid.top))
        integers = _apply(layer, lambda q: taken(q, layer.taps).max(axis=-1), x.integers)
        return Fixed(integers, x.scale[layer.taps[:, 0]], x.offset[layer.taps[:, 0]])

    def _function(self, layer: layers.Function) -> Fixed:
        """Requantizes the argument, which one table then reads. Its results get twice as many steps."""
        top, arguments, results = self._choice_of(layer).top, self._values[layer.source], self._values[layer]
        x = self._near_grid(layer, *grids.curve_ends(layer, arguments, top), "table")
        (least, most), seen = (results.min(), results.max()), (arguments.min(), arguments.max())
        width = float(widths(np.array([least]), np.array([most]))[0])
        scale = 1.0 if width <= 2 * top and (results == np.rint(results)).all() and most > least else width / (2 * top)

        def entries(q: Any) -> Any:
            """Past the calibrated range, a result that is undefined or huge saturates."""
            at = x.offset[0] + x.scale[0] * q
            found = layer.evaluate(at)
            found = np.where(abs(found - (least + most) / 2) <= width, found, layer.evaluate(at.clip(*seen)))
            return np.rint(np.nan_to_num(found, nan=least).clip(least - width, most + width) / scale).astype(np.int64)

        integers = _apply(layer, partial(tabulated, entries), x.integers)
        return Fixed(integers, np.full(layer.size, scale), np.zeros(layer.size))

    def _softmax(self, layer: layers.Softmax) -> Fixed:
        """Rounds each score once. Those far below any that led its row are all alike."""
        top, values = self._choice_of(layer).top, self._values[layer.source]
        leaders = values.take(layer.taps, axis=1).max(axis=2)
        depth = min(softmax.DEPTH, np.ptp(values) or 1) if layer.is_total else softmax.DEPTH
        room = 2 * grids.HEADROOM * np.ptp(leaders) + depth / 6
        low, high = max(leaders.min() - softmax.DEPTH, values.min()) - room, leaders.max() + room
        x = self._near_grid(layer, low, high, "table", max(depth / top, (high - low) / (32 * top)))
        compute, scale = softmax.on_integers(layer, float(x.scale[0]), top)
        offset = np.full(layer.size, x.offset[0] * layer.is_total)
        return Fixed(_apply(layer, compute, x.integers), np.full(layer.size, scale), offset)

    def _sign(self, layer: layers.Sign) -> Fixed:
        x = self._unclipped(layer, layer.source, "sign")
        self.scores[layer], threshold = x.values, whole(np.floor(-x.offset / x.scale))
        return _counted(layer, lambda q: (line(q, 1, -threshold) > 0).astype(np.int64), x.integers)

    def _argmax(self, layer: layers.ArgMax) -> Fixed:
        source, count = layer.source, layer.taps.shape[1]
        if count > MOST_PAIRED:
            leaders = np.sort(self._values[source].take(layer.taps, axis=1))[..., -2:]
            width = float(widths(leaders.min(keepdims=True), leaders.max(keepdims=True)).item())
            x = self._near_grid(layer, leaders.min(), leaders.min() + width, "clip")
            self.scores[layer] = x.values
            return _counted(layer, lambda q: taken(q, layer.taps).argmax(axis=-1), x.integers)
        x = self._unclipped(layer, source, "sign")
        self.scores[layer], (first, second) = x.values, np.triu_indices(count, 1)
        self._roundings[layer].count *= first.size
        earlier, later = layer.taps[:, first], layer.taps[:, second]
        lead = whole(np.floor((x.offset[earlier] - x.offset[later]) / x.scale[earlier]))
        ballots = np.eye(count, dtype=np.int64)

        def compute(q: Any) -> Any:
            """The first of the largest wins all its pairs."""
            wins = (line(taken(q, earlier) - taken(q, later), 1, lead) >= 0).astype(np.int64)
            totals = wins @ (ballots[first] - ballots[second])[:, 1:] + np.arange(1, count)
            return np.minimum((totals == count - 1).astype(np.int64) @ np.arange(1, count), count - 1)

        return _counted(layer, compute, x.integers)

    def _own_grid(self, layer: layers.Quantize | layers.Trees) -> Doubles:
        """Returns the rows (offset, step, top) of the grid on which a layer needs its source."""
        if isinstance(layer, layers.Trees):
            grid = self._features(layer)
            return np.array([grid.offset, grid.step, grid.top], np.float64)
        return np.stack(
            np.broadcast_arrays((layer.low - layer.zero) * layer.scale, layer.scale, layer.high - layer.low)
        )

    def _features(self, layer: layers.Trees) -> Any:
        bits = self._choice_of(layer).top.bit_length()
        if (key := f"grid of {bits} bits") not in layer.facts:
            layer.facts[key] = layer.ensemble.grid(self._values[layer.source], bits, self._fitted)
        return layer.facts[key]

    def _on_own_grid(self, layer: layers.Quantize | layers.Trees) -> Integers:
        offset, step, top = self._own_grid(layer)
        if layer.source in self._imposed:
            x = self._as_sent(layer.source)
            shift = whole(np.where(top > 0, (x.offset - offset) / step, 0))
            return _apply(layer, partial(line, factor=1, offset=shift), x.integers)
        x = self._on_grid(layer, layer.source, Grid(offset, step, max(int(top.max()), 1)))
        self._roundings[layer].top = 0
        return _apply(layer, lambda q: np.minimum(q, whole(top)), x.integers) if np.ptp(top) else x.integers

    def _as_sent(self, layer: Layer) -> Fixed:
        """Returns inputs that are only moved and scaled, whatever their groups."""
        if isinstance(layer, layers.Input):
            return self.fixed(layer)
        parts = list(map(self._as_sent, layer.sources))
        offset = layer.evaluate(*(each.offset[None] for each in parts))[0]
        if isinstance(layer, layers.Affine):
            return Fixed(parts[0].integers, self._imposed[layer][1], offset)
        return Fixed(
            _apply(layer, _on_integers(layer), *(each.integers for each in parts)), self._imposed[layer][1], offset
        )

    def _quantize(self, layer: layers.Quantize) -> Fixed:
        if recipe := exact_rounding(layer):
            return _counted(layer, recipe.compute, *(self.fixed(each).integers for each in recipe.sources))
        return _counted(layer, partial(line, factor=1, offset=layer.low), self._on_own_grid(layer))

    def _trees(self, layer: layers.Trees) -> Fixed:
        features, grid, values = self._on_own_grid(layer), self._features(layer), self._values[layer]
        top, precision = self._choice_of(layer)
        width = widths(values.min(keepdims=True), values.max(keepdims=True)).item()
        unit, base = (
            np.full(layer.size, layer.ensemble.unit_near(width / (TREE_UNITS * precision))),
            layer.ensemble.base,
        )
        shift = whole((base - base[0]) / unit)  # Scores that are compared need one offset.
        self._roundings[layer] = Rounding("input", layer.source.size, top, deviation=TREE_UNITS)

        def compute(q: Any) -> Any:
            scores = layer.ensemble.integer_scores(q.reshape(-1, layer.source.size), grid, unit)
            return line(scores.reshape(*q.shape[:-1], layer.size), 1, shift)

        return Fixed(_apply(layer, compute, features), unit, np.full(layer.size, base[0]))

    def _only_rescales(self, layer: Layer) -> bool:
        """Says whether a layer only moves and scales values that have integers already."""
        passes = isinstance(layer, layers.Affine) or (isinstance(layer, layers.Move) and not layer.constants.size)
        return passes and all(self._only_rescales(each) or self._is_free(each) for each in layer.sources)

    def _rescaled(self, layer: Layer) -> Fixed:
        """Returns such a layer with a scale and an offset for each element. A negated element keeps its range."""
        if lattice_of(layer) or not self._only_rescales(layer):
            return self.fixed(layer)
        parts = list(map(self._rescaled, layer.sources))
        if isinstance(layer, layers.Move):
            scale, offset = (layer.picked((getattr(x, name) for x in parts), 0) for name in ("scale", "offset"))
            return Fixed(_apply(layer, _on_integers(layer), *(x.integers for x in parts)), scale, offset)
        assert isinstance(layer, layers.Affine)
        x, factor = parts[0], layer.factor
        mirror = (factor < 0) * (x.integers.rows.min() + x.integers.rows.max())
        integers = _apply(layer, partial(line, factor=whole(np.sign(factor)), offset=whole(mirror)), x.integers)
        return Fixed(integers, x.scale * np.where(factor, abs(factor), 1), layer.evaluate(x.offset + x.scale * mirror))

    def _output(self, layer: layers.Output) -> Fixed:
        if not layer.is_integer and self._only_rescales(layer.source):
            self._roundings[layer] = Rounding("output", layer.size)
            return self._rescaled(layer.source)
        x = self._unclipped(layer, layer.source, "output")
        if not layer.is_integer:
            return x
        if (lattice := lattice_of(layer.source)) and lattice.is_whole:
            return _counted(layer, partial(line, factor=whole(x.scale), offset=whole(x.offset)), x.integers)
        low, high = self._values[layer].min() - 1, self._values[layer].max() + 1
        ones = np.ones(layer.size)
        x = self._on_grid(layer, layer.source, Grid(np.rint(low) * ones, ones, int(high - low)))
        self._roundings[layer].top = 0
        return _counted(layer, partial(line, factor=1, offset=whole(low)), x.integers)


_METHODS: Mapping[type[Layer], Callable[[Quantizer, Any], Fixed]] = {
    layers.Input: Quantizer._input,
    layers.Move: Quantizer._move,
    layers.Affine: Quantizer._affine,
    layers.Sum: Quantizer._sum,
    layers.Product: Quantizer._product,
    layers.Maximum: Quantizer._maximum,
    layers.Function: Quantizer._function,
    layers.Softmax: Quantizer._softmax,
    layers.Sign: Quantizer._sign,
    layers.ArgMax: Quantizer._argmax,
    layers.Quantize: Quantizer._quantize,
    layers.Trees: Quantizer._trees,
    layers.Output: Quantizer._output,
}


def scaling_of(scale: Doubles, offset: Doubles, shape: tuple[int, ...]) -> Scaling:
    scale, offset = (each.reshape(shape) if np.ptp(each) else each[0] for each in (scale, offset))
    return Scaling(scale=scale, offset=offset)


def _apply(owner: Layer, compute: Compute, *sources: Integers) -> Integers:
    return Integers(compute(*(each.rows for each in sources)), compute, sources, owner)


def _counted(layer: Layer, compute: Compute, *sources: Integers) -> Fixed:
    """Returns integers that stand for themselves."""
    return Fixed(_apply(layer, compute, *sources), np.ones(layer.size), np.zeros(layer.size))


def _divided(owner: Layer, sums: Fixed, grid: Grid, divisor: int) -> Fixed:
    start = whole((sums.offset - grid.offset) / sums.scale + (divisor - 1) / 2)
    integers = _apply(owner, lambda q: np.clip(line(q, 1, start) // divisor, 0, grid.top), sums.integers)
    return Fixed(integers, grid.step, grid.offset)


def _on_integers(layer: Layer) -> Compute:
    """Returns a move or a sum as a function of integers. Its constants are left to the offset."""
    if isinstance(layer, layers.Move):
        return partial(moved, layer, np.zeros(layer.size, np.int64))
    if isinstance(layer, layers.Sum):
        return lambda q: taken(q, layer.taps).sum(axis=-1)
    return np.add


def _finite(unit: Doubles) -> Doubles:
    return np.where(np.isfinite(unit), unit, 0)


def _windows(cases: int, height: int) -> tuple[Any, Any]:
    """Returns the cases and the places of the windows to which weights are fitted."""
    count = cases * height
    chosen = np.arange(count) if count <= MOST_WINDOWS else np.random.default_rng(0).integers(count, size=MOST_WINDOWS)
    return np.divmod(chosen, height)
