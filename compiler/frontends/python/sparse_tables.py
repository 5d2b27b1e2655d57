"""`table` of a dict: constant values on sparse keys of any width, with a default for all other keys."""

from collections.abc import Mapping
from functools import reduce
from itertools import islice
from operator import xor
from typing import Any, cast

import numpy as np

from lathe.compiler.frontends.python.lookups import LookupTable
from lathe.compiler.frontends.python.perfect_hashing import CHUNK_BITS, perfect_hash
from lathe.compiler.frontends.python.refusals import refusing, remembering
from lathe.compiler.frontends.python.tracer import Tracer, find_recording, lift
from lathe.compiler.graph import present
from lathe.compiler.graph.arrays import Values, compact, exact_integer, integers
from lathe.compiler.graph.limits import MAX_TABLE_BITS, check_table_size
from lathe.errors import InputError

MOST_LISTED = 2**18
"""A table of up to this many entries simply lists every key in the proven range."""
DENSE = 8
"""A longer table does so too if it has an item for at least one key in this many."""
WIDEST_CHECK = 32
"""The stored keys are compared this many bits at a time, so that they stay in machine words."""

_NO_DEFAULT: Any = object()


class SparseTable:
    """A table of a dict. Indexing gives `items.get(key, default)` for each element of the key, and reads the items
    then.
    """

    __iter__ = None

    def __init__(self, items: Mapping[Any, Any], default: Any) -> None:
        self._items, self._default = items, default
        self._read()

    def __len__(self) -> int:
        return len(self._items)

    def _read(self) -> tuple[list[int], Values]:
        """Returns the keys, and a row of values for each of them and then for the default."""
        keys = list(map(exact_integer, self._items))
        if None in keys:
            raise InputError(f"a table's keys must be integers, and one is {list(self._items)[keys.index(None)]!r}")
        values = list(self._items.values())
        rows = self._rows(values)
        are_booleans = all(np.asarray(each).dtype == bool for each in values) and np.isin(rows[-1:], (0, 1)).all()
        return cast(list[int], keys), rows.astype(bool) if values and are_booleans else compact(rows)

    def _rows(self, values: list[Any]) -> Values:
        """Stacks some values, and then the default."""
        if find_recording([*values, self._default]) is not None:
            refusing("a table's values must be constants")()
        # Stacking arrays of one type at once is far quicker than reading them one element at a time.
        alike = all(isinstance(each, np.ndarray) and each.dtype == values[0].dtype for each in values)
        if alike and len(set(map(np.shape, values))) > 1:
            raise InputError("table has rows of different lengths")
        rows, default = integers(np.array(values) if alike else values, "table"), integers(self._default, "default")
        row = rows.shape[1:] if values else default.shape
        try:
            return np.concatenate([rows.reshape(len(values), *row), np.broadcast_to(default, (1, *row))])
        except ValueError:
            raise InputError(f"the default has shape {default.shape}, and the table's values have {row}") from None

    def __getitem__(self, key: Any) -> Any:
        if find_recording(key) is not None:
            return self._look_up(key)
        _check_single(key)
        wanted = integers(key, "the key")
        keys = wanted.ravel().tolist()
        # One item is always read, since it gives the default its shape.
        found = [*islice(self._items, 1), *filter(self._items.__contains__, keys)]
        rows, places = self._rows([self._items[each] for each in found]), {each: at for at, each in enumerate(found)}
        chosen = rows[[places.get(each, -1) for each in keys]]
        return present("single", {"out": chosen.reshape(wanted.shape + rows.shape[1:]).astype(object)})

    @remembering
    def _look_up(self, key: Any) -> Any:
        _check_single(key)
        recording = find_recording(key)
        assert recording is not None
        key = lift(recording, key).astype(int)
        (keys, rows), (low, high) = self._read(), recording.proven_range(key.node)
        kept = [at for at, each in enumerate(keys) if low <= each <= high]
        keys, rows, span = [keys[at] for at in kept], rows[[*kept, -1]], high - low + 1
        if span * max(rows[:1].size, 1) > min(max(MOST_LISTED, DENSE * rows.size), 2**MAX_TABLE_BITS):
            return _hashed(key, (span - 1).bit_length(), keys, rows)
        return LookupTable(_spread(rows, np.array([each - low for each in keys], np.intp), span))[key - low]


def _hashed(key: Tracer, width: int, keys: list[int], rows: Values) -> Any:
    """Finds the one slot that a key may be in, compares it with the key that is stored there, and reads the row."""
    if not keys:
        return LookupTable(rows)[key * 0]
    check_table_size(rows.size)
    mixers, slot_bits, displacements, slots = perfect_hash(tuple(keys), width)
    chunks = (LookupTable(mixer)[key >> CHUNK_BITS * at & len(mixer) - 1] for at, mixer in enumerate(mixers))
    hashed, size = reduce(xor, chunks) if mixers else key, 2**slot_bits
    slot = hashed & size - 1 ^ LookupTable(displacements)[hashed >> slot_bits & len(displacements) - 1]
    # If the hash is the key itself, then its slot and its high bits imply its low bits.
    stored, matches = np.array([*keys, 0], dtype=object), []
    for start in range(0 if mixers else slot_bits, width, WIDEST_CHECK):
        mask = 2 ** min(WIDEST_CHECK, width - start) - 1
        part = _spread((stored >> start & mask).astype(np.int64), slots, size)
        matches.append(LookupTable(part)[slot] == (key >> start) & mask)
    return LookupTable(_spread(rows, slots, size))[slot * reduce(np.logical_and, matches, np.True_)]


def _spread(rows: Values, places: Values, length: int) -> Values:
    """Puts each row but the last at its place, and the last one everywhere else."""
    check_table_size(length * rows[:1].size)
    spread = np.repeat(rows[-1:], length, axis=0)
    spread[places] = rows[:-1]
    return spread


def _check_single(key: Any) -> None:
    if isinstance(key, tuple):
        raise InputError("a table of a dict takes one key\nFor a part of its value, write table[key][..., i].")


def table(values: Any, default: Any = _NO_DEFAULT) -> LookupTable | SparseTable:
    """Makes a LUT that an encrypted value can index: `lathe.table(values)[x]` is `values[x]`.

    For a dict it is `values.get(x, default)`, and the keys may be integers of any width. The default is 0 unless it is
    given.
    """
    if isinstance(values, Mapping):
        return SparseTable(values, 0 if default is _NO_DEFAULT else default)
    if default is not _NO_DEFAULT:
        raise InputError("only a table of a dict takes a default")
    return LookupTable(values)
