"""Arrays of integers that are computed on the calibration data at once, and traced to a graph afterwards.

Each operation is a function on flat arrays. It gets either NumPy arrays with a row for each case, or one traced case.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lathe.compiler.frontends.models.layers import Contract, Layer, Move, Positions, in_order
from lathe.compiler.frontends.python.lookups import LookupTable
from lathe.compiler.frontends.python.tracer import Tracer, record
from lathe.compiler.graph.strides import nested_strides
from lathe.errors import require

Rows = NDArray[np.int64]
Compute = Callable[..., Any]


@dataclass(eq=False, repr=False)
class Integers:
    rows: Rows
    compute: Compute | None
    """The function that computes it from its sources, or None for an input."""
    sources: tuple["Integers", ...]
    owner: Layer
    """The layer that its work is charged to."""


def replayed(
    wanted: Iterable[Integers], inputs: Mapping[Integers, Any], begin: Callable[[Integers], None] = lambda _: None
) -> dict[Integers, Any]:
    """Computes the `wanted` integers again from other inputs."""
    values = dict(inputs)
    for each in in_order(wanted):
        if each.compute:
            begin(each)
            values[each] = each.compute(*(values[source] for source in each.sources))
    return values


def whole(values: ArrayLike) -> Any:
    """Rounds constants to integers, and to a single one if they are all equal."""
    nearest = np.rint(values)
    require(abs(nearest).max(initial=0) < 2**62, "the model's values differ too much in size to be held as integers")
    return nearest.astype(np.int64) if np.ptp(nearest) else int(nearest.flat[0])


def line(x: Any, factor: Any, offset: Any) -> Any:
    """Computes factor * x + offset, with no node for a step that does nothing."""
    x = x if np.all(factor == 1) else x * factor
    return x + offset if np.any(offset) else x


def taken(x: Any, positions: Positions) -> Any:
    if not isinstance(x, Tracer):
        return x.take(positions, axis=-1)
    if positions.size > 1 and (nested := nested_strides(positions)):
        view = record(x.recording, "view", x, offset=int(positions.flat[0]), shape=nested[0], strides=nested[1])
        return view.reshape(positions.shape)
    return x[positions]


def moved(layer: Move, constants: Rows, *parts: Any) -> Any:
    """Applies a move to integers. `constants` has an integer for each element of the result, which is used where that
    element is a constant.
    """
    is_constant = layer.positions >= (end := sum(each.size for each in layer.sources))
    values, places = np.unique(constants[is_constant], return_inverse=True)
    positions = layer.positions.copy()
    positions[is_constant] = end + places
    if values.size:
        parts = (*parts, np.broadcast_to(values, (*parts[0].shape[:-1], values.size)))
    return taken(np.concatenate(parts, axis=-1) if parts[1:] else parts[0], positions)


def contraction(layer: Contract, weights: Rows, x: Any) -> Any:
    if not isinstance(x, Tracer):
        return layer.times(x.astype(np.float64), weights.astype(np.float64)).astype(np.int64)
    taps, weights = (layer.taps, weights) if len(weights) > 1 else (layer.taps[0], weights[0])
    return (taken(x, taps) @ weights).reshape(-1)


def tabulated(entries: Callable[[Rows], Rows], x: Any) -> Any:
    """Applies a function of integers. A traced one becomes a table on the proven range of its argument."""
    if not isinstance(x, Tracer):
        return entries(x)
    low, high = x.recording.proven_range(x.node)
    return LookupTable(entries(np.arange(low, high + 1)))[line(x, 1, -low)]
