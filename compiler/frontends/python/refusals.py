"""What a traced value refuses to do, and how a refusal outlives the user's `except`."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lathe.compiler.frontends.python.advice import (
    HIDDEN_IN_A_LIST,
    NOT_STORABLE,
    instead_of,
    instead_of_call,
    instead_of_scipy,
)
from lathe.compiler.frontends.python.expressions import is_storing, subject
from lathe.compiler.frontends.python.locations import current_location, locate, scipy_function, users_frame
from lathe.compiler.frontends.python.printing import is_only_shown
from lathe.compiler.frontends.python.recording import Recording
from lathe.errors import InputError

ACTIVE: ContextVar[Recording | None] = ContextVar("recording", default=None)
"""The recording of the function that is being traced."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def remembering(function: _Function) -> _Function:
    """Notes the function's first failure in the recording, which raises it again when the traced function ends.

    Plain values might not have failed there, so a handler for it would run on a path that NumPy never takes.
    """
    if function.__module__.startswith("lathe."):  # Python's message for a wrong argument would name the class.
        function.__qualname__ = function.__name__

    @wraps(function)
    def guarded(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except Exception as error:
            owners = [each.recording for each in args if isinstance(each, StandIn)]
            for recording in filter(None, [ACTIVE.get(), *owners]):
                if recording.refusal is None and not isinstance(error, ConstantIndexError):
                    recording.refusal = locate(_naming_scipy(error), current_location())
            raise

    return cast(_Function, guarded)


def _naming_scipy(error: Exception) -> Exception:
    """Blames the function of SciPy that the user called, and not a step inside it."""
    if not (name := scipy_function()):
        return error
    return InputError(f"{name} is not supported on traced values\n{instead_of_scipy(name)}")


class ConstantIndexError(IndexError):
    """An error for a constant index. NumPy raises it too, whatever the inputs are, so a program may catch it."""


ConstantIndexError.__name__ = "IndexError"


def refusing(message: str) -> Callable[..., Any]:
    @remembering
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise InputError(message)

    return refuse


def not_plain(recording: Recording, message: str, only_if_stored: bool = False) -> InputError:
    """Returns the refusal to turn a traced value into a plain one, with advice for the expression that asks for it.

    If that is work on a NumPy array, the next trace is asked to have a traced array in its place.
    """
    frame = users_frame()
    target, storing = subject(frame), is_storing(frame)
    if storing or not only_if_stored:
        recording.allocations.want([target, recording.allocations.unnamed(target, frame)])
    if storing and type(target) is np.ndarray:
        recording.allocations.want_written(target)
        return InputError(NOT_STORABLE)
    if storing and type(target) is list:
        return InputError("cannot store traced values in this list's items\nMake it one array, with np.array(values).")
    return InputError(instead_of_call(target) or message)


def _converting(message: str, only_if_stored: bool = False) -> Callable[..., Any]:
    @remembering
    def refuse(self: "StandIn", *_: Any) -> NoReturn:
        raise not_plain(self.recording, message, only_if_stored)

    return refuse


class StandIn(NDArrayOperatorsMixin):
    """A value that depends on the inputs. Python can learn nothing from it that would steer the program."""

    recording: Recording
    __pandas_priority__ = 5000  # pandas then leaves its operators to this class.

    __bool__ = _converting(
        "cannot branch on a value that depends on the inputs\n"
        "Use np.where for `if`; & and | for `and` and `or`; "
        "np.minimum, np.maximum and np.sort for min(), max() and sorted().",
        only_if_stored=True,
    )
    __index__ = __int__ = __float__ = __complex__ = __round__ = __trunc__ = _converting(
        "a value that depends on the inputs is used as a Python number\n"
        "Use lathe.table(values)[x] to index constants, np.array(values)[x] to index a list of traced values, "
        "and lathe.apply(f, x) for a function of an integer."
    )
    __hash__ = refusing("a value that depends on the inputs cannot be a key\nUse lathe.apply(mapping.get, x).")
    __reduce_ex__ = __reduce__ = refusing("a value that depends on the inputs cannot be pickled")

    @remembering
    def __format__(self, specification: str = "") -> str:
        if not (self.recording.ended and ACTIVE.get() is None) and not is_only_shown(self.recording.stdout):
            raise InputError(
                "a value that depends on the inputs cannot be converted to text\n"
                'print(x) and print(f"{x}") show its shape. To see values, call function.__wrapped__ on NumPy arrays.'
            )
        return f"<{self._describe()}>"

    __repr__ = __str__ = __format__

    def _describe(self) -> str:
        raise NotImplementedError

    def is_view_at(self, array: object, key: object) -> bool:
        """Whether it is the view that this very array gave for this very key."""
        place = vars(self).get("_place")
        return place is not None and place[0] is array and place[1] is key

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "recording" and not name.startswith("_"):
            refusing(f"cannot set .{name} of a traced value")(self)
        object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and any(hasattr(each, name) for each in self._stands_for()):
            refusing(f"a traced value has no .{name}\n{instead_of(name)}")(self)
        if isinstance(vars(np).get(name), np.ufunc) and isinstance(subject(users_frame()), np.ufunc):
            refusing(HIDDEN_IN_A_LIST)(self)  # On an array of objects, a ufunc calls the method of its own name.
        raise AttributeError(f"a traced value has no .{name}")

    def _stands_for(self) -> tuple[type, ...]:
        """The types whose attributes a program may expect of it."""
        raise NotImplementedError
