"""Turns each kind of float layer into integers, for given bits."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from lathe.compiler.frontends.models import grids, layers, ports, softmax
from lathe.compiler.frontends.models.calibration import Calibration
from lathe.compiler.frontends.models.costs import Costs
from lathe.compiler.frontends.models.exact import exact_rounding
from lathe.compiler.frontends.models.fixed_point import (
    Choice,
    Fixed,
    Rounding,
    applied,
    counted,
    on_integers,
    scaling_of,
)
from lathe.compiler.frontends.models.grids import Grid, widths
from lathe.compiler.frontends.models.integers import (
    Integers,
    Rows,
    line,
    moved,
    tabulated,
    taken,
    whole,
)
from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.layers import Layer, in_order
from lathe.compiler.frontends.models.requantization import LINEAR, Requantizer
from lathe.compiler.graph import Int
from lathe.compiler.graph.floats import Doubles
from lathe.compiler.graph.scaling import Scaled

MOST_PAIRED = 16
"""Among up to this many scores, the largest is found from the signs of all their differences."""
TREE_UNITS = 8
"""About how large the error of a forest's rounded leaves is, in units of one leaf's."""


class Quantizer(Requantizer):
    def __init__(self, calibration: Calibration, costs: Costs, choice_of: Callable[[Layer], Choice]) -> None:
        super().__init__(calibration, costs, choice_of)
        self._fixed: dict[Layer, Fixed] = {}
        self._imposed: dict[Layer, Doubles] = {}
        self.inputs: dict[layers.Input, Int] = {}
        self.scores: dict[Layer, Doubles] = {}
        """What each comparison and each ArgMax reads, as it is approximated."""
        for layer in self._model.layers:
            if isinstance(layer, layers.Quantize | layers.Trees) and ports.inputs_behind(self._model, layer):
                self._imposed |= ports.passed_back(layer.source, self._own_grid(layer))
        for layer in self._model.layers:  # In order, so that no recursion is deep.
            if not isinstance(layer, LINEAR):
                self.fixed(layer)
        self.outputs = {each: self.fixed(each) for each in self._model.outputs}

    @property
    def roundings(self) -> dict[Layer, Rounding]:
        """The roundings that the outputs depend on, by layer."""
        used = {each.owner for each in in_order(fixed.integers for fixed in self.outputs.values())}
        return {each: self._roundings[each] for each in self._model.layers if each in used and each in self._roundings}

    def fixed(self, layer: Layer) -> Fixed:
        if layer not in self._fixed:
            lattice = lattice_of(layer)
            if lattice and lattice.compute:
                integers = applied(layer, lattice.compute, *(self.fixed(each).integers for each in layer.sources))
                self._fixed[layer] = Fixed(integers, lattice.scale, lattice.offset)
            else:
                self._fixed[layer] = _METHODS.get(type(layer), Quantizer._requantized)(self, layer)
        return self._fixed[layer]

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
        return Fixed(applied(layer, compute, *(each.integers for each in parts)), scale, offset)

    def _affine(self, layer: layers.Affine) -> Fixed:
        if not self._keeps_groups(layer):
            return self._requantized(layer)
        x = self._even(layer.source)
        integers = applied(layer, partial(line, factor=whole(np.sign(layer.factor)), offset=0), x.integers)
        return Fixed(integers, x.scale * np.where(layer.factor, abs(layer.factor), 1), layer.evaluate(x.offset))

    def _sum(self, layer: layers.Sum) -> Fixed:
        if not self._is_free(layer):
            return self._requantized(layer)
        x = self._even(layer.source)
        integers = applied(layer, on_integers(layer), x.integers)
        return Fixed(integers, x.scale[layer.taps[:, 0]], layer.evaluate(x.offset[None])[0])

    def _product(self, layer: layers.Product) -> Fixed:
        a, b = (self._narrowed(x) if isinstance(x, layers.Product) else self._even(x) for x in layer.sources)
        first, second = (whole(each.offset / each.scale) for each in (a, b))
        integers = applied(layer, lambda x, y: line(x, 1, first) * line(y, 1, second), a.integers, b.integers)
        return Fixed(integers, a.scale * b.scale, np.zeros(layer.size))

    def _narrowed(self, layer: layers.Product) -> Fixed:
        """Requantizes a product that is to be multiplied again."""
        values, top = self._values[layer], self._choice_of(layer).top
        grid = grids.linear_grid(self._groups, layer, values, self._extents(layer, layer), (-np.inf, np.inf), top)
        return self._on_grid(layer, layer, grid)

    def _maximum(self, layer: layers.Maximum) -> Fixed:
        """Quantizes a maximum. It requantizes its source first, since narrow values are far cheaper to compare."""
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
        integers = applied(layer, lambda q: taken(q, layer.taps).max(axis=-1), x.integers)
        return Fixed(integers, x.scale[layer.taps[:, 0]], x.offset[layer.taps[:, 0]])

    def _function(self, layer: layers.Function) -> Fixed:
        """Requantizes the argument, which one table then reads. Its results get twice as many steps."""
        top, arguments, results = self._choice_of(layer).top, self._values[layer.source], self._values[layer]
        x = self._near_grid(layer, *grids.curve_ends(layer, arguments, top), "table")
        (least, most), seen = (results.min(), results.max()), (arguments.min(), arguments.max())
        width = float(widths(np.array([least]), np.array([most]))[0])
        scale = 1.0 if width <= 2 * top and (results == np.rint(results)).all() and most > least else width / (2 * top)

        def entries(q: Any) -> Any:
            """Returns the table's entries. Past the calibrated range, a result that is undefined or huge saturates."""
            at = x.offset[0] + x.scale[0] * q
            found = layer.evaluate(at)
            found = np.where(abs(found - (least + most) / 2) <= width, found, layer.evaluate(at.clip(*seen)))
            return np.rint(np.nan_to_num(found, nan=least).clip(least - width, most + width) / scale).astype(np.int64)

        integers = applied(layer, partial(tabulated, entries), x.integers)
        return Fixed(integers, np.full(layer.size, scale), np.zeros(layer.size))

    def _softmax(self, layer: layers.Softmax) -> Fixed:
        """Quantizes a softmax, rounding each score once. All scores far below any that led its row are clipped to one
        value.
        """
        top, values = self._choice_of(layer).top, self._values[layer.source]
        leaders = values.take(layer.taps, axis=1).max(axis=2)
        depth = min(softmax.DEPTH, np.ptp(values) or 1) if layer.is_total else softmax.DEPTH
        room = 2 * grids.HEADROOM * np.ptp(leaders) + depth / 6
        low, high = max(leaders.min() - softmax.DEPTH, values.min()) - room, leaders.max() + room
        x = self._near_grid(layer, low, high, "table", max(depth / top, (high - low) / (32 * top)))
        compute, scale = softmax.on_integers(layer, float(x.scale[0]), top)
        offset = np.full(layer.size, x.offset[0] * layer.is_total)
        return Fixed(applied(layer, compute, x.integers), np.full(layer.size, scale), offset)

    def _sign(self, layer: layers.Sign) -> Fixed:
        x = self._unclipped(layer, layer.source, "sign")
        self.scores[layer], threshold = x.values, whole(np.floor(-x.offset / x.scale))
        return counted(layer, lambda q: (line(q, 1, -threshold) > 0).astype(np.int64), x.integers)

    def _argmax(self, layer: layers.ArgMax) -> Fixed:
        source, count = layer.source, layer.taps.shape[1]
        if count > MOST_PAIRED:
            leaders = np.sort(self._values[source].take(layer.taps, axis=1))[..., -2:]
            width = float(widths(leaders.min(keepdims=True), leaders.max(keepdims=True)).item())
            x = self._near_grid(layer, leaders.min(), leaders.min() + width, "clip")
            self.scores[layer] = x.values
            return counted(layer, lambda q: taken(q, layer.taps).argmax(axis=-1), x.integers)
        x = self._unclipped(layer, source, "sign")
        self.scores[layer], (first, second) = x.values, np.triu_indices(count, 1)
        self._roundings[layer].count *= first.size
        earlier, later = layer.taps[:, first], layer.taps[:, second]
        lead = whole(np.floor((x.offset[earlier] - x.offset[later]) / x.scale[earlier]))
        ballots = np.eye(count, dtype=np.int64)

        def compute(q: Any) -> Any:
            """Finds the first of the largest scores, which wins all its pairs."""
            wins = (line(taken(q, earlier) - taken(q, later), 1, lead) >= 0).astype(np.int64)
            totals = wins @ (ballots[first] - ballots[second])[:, 1:] + np.arange(1, count)
            return np.minimum((totals == count - 1).astype(np.int64) @ np.arange(1, count), count - 1)

        return counted(layer, compute, x.integers)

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
            return applied(layer, partial(line, factor=1, offset=shift), x.integers)
        x = self._on_grid(layer, layer.source, Grid(offset, step, max(int(top.max()), 1)))
        self._roundings[layer].top = 0
        return applied(layer, lambda q: np.minimum(q, whole(top)), x.integers) if np.ptp(top) else x.integers

    def _as_sent(self, layer: Layer) -> Fixed:
        """Returns inputs that are only moved and scaled, whatever their groups."""
        if isinstance(layer, layers.Input):
            return self.fixed(layer)
        parts = list(map(self._as_sent, layer.sources))
        offset = layer.evaluate(*(each.offset[None] for each in parts))[0]
        if isinstance(layer, layers.Affine):
            return Fixed(parts[0].integers, self._imposed[layer][1], offset)
        return Fixed(
            applied(layer, on_integers(layer), *(each.integers for each in parts)), self._imposed[layer][1], offset
        )

    def _quantize(self, layer: layers.Quantize) -> Fixed:
        if recipe := exact_rounding(layer):
            return counted(layer, recipe.compute, *(self.fixed(each).integers for each in recipe.sources))
        return counted(layer, partial(line, factor=1, offset=layer.low), self._on_own_grid(layer))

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

        return Fixed(applied(layer, compute, features), unit, np.full(layer.size, base[0]))

    def _only_rescales(self, layer: Layer) -> bool:
        """Says whether a layer only moves and scales values that have integers already."""
        passes = isinstance(layer, layers.Affine) or (isinstance(layer, layers.Move) and not layer.constants.size)
        return passes and all(self._only_rescales(each) or self._is_free(each) for each in layer.sources)

    def _rescaled(self, layer: Layer) -> Fixed:
        """Returns a layer that only rescales, with a scale and an offset for each element. A negated element keeps its
        range.
        """
        if lattice_of(layer) or not self._only_rescales(layer):
            return self.fixed(layer)
        parts = list(map(self._rescaled, layer.sources))
        if isinstance(layer, layers.Move):
            scale, offset = (layer.picked((getattr(x, name) for x in parts), 0) for name in ("scale", "offset"))
            return Fixed(applied(layer, on_integers(layer), *(x.integers for x in parts)), scale, offset)
        assert isinstance(layer, layers.Affine)
        x, factor = parts[0], layer.factor
        mirror = (factor < 0) * (x.integers.rows.min() + x.integers.rows.max())
        integers = applied(layer, partial(line, factor=whole(np.sign(factor)), offset=whole(mirror)), x.integers)
        return Fixed(integers, x.scale * np.where(factor, abs(factor), 1), layer.evaluate(x.offset + x.scale * mirror))

    def _output(self, layer: layers.Output) -> Fixed:
        if not layer.is_integer and self._only_rescales(layer.source):
            self._roundings[layer] = Rounding("output", layer.size)
            return self._rescaled(layer.source)
        x = self._unclipped(layer, layer.source, "output")
        if not layer.is_integer:
            return x
        if (lattice := lattice_of(layer.source)) and lattice.is_whole:
            return counted(layer, partial(line, factor=whole(x.scale), offset=whole(x.offset)), x.integers)
        low, high = self._values[layer].min() - 1, self._values[layer].max() + 1
        ones = np.ones(layer.size)
        x = self._on_grid(layer, layer.source, Grid(np.rint(low) * ones, ones, int(high - low)))
        self._roundings[layer].top = 0
        return counted(layer, partial(line, factor=1, offset=whole(low)), x.integers)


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
