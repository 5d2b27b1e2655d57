"""`assume`: a range that the user vouches for."""

from operator import index
from typing import Any, SupportsIndex

from lathe.compiler.frontends.locations import current_location
from lathe.compiler.frontends.tracer import Tracer, find_recording, lift, record
from lathe.compiler.graph.arithmetic import check_assumption
from lathe.compiler.graph.arrays import integers
from lathe.compiler.graph.declaration import check_range
from lathe.optimizer.errors import InputError


def assume(x: Any, low: SupportsIndex, high: SupportsIndex) -> Any:
    """Promises that every element of `x` lies in low..high, both included, and returns `x`.

    Plain calls and the simulator check the promise. An encrypted run cannot, and gives wrong results if it is broken.
    """
    try:
        if find_recording([low, high]) is not None:
            raise TypeError
        low, high = index(low), index(high)
    except TypeError:
        raise InputError(f"assume takes two constant integers, but got low={low!r}, high={high!r}") from None
    check_range(low, high)
    if (recording := find_recording(x)) is None:
        try:
            check_assumption(integers(x, "the argument").astype(object), low, high)
        except InputError as error:
            raise current_location().error(str(error)) from None
        return x
    x = x if isinstance(x, Tracer) else lift(recording, x)
    x.restate(record(recording, "assume", x, low=low, high=high))
    return x
