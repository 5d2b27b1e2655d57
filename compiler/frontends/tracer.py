"""The stand-in for a value while a function is traced. It acts as a NumPy array, and records what is done to it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lathe.compiler.frontends.indexing import MOST_CANDIDATES, choices, origins, spreads
from lathe.compiler.frontends.locations import current_location
from lathe.compiler.frontends.recording import Recording
from lathe.compiler.graph import Array
from lathe.compiler.graph.arithmetic import check_count
from lathe.compiler.graph.arrays import Values, integers
from lathe.compiler.graph.limits import Shape, check_bits
from lathe.optimizer.errors import InputError

NOT_A_NUMBER = (
    "a value that depends on the inputs is used as a Python number\n"
    "Use lathe.table(values)[x] to index a list or an array, and lathe.apply(f, x) for other functions."
)

HANDLERS: dict[object, Callable[..., Any]] = {}
"""What stands for each NumPy function and ufunc. A handler takes the recording, then NumPy's arguments."""


_INSTEAD: dict[str | None, str] = {
    "mean": "Traced values are integers: write x.sum() // x.size.",
    "std": "Traced values are integers: x.size * (x * x).sum() - x.sum() ** 2 is the variance times x.size ** 2.",
    "bit_count": "Write lathe.apply(int.bit_count, x).",
    "bit_length": "Write lathe.apply(int.bit_length, x).",
}
_INSTEAD["var"] = _INSTEAD["std"]


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **options: function(self, *args, **options)


