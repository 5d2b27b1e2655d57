"""Keeps Python's cycle collector out of the compiler's way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 2**22


@contextmanager
def rare_collections() -> Iterator[None]:
    """Makes garbage collections rare. Compiling makes millions of small objects that stay alive, and scanning them
    again and again frees nothing.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], _OBJECTS_BETWEEN_COLLECTIONS))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
