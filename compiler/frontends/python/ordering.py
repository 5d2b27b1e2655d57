"""The NumPy functions that rank values, or place them among others: `argsort`, searches, histograms and `isin`."""

import math
from bisect import bisect_right
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lathe.compiler.frontends.python.assumptions import assume
from lathe.compiler.frontends.python.dtypes import BOOLEAN, INTEGER
from lathe.compiler.frontends.python.lookups import LookupTable, apply
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.sparse_tables import SparseTable
from lathe.compiler.frontends.python.tracer import Handler, Tracer, find_recording, holding, lift
from lathe.errors import InputError

STABLE_ANYWAY = 16
"""NumPy sorts up to this many unbounded integers by insertion, which keeps ties in order."""
MOST_RANKED = 16
"""Up to this many values are ranked by comparing every pair. More are sorted together with their positions."""
FEW = 16
"""A value is compared with each of up to this many constants. More take a table."""
MOST_LISTED = 2**12
"""Such a table lists a range of up to this many values."""


def _argsort(recording: Recording, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    np.argsort([0], kind=kind, stable=stable)  # NumPy checks the options.
    x: Any = lift(recording, a).converted(INTEGER)
    x, axis = (x.ravel(), 0) if axis is None or not x.ndim else (x, normalize_axis_index(axis, x.ndim))
    method = "s" if stable else (kind or "q")[0].lower()
    if method == "h" or (method == "q" and x.shape[axis] > STABLE_ANYWAY):
        raise InputError(
            f"NumPy leaves the order of ties open among {x.shape[axis]} values\n"
            'Write np.argsort(x, kind="stable"), which also serves as any partition.'
        )
    return np.moveaxis(_sorted_places(np.moveaxis(x, axis, -1)), -1, axis).copy()


def _sorted_places(rows: Any) -> Any:
    """Returns the stable `argsort` of each row."""
    count = rows.shape[-1]
    places = np.arange(count)
    if count < 2:
        return np.zeros_like(rows)
    if count > MOST_RANKED:
        scale = 1 << (count - 1).bit_length()
        keys = np.sort(rows * scale + places) % scale
        return keys if scale == count else np.minimum(keys, count - 1)
    first, second = np.triu_indices(count, 1)
    moves = (first[:, None] == places).astype(int) - (second[:, None] == places)
    ranks = places + (rows[..., second] < rows[..., first]) @ moves
    return np.minimum((ranks[..., None, :] == places[:, None]) @ places, count - 1)  # It proves the range.


def _partition(function: Handler, recording: Recording, a: Any, kth: Any, axis: Any = -1) -> Any:
    """Traces a partition as a sort, which is how NumPy partitions unbounded integers. The compiler drops what no result
    needs.
    """
    x = lift(recording, a)
    if find_recording(kth) is not None:
        raise InputError("the place of a partition cannot depend on the inputs\nWrite np.sort(x)[k].")
    np.partition(np.zeros(x.size if axis is None else x.shape[normalize_axis_index(axis, x.ndim)], bool), kth)
    return function(x, axis)


def _lexsort(recording: Recording, keys: Any, axis: int = -1) -> Any:
    joined: Any = 0
    for key in reversed(list(lift(recording, keys).converted(INTEGER))):
        low, high = recording.proven_range(key.node)
        joined = joined * (high - low + 1) + (key - low)
    order = _argsort(recording, joined, axis, stable=True)
    return order if joined.ndim else order[0]


def _searchsorted(recording: Recording, a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """Counts the elements of `a` that come before each value."""
    np.searchsorted([0], 0, side)  # type: ignore[call-overload]
    if np.ndim(a) != 1:
        raise InputError(f"the sorted values must be a vector, and have shape {np.shape(a)}")
    a, x = a if sorter is None else np.take(a, sorter), lift(recording, v)
    if find_recording(a) is not None:
        a = _in_any_order(lift(recording, a))
    elif not _is_sorted(a := np.asarray(a)):
        raise InputError("the values to search are not in order\nSort them first, with np.sort.")
    elif not x.kind.is_real:
        low, high = recording.proven_range(x.node) if x.size else (0, 0)
        near = (min(max(each, low - 1), high + 1) for each in a.tolist())
        steps = [math.ceil(each) if side == "right" else math.floor(each) + 1 for each in near]
        return _in_c_order(_steps_passed(x.converted(INTEGER), steps, low, high))
    return _in_c_order((x[..., None] >= a if side == "right" else x[..., None] > a).sum(-1))


def _in_c_order(x: Any) -> Any:
    return x.copy() if x.ndim else x[()]


def _is_sorted(values: Any) -> bool:
    return bool(np.all(values[:-1] <= values[1:]) and np.all(values == values))


def _in_any_order(a: Tracer) -> Tracer:
    """Returns the values of a vector that must be sorted, in any order. A sort is left out, and an order that is not
    proven is assumed.
    """
    recording = a.recording
    if (node := recording.nodes.get(a.node) or recording.real_nodes.get(a.node)) and node.op == "sort":
        return holding(recording, node.names[0], a.kind)
    if a.size > 1:
        rises = lift(recording, np.diff(a.converted(INTEGER)))
        low, high = recording.proven_range(rises.node)
        if low < 0:
            assume(rises, 0, max(high, 0))
    return a


def _steps_passed(x: Any, steps: list[int], low: int, high: int) -> Any:
    """Counts the sorted steps that are at most `x`: by comparisons, by one table, or by a binary search."""
    if len(steps) <= FEW:
        return (x[..., None] >= steps).sum(-1)
    if high - low < MOST_LISTED:
        return apply(partial(bisect_right, steps), x)
    levels = len(steps).bit_length()
    padded, place = steps + [high + 1] * (2**levels - 1 - len(steps)), 0
    for level in reversed(range(levels)):
        place = 2 * place + (x >= LookupTable(padded[2**level - 1 :: 2 ** (level + 1)])[place])
    return np.minimum(place, len(steps))


def _digitize(recording: Recording, x: Any, bins: Any, right: bool = False) -> Any:
    side = "left" if right else "right"
    if find_recording(bins) is not None or _is_sorted(bins := np.asarray(bins)):
        return _searchsorted(recording, bins, x, side)
    return len(bins) - _searchsorted(recording, bins[::-1], x, side)


def _counts(places: Any, wanted: Any, weights: Any) -> Any:
    """Returns, for each wanted value, how many of the places equal it, or the sum of their weights."""
    hits = wanted[:, None] == places.ravel()
    if weights is not None and weights.shape != places.shape:
        raise InputError(f"the weights have shape {weights.shape}, and the values have {places.shape}")
    return hits.sum(1) if weights is None else hits @ weights.ravel()


def _bincount(recording: Recording, x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    values = lift(recording, x).converted(INTEGER)
    if values.ndim != 1 or find_recording(minlength) is not None:
        raise InputError("np.bincount takes a vector, and a constant as minlength")
    if find_recording(x) is None:
        minlength = len(np.bincount(x, minlength=minlength))
    low, high = recording.proven_range(values.node, (0, minlength - 1), (0, minlength - 1))
    if low < 0:
        raise InputError(f"np.bincount takes no negative value\nThese span {low}..{high}. Add {-low} to them.")
    if high >= minlength:
        raise InputError(
            "the length of np.bincount would depend on the inputs\n"
            f"The values span {low}..{high}, so give minlength={high + 1}."
        )
    return _counts(values, np.arange(minlength), None if weights is None else lift(recording, weights).astype(float))


def _histogram(
    recording: Recording, a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    if find_recording([bins, range]) is not None or isinstance(bins, str) or (range is None and not np.ndim(bins)):
        raise InputError(
            "the edges of this histogram would depend on the inputs\n"
            "Give constant edges as bins, or a number of bins and a constant range=(low, high)."
        )
    x = lift(recording, a)
    x = x if x.kind.is_real else x.converted(INTEGER)
    edges = np.histogram_bin_edges(np.zeros(1, x.kind.dtype), bins, range)
    # The last bin holds its upper edge too.
    places = _searchsorted(recording, edges[:-1], x, "right") + _searchsorted(recording, edges[-1:], x)
    counts = _counts(places, np.arange(1, len(edges)), None if weights is None else lift(recording, weights))
    return counts / np.diff(edges) / counts.sum() if density else counts, edges


def _isin(
    recording: Recording,
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    if isinstance(test_elements, set | frozenset | dict):
        raise InputError("np.isin reads a set as one object, which equals no number\nGive it list(values).")
    x, tests = lift(recording, element), lift(recording, test_elements)
    if tests.size <= FEW or find_recording(test_elements) is not None or x.kind.is_real or tests.kind.is_real:
        found = (x[..., None] == tests.ravel()).any(-1)
    else:
        keys = map(int, np.asarray(test_elements, object).flat)
        found = SparseTable(dict.fromkeys(keys, 1), 0)[x.converted(INTEGER)].converted(BOOLEAN)
    return (~found if invert else found)[...].copy()


ORDERING_HANDLERS: dict[object, Handler] = {
    np.argsort: _argsort,
    np.lexsort: _lexsort,
    np.partition: partial(_partition, np.sort),
    np.argpartition: partial(_partition, np.argsort),
    np.searchsorted: _searchsorted,
    np.digitize: _digitize,
    np.bincount: _bincount,
    np.histogram: _histogram,
    np.isin: _isin,
}
