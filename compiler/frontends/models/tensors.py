"""The values of an ONNX graph: constants, and layers with a shape. Operations on them broadcast as NumPy's do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from lathe.compiler.frontends.models import algebra, layers
from lathe.compiler.frontends.models.layers import Curve, Labels, Layer, Positions
from lathe.compiler.graph.limits import MAX_ADDRESSED, Shape
from lathe.errors import require


@dataclass(frozen=True)
class Tensor:
    """A value that depends on the inputs, for one case. A batch axis has the length 1."""

    layer: Layer
    shape: Shape
    labels: Labels | None = None
    """What its integers stand for, if they are the places of classes."""
    ranking: "tuple[Tensor, int] | None" = None
    """Cheaper values that are in the same order along an axis, as the scores before a softmax are, and that axis."""
    is_regression: bool = False
    is_distribution: bool = False
    """Whether each row is known to be probabilities that add up to 1."""

    __array_ufunc__ = None

    @property
    def positions(self) -> Positions:
        return np.arange(self.layer.size).reshape(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def picked(self, positions: Positions, fill: float = 0) -> "Tensor":
        """Takes the elements at those positions, and `fill` at -1."""
        require(0 < positions.size <= MAX_ADDRESSED, f"it would make an array of shape {positions.shape}")
        return Tensor(algebra.move([self.layer], positions, np.array([fill])), positions.shape, self.labels)

    def moved(self, move: Callable[[Positions], Positions]) -> "Tensor":
        return self.picked(move(self.positions))

    def spread(self, shape: Shape) -> Layer:
        return self.picked(np.broadcast_to(self.positions, shape)).layer

    def affine(self, factor: ArrayLike = 1, offset: ArrayLike = 0) -> "Tensor":
        shape = np.broadcast_shapes(self.shape, np.shape(factor), np.shape(offset))
        require(bool(np.isfinite(factor).all() and np.isfinite(offset).all()), "it has a constant that is not finite")
        constants = (np.broadcast_to(each, shape).ravel() for each in (factor, offset))
        return Tensor(algebra.affine(self.spread(shape), *constants), shape)

    def mapped(self, curve: Curve) -> "Tensor":
        return Tensor(algebra.function(curve, self.layer), self.shape)

    def clipped(self, low: float, high: float = np.inf) -> "Tensor":
        if low >= high:  # ONNX and NumPy both give the upper end then.
            return self.affine(0.0) + high
        return Tensor(algebra.clip(self.layer, low, high), self.shape)

    def is_positive(self) -> "Tensor":
        return Tensor(algebra.is_positive(self.layer), self.shape)

    def paired(self, combine: Callable[[Layer, Layer], Layer], other: "Tensor") -> "Tensor":
        shape = np.broadcast_shapes(self.shape, other.shape)
        return Tensor(combine(self.spread(shape), other.spread(shape)), shape)

    def reduced(
        self, reduce: Callable[[Layer, Positions], Layer], axes: int | Sequence[int], keepdims: bool = True
    ) -> "Tensor":
        axes = normalize_axis_tuple(axes, self.ndim)
        rows = np.moveaxis(self.positions, axes, range(-len(axes), 0))
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(self.shape) if keepdims or axis not in axes)
        return Tensor(reduce(self.layer, rows.reshape(prod(shape), -1)), shape)

    def __add__(self, other: Any) -> "Tensor":
        return self.paired(algebra.add, other) if isinstance(other, Tensor) else self.affine(offset=other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.paired(algebra.multiply, other) if isinstance(other, Tensor) else self.affine(other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Tensor":
        return self.affine(-1)

    def __sub__(self, other: Any) -> "Tensor":
        return self.__add__(other * -1.0)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.affine(-1, other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self * (1.0 / (other if isinstance(other, Tensor) else np.asarray(other, np.float64)))

    def __rtruediv__(self, other: Any) -> "Tensor":
        return self.mapped(np.reciprocal).affine(other)


Value = Tensor | NDArray[Any]


def joined(values: Sequence[Value], move: Callable[[list[Positions]], Sequence[Positions]]) -> list[Tensor]:
    """Carries out something that only moves elements, by running it on their positions."""
    tensors = [each for each in values if isinstance(each, Tensor)]
    constants = [each.astype(np.float64).ravel() for each in values if not isinstance(each, Tensor)]
    starts, positions = {True: 0, False: sum(each.layer.size for each in tensors)}, []
    for each in values:
        positions.append(starts[isinstance(each, Tensor)] + np.arange(prod(each.shape)).reshape(each.shape))
        starts[isinstance(each, Tensor)] += prod(each.shape)
    sources, fills, results = [each.layer for each in tensors], np.concatenate([[], *constants]), move(positions)
    for each in results:
        require(0 < each.size <= MAX_ADDRESSED, f"it would make an array of shape {each.shape}")
    labels = tensors[0].labels if len(values) == 1 else None
    return [Tensor(algebra.move(sources, each, fills), each.shape, labels) for each in results]


def concatenated(values: Sequence[Value], axis: int) -> Tensor:
    return joined(values, lambda parts: [np.concatenate(parts, axis)])[0]


def contracted(x: Tensor, taps: Positions, weights: NDArray[Any], units: NDArray[Any] | None = None) -> Tensor:
    """Multiplies taps (G, R, K) by weights (G, K, M). `units` are the scales of weights that were dequantized."""
    require(bool(np.isfinite(weights).all()), "it has a weight that is not finite")
    shape, weights = (*taps.shape[:2], weights.shape[2]), weights.astype(np.float64)
    if units is not None and not np.ptp(units, axis=1).any():
        return contracted(x, taps, np.rint(weights / units)) * units[:, :1]
    return Tensor(layers.Contract((x.layer,), prod(shape), taps, weights), shape)


def largest(values: Sequence[Value]) -> Tensor:
    """The elementwise maximum."""
    first, *others = sorted(values, key=lambda each: not isinstance(each, Tensor))
    assert isinstance(first, Tensor)
    for other in others:
        if isinstance(other, Tensor):
            first = first.paired(_larger, other)
        elif other.size == 1:
            first = first.clipped(float(other.item())) + np.zeros(other.shape)
        else:
            first = (first - other).clipped(0) + other
    return first


def _larger(a: Layer, b: Layer) -> Layer:
    pairs = np.arange(2 * a.size).reshape(2, -1).T
    return algebra.fused(np.maximum, a, b) or algebra.maximum(algebra.move([a, b], pairs.T), pairs)


def _rows(x: Tensor, axis: int) -> Positions:
    return np.moveaxis(x.positions, axis, -1).reshape(-1, x.shape[axis])


def log_softmax(x: Tensor, axis: int) -> Tensor:
    x = Tensor(algebra.centred(x.layer, _rows(x, axis)), x.shape)
    return x - x.reduced(algebra.log_sum_exp, axis)


def softmax(x: Tensor, axis: int) -> Tensor:
    if x.shape[axis] == 2:
        first, second = (x.picked(x.positions.take([place], axis)) for place in range(2))
        result = both_classes((second - first).mapped(expit), axis)
    else:
        taps = _rows(x, axis)
        by_row = Tensor(
            layers.Softmax((algebra.centred(x.layer, taps),), taps.size, taps, is_total=False), (taps.size,)
        )
        result = by_row.picked(np.argsort(taps.ravel()))
    return Tensor(result.layer, x.shape, ranking=(x, axis % x.ndim), is_distribution=axis % x.ndim == x.ndim - 1)


def both_classes(probability: Tensor, axis: int) -> Tensor:
    return replace(concatenated([1 - probability, probability], axis), is_distribution=True)


def argmax(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    while x.ranking and x.ranking[1] == axis % x.ndim:
        x = x.ranking[0]
    return x.reduced(algebra.argmax, axis, keepdims)
