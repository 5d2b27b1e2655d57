"""Chooses the cheapest bits for each layer with which the quantized model still agrees with the float one.

Errors of different layers add up, and fall with the square of their steps. So each layer is made coarse once, alone, to
measure what it adds. The cheapest choices for a given total then follow from `costs`, and a bisection on that total
checks a few of them in full.
"""

from collections.abc import Callable, Mapping
from functools import partial
from math import log2, sqrt
from statistics import geometric_mean

from lathe.compiler.frontends.models import costs, layers
from lathe.compiler.frontends.models.agreement import Judge, Values
from lathe.compiler.frontends.models.calibration import Calibration
from lathe.compiler.frontends.models.layers import Layer
from lathe.compiler.frontends.models.quantizer import PLAINLY_ROUNDED, Choice, Quantizer, Rounding
from lathe.progress import TRACING

Plan = Mapping[Layer, Choice]

USUAL = Choice(31, 32)
EXACT = Choice(2**12 - 1, 4 * PLAINLY_ROUNDED)
TOPS = (3, 5, 7, 8, 10, 12, 16, 24, 31, 47, 63, 127, 255)
INPUT_TOPS = (3, 7, 11, 15, 23, 31, 47, 63, 127, 255, 511, 1023, 4095)
TREE_TOPS = tuple(2**bits - 1 for bits in range(3, 13))
PRECISIONS = (4, 2**11)
MOST_TRIALS = 9


def forced(calibration: Calibration, bits: int) -> Quantizer:
    return Quantizer(calibration, lambda _: Choice(2**bits - 1, 2**bits))


def found_by(quantizer: Quantizer) -> Values:
    return {**{each: fixed.values for each, fixed in quantizer.outputs.items()}, **quantizer.scores}


def cheapest(calibration: Calibration, judge: Judge) -> Quantizer:
    """Returns the finest one that it tried if none agrees well enough."""

    def quantized(plan: Plan, default: Choice = EXACT) -> Quantizer:
        if progress := TRACING.get():
            progress(0, 1)
        return Quantizer(calibration, lambda layer: plan.get(layer, default))

    usual = quantized({}, USUAL)
    if not any(each.top or each.deviation for each in usual.roundings.values()):
        return usual
    estimates = _Estimates(usual.roundings, lambda plan: judge.loss(found_by(quantized(plan))))
    tried: dict[tuple[Choice, ...], bool] = {}
    best, passing, failing, loss = None, 0.0, 0.0, 1.0
    for _ in range(MOST_TRIALS):
        plan = estimates.cheapest_within(loss)
        if (key := tuple(plan.values())) not in tried:
            tried[key] = judge.accepts(found_by(last := quantized(plan)))
            best = last if tried[key] else best
        passing, failing = (loss, failing) if tried[key] else (passing, loss)
        if passing and 0 < failing < 1.1 * passing:
            break
        loss = sqrt(passing * failing) or (2 * passing if passing else failing * min(failing, 1 / 2))
    return best or last


class _Estimates:
    """Predicts the loss and the time of any plan."""

    def __init__(self, roundings: Mapping[Layer, Rounding], loss_of: Callable[[Plan], float]) -> None:
        self._roundings, floor = roundings, loss_of({})

        def added(layer: Layer, choice: Choice) -> float:
            loss = loss_of({layer: choice})
            return max(loss - floor, loss / 100, 1e-9)

        self._of_grid = {
            each: added(each, EXACT._replace(top=USUAL.top)) * USUAL.top**2 if rounding.top else 0
            for each, rounding in roundings.items()
        }
        self._of_weights = {
            each: added(each, EXACT._replace(precision=USUAL.precision)) * USUAL.precision**2 if own.deviation else 0
            for each, own in roundings.items()
        }
        self._sources = {
            each: [source for source in roundings if source in own.sources and roundings[source].top]
            for each, own in roundings.items()
        }
        self._readers = {each: [other for other in roundings if each in self._sources[other]] for each in roundings}

    def cheapest_within(self, loss: float) -> Plan:
        """Bisects the price that is put on the loss."""
        low, high = -30.0, 60.0
        plan = self._cheapest_at(2**high)
        for _ in range(14):
            middle = (low + high) / 2
            found = self._cheapest_at(2**middle)
            if sum(self._loss(each, choice) for each, choice in found.items()) > loss:
                low = middle
            else:
                high, plan = middle, found
        return plan

    def _loss(self, layer: Layer, choice: Choice) -> float:
        return self._of_grid[layer] / choice.top**2 + self._of_weights[layer] / choice.precision**2

    def _cheapest_at(self, price: float) -> Plan:
        """Improves the grid of one layer at a time. Each layer takes the best divisor for the grids that it meets."""
        tops = {each: own.top or 1 for each, own in self._roundings.items()}

        def value(layer: Layer, top: int) -> float:
            tops[layer] = top
            return sum(self._best(each, tops, price)[0] for each in (layer, *self._readers[layer]))

        for _ in range(2):
            for layer, own in self._roundings.items():
                if own.top:
                    options = TOPS if own.kind != "input" else TREE_TOPS if own.deviation else INPUT_TOPS
                    tops[layer] = min(options, key=partial(value, layer))
        return {each: self._best(each, tops, price)[1] for each in self._roundings}

    def _best(self, layer: Layer, tops: Mapping[Layer, int], price: float) -> tuple[float, Choice]:
        """Returns a layer's least time plus priced loss for those grids, and its choice."""
        own, top = self._roundings[layer], tops[layer]
        ratios = [tops[each] / self._roundings[each].top for each in self._sources[layer]]
        deviation = own.deviation * geometric_mean(ratios or [1]) or 1
        steps = top if own.top else 1 if own.kind in ("sign", "output") else _steps(layer)
        if own.kind == "input":
            options = [(1, 2.0**bits) for bits in range(3, 12)]
        else:
            least, most = (costs.nearest_divisor(deviation * each / steps) for each in PRECISIONS)
            options = [(each, each * steps / deviation) for each in costs.DIVISORS if least <= each <= most]
        return min(
            (self._time(layer, steps, divisor, precision) + price * self._loss(layer, choice), choice)
            for divisor, precision in options
            for choice in [Choice(top, precision)]
        )

    def _time(self, layer: Layer, steps: int, divisor: int, precision: float) -> float:
        own = self._roundings[layer]
        if own.kind == "input":
            return own.count * log2(steps + 1) * (0.1 if own.deviation else 0.001) + 0.1 * log2(precision)
        usual_steps = own.top or (1 if own.kind in ("sign", "output") else steps)
        reach = max(own.span / (own.divisor * usual_steps), 1) * steps
        span = reach * (divisor := divisor if own.deviation else 1)
        feeding = sum(
            (each.size * (costs.lookup(2 * 16, span * sqrt(span / reach * steps)) - costs.lookup(2 * 16)))
            for each in self._sources[layer]
            if self._roundings[each].kind != "input"
        )
        if own.kind == "output":
            return feeding + 0.01 * log2(span)
        if own.kind == "sign":
            return feeding + own.count * costs.sign(span)
        each = costs.division(span, divisor) + costs.clip(reach, steps)
        each += costs.lookup(steps) if own.kind == "table" and steps > 16 else 0
        pooling = layer.taps.size - layer.size if isinstance(layer, layers.Reduction) else 0
        return feeding + own.count * each + pooling * costs.lookup(2 * steps + 1)


def _steps(layer: Layer) -> int:
    """Returns the steps of a grid that the model itself sets."""
    return layer.high - layer.low if isinstance(layer, layers.Quantize) else 16
