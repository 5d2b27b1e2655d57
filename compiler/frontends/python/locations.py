"""Finds the line of the user's code that Lathe is working for."""

import linecache
import sys
import traceback
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from lathe.compiler.graph.quoting import LocatedError, quote
from lathe.errors import InputError


class Location(NamedTuple):
    file: str
    line: int

    @property
    def source(self) -> str:
        return f"{_file_name(self.file)}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def error(self, message: str) -> LocatedError:
        return LocatedError(quote(self.source, self.text, message))


@cache
def _file_name(file: str) -> str:
    return Path(file).name


@cache
def _is_users(module: str) -> bool:
    package = module.partition(".")[0]
    return package not in ("lathe", "numpy", "pydantic", "scipy") and package not in sys.stdlib_module_names


def is_users(frame: FrameType) -> bool:
    return _is_users(str(frame.f_globals.get("__name__")))


def users_frame() -> FrameType:
    """The innermost frame of the user's code on the stack."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_users(frame):
        frame = frame.f_back
    return frame


def current_location() -> Location:
    """The innermost line of the user's code on the stack."""
    frame = users_frame()
    return Location(frame.f_code.co_filename, frame.f_lineno)


def scipy_function() -> str | None:
    """Names the function of SciPy that the user's code is calling, if it is calling one."""
    name = None
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if _is_users(module := str(frame.f_globals.get("__name__"))):
            break
        if module.startswith("scipy.") and not module.startswith("scipy._"):
            name = f"scipy.{module.split('.')[1]}.{frame.f_code.co_name}"
    return name


def locate(error: BaseException, fallback: Location) -> InputError:
    """Restates an exception from the user's code as one message, at the innermost line of that code."""
    if isinstance(error, LocatedError):
        return error
    if isinstance(error, SyntaxError):
        return Location(error.filename or fallback.file, error.lineno or 1).error(f"SyntaxError: {error.msg}")
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return origin(error, fallback).error(message)


def origin(error: BaseException, fallback: Location) -> Location:
    """The innermost line of the user's code that an exception passed through."""
    location = fallback
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_users(frame):
            location = Location(frame.f_code.co_filename, line)
    return location
