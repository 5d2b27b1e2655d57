"""The stand-in for a value while a function is traced. It acts as a NumPy value, and records what is done to it."""

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.frontends.python.advice import NOT_STORABLE, instead_of
from lathe.compiler.frontends.python.dtypes import (
    BOOLEAN,
    COUNT,
    INTEGER,
    REAL,
    WHOLE,
    Kind,
    constant_kind,
    count_as_mask,
    kind_of,
    promoted,
)
from lathe.compiler.frontends.python.memory import NO_BYTES, Anchor, Memory, Order, check_addressed, numbered, order_of
from lathe.compiler.frontends.python.recording import NOT_AN_INTEGER, Recording
from lathe.compiler.frontends.python.refusals import ConstantIndexError, StandIn, not_plain, remembering
from lathe.compiler.graph import Array
from lathe.compiler.graph.arrays import Values, integers
from lathe.compiler.graph.floats import Floats
from lathe.compiler.graph.limits import Shape, check_bits, check_shape
from lathe.errors import InputError

Handler = Callable[..., Any]

HANDLERS: dict[object, Handler] = {}
"""What stands for each NumPy function and ufunc. A handler takes the recording, then NumPy's arguments."""


def method(function: Handler) -> Handler:
    return remembering(lambda self, *args, **options: function(self, *args, **options))


