"""Measures how well a quantized model agrees with the float one.

A case *agrees* if it gets the same classes, or for a model that has none, if its outputs are close. The search asks for
both, so that probabilities and scores are usable too.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import ndtr

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.calibration import Calibration
from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.layers import Layer, Output, Positions, in_order
from lathe.compiler.graph.floats import Doubles

AGREEMENT = 0.98
REGRESSION, SCORE = 0.1, 0.25
"""How far a prediction, or the score of a class, may be off, in its own standard deviations."""
PROBABILITY = 0.05
LOGIT = 0.12
"""The largest error in the scores behind probabilities. The probabilities of training data are too near 0 and 1 to show
it.
"""
MARGIN = 0.075
"""The largest error as a share of the median margin. Training leaves a gap around the boundary, which new cases do not
respect.
"""

Values = Mapping[Layer, Doubles]


class _Decision(NamedTuple):
    """A choice between the two leading scores of each case, or between one score and a threshold."""

    layer: Layer
    leaders: Positions | None
    threshold: float
    margins: Doubles

    def margins_in(self, scores: Doubles) -> Doubles:
        if self.leaders is None:
            return scores - self.threshold
        first, second = (np.take_along_axis(scores, self.leaders[..., at], axis=1) for at in (1, 0))
        return first - second


class Judge:
    def __init__(self, calibration: Calibration) -> None:
        self._values, outputs = calibration.values, calibration.model.outputs
        self._held_out = slice(calibration.fitted if calibration.fitted < calibration.size else 0, None)
        self._labels = [each for each in outputs if each.labels or (each.is_integer and _deciders(each))]
        real = [each for each in outputs if each not in self._labels]
        self._scores = [each for each in real if not self._labels and self._has_scores(each)]
        self._tolerances: dict[Layer, Doubles] = {each: self._tolerance(each) for each in real}
        self._decisions = [
            self._decision(layer, self._values[layer.source], getattr(layer, "taps", None), 0)
            for layer in dict.fromkeys(layer for each in self._labels for layer in _deciders(each))
        ]
        for each in self._scores:
            taps = np.arange(each.size)[None] if each.size > 1 else None
            self._decisions.append(self._decision(each, self._values[each], taps, 0.5))
        self.risk = max((1 - AGREEMENT) - 0.6 * np.sqrt((1 - AGREEMENT) / calibration.size), 0.005)
        """The share of new cases that may be expected to differ. Few cases tell it less surely, so it is then lower."""
        has_logits = any(map(self._is_probability, real)) and self._labels
        has_trees = any(isinstance(each, layers.Trees) for each in calibration.model.layers)
        self._limits = [
            np.inf
            if has_trees
            else min(MARGIN * np.median(abs(each.margins)) or np.inf, LOGIT if has_logits else np.inf)
            for each in self._decisions
        ]
        pairs = zip(self._decisions, self._limits, strict=True)
        self._bearable = [min(_bearable(abs(each.margins), self.risk), limit) for each, limit in pairs]

    def _is_probability(self, output: Output) -> bool:
        values, origins = self._values[output], _origins(output)
        is_bounded = all(
            isinstance(each, layers.Function | layers.Softmax | layers.Trees | layers.Product) for each in origins
        )
        return is_bounded and not output.is_regression and values.min() >= -1e-6 and values.max() <= 1 + 1e-6

    def _has_scores(self, output: Output) -> bool:
        is_vector = len(output.shape) == 1 < output.size and not output.is_regression and not output.is_integer
        return is_vector or (output.size == 1 and self._is_probability(output))

    def _tolerance(self, output: Output) -> Doubles:
        values = self._values[output]
        if self._is_probability(output):
            return np.full(output.size, PROBABILITY)
        spread = values.std(axis=0) if len(values) > 1 else np.full(output.size, values.std())
        if output.is_regression or output.size == 1 or self._labels:
            tolerance = REGRESSION * np.where(spread, spread, spread.max())
        else:
            tolerance = SCORE * np.maximum(spread, spread.mean() / 2)
        return np.maximum(np.where(tolerance, tolerance, 0.01 * (abs(values).max() or 1)), output.is_integer)

    @staticmethod
    def _decision(layer: Layer, scores: Doubles, taps: Positions | None, threshold: float) -> _Decision:
        leaders = None
        if taps is not None:
            places = np.argsort(scores[:, taps])[..., -2:]
            leaders = np.take_along_axis(np.broadcast_to(taps, (len(scores), *taps.shape)), places, axis=2)
        decision = _Decision(layer, leaders, threshold, scores)
        return decision._replace(margins=decision.margins_in(scores))

    def agrees(self, floats: Values, found: Values) -> NDArray[np.bool_]:
        """Says for each case whether it agrees."""
        same = [(found[each] == floats[each]).all(axis=1) for each in self._labels]
        same += [_classes(found[each]) == _classes(floats[each]) for each in self._scores]
        return np.asarray(np.all(same, axis=0) if same else self._is_close(floats, found))

    def _is_close(self, floats: Values, found: Values) -> Any:
        close = [(abs(found[each] - floats[each]) <= most).all(axis=1) for each, most in self._tolerances.items()]
        return np.all(close, axis=0)

    def _errors(self, found: Values) -> Iterator[tuple[_Decision, float, Doubles]]:
        for each, bearable in zip(self._decisions, self._bearable, strict=True):
            yield each, bearable, (each.margins_in(found[each.layer]) - each.margins)[self._held_out]

    def loss(self, found: Values) -> float:
        """Returns a mean square error on the held-out cases. It is smooth, and about 1 where they just agree."""
        total = sum(float(np.mean((errors / bearable) ** 2)) for _, bearable, errors in self._errors(found))
        for each, tolerance in self._tolerances.items():
            errors = ((found[each] - self._values[each]) / tolerance)[self._held_out]
            total += 3 * float(np.mean((errors**2).max(axis=1)))
        return total

    def accepts(self, found: Values) -> bool:
        """Says whether enough of these cases agree and are close, and whether enough new ones are expected to agree.

        That expectation pairs every margin with every held-out error, which is far steadier than a count.
        """
        expected = 0.0
        for (each, _, errors), limit in zip(self._errors(found), self._limits, strict=True):
            if np.mean(errors**2) > 1.5 * limit**2:
                return False
            margins = np.sort(abs(each.margins[each.margins != 0]))
            expected += np.searchsorted(margins, abs(errors)).mean() / len(each.margins) / 2
        shares = (np.mean(check(self._values, found)) for check in (self.agrees, self._is_close))
        return bool(expected <= self.risk and min(shares) >= AGREEMENT)


def _origins(output: Layer) -> list[Layer]:
    """Returns the layers that an output only moves and scales."""
    passing = layers.Output | layers.Move | layers.Affine
    return [each for each in in_order([output], lambda x: isinstance(x, passing)) if not isinstance(each, passing)]


def _deciders(output: Layer) -> list[Layer]:
    """Returns the comparisons of approximate values from which an output follows exactly."""

    def is_exact(layer: Layer) -> bool:
        return layer is output or bool((lattice := lattice_of(layer)) and lattice.compute)

    behind = (each for each in in_order([output], is_exact) if not is_exact(each))
    return [each for each in behind if isinstance(each, layers.Sign | layers.ArgMax)]


def _classes(scores: Doubles) -> Any:
    return scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0.5


def _bearable(margins: Doubles, risk: float) -> float:
    """Returns the deviation of a normal error that would change a decision in that share of the cases."""
    kept = margins[margins > 0]

    def excess(log_deviation: float) -> float:
        return float(ndtr(-kept / np.exp(log_deviation)).sum() / len(margins) - risk)

    return float(np.exp(brentq(excess, -300, 300, xtol=0.01))) if excess(300) > 0 else 1
