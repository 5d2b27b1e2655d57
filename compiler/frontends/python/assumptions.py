"""`assume`: a range that the user vouches for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lathe.compiler.frontends.python.locations import current_location
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.refusals import refusing, remembering
from lathe.compiler.frontends.python.tracer import find_recording, lift, record
from lathe.compiler.graph.arithmetic import check_assumption
from lathe.compiler.graph.arrays import integers
from lathe.compiler.graph.declaration import Int, check_spread
from lathe.errors import InputError


def assume(x: Any, low: ArrayLike, high: ArrayLike) -> Any:
    """Promises that every element of `x` lies in low..high, both included, and returns `x`.

    Arrays as bounds, which broadcast to `x`, give each element a range of its own.
    Plain calls and the simulator check the promise. An encrypted run cannot, and gives wrong results if it is broken.
    """
    if find_recording([low, high]) is not None or not all(
        hasattr(each, "__index__") or np.ndim(each) for each in (low, high)
    ):
        refusing(f"assume takes two constant integers, or arrays of them, but got low={low!r}, high={high!r}")()
    promised = Int(low, high)
    if (recording := find_recording(x)) is None:
        try:
            values = integers(x, "the argument")
            check_spread([promised.shape], values.shape)
            check_assumption(values, *promised.bounds)
        except InputError as error:
            raise current_location().error(str(error)) from None
        return x
    return _assumed(recording, x, promised)


@remembering
def _assumed(recording: Recording, value: Any, promised: Int) -> Any:
    x = lift(recording, value)
    check_spread([promised.shape], x.shape)
    x.restate(record(recording, "assume", x, kind=x.kind, **promised.ends).node)
    return x
