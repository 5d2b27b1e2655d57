"""`table` of a list or an array, and `apply`: any function of small integers, as a table in the graph."""

import reprlib
from collections.abc import Callable, Sequence, Sized
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.analysis.bounds import hull
from lathe.compiler.frontends.python.conversions import unwrapped
from lathe.compiler.frontends.python.dtypes import COUNT, INTEGER, REAL, Kind, constant_kind
from lathe.compiler.frontends.python.indexing import inside
from lathe.compiler.frontends.python.refusals import refusing, remembering
from lathe.compiler.frontends.python.tracer import Tracer, find_recording, holding, lift, record
from lathe.compiler.graph import Array, Table, present
from lathe.compiler.graph.arrays import Values, exact_integer, integers
from lathe.compiler.graph.floats import Floats, floats
from lathe.compiler.graph.limits import MAX_TABLE_BITS, Shape, check_table_size, describe_range, describe_table
from lathe.errors import InputError

AT_ANY_WIDTH: list[tuple[object, Callable[[Tracer], Any]]] = []
"""The functions that `apply` computes in steps where a table would be too wide, each with those steps."""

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
        """The shape of the table. It first reads the values again, unless they are seen to be unchanged."""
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
        if any(type(each) is slice for each in key):
            raise InputError(
                "a table cannot be indexed by both a slice and a traced value\n"
                "Index it by arrays, as in i + np.arange(k)."
            )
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


def apply(function: Callable[..., Any], x: Any, *others: Any) -> Any:
    """Applies any Python function to encrypted integers, element by element: `lathe.apply(math.gcd, x, y)`.

    The function becomes a LUT. To fill it, Lathe calls the function on every combination of integers in the arguments'
    proven ranges, so those must be narrow. The arguments broadcast together.
    """
    function = unwrapped(function)
    if find_recording([x, others]) is not None:
        return _apply(function, x, *others)
    arrays = np.broadcast_arrays(*(integers(each, "the argument") for each in (x, *others)))
    return _plain(_tabulate(function, [each.ravel().tolist() for each in arrays], "")[0].reshape(arrays[0].shape))


@remembering
def _apply(function: Callable[..., Any], *arguments: Any) -> Tracer:
    recording = find_recording(arguments)
    assert recording is not None
    operands = [lift(recording, each) if find_recording(each) else each for each in arguments]
    names = [each.node for each in operands if isinstance(each, Tracer)]
    proven = dict(zip(names, map(recording.proven_range, names), strict=True))
    (low, high), steps = proven[names[0]], next((new for old, new in AT_ANY_WIDTH if old is function), None)
    if steps and len(operands) == 1 and high - low >= 2**MAX_TABLE_BITS:
        return lift(recording, steps(operands[0].converted(INTEGER)))
    try:
        return _tabulated(function, operands, proven)
    except InputError:  # A large computation is expanded only to avoid a refusal.
        if recording.refusal:
            raise
        if (closer := {name: hull(recording.ranges.tighten(name, thorough=True)) for name in names}) == proven:
            raise
    return _tabulated(function, operands, closer)


def _tabulated(function: Callable[..., Any], operands: list[Any], ranges: dict[str, tuple[int, int]]) -> Tracer:
    """Records the function as one table, indexed by the positions of the operands among their
    values, packed together.
    """
    spans = " and ".join(describe_range(*ranges[each.node]) for each in operands if isinstance(each, Tracer))
    spans = f"The argument spans {spans}." if len(operands) == 1 else f"The traced arguments span {spans}."
    axes = [_axis(each, ranges) for each in operands]
    if (size := prod(axis.length for axis in axes)) > 2**MAX_TABLE_BITS:
        raise InputError(f"this lookup is too wide\n{spans}\n{describe_table(size)}")
    advice, lengths = f"\n{spans} The function must give a number on all of it.", [axis.length for axis in axes]
    chunks = []
    for start in range(0, size, _CHUNK):
        stop = min(start + _CHUNK, size)
        if len(axes) == 1:
            columns = [axes[0].values[start:stop]]
        else:
            places = np.unravel_index(np.arange(start, stop), lengths)
            columns = [[axis.values[at] for at in own.tolist()] for axis, own in zip(axes, places, strict=True)]
        chunks.append(_tabulate(function, columns, advice))
    values, kinds = zip(*chunks, strict=True)
    kind = next(each for each in (REAL, INTEGER, COUNT) if each in kinds)
    entries = (Floats if kind == REAL else Array)(np.concatenate(values))
    if len(axes) == 1:
        return _lookup(operands[0], axes[0].values[0], entries, kind)
    index: Any = 0
    for operand, axis in zip(operands, axes, strict=True):
        is_traced = isinstance(operand, Tracer)
        index = index * axis.length + (operand.converted(INTEGER) - axis.values[0] if is_traced else axis.places)
    return _lookup(index, 0, entries, kind)


class _Axis(NamedTuple):
    """The values that an argument of `apply` can take."""

    values: Sequence[int]
    length: int
    places: Any = None
    """Where each element of a constant is among them."""


def _axis(operand: Any, ranges: dict[str, tuple[int, int]]) -> _Axis:
    if isinstance(operand, Tracer):
        low, high = ranges[operand.node]
        return _Axis(range(low, high + 1), high - low + 1)
    distinct, places = np.unique(constant := integers(operand, "the argument"), return_inverse=True)
    return _Axis(distinct.tolist(), len(distinct), places.reshape(constant.shape))


def _tabulate(function: Callable[..., Any], columns: Sequence[Sequence[int]], advice: str) -> tuple[Values, Kind]:
    """Calls the function on each row of the columns, which hold one argument each."""

    def point(row: int) -> str:
        return ", ".join(str(column[row]) for column in columns)

    results: list[Any] = []
    try:
        results.extend(map(function, *columns))
    except Exception as error:
        # The results before the failure are kept, so their count says where it was.
        raise InputError(f"the function fails at {point(len(results))}: {error!r}{advice}") from error
    if len(results) < len(columns[0]):
        raise InputError(f"the function fails at {point(len(results))}: StopIteration(){advice}")
    if (types := set(map(type, results))) - {int}:
        for row, result in enumerate(results):
            if isinstance(result, Tracer):
                raise InputError("the function reads a traced value\nPass it too, as in lathe.apply(f, x, y).")
            if exact_integer(result) is None and not (isinstance(result, float | np.floating) and np.isfinite(result)):
                raise InputError(
                    f"the function gives {reprlib.repr(result)} at {point(row)}, not a finite number{advice}"
                )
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
