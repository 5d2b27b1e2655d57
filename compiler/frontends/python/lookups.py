"""`table` of a list or an array, and `apply`: any function of small integers, as a table in the graph."""

import reprlib
from collections.abc import Callable, Sized
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.analysis.bounds import hull
from lathe.compiler.frontends.python.dtypes import COUNT, INTEGER, REAL, Kind, constant_kind
from lathe.compiler.frontends.python.indexing import inside
from lathe.compiler.frontends.python.refusals import refusing, remembering
from lathe.compiler.frontends.python.tracer import Tracer, find_recording, holding, lift, record
from lathe.compiler.graph import Array, Table, present
from lathe.compiler.graph.arrays import Values, exact_integer, integers
from lathe.compiler.graph.floats import Floats, floats
from lathe.compiler.graph.limits import MAX_TABLE_BITS, Shape, check_table_size, describe_range, describe_table
from lathe.errors import InputError

_CHUNK = 2**16


class LookupTable:
    """Constant values that a traced value can index. A negative index counts from the end, as in a list."""

    def __init__(self, values: Any) -> None:
        self._values = values
        self._read()

    def _read(self) -> None:
        values = self._values
        if isinstance(values, range):
            check_table_size(-((values.start - values.stop) // values.step))
        elif isinstance(values, Sized):
            check_table_size(values.size if isinstance(values, np.ndarray) else len(values))
        if find_recording(values) is not None:
            refusing("a table's values must be constants\nIndex traced values directly: np.stack(values)[x].")()
        is_real = isinstance(values, np.ndarray | list | tuple) and _holds_fractions(values)
        array = (floats if is_real else integers)(values, "table")
        if not array.ndim or not array.size:
            raise InputError("a table needs a list or an array of one integer or more")
        self._shape: Shape = array.shape
        self._entries = (Floats if is_real else Array)(array.ravel())
        self._kind = REAL if is_real else COUNT if _holds_booleans(values) else INTEGER
        self._listed = array.tolist() if isinstance(values, list) and array.ndim == 1 else None

    @property
    def shape(self) -> Shape:
        """Reads the values again first, unless they are seen to be the same."""
        values = self._values
        if isinstance(values, np.ndarray):
            same = values.shape == self._shape and np.array_equal(values.ravel(), self._entries.values)
        else:
            same = isinstance(values, range | bytes) or (self._listed is not None and values == self._listed)
        if not same:
            self._read()
        return self._shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if find_recording(key) is not None:
            return self._look_up(*keys)
        shape, keys = self.shape, tuple(int(each) if isinstance(each, bool | np.bool_) else each for each in keys)
        return _plain(self._entries.values.reshape(shape)[keys])

    @remembering
    def _look_up(self, *key: Any) -> Tracer:
        recording, shape = find_recording(key), self.shape
        assert recording is not None
        keys = [lift(recording, each) for each in key]
        if any(each.kind.dtype == bool and each.ndim for each in keys):
            raise InputError(
                "an array of Booleans would index a table as a mask\nFor entries 0 and 1, add .astype(int)."
            )
        if len(keys) > len(shape):
            raise InputError(f"{len(keys)} indices for a table of shape {shape}")
        position = inside(keys[0], shape[0])
        for index, length in zip(keys[1:], shape[1:], strict=False):
            position = position * length + inside(index, length)
        if row := shape[len(keys) :]:
            position = position[(..., *[None] * len(row))] * prod(row) + np.arange(prod(row)).reshape(row)
        return _lookup(position, 0, self._entries, self._kind)


def _holds_fractions(values: Any) -> bool:
    return constant_kind(np.asarray(values) if isinstance(values, np.ndarray) else values).is_real


def _holds_booleans(values: Any) -> bool:
    return bool(np.asarray(values if isinstance(values, np.ndarray | list | tuple) else 0).dtype == bool)


def apply(function: Callable[[int], Any], x: Any) -> Any:
    """`function` of each element of `x`. Tracing calls it once on every integer in the proven range of `x`."""
    if find_recording(x) is None:
        points = integers(x, "the argument")
        return _plain(_tabulate(function, points.ravel().tolist(), "")[0].reshape(points.shape))
    return _apply(function, x)


@remembering
def _apply(function: Callable[[int], Any], x: Any) -> Tracer:
    recording = find_recording(x)
    assert recording is not None
    x = lift(recording, x)
    proven = recording.proven_range(x.node)
    try:
        return _tabulated(function, x, *proven)
    except InputError:  # A large computation is expanded only to avoid a refusal.
        if recording.refusal or (closer := hull(recording.ranges.tighten(x.node, thorough=True))) == proven:
            raise
    return _tabulated(function, x, *closer)


def _tabulated(function: Callable[[int], Any], x: Tracer, low: int, high: int) -> Tracer:
    spans = f"The argument spans {describe_range(low, high)}."
    if high - low >= 2**MAX_TABLE_BITS:
        raise InputError(f"this lookup is too wide\n{spans}\n{describe_table(high - low + 1)}")
    advice = f"\n{spans} The function must give a number on all of it."
    chunks = [
        _tabulate(function, range(start, min(start + _CHUNK, high + 1)), advice)
        for start in range(low, high + 1, _CHUNK)
    ]
    values, kinds = zip(*chunks, strict=True)
    kind = next(each for each in (REAL, INTEGER, COUNT) if each in kinds)
    return _lookup(x, low, (Floats if kind == REAL else Array)(np.concatenate(values)), kind)


def _tabulate(function: Callable[[int], Any], points: range | list[int], advice: str) -> tuple[Values, Kind]:
    results: list[Any] = []
    try:
        results.extend(map(function, points))
    except Exception as error:
        # The results before the failure are kept, so their count says where it was.
        raise InputError(f"the function fails at {points[len(results)]}: {error!r}{advice}") from error
    if len(results) < len(points):
        raise InputError(f"the function fails at {points[len(results)]}: StopIteration(){advice}")
    if (types := set(map(type, results))) - {int}:
        for point, result in zip(points, results, strict=True):
            if isinstance(result, Tracer):
                raise InputError("the function reads a traced value, and may depend only on its argument")
            if exact_integer(result) is None and not (isinstance(result, float | np.floating) and np.isfinite(result)):
                raise InputError(f"the function gives {reprlib.repr(result)} at {point}, not a finite number{advice}")
        if any(exact_integer(result) is None for result in results):
            return floats(results, "the result"), REAL
    return integers(results, "the result"), COUNT if types <= {bool, np.bool_} else INTEGER


def _lookup(index: Tracer, start: int, entries: Array | Floats, kind: Kind) -> Tracer:
    recording = index.recording
    if isinstance(entries, Floats):
        return holding(recording, recording.add_real("lookup", [index.node], value=entries, start=start), kind)
    # The range is proven here, so the stored graph does not depend on a later compiler proving it again.
    table = recording.add_table(Table(start=start, values=entries))
    return record(recording, "lookup", index, kind=kind, table=table, outside="clamp")


def _plain(values: Values) -> Any:
    values = np.asarray(values)
    return present("single", {"out": values if values.dtype == np.float64 else values.astype(object)})
