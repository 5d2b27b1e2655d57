"""Slices with traced ends. One of a constant length is a window of indices, and any other is a mask."""

import operator
from typing import Any

import numpy as np

from lathe.compiler.frontends.python.dtypes import INTEGER
from lathe.compiler.frontends.python.tracer import Tracer, find_recording, lift
from lathe.errors import InputError


def window(x: Tracer, axis: int, part: slice) -> Tracer | None:
    """The indices that the slice reads, if their number is constant and they provably lie inside the axis."""
    proven, length = x.recording.proven_range, x.shape[axis]
    start, stop, step = _ends(x, axis, part)
    least, most = proven((stop - start).node)
    if least != most or least < 1 or proven(start.node)[0] < 0 or proven(stop.node)[1] > length:
        return None
    return lift(x.recording, start + np.arange(0, least, step))


def covered(x: Tracer, axis: int, part: slice) -> Tracer:
    """The mask of the slice."""
    proven, length = x.recording.proven_range, x.shape[axis]
    *ends, step = _ends(x, axis, part)
    first, last = (
        end if proven(end.node)[0] >= 0 else np.where(end < 0, np.maximum(end + length, 0), end) for end in ends
    )
    places = np.arange(length)
    mask = (places >= first) & (places < last)
    return lift(x.recording, mask if step == 1 else mask & ((places - first) % step == 0))


def _ends(x: Tracer, axis: int, part: slice) -> tuple[Any, Any, int]:
    if find_recording(part.step) or (step := 1 if part.step is None else operator.index(part.step)) < 1:
        raise InputError("a slice with traced ends needs a constant step above 0\nIndex by i + step * np.arange(k).")
    given = 0 if part.start is None else part.start, x.shape[axis] if part.stop is None else part.stop
    start, stop = (lift(x.recording, each).converted(INTEGER) for each in given)
    if start.ndim or stop.ndim:
        raise InputError("the ends of a slice must be single integers")
    return start, stop, step
