"""Chooses the cheapest bits for each layer with which the quantized model still agrees with the float one.

Errors of different layers add up, and fall with the square of their steps. So each layer is made coarse once, alone, to
measure what it adds. The cheapest choices for a given total then follow from `costs`, and a bisection on that total
checks a few of them in full.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from math import log2, sqrt
from statistics import geometric_mean

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.agreement import Judge, Values
from lathe.compiler.frontends.models.calibration import Calibration
from lathe.compiler.frontends.models.costs import Costs, leaf_time
from lathe.compiler.frontends.models.fixed_point import Choice, Rounding
from lathe.compiler.frontends.models.layers import Layer
from lathe.compiler.frontends.models.quantizer import Quantizer
from lathe.compiler.frontends.models.requantization import PLAINLY_ROUNDED
from lathe.progress import TRACING

Plan = Mapping[Layer, Choice]

USUAL = Choice(31, 32)
EXACT = Choice(2**12 - 1, 4 * PLAINLY_ROUNDED)
INPUT_TOPS = (3, 7, 11, 15, 23, 31, 47, 63, 127, 255, 511, 1023, 4095)
TREE_TOPS = tuple(2**bits - 1 for bits in range(3, 13))
PRECISIONS = (4, 2**11)
MOST_TRIALS = 9
SLACK, SPARE_LOOKUPS = 0.02, 1.5
"""A finer plan is taken if it is expected to be slower by no more than the share SLACK, plus SPARE_LOOKUPS lookups."""


def forced(calibration: Calibration, costs: Costs, bits: int) -> Quantizer:
    return Quantizer(calibration, costs, lambda _: Choice(2**bits - 1, 2**bits))


def found_by(quantizer: Quantizer) -> Values:
    return {**{each: fixed.values for each, fixed in quantizer.outputs.items()}, **quantizer.scores}


def cheapest(calibration: Calibration, costs: Costs, judge: Judge) -> tuple[Quantizer, Layer | None]:
    """Returns the cheapest quantization that agrees with the float model, and None.

    If no plan agrees well enough, it returns the finest that it tried, and the layer that adds most error there.
    """

    def quantized(plan: Plan, default: Choice = EXACT) -> Quantizer:
        if progress := TRACING.get():
            progress(0, 1)
        return Quantizer(calibration, costs, lambda layer: plan.get(layer, default))

    usual = quantized({}, USUAL)
    if not any(each.top or each.deviation for each in usual.roundings.values()):
        return usual, None
    estimates = _Estimates(usual.roundings, costs, lambda plan: judge.loss(found_by(quantized(plan))))
    tried: dict[tuple[Choice, ...], bool] = {}
    best, passing, failing, loss = usual, 0.0, 0.0, 1.0
    for _ in range(MOST_TRIALS):
        plan = estimates.cheapest_within(loss)
        if (key := tuple(plan.values())) not in tried:
            tried[key] = judge.accepts(found_by(last := quantized(plan)))
            best = last if tried[key] else best
        passing, failing = (loss, failing) if tried[key] else (passing, loss)
        if passing and 0 < failing < 1.1 * passing:
            break
        loss = sqrt(passing * failing) or (2 * passing if passing else failing * min(failing, 1 / 2))
    if not passing:
        return last, max(plan, key=lambda layer: estimates.loss_of(layer, plan[layer]))
    if forests := [each for each in plan if isinstance(each, layers.Trees)]:
        # A split that goes the wrong way is a rare, large error. Finer features mend it, so the rest may be coarse.
        tops = {each: best.roundings[each].top for each in forests}
        for coarse in (dict(zip(plan, key, strict=True)) for key, passed in tried.items() if not passed):
            mended = quantized(coarse | {each: coarse[each]._replace(top=top) for each, top in tops.items()})
            if judge.accepts(found_by(mended)):
                return mended, None
        return best, None
    # Bits that cost next to nothing, as those of a linear model do, are still worth having.
    most = (1 + SLACK) * estimates.time_of(estimates.cheapest_within(passing)) + SPARE_LOOKUPS
    finer = (estimates.cheapest_within(passing / each) for each in (64, 16, 4, 2))
    if plan := next((each for each in finer if estimates.time_of(each) <= most), {}):
        return last if judge.accepts(found_by(last := quantized(plan))) else best, None
    return best, None


class _Estimates:
    """Predicts the loss and the time of any plan."""

    def __init__(self, roundings: Mapping[Layer, Rounding], costs: Costs, loss_of: Callable[[Plan], float]) -> None:
        self._roundings, self._costs, self._options = roundings, costs, cache(self._listed)
        floor = loss_of({})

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
        """Returns the cheapest plan whose predicted loss is within `loss`, by bisecting the price that is put on the
        loss.
        """
        low, high = -30.0, 60.0
        plan = self._cheapest_at(2**high)
        for _ in range(11):
            middle = (low + high) / 2
            found = self._cheapest_at(2**middle)
            if sum(self.loss_of(each, choice) for each, choice in found.items()) > loss:
                low = middle
            else:
                high, plan = middle, found
        return plan

    def time_of(self, plan: Plan) -> float:
        return sum(
            time
            for layer, chosen in plan.items()
            for time, _, choice in self._options(layer, chosen.top, tuple(plan[x].top for x in self._sources[layer]))
            if choice == chosen
        )

    def loss_of(self, layer: Layer, choice: Choice) -> float:
        return self._of_grid[layer] / choice.top**2 + self._of_weights[layer] / choice.precision**2

    def _cheapest_at(self, price: float) -> Plan:
        """Returns a plan that minimizes time + price * loss.

        It improves the grid of one layer at a time. Each layer takes the best divisor for the grids that it meets.
        """
        tops = {each: own.top or 1 for each, own in self._roundings.items()}

        def best(layer: Layer) -> tuple[float, Choice]:
            options = self._options(layer, tops[layer], tuple(tops[each] for each in self._sources[layer]))
            return min((time + price * loss, choice) for time, loss, choice in options)

        def value(layer: Layer, top: int) -> float:
            tops[layer] = top
            return sum(best(each)[0] for each in (layer, *self._readers[layer]))

        for _ in range(2):
            for layer, own in self._roundings.items():
                if own.top:
                    options = self._costs.tops if own.kind != "input" else TREE_TOPS if own.deviation else INPUT_TOPS
                    tops[layer] = min(options, key=partial(value, layer))
        return {each: best(each)[1] for each in self._roundings}

    def _listed(self, layer: Layer, top: int, read: tuple[int, ...]) -> list[tuple[float, float, Choice]]:
        """Lists the time and the loss of a layer with each divisor, for its own grid and the grids that it reads."""
        own, sources = self._roundings[layer], dict(zip(self._sources[layer], read, strict=True))
        if own.kind == "input":  # Bits that the client sends are nearly free, but for those that trees read.
            time = own.count * log2(top + 1) * (0.1 if own.deviation else 0.001)
            choices = [(time + leaf_time(2**bits), Choice(top, 2**bits)) for bits in range(3, 12)]
        else:
            deviation = own.deviation * geometric_mean(
                [x / self._roundings[each].top for each, x in sources.items()] or [1]
            )
            steps = top if own.top else own.steps
            least, most = (self._costs.nearest_divisor(deviation * each / steps) for each in PRECISIONS)
            choices = [
                (self._time(layer, steps, each, sources), Choice(top, each * steps / (deviation or 1)))
                for each in self._costs.divisors
                if least <= each <= most
            ]
        return [(time, self.loss_of(layer, choice), choice) for time, choice in choices]

    def _reach(self, layer: Layer, steps: int) -> float:
        """Returns the span of a layer's quotients before they are clipped."""
        own = self._roundings[layer]
        return max(own.span / (own.divisor * own.steps), 1) * steps

    def _time(self, layer: Layer, steps: int, divisor: int, sources: Mapping[Layer, int]) -> float:
        """Estimates a layer's time, with what its sums add by needing more precision of the lookups that they read."""
        own, costs, reach = self._roundings[layer], self._costs, self._reach(layer, steps)
        span, feeding = reach * divisor, 0.0
        for each, top in sources.items():
            if self._roundings[each].kind != "input":
                last = (
                    costs.lookup(top)
                    if isinstance(each, layers.Maximum)
                    else costs.clip(self._reach(each, top), top)[1]
                )
                feeding += each.size * last * (costs.precise(span * divisor * steps / (1.5 * top)) - 1)
        if own.kind == "output":
            return feeding + 0.01 * log2(span)
        if own.kind == "sign":
            return feeding + own.count * costs.sign(span)
        rounding = costs.division(span, divisor) + costs.clip(reach, steps)[0]
        rounding += costs.lookup(steps) if own.kind == "table" and steps > 16 else 0
        comparisons = layer.taps.size - layer.size if isinstance(layer, layers.Reduction) else 0
        return feeding + own.count * rounding + comparisons * costs.lookup(2 * steps + 1)
