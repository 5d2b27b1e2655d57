"""A model as a graph of a few kinds of layer, on floats.

A layer is a flat array. Its values have one row for each case, and `taps` list the elements of a source that it reads.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from lathe.compiler.graph.floats import Doubles
from lathe.compiler.graph.limits import Shape

if TYPE_CHECKING:
    from lathe.compiler.frontends.models.trees import Ensemble

Positions = NDArray[np.intp]
Curve = Callable[[Doubles], Doubles]
Labels = tuple[str, ...] | tuple[int, ...]

WINDOW_ELEMENTS = 2**21
"""About how many elements of a convolution's windows are in memory at a time."""


@dataclass(eq=False, repr=False)
class Layer:
    sources: tuple["Layer", ...]
    size: int
    node: str = field(default="", init=False)
    """The operator and the name of the ONNX node that it came from."""
    facts: dict[str, Any] = field(default_factory=dict, init=False)
    """What analyses have found out about it."""

    @property
    def source(self) -> "Layer":
        return self.sources[0]

    def evaluate(self, *values: Doubles) -> Doubles:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Input(Layer):
    name: str
    shape: Shape
    ends: tuple[int, int] | None
    """The range of an input of narrow integers."""
    saturates: bool
    """Whether a value outside the range is clipped. It is False if those ends are the ones of its type."""


@dataclass(eq=False, repr=False)
class Move(Layer):
    """Picks elements from its sources and its constants, joined in that order."""

    positions: Positions
    constants: Doubles

    def evaluate(self, *values: Doubles) -> Doubles:
        constants = np.broadcast_to(self.constants, (len(values[0]), self.constants.size))
        return np.concatenate([*values, constants], axis=1).take(self.positions, axis=1)

    def picked(self, arrays: Iterable[NDArray[Any]], constants: Any) -> NDArray[Any]:
        """Applies the move to a property of each element, such as its scale."""
        return np.concatenate([*arrays, np.broadcast_to(constants, self.constants.shape)])[self.positions]


@dataclass(eq=False, repr=False)
class Affine(Layer):
    factor: Doubles
    offset: Doubles

    def evaluate(self, *values: Doubles) -> Doubles:
        return values[0] * self.factor + self.offset


class Add(Layer):
    def evaluate(self, *values: Doubles) -> Doubles:
        return values[0] + values[1]


class Product(Layer):
    def evaluate(self, *values: Doubles) -> Doubles:
        return values[0] * values[1]


@dataclass(eq=False, repr=False)
class Contract(Layer):
    """A matrix product or a convolution: taps (G, R, K) times weights (G, K, M) give (G, R, M)."""

    taps: Positions
    weights: Doubles

    def evaluate(self, *values: Doubles) -> Doubles:
        return self.times(values[0], self.weights)

    def times(self, values: Doubles, weights: NDArray[Any]) -> Doubles:
        count, _, length = self.taps.shape
        parts = np.array_split(values, min(len(values), 1 + len(values) * self.taps.size // WINDOW_ELEMENTS))
        windows = (part.take(self.taps, axis=1).swapaxes(0, 1) for part in parts)
        products = ((each.reshape(count, -1, length) @ weights).reshape(*each.shape[:2], -1) for each in windows)
        return np.concatenate([each.swapaxes(0, 1).reshape(-1, self.size) for each in products])


@dataclass(eq=False, repr=False)
class Reduction(Layer):
    """Turns each row of taps into one element."""

    taps: Positions


class Sum(Reduction):
    def evaluate(self, *values: Doubles) -> Doubles:
        return np.asarray(values[0].take(self.taps.T, axis=1).sum(axis=1))


class ArgMax(Reduction):
    def evaluate(self, *values: Doubles) -> Doubles:
        return np.asarray(values[0].take(self.taps, axis=1).argmax(axis=2), np.float64)


@dataclass(eq=False, repr=False)
class Maximum(Reduction):
    """The largest element of each row, clipped. A ReLU before or after a max pool is part of it."""

    low: float = -np.inf
    high: float = np.inf

    def evaluate(self, *values: Doubles) -> Doubles:
        return np.asarray(values[0].take(self.taps.T, axis=1).max(axis=1).clip(self.low, self.high))


@dataclass(eq=False, repr=False)
class Clip(Layer):
    low: float
    high: float

    def evaluate(self, *values: Doubles) -> Doubles:
        return values[0].clip(self.low, self.high)


@dataclass(eq=False, repr=False)
class Function(Layer):
    """The same function of each element."""

    curve: Curve

    def evaluate(self, *values: Doubles) -> Doubles:
        with np.errstate(all="ignore"):
            return np.asarray(self.curve(values[0]), np.float64)


@dataclass(eq=False, repr=False)
class Softmax(Layer):
    """The softmax of each row of taps, or with `is_total` the logarithm of the sum of the row's exponentials."""

    taps: Positions
    is_total: bool

    def evaluate(self, *values: Doubles) -> Doubles:
        rows = values[0].take(self.taps, axis=1)
        return np.asarray(logsumexp(rows, axis=2) if self.is_total else softmax(rows, axis=2)).reshape(len(rows), -1)


class Sign(Layer):
    """1 where its source is above 0, and 0 elsewhere."""

    def evaluate(self, *values: Doubles) -> Doubles:
        return (values[0] > 0).astype(np.float64)


@dataclass(eq=False, repr=False)
class Quantize(Layer):
    """ONNX's QuantizeLinear: the nearest multiple of `scale`, with ties to even, plus `zero`, and clipped."""

    scale: Doubles
    zero: Doubles
    low: int
    high: int

    def evaluate(self, *values: Doubles) -> Doubles:
        nearest = np.rint(values[0].astype(np.float32) / self.scale.astype(np.float32))
        return np.asarray((nearest + self.zero).clip(self.low, self.high))


@dataclass(eq=False, repr=False)
class Trees(Layer):
    ensemble: "Ensemble"

    def evaluate(self, *values: Doubles) -> Doubles:
        return self.ensemble.scores(values[0])


@dataclass(eq=False, repr=False)
class Output(Layer):
    name: str
    shape: Shape
    labels: Labels | None
    is_integer: bool
    is_regression: bool
    """Whether the model says that these are not scores of classes."""

    def evaluate(self, *values: Doubles) -> Doubles:
        return values[0]


class Model(NamedTuple):
    name: str
    inputs: list[Input]
    outputs: list[Output]
    layers: list[Layer]
    """The inputs and all the layers that the outputs need, each after its sources."""

    def evaluate(self, cases: Mapping[str, Doubles]) -> dict[Layer, Doubles]:
        values: dict[Layer, Doubles] = {each: cases[each.name] for each in self.inputs}
        for layer in self.layers:
            if layer not in values:
                values[layer] = layer.evaluate(*(values[each] for each in layer.sources))
        return values


class HasSources(Protocol):
    @property
    def sources(self) -> tuple[Self, ...]: ...


T = TypeVar("T", bound=HasSources)


def in_order(wanted: Iterable[T], passes: Callable[[T], bool] = lambda _: True) -> list[T]:
    """Lists the `wanted` and all that they read, each after its sources. It follows the sources only of those that
    `passes` accepts.
    """
    graph: dict[T, tuple[T, ...]] = {}
    pending = list(wanted)[::-1]
    while pending:
        if (each := pending.pop()) not in graph:
            graph[each] = each.sources if passes(each) else ()
            pending += graph[each]
    return list(TopologicalSorter(graph).static_order())
