"""Indexing by a traced mask. The shape of `x[mask]` is secret, so a selection keeps every element, and the mask."""

from typing import Any

import numpy as np

from lathe.compiler.frontends.python.refusals import StandIn, refusing, remembering
from lathe.compiler.frontends.python.tracer import (
    SECRET_SHAPE,
    Handler,
    TracedArray,
    Tracer,
    find_recording,
    lift,
    method,
)
from lathe.errors import InputError

_NEUTRAL: dict[object, bool] = {np.sum: False, np.any: False, np.count_nonzero: False, np.prod: True, np.all: True}
"""The reductions of a selection, with the element that changes none of them."""
_EXTREMES = (np.min, np.max, np.amin, np.amax)


class Selection(StandIn):
    """`x[mask]`, which can be reduced, computed on element by element, and stored under the same mask."""

    def __init__(self, values: Tracer, mask: Tracer, axis: int, is_view: bool = False) -> None:
        """The mask starts at that axis. A view, as a slice is, follows its array and writes to it."""
        if values.shape[axis : axis + mask.ndim] != mask.shape:
            raise InputError(
                f"a mask of shape {mask.shape} does not fit axis {axis} of an array of shape {values.shape}"
            )
        self.recording, self._mask, self._axis, self._is_view = values.recording, mask.copy(), axis, is_view
        self._values = values[...] if is_view else values[...].copy()
        self._trailing = values.ndim - axis - mask.ndim

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def _stands_for(self) -> tuple[type, ...]:
        return refusing(SECRET_SHAPE)(self)  # type: ignore[no-any-return]

    def _describe(self) -> str:
        return f"selection from a traced value of shape {self._values.shape}"

    @remembering
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **options: Any) -> Any:
        out = options.pop("out", ())
        if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
            raise InputError(SECRET_SHAPE)
        if not all(type(each) is Selection for each in out):
            raise InputError(SECRET_SHAPE)
        operands, outs = [self._unselected(each) for each in args], [self._unselected(each) for each in out]
        if not out:
            return Selection(ufunc(*operands), self._mask, self._axis)
        if out[0]._is_view:
            ufunc(*operands, out=outs[0], where=self._spread())
        else:
            ufunc(*operands, out=outs[0])
        return out[0]

    @remembering
    def __array_function__(self, function: Handler, types: Any, args: Any, options: Any) -> Any:
        if len(args) == 1 and function in _EXTREMES and options.keys() == {"initial"}:
            neutral = self._values.storable(options["initial"])
        elif len(args) == 1 and function in _NEUTRAL and options.keys() <= {"dtype"}:
            neutral = _NEUTRAL[function]
        else:
            advice = "\nIts min or max needs initial=, since the selection may be empty." * (function in _EXTREMES)
            raise InputError(SECRET_SHAPE + advice)
        return function(np.where(self._spread(), self._values, neutral), **options)

    def copy(self) -> "Selection":
        return Selection(self._values, self._mask, self._axis)

    def _spread(self) -> Any:
        """The mask, in a shape that broadcasts to the whole array."""
        return self._mask[(..., *[None] * self._trailing)] if self._trailing else self._mask

    def _unselected(self, value: Any) -> Any:
        """Returns an operand as one for the whole array. It must be another selection under the same mask, or the same
        for each row.
        """
        if type(value) is Selection:
            is_alike = (value._axis, value._trailing) == (self._axis, self._trailing)
            if not is_alike or not self.recording.are_equal(lift(self.recording, value._mask).node, self._mask.node):
                raise InputError("selections by two masks may differ in length\nName one mask, and use it for both.")
            return value._values
        if (lift(self.recording, value).ndim if find_recording(value) else np.ndim(value)) > self._trailing:
            raise InputError(SECRET_SHAPE)
        return value

    sum, prod, any, all = method(np.sum), method(np.prod), method(np.any), method(np.all)
    min, max = method(np.min), method(np.max)
    __len__ = __iter__ = __getitem__ = __setitem__ = __array__ = refusing(SECRET_SHAPE)


Selection.__name__ = "traced selection"


def assign(x: TracedArray, mask: Tracer, axis: int, value: Any) -> None:
    """Stores the value where a mask that starts at that axis holds."""
    target = Selection(x, mask, axis, is_view=True)
    x[...] = np.where(target._spread(), x.storable(target._unselected(value)), x)
