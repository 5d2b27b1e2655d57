"""Answers that were given lately."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Keys hold the token, so that the speed of an answer says nothing of what others have asked."""

    def __init__(self, size: int) -> None:
        self._size, self._held, self.hits, self.misses = size, OrderedDict[Hashable, T](), 0, 0

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        if key in self._held:
            self.hits += 1
            self._held.move_to_end(key)
            return self._held[key]
        self.misses += 1
        self._held[key] = value = await make()
        if len(self._held) > self._size:
            self._held.popitem(last=False)
        return value