class Tracer(StandIn):
    """A traced NumPy value, and the base of `TracedScalar` and `TracedArray`."""

    def __init__(self, memory: Memory, layout: Values | None = None) -> None:
        """Without a layout, it owns the memory. `_name` is a view's node, as of the version `_seen` of that memory."""
        vars(self).update(recording=memory.recording, _memory=memory, _layout=layout, _name="", _seen=-1)

    _memory: Memory
    _layout: Values | None
    _name: str
    _seen: int

    @property
    def node(self) -> str:
        """The input or node that holds its present value."""
        self._memory.refresh()
        if self._layout is None:
            return self._memory.whole()
        if self._seen != self._memory.version:
            self._name, self._seen = self._memory.read(self._layout), self._memory.version
        return self._name

    @property
    def kind(self) -> Kind:
        return self._memory.kind

    @property
    def layout(self) -> Any:
        """The address of each element, in an array that lies in memory as this one would."""
        return np.int64(0)

    @property
    def in_c_order(self) -> bool:
        return self._memory.order is None if self._layout is None else self._layout.flags.c_contiguous

    @property
    def shape(self) -> Shape:
        return self._memory.shape if self._layout is None else self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    @remembering
    def dtype(self) -> np.dtype[Any]:
        if self.kind == COUNT:
            raise count_as_mask("its dtype")
        if self.kind == WHOLE:
            raise InputError("this value is an integer here, and a float or an object in NumPy\nAdd .astype(int).")
        return self.kind.dtype

    @property
    def T(self) -> "Tracer":
        return self.transpose()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The NumPy type that it stands for, so that `isinstance` and `np.isscalar` answer as they do for that."""
        return np.ndarray if type(self) is TracedArray else self.kind.dtype.type

    def _stands_for(self) -> tuple[type, ...]:
        return (np.ndarray,) if type(self) is TracedArray else (np.int64, int)

    def _describe(self) -> str:
        return f"traced value of shape {self.shape}"

    @property
    def secret_input(self) -> str | None:
        """The name of the secret input whose positions are this array's addresses, or None."""
        name = self._memory.whole()
        declared = self.recording.inputs.get(name)
        return name if declared and declared.secret and self._memory.order is None else None

    def pinned(self, read: Callable[[], "Tracer"], write: Callable[["Tracer"], None], like: Values) -> Any:
        """Returns a view of this array at a secret place, with the strides of `like`. `read` and `write` reach its
        elements.
        """
        recording, order = self.recording, order_of(like)
        has_gaps = order is not None and not like.flags.f_contiguous

        def held() -> str:
            values = read()
            return (joined(recording, [values, values], partial(np.stack, axis=-1)) if has_gaps else values).node

        def store(name: str) -> None:
            values = holding(recording, name, memory.kind, is_array=True)
            write(values[..., 0] if has_gaps else values)

        order = (*(order or ()), like.ndim) if has_gaps else order
        memory = Memory(recording, held(), self.kind, order, Anchor(self._memory, held, store))
        return TracedArray(memory)[..., 0] if has_gaps else TracedArray(memory)

    def restate(self, equal: str) -> None:
        """Makes it stand from now on for another node that has the same values."""
        if self._layout is None:
            self._memory.restate(equal)
        else:
            self._name, self._seen = equal, self._memory.version

    def rearranged(self, move: Callable[[Any], Any]) -> "Tracer":
        """The result of a NumPy function that only moves elements, found by running it on their addresses."""
        check_addressed(self.size)
        addresses = move(self.layout)
        if self._is_reshaped_copy(addresses):
            name = self.recording.add("reshape", [self.node], shape=addresses.shape, kind=self.kind.in_graph)
            return holding(self.recording, name, self.kind, order_of(addresses), is_array=True)
        return self.view_or_copy(addresses)

    def _is_reshaped_copy(self, addresses: Any) -> bool:
        if not addresses.ndim or addresses.size != self.size or np.may_share_memory(addresses, self._memory.layout):
            return False
        return bool(np.array_equal(addresses.reshape(self.shape), self.layout))

    def view_or_copy(self, addresses: Any) -> "Tracer":
        """The view or the copy that holds those addresses of its memory."""
        memory, is_array = lift(self.recording, self)._memory, isinstance(addresses, np.ndarray)
        if is_array and addresses is self.layout:
            return self
        if is_array and np.may_share_memory(addresses, memory.layout):
            check_shape(addresses.shape)
            return TracedArray(memory, addresses)
        return holding(self.recording, memory.read(addresses), self.kind, order_of(addresses), is_array)

    @remembering
    def __getitem__(self, key: Any) -> Any:
        if find_recording(key) is not None:
            return HANDLERS[operator.getitem](self.recording, self, key)
        return self.view_or_copy(self._addressed(key))

    def _addressed(self, key: Any) -> Any:
        try:
            if any(isinstance(part, np.ndarray | list) for part in (key if isinstance(key, tuple) else (key,))):
                check_addressed(np.empty(self.shape, NO_BYTES)[key].size)
            return self.layout[key]
        except IndexError as error:
            raise ConstantIndexError(*error.args) from None

    @remembering
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **options: Any) -> Any:
        if any(isinstance(each, StandIn) and not isinstance(each, Tracer) for each in args):
            return NotImplemented
        out, *others = options.pop("out", (None,))
        if others:
            raise InputError(f"np.{ufunc.__name__} does not take out= on traced values")
        if method == "outer":
            left, right = (lift(self.recording, argument) for argument in args)
            args, method = (left[(..., *[None] * right.ndim)], right), "__call__"
        target = None if out is None else writable(self.recording, out)
        where = options.pop("where", True) if method == "__call__" and target is not None else True
        if method == "__call__":
            result = dispatch(self.recording, ufunc, ufunc.__name__, args, options)
        else:
            name = f"{ufunc.__name__}.{method}"
            result = dispatch(self.recording, getattr(np.ufunc, method), name, (ufunc, *args), options)
        return result if target is None else target.receive(result, where)

    @remembering
    def __array_function__(self, function: Handler, types: Any, args: Any, options: Any) -> Any:
        return dispatch(self.recording, function, function.__name__, args, options)

    @remembering
    def __array__(self, dtype: Any = None, copy: Any = None) -> Values:
        """Returns an array of scalar tracers, for NumPy functions that are given a list. Objects act as integers do."""
        if dtype is not None and np.dtype(dtype).kind != "O":
            raise not_plain(
                self.recording,
                f"a traced value cannot become a NumPy array of {np.dtype(dtype)}\n"
                "Join traced values with np.array([a, b]), and index constants with lathe.table(values)[x].",
            )
        if self.kind not in (INTEGER, WHOLE):
            raise not_plain(
                self.recording,
                f"NumPy would forget here that these values are {self.kind.dtype}\nJoin them with np.array([a, b]).",
            )
        array = np.empty_like(self.layout, dtype=object)
        for place in np.ndindex(self.shape):
            array[place] = self[place]
        if not copy and type(self) is TracedArray:
            array.flags.writeable, self._memory.exports[id(array)] = False, array
        return array

    @remembering
    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            return HANDLERS["modular power"](self.recording, self, exponent, modulus)
        if type(self) is TracedArray and self.kind == BOOLEAN and type(exponent) is int and exponent == 2:
            return np.square(self)  # NumPy's shortcut, which gives another dtype.
        return np.power(self, exponent)

    def __rpow__(self, base: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            return HANDLERS["modular power"](self.recording, base, self, modulus)
        return np.power(base, self)

    @remembering
    def reshape(self, *shape: Any, **options: Any) -> "Tracer":
        return self.rearranged(lambda layout: layout.reshape(*shape, **options))

    @remembering
    def transpose(self, *axes: Any) -> "Tracer":
        return self.rearranged(lambda layout: layout.transpose(*axes))

    @remembering
    def flatten(self, order: Any = "C") -> "Tracer":
        return self.rearranged(lambda layout: layout.flatten(order))

    @remembering
    def copy(self, order: Any = "C") -> "Tracer":
        return self.converted(self.kind, order)

    def __copy__(self, memo: object = None) -> "Tracer":
        return self.copy("K")

    __deepcopy__ = __copy__

    @remembering
    def astype(self, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True) -> "Tracer":
        self.check_cast(dtype, casting)
        if self.kind.is_real and np.dtype(dtype).kind in "iu":
            return truncated(self).astype(dtype, order)
        if not copy and self.kind.unlike_numpy:
            raise InputError("copy=False is ambiguous here, since NumPy holds this value in another dtype")
        kind = requested(self.recording, dtype)
        kind = REAL if kind == WHOLE and self.kind.is_real else kind
        if not copy and kind == self.kind and self.layout.astype(np.int64, order, copy=False) is self.layout:
            return self
        return self.converted(kind, order)

    def check_cast(self, dtype: Any, casting: Any) -> None:
        if not np.can_cast(self.kind.dtype, dtype, casting):
            raise InputError(
                f"the rule {casting!r} does not cast {self.kind.dtype} to {np.dtype(dtype)}\nCast it with .astype."
            )

    def converted(self, kind: Kind, order: Any = "K") -> "Tracer":
        """Returns a copy of that kind, in that memory order."""
        keeps = self.in_c_order and order in ("K", "C")
        axes = None if keeps else order_of(np.empty_like(self.layout, dtype=bool, order=order))
        return holding(self.recording, cast(self, kind), kind, axes, type(self) is TracedArray)

    def storable(self, value: Any) -> "Tracer":
        """The value, cast as NumPy casts what is stored in this array."""
        new = lift(self.recording, value)
        if new.kind.is_real and self.kind == WHOLE:  # NumPy holds this array in floats.
            self._memory.kind = REAL
        if new.kind.is_real and self.kind.dtype.kind in "iu":
            new = truncated(new)
        if self.kind == COUNT and new.kind.dtype != bool and not spans_a_bit(new):
            raise count_as_mask("storing an integer in it")
        if self.kind.is_narrow and type(value) is int:
            self.kind.dtype.type(value)  # NumPy refuses a Python integer that does not fit.
        return new if new.kind == self.kind else new.converted(self.kind)

    def tolist(self) -> Any:
        """Returns its elements as traced Python numbers. Python's integers have no width, and its Booleans are
        integers.
        """
        if self.shape:
            return [self[index].tolist() for index in range(self.shape[0])]
        return holding(self.recording, self.node, COUNT if self.kind.dtype == bool else WHOLE)

    all, any, clip, dot = method(np.all), method(np.any), method(np.clip), method(np.dot)
    max, min, prod, sum = method(np.max), method(np.min), method(np.prod), method(np.sum)
    ravel, repeat, squeeze = method(np.ravel), method(np.repeat), method(np.squeeze)
    diagonal, swapaxes, take = method(np.diagonal), method(np.swapaxes), method(np.take)
    argmax, argmin, cumprod, cumsum = method(np.argmax), method(np.argmin), method(np.cumprod), method(np.cumsum)
    mean, std, var, round = method(np.mean), method(np.std), method(np.var), method(np.round)

    argsort, argpartition, searchsorted = method(np.argsort), method(np.argpartition), method(np.searchsorted)
    trace = method(np.trace)

    @remembering
    def choose(self, choices: Any, *, mode: Any = "raise") -> Any:
        return np.choose(self, choices, mode=mode)

    @remembering
    def item(self, *place: Any) -> Any:
        if not place and self.size != 1:
            raise InputError(f"item() takes an array of one element, and this has {self.size}")
        return (self[place] if len(place) > 1 else self.ravel()[place[0] if place else 0]).tolist()

    @remembering
    def __round__(self, digits: int | None = None) -> Any:
        if self.shape or (digits is not None and self.kind.is_real):
            raise InputError("Python's round takes one traced number, and digits only for an integer\nUse np.round.")
        return np.rint(self).tolist() if digits is None else np.round(self, digits)


class TracedScalar(Tracer):
    """A traced NumPy scalar. It never changes, and has no views."""

    __iter__ = None  # Python would otherwise iterate by indexing.

    def __getattribute__(self, name: str) -> Any:
        if name == "__iter__":
            raise AttributeError(name)
        return object.__getattribute__(self, name)

    @remembering
    def __mul__(self, other: Any) -> Any:
        if isinstance(other, list | tuple):
            raise InputError("a list times an integer repeats the list\nMake the list an array, with np.array.")
        return np.multiply(self, other)

    __rmul__ = __mul__

    @remembering
    def bit_count(self) -> Any:
        return HANDLERS[int.bit_count](self.recording, self)

    @remembering
    def bit_length(self) -> Any:
        return HANDLERS[int.bit_length](self.recording, self)

    def __floor__(self) -> Any:
        return np.floor(self).tolist()

    def __ceil__(self) -> Any:
        return np.ceil(self).tolist()

    def __trunc__(self) -> Any:
        return np.trunc(self).tolist()

    def _rebind(self, other: Any) -> Any:
        """Declines an in-place operator, so that Python reads `a += b` as `a = a + b`."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _rebind
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _rebind


class TracedArray(Tracer):
    """An array of any number of dimensions, which may be a view of another."""

    @property
    def layout(self) -> Values:
        return self._memory.layout if self._layout is None else self._layout

    @remembering
    def __setitem__(self, key: Any, value: Any) -> None:
        if self._layout is not None and not self._layout.flags.writeable:
            raise InputError("this view is read-only, as it is in NumPy\nWrite to a copy of it.")
        if find_recording(key) is not None:
            return HANDLERS[operator.setitem](self.recording, self, key, value)  # type: ignore[no-any-return]
        new = self.storable(value)
        if key is ... and self._layout is None and new.shape == self.shape:
            return self._memory.overwrite(new.node)
        addresses = self._addressed(key)
        positions = np.empty(addresses.shape, np.intp)
        positions[...] = numbered(new.shape)
        return self._memory.write(addresses, new.node, positions)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "shape":
            self._reshape_in_place(value)
        else:
            super().__setattr__(name, value)

    @remembering
    def _reshape_in_place(self, shape: Any) -> None:
        layout = self.layout.reshape(shape)
        if not np.may_share_memory(layout, self.layout):
            raise InputError("this array cannot take that shape without a copy\nWrite x = x.reshape(shape).")
        self._layout, self._seen = layout, -1

    def receive(self, result: Tracer, where: Any = True) -> "TracedArray":
        """Stores the result of a ufunc, as `out=` and the in-place operators do."""
        if self.kind == COUNT and result.kind.dtype != bool:
            self._memory.kind = INTEGER  # NumPy refuses this, so only the reading as integers is left.
        if self.kind != WHOLE and not np.can_cast(result.kind.dtype, self.kind.dtype, "same_kind"):
            raise InputError(
                f"cannot store {result.kind.dtype} in an array of {self.kind.dtype}\nWrite a = a + x, not a += x."
            )
        if np.broadcast_shapes(result.shape, self.shape) != self.shape:
            raise InputError(f"cannot store a result of shape {result.shape} in an array of shape {self.shape}")
        self[...] = result if where is True else np.where(where, self.storable(result), self)
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tracer]:
        return (self[index] for index in range(len(self)))

    @remembering
    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, operator.index(axis), kind)

    @remembering
    def partition(self, kth: Any, axis: int = -1) -> None:
        self[...] = np.partition(self, kth, operator.index(axis))

    @remembering
    def fill(self, value: Any) -> None:
        self[...] = lift(self.recording, value).reshape(()) if type(value) is not int else value

    put = method(np.put)


# Python's own messages name these types, as in "'traced scalar' object is not iterable".
TracedScalar.__name__, TracedArray.__name__ = "traced scalar", "traced array"


def dispatch(recording: Recording, function: Any, name: str, args: Any, options: Any) -> Any:
    """Calls the handler of a NumPy function. An argument that the handler does not name is refused."""
    options = {key: value for key, value in options.items() if value is not None or key not in ("out", "dtype")}
    is_ufunc = isinstance(function, np.ufunc)
    if is_ufunc and options.keys() & {"dtype", "casting"}:
        function, args = "typed ufunc", (function, *args)
    if function not in HANDLERS:
        is_elementwise = is_ufunc and not function.signature
        is_plain = is_elementwise and function.nout == 1 and not options
        if is_plain and (result := HANDLERS["any ufunc"](recording, function, *args)) is not None:
            return result
        raise InputError(f"np.{name} is not supported on traced values\n{instead_of(name, is_elementwise)}")
    try:
        return HANDLERS[function](recording, *args, **options)
    except TypeError:
        signature = inspect.signature(HANDLERS[function])
        try:
            signature.bind(recording, *args, **options)
        except TypeError:
            if not args and (first := next(iter(inspect.signature(function).parameters))) in options:
                return dispatch(recording, function, name, [options.pop(first)], options)
            unknown = [f"{key}=" for key in options if key not in signature.parameters]
            raise InputError(
                f"np.{name} does not take {' or '.join(unknown) or 'these arguments'} on traced values\n"
                + ("Assign its result: out[...] = result." if "out=" in unknown else _NAME_THEM)
            ) from None
        raise


_NAME_THEM = "Give its arrays by position and its options by name, and leave out those that you can."


def writable(recording: Recording, target: Any) -> TracedArray:
    """Returns the traced array that a function is to write to. If it is NumPy's, this raises, and asks the next trace
    for a traced one there.
    """
    if type(target) is np.ndarray:
        recording.allocations.want_written(target)
        raise InputError(NOT_STORABLE)
    if not isinstance(array := lift(recording, target), TracedArray) or array is not target:
        raise InputError("cannot store values in a scalar or a list\nAssign the result to a name.")
    return array


def find_recording(value: object) -> Recording | None:
    """The recording of the first traced value in a value, a nested list or an array of objects."""
    if isinstance(value, StandIn):
        return value.recording
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.flat)
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, list | tuple):
        return next(filter(None, map(find_recording, value)), None)
    return None


def holding(recording: Recording, name: str, kind: Kind, order: Order = None, is_array: bool = False) -> Tracer:
    """Returns a new tracer for a node, in memory of its own."""
    memory = Memory(recording, name, kind, order)
    return TracedArray(memory) if is_array or memory.shape else TracedScalar(memory)


def lift(recording: Recording, value: Any) -> Tracer:
    """A tracer for a traced value, a constant, or a nested list or array of both."""
    if isinstance(value, StandIn):
        if value.recording is not recording or recording.ended:
            raise InputError("this value was traced in another function, or an earlier call\nPass it as an input.")
        if not isinstance(value, Tracer):
            raise InputError(SECRET_SHAPE)
        return value
    if find_recording(value) is None:
        kind, is_array = constant_kind(value), isinstance(value, np.ndarray)
        if kind.is_real:
            name = recording.add_real("constant", value=Floats(value, "a constant"))
        else:
            name = recording.add("constant", value=Array(value, "a constant"), kind=kind.in_graph)
        return holding(recording, name, kind, order_of(value) if is_array else None, is_array)
    if isinstance(value, np.ndarray):
        constant_kind(value)
        return lift(recording, value.tolist())
    return joined(recording, value, np.stack).copy()


SECRET_SHAPE = (
    "a traced mask or slice would make the shape depend on the inputs\n"
    "Use np.where(mask, x, 0). x[mask] can be summed, or updated and stored under the same mask. "
    "x[i : i + k] has a constant shape if it provably lies inside x."
)


def joined(recording: Recording, values: Sequence[Any], join: Handler, kind: Kind | None = None) -> Tracer:
    """The result of a NumPy function that only moves the elements of several arrays, which it casts to one kind."""
    parts = [lift(recording, value) for value in values]
    kind = kind or promoted([part.kind for part in parts])
    starts = np.cumsum([0, *(part.size for part in parts)])
    check_addressed(int(starts[-1]))
    positions = join([start + numbered(part.shape) for start, part in zip(starts, parts, strict=False)])
    in_c_order = all(part.in_c_order for part in parts)
    order = order_of(positions if in_c_order else join([part.layout for part in parts]))
    name = recording.add("gather", [cast(part, kind) for part in parts], indices=Array(positions), kind=kind.in_graph)
    return holding(recording, name, kind, order, is_array=True)


def record(recording: Recording, op: str, *operands: Any, kind: Kind = INTEGER, **fields: Any) -> Tracer:
    """Records one operation. Constant scalars become literal arguments."""
    arguments = [argument(recording, each) for each in operands]
    return holding(recording, recording.add(op, arguments, kind=kind.in_graph, **fields), kind)


def argument(recording: Recording, operand: Any) -> str | int:
    if type(operand) is int:
        check_bits(operand.bit_length())
        return operand
    if isinstance(operand, StandIn) or not np.isscalar(operand):
        return lift(recording, operand).node
    return int(integers(operand, "a constant").item())


def requested(recording: Recording, dtype: Any) -> Kind:
    """Returns the kind for a dtype that the program names, and notes that values may therefore wrap in it."""
    kind = kind_of(dtype)
    recording.named_dtypes.add(kind.dtype)
    return kind


def cast(x: Tracer, kind: Kind) -> str:
    """Returns a node for `x` as that kind. A cast to a Boolean tests whether it is not 0, and one to a narrow integer
    wraps.
    """
    if kind == BOOLEAN and x.kind != BOOLEAN:
        return lift(x.recording, x != 0 if x.kind.is_real else record(x.recording, "ne", x, 0, kind=BOOLEAN)).node
    if x.kind.is_real and not kind.is_real:
        raise InputError(NOT_AN_INTEGER)
    if kind.is_real and kind.dtype.itemsize < x.kind.dtype.itemsize:  # An exact table rounds here, as NumPy does.
        return HANDLERS["narrower float"](x.recording, x, kind.dtype).node  # type: ignore[no-any-return]
    if not kind.is_narrow or (not x.kind.unlike_numpy and np.can_cast(x.kind.dtype, kind.dtype)) or not x.size:
        return x.node
    limits = np.iinfo(kind.dtype)
    low, high = x.recording.proven_range(x.node, (limits.min, limits.max))
    may_grow = x.recording.scope is not None and kind.dtype in x.recording.named_dtypes  # A later step may wrap.
    if limits.min <= low and high <= limits.max and not may_grow:
        return x.node
    if kind.dtype not in x.recording.named_dtypes:
        raise InputError(
            f"NumPy computes this in {kind.dtype}, where it can overflow\n"
            f"It spans {low}..{high}. Give an operand .astype(int), or .astype(np.{kind.dtype}) to have it wrap."
        )
    exact, span = holding(x.recording, x.node, INTEGER), 2**limits.bits
    wrapped: Tracer = (exact - limits.min) % span + limits.min if limits.min else exact % span
    return wrapped.node


def truncated(x: Tracer) -> Tracer:
    """Truncates a real value, as NumPy does to cast it to an integer."""
    return lift(x.recording, np.trunc(x))


def spans_a_bit(x: Tracer) -> bool:
    return not x.size or set(x.recording.proven_range(x.node, (0, 1))) <= {0, 1}
