"""Tells what the user's present expression acts on, from its bytecode.

In `a[i] = x`, NumPy asks `x` for a number and never says that `a` is to hold it. The same goes for `math.exp(x)`.
"""

import dis
import inspect
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

import numpy as np

_VARIABLES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")


def subject(frame: FrameType) -> Any:
    """The value with which the expression starts: `a` in `a[i] = x` and `a.fill(x)`, or `np.exp` in `np.exp(x)`."""
    _, names = _read(frame.f_code, frame.f_lasti)
    scopes = (frame.f_locals, frame.f_globals, frame.f_builtins)
    value = next((scope[names[0]] for scope in scopes if names and names[0] in scope), None)
    for name in names[1:]:
        if not isinstance(value, np.ndarray | np.ufunc):
            value = inspect.getattr_static(value, name, None)
    return value


def is_storing(frame: FrameType) -> bool:
    """Whether it assigns to an item or a slice."""
    return _read(frame.f_code, frame.f_lasti)[0] in ("STORE_SUBSCR", "STORE_SLICE")


@lru_cache(maxsize=256)
def _read(code: CodeType, offset: int) -> tuple[str, tuple[str, ...]]:
    """The operation at that offset, and the variable and attributes with which its expression starts."""
    *earlier, current = (
        each for each in dis.get_instructions(code) if each.offset <= offset and each.opname != "EXTENDED_ARG"
    )
    start, end = _span(current)
    loads = [place for place, each in enumerate(earlier) if each.opname.startswith(_VARIABLES)]
    first = next((place for place in loads if _span(earlier[place])[0] == start), None)
    if first is None:  # Since Python 3.13, one instruction may load two variables, and has the position of the first.
        outside = [place for place, each in enumerate(earlier) if not start <= _span(each)[0] < end]
        if not outside or "LOAD_FAST" not in (pair := earlier[outside[-1]]).opname or type(pair.argval) is not tuple:
            return current.opname, ()
        first, name = outside[-1], pair.argval[1]
    elif type(name := earlier[first].argval) is tuple:
        return current.opname, name[:1]
    attributes = takewhile(lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), earlier[first + 1 :])
    return current.opname, (name, *(each.argval for each in attributes))


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, last_line, column, last_column = (each or 0 for each in instruction.positions or (0, 0, 0, 0))
    return (line, column), (last_line, last_column)