class Tracer(NDArrayOperatorsMixin):
    """`boolean` marks the result of a comparison, on which NumPy's `~` and Python's disagree."""

    def __init__(self, recording: Recording, name: str, boolean: bool = False) -> None:
        self.recording, self.boolean = recording, boolean
        self.shape: Shape = recording.shapes[name]
        self._name = name
        # A view follows writes to its base, as in NumPy. `_seen` is the base's node when `_name` was gathered.
        self._base: Tracer | None = None
        self._seen = ""

    @property
    def name(self) -> str:
        """The input or node that holds its present value."""
        if self._base is not None and self._base.name != self._seen:
            self._seen = self._base.name
            self._name = self.recording.add("gather", [self._seen], indices=Array(self._positions))
        return self._name

    @cached_property
    def _positions(self) -> Values:
        """Where each element lies in the base, or in itself if it is not a view."""
        return np.arange(self.size).reshape(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def dtype(self) -> np.dtype[np.object_]:
        return np.dtype(object)

    @property
    def T(self) -> "Tracer":
        return self.transpose()

    def restate(self, equal: "Tracer") -> None:
        """Stands from now on for another node that has the same values."""
        self._name = equal.name

    def rearranged(self, move: Callable[[Values], Any]) -> "Tracer":
        """The result of a NumPy function that only moves elements, found by running it on their positions."""
        base = self if self._base is None else self._base
        positions = np.asarray(move(self._positions))
        result = Tracer(
            self.recording, self.recording.add("gather", [base.name], indices=Array(positions)), self.boolean
        )
        if positions.ndim and np.may_share_memory(positions, base._positions):
            result._base, result._seen, result._positions = base, base.name, positions
        return result

    def __getitem__(self, key: Any) -> "Tracer":
        if find_recording(key) is None:
            return self.rearranged(lambda positions: positions[key])
        keys = key if isinstance(key, tuple) else (key,)
        traced = {place: lift(self.recording, part) for place, part in enumerate(keys) if find_recording(part)}
        if any(index.boolean and index.ndim for index in traced.values()):
            raise InputError("a traced mask would make the shape depend on the inputs\nUse np.where(mask, x, 0).")
        if len(keys) == 1:
            return record(self.recording, "index", self, traced[0], boolean=self.boolean)
        shapes = {place: index.shape for place, index in traced.items()}
        first, axes = origins(self._positions, keys, shapes)
        chosen = (
            record(self.recording, "gather", index, indices=Array(spread))
            for index, spread in zip(traced.values(), spreads(self.shape, keys, shapes), strict=True)
        )
        base = self if self._base is None else self._base
        is_table = base.name in self.recording.inputs and self.recording.inputs[base.name].secret
        if is_table and first.size * prod(self.shape[axis] for axis in axes.values()) > MOST_CANDIDATES:
            position: Any = first
            for index, axis in zip(chosen, axes.values(), strict=True):
                stride = self._positions.strides[axis] // self._positions.itemsize
                position = inside(index, self.shape[axis]) * stride + position
            return record(
                self.recording, "index", record(self.recording, "reshape", base, shape=(base.size,)), position
            )
        result = record(self.recording, "gather", self, indices=Array(choices(self.shape, keys, shapes)))
        for index in chosen:
            result = record(self.recording, "choose", result, index, boolean=self.boolean)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        if find_recording(key) is not None:
            raise InputError("cannot assign at a traced index or mask\nUse np.where(mask, new, old).")
        base = self if self._base is None else self._base
        new = lift(self.recording, value)
        sources = np.arange(base.size)
        targets = self._positions[key]
        sources[targets] = base.size + np.arange(new.size).reshape(new.shape)
        base._name = self.recording.add("gather", [base.name, new.name], indices=Array(sources.reshape(base.shape)))
        base.boolean &= new.boolean

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single integer has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tracer"]:
        return (self[index] for index in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **options: Any) -> Any:
        out, *_ = options.pop("out", (None,))
        if method == "outer":
            left, right = (lift(self.recording, argument) for argument in args)
            args, method = (left[(..., *[None] * right.ndim)], right), "__call__"
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        result = _dispatch(self.recording, function, f"{ufunc.__name__}.{method}", args, options)
        if out is None or (isinstance(out, Tracer) and not out.shape):
            return result
        if not isinstance(out, Tracer):
            raise InputError("cannot store traced values in a NumPy array\nWrite a = a + x rather than a += x.")
        out[...] = result
        return out

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        return _dispatch(self.recording, function, function.__name__, args, options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Values:
        """An array of scalar tracers, which lets `np.array([a, b])` work."""
        if dtype is not None and np.dtype(dtype).kind != "O":
            raise InputError(
                f"a traced value cannot become {np.dtype(dtype)}\n"
                "Join traced values with np.stack, and index constants with lathe.table(values)[x]."
            )
        elements = self.flatten() if self.shape else [self]
        return np.fromiter(elements, dtype=object, count=self.size).reshape(self.shape)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "cannot branch on a value that depends on the inputs\n"
            "Use np.where for `if`; & and | for `and` and `or`; "
            "np.minimum, np.maximum and np.sort for min(), max() and sorted()."
        )

    def __index__(self) -> NoReturn:
        self.recording.used_as_number = current_location()
        raise InputError(NOT_A_NUMBER)

    __int__ = __float__ = __index__

    def __hash__(self) -> NoReturn:
        raise InputError("a value that depends on the inputs cannot be a key\nUse lathe.apply(mapping.get, x).")

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        return np.power(self, exponent) if modulus is None else _modular_power(self, exponent, modulus)

    def __rpow__(self, base: Any, modulus: Any = None) -> Any:
        return pow(lift(self.recording, base), self, modulus)

    def __repr__(self) -> str:
        return f"<traced value of shape {self.shape}>"

    def reshape(self, *shape: Any, order: Any = "C") -> "Tracer":
        return self.rearranged(lambda positions: positions.reshape(*shape, order=order))

    def transpose(self, *axes: Any) -> "Tracer":
        return self.rearranged(lambda positions: positions.transpose(*axes))

    def flatten(self, order: Any = "C") -> "Tracer":
        return self.rearranged(lambda positions: positions.flatten(order))

    def copy(self) -> "Tracer":
        return Tracer(self.recording, self.name, self.boolean)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "Tracer":
        return self.copy()

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.shape else self

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis, kind)

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype) == np.bool_:
            return self != 0
        if np.dtype(dtype) not in (np.int64, object):
            raise InputError(f"traced integers have no fixed width, so cannot become {np.dtype(dtype)}\nWrap with %.")
        return Tracer(self.recording, self.name)

    all, any, clip, dot = _method(np.all), _method(np.any), _method(np.clip), _method(np.dot)
    max, min, prod, sum = _method(np.max), _method(np.min), _method(np.prod), _method(np.sum)
    ravel, repeat, squeeze = _method(np.ravel), _method(np.repeat), _method(np.squeeze)
    diagonal, swapaxes, take = _method(np.diagonal), _method(np.swapaxes), _method(np.take)
    argmax, argmin, cumprod, cumsum = _method(np.argmax), _method(np.argmin), _method(np.cumprod), _method(np.cumsum)


