"""Indexing by a traced mask. The shape of `x[mask]` is secret, so it keeps every element beside the mask."""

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


class Selection(StandIn):
    """`x[mask]`, which can be reduced, computed on element by element, and stored under the same mask."""

    def __init__(self, values: Tracer, mask: Tracer) -> None:
        self.recording, self._values, self._mask = values.recording, values[...].copy(), mask.copy()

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
        operands = [_unselected(each, self._mask, self._values.ndim) for each in (*args, *out)]
        result = ufunc(*operands)
        return out[0] if out else Selection(result, self._mask)

    @remembering
    def __array_function__(self, function: Handler, types: Any, args: Any, options: Any) -> Any:
        if function not in _NEUTRAL or len(args) != 1 or options:
            raise InputError(SECRET_SHAPE)
        return function(np.where(_spread(self._mask, 0, self._values.ndim), self._values, _NEUTRAL[function]))

    sum, prod, any, all = method(np.sum), method(np.prod), method(np.any), method(np.all)
    __len__ = __iter__ = __getitem__ = __setitem__ = __array__ = refusing(SECRET_SHAPE)


def select(x: Tracer, mask: Tracer) -> Selection:
    _check_fits(x, mask, 0)
    return Selection(x, mask)


def assign(x: TracedArray, keys: tuple[Any, ...], place: int, axis: int, value: Any) -> None:
    """`x[keys] = value`, where `keys[place]` is a traced mask that starts at that axis."""
    mask, others = lift(x.recording, keys[place]), (*keys[:place], *keys[place + 1 :])
    _check_fits(x, mask, axis)
    is_basic = all(each is None or each is ... or type(each) in (slice, int) for each in others)
    if not is_basic or (others and (type(value) is Selection or lift(x.recording, value).ndim)):
        raise InputError("beside a traced mask, only slices and integers can index, and only a scalar can be stored")
    key = (*keys[:place], *[slice(None)] * mask.ndim, *keys[place + 1 :])
    chosen = np.broadcast_to(_spread(mask, axis, x.ndim), x.shape)[key] if others else _spread(mask, 0, x.ndim)
    key = key if others else ...  # type: ignore[assignment]
    x[key] = np.where(chosen, x.storable(_unselected(value, mask, x.ndim)), x[key])


def _check_fits(x: Tracer, mask: Tracer, axis: int) -> None:
    if x.shape[axis : axis + mask.ndim] != mask.shape:
        raise InputError(f"a mask of shape {mask.shape} does not fit axis {axis} of an array of shape {x.shape}")


def _spread(mask: Tracer, axis: int, dimensions: int) -> Any:
    return mask[(..., *[None] * (dimensions - axis - mask.ndim))] if dimensions > axis + mask.ndim else mask


def _unselected(value: Any, mask: Tracer, dimensions: int) -> Any:
    """An operand of a selection, as one of the whole array: another under the same mask, or the same for each row."""
    if type(value) is Selection:
        if lift(mask.recording, value._mask).node != mask.node or value._values.ndim != dimensions:
            raise InputError("selections by two masks may differ in length\nName one mask, and use it for both.")
        return value._values
    if (lift(mask.recording, value).ndim if find_recording(value) else np.ndim(value)) > dimensions - mask.ndim:
        raise InputError(SECRET_SHAPE)
    return value
