"""Finds the calls, such as `np.zeros(4)`, whose arrays the function fills with traced values.

Such a call gives a plain array, since most are constants that may steer the program. If a traced value then has to
go into that array, the trace fails, and the function is traced again with a traced array from that call.
"""

from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

Site = tuple[str, int, int]
"""A call in the user's code: its file, the first line of its function, and its offset in the bytecode."""

_DEEPEST = 4


class Allocations:
    def __init__(self, traced: frozenset[Site]) -> None:
        self.traced = traced
        """The calls that give traced arrays."""
        self.wanted = traced
        """The calls that give traced arrays, and those that should have."""
        self.is_guess = False
        """Whether some are wanted only because they may have led to an array, as in `np.zeros(4).astype(int)`."""
        self._noted: set[Site] = set()
        self._arrays: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._sites: dict[int, Site] = {}
        self._latest: tuple[object, int, int] = (None, 0, 0)

    def note(self, array: Any, maker: object, frame: FrameType) -> bool:
        """Notes that the frame's present call made the array by that function. Returns whether it is to be traced."""
        site = frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lasti
        self._arrays[id(array)], self._sites[id(array)] = array, site
        self._latest = maker, frame.f_lineno, id(array)
        self._noted.add(site)
        return site in self.traced

    def unnamed(self, maker: object, frame: FrameType) -> Any:
        """Returns the array in `np.array(values)[i]`, if the frame has just made one by that function."""
        latest, line, identity = self._latest
        return self._arrays.get(identity) if latest is maker and line == frame.f_lineno else None

    def want_written(self, array: Any) -> None:
        """Asks for a traced array in place of one that is written to. If no known call made it, it asks for every call
        whose own array is gone.
        """
        if id(array if array.base is None else array.base) not in self._arrays:
            self.wanted |= self._noted - {self._sites[each] for each in self._arrays}
            self.is_guess = True
        self.want(array)

    def want(self, target: Any, depth: int = _DEEPEST) -> None:
        """Asks for a traced array in the place of this one, of the one that it views, or of those in a container."""
        if type(target) is np.ndarray:
            if id(owner := target if target.base is None else target.base) in self._arrays:
                self.wanted |= {self._sites[id(owner)]}
        elif depth and isinstance(target, list | tuple | dict):
            for item in target.values() if isinstance(target, dict) else target:
                self.want(item, depth - 1)
