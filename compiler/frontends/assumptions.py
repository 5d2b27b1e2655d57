"""`assume`: a range that the user vouches for."""

from operator import index
from typing import Any, SupportsIndex

from lathe.compiler.frontends.locations import current_location
from lathe.compiler.frontends.recording import Recording
from lathe.compiler.frontends.refusals import refusing, remembering
from lathe.compiler.frontends.tracer import find_recording, lift, record
from lathe.compiler.graph.arithmetic import check_assumption
from lathe.compiler.graph.arrays import integers
from lathe.compiler.graph.declaration import check_range
from lathe.optimizer.errors import InputError


def assume(x: Any, low: SupportsIndex, high: SupportsIndex) -> Any:
    """Promises that every element of `x` lies in low..high, both included, and returns `x`.

    Plain calls and the simulator check the promise. An encrypted run cannot, and gives wrong results if it is broken.
    """
    if find_recording([low, high]) is not None or not all(hasattr(each, "__index__") for each in (low, high)):
        refusing(f"assume takes two constant integers, but got low={low!r}, high={high!r}")()
    low, high = index(low), index(high)
    check_range(low, high)
    if (recording := find_recording(x)) is None:
        try:
            check_assumption(integers(x, "the argument").astype(object), low, high)
        except InputError as error:
            raise current_location().error(str(error)) from None
        return x
    return _assumed(recording, x, low, high)


@remembering
def _assumed(recording: Recording, value: Any, low: int, high: int) -> Any:
    x = lift(recording, value)
    x.restate(record(recording, "assume", x, kind=x.kind, low=low, high=high).node)
    return x
