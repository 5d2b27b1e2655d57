"""Converts tables to the form that a blind rotation holds: on half of the torus, with their negation on the other."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.network import Table

LONGEST_SHORTENED = 4096


def short_lengths(table: Table) -> frozenset[int]:
    """Finds the numbers of boxes, fewer than a table's entries, that can hold it whatever its selector is.

    B boxes do if T[i] + T[i + B] is a constant, for then T less half of that constant is negacyclic. The argument
    may then go round the torus any number of times.

    >>> [sorted(short_lengths(np.array(table))) for table in ([1, 1, 1, 0, 0, 0], [0, 1, 0, 1, 0])]
    [[3, 4, 5], [1, 3, 4]]
    """
    span = table.shape[-1]
    if span > LONGEST_SHORTENED:
        return frozenset()
    return _short_lengths(np.diff(table.reshape(-1, span).astype(np.int64)).tobytes(), span)


@lru_cache(maxsize=1024)
def _short_lengths(differences: bytes, span: int) -> frozenset[int]:
    """Does the work of `short_lengths`. It is cached, since each candidate of a program asks about the same tables."""
    steps = np.frombuffer(differences, np.int64).reshape(-1 if span > 1 else 1, span - 1)
    lengths = np.arange(1, span - 1)
    likely = lengths[(steps[:, lengths] == -steps[:, :1]).all(axis=0)].tolist()
    return frozenset([span - 1, *(n for n in likely if np.array_equal(steps[:, n:], -steps[:, : span - 1 - n]))])


def folded(table: NDArray[Any], boxes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Fits a table to that many boxes. Also returns twice the value about which it is negacyclic."""
    if table.shape[-1] > boxes:
        return table[..., :boxes], table[..., 0] + table[..., boxes]
    padded = table[..., np.minimum(np.arange(boxes), table.shape[-1] - 1)]
    return padded, table.min(axis=-1) + table.max(axis=-1)


def steps(entries: NDArray[np.int64], middles: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the heights of the square waves that add up to twice the entries less `middles`."""
    first = entries[..., 0] + entries[..., -1] - middles
    return np.concatenate([first[..., None], np.diff(entries)], axis=-1)