def inside(index: Tracer, length: int) -> Any:
    """An index into a table, from 0. A negative one counts from the end."""
    low, high = index.recording.proven_range(index.name)
    if low < -length or high >= length:
        raise InputError(
            f"the index can fall outside the table\nIt spans {low}..{high}, and the table has {length} entries."
        )
    return index % length if low < 0 else index


def _modular_power(base: Tracer, exponent: Any, modulus: Any) -> Any:
    """Reduces after every product, so that the exponent may be large."""
    exponent = lift(base.recording, exponent)
    low, high = base.recording.proven_range(exponent.name)
    check_count(low, "exponent")
    result, square = base ** (exponent & 1) % modulus, base % modulus
    for place in range(1, high.bit_length()):
        square = square * square % modulus
        result = result * np.where((exponent >> place) & 1, square, 1) % modulus
    return result


def instead_of(name: str | None) -> str:
    return _INSTEAD.get(name, "lathe.apply(f, x) takes any function of one integer.")


def _dispatch(recording: Recording, function: object, name: str, args: Any, options: Any) -> Any:
    if function not in HANDLERS:
        raise InputError(
            f"np.{name.removesuffix('.__call__')} is not supported on traced values\n"
            + instead_of(name.removesuffix(".__call__"))
        )
    return HANDLERS[function](recording, *args, **options)


def find_recording(value: object) -> Recording | None:
    """The recording of the first traced value in a value, a nested list or an array of objects."""
    if isinstance(value, Tracer):
        return value.recording
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.flat)
    if isinstance(value, list | tuple):
        return next(filter(None, map(find_recording, value)), None)
    return None


def lift(recording: Recording, value: Any) -> Tracer:
    """A tracer for a traced value, a constant, or a nested list or array of both."""
    if isinstance(value, Tracer):
        if value.recording is not recording:
            raise InputError("this value was traced in another function\nPass it as an input.")
        return value
    if find_recording(value) is None:
        return Tracer(recording, recording.add("constant", value=Array(value, "a constant")))
    if isinstance(value, np.ndarray):
        return lift(recording, value.tolist())
    return joined(recording, value, np.stack)


def joined(recording: Recording, values: Sequence[Any], join: Callable[[list[Values]], Any]) -> Tracer:
    """The result of a NumPy function that only moves the elements of several arrays."""
    parts = [lift(recording, value) for value in values]
    starts = np.cumsum([0, *(part.size for part in parts)])
    positions = [start + np.arange(part.size).reshape(part.shape) for start, part in zip(starts, parts, strict=False)]
    name = recording.add("gather", [part.name for part in parts], indices=Array(join(positions)))
    return Tracer(recording, name, all(part.boolean for part in parts))


def record(recording: Recording, op: str, *operands: Any, boolean: bool = False, **fields: Any) -> Tracer:
    """Records one operation. Constant scalars become literal arguments."""
    return Tracer(recording, recording.add(op, [_argument(recording, each) for each in operands], **fields), boolean)


def _argument(recording: Recording, operand: Any) -> str | int:
    if type(operand) is int:
        check_bits(operand.bit_length())
        return operand
    if isinstance(operand, Tracer) or not np.isscalar(operand):
        return lift(recording, operand).name
    return int(integers(operand, "a constant").item())
