"""Lookups with no padding bit, on residues that wrap with the torus.

A table with an odd period m is read at twice its argument. The even places of m boxes then hold half of the table,
and the odd ones the negation of the rest, which is what the other half of the torus reads. So the argument lies at the
phase argument / m, and sums of any length need only m boxes.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Lookup, Network, Table
from lathe.compiler.tfhe.integers.residues import LARGEST_RESIDUE


def without_padding(network: Network) -> Network:
    periods = [_odd_periods(table) for table in network.tables]
    readers: dict[tuple[LinearCombination, ...], dict[int, Lookup]] = defaultdict(dict)
    for index, wire in enumerate(network.wires):
        if isinstance(wire, Lookup) and len(wire.arguments) == 1:
            readers[wire.arguments][index] = wire
    wires, tables, made = list(network.wires), list(network.tables), dict[tuple[int, int], int]()
    for [form], lookups in readers.items():
        if period := min(set.intersection(*(periods[lookup.table] for lookup in lookups.values())), default=0):
            terms = tuple((wire, 2 * weight) for wire, weight in form.terms)
            doubled = LinearCombination(terms, 2 * form.constant, 2 * form.low, 2 * form.high, form.divisor)
            for index, lookup in lookups.items():
                if (lookup.table, period) not in made:
                    made[lookup.table, period] = len(tables)
                    tables.append(_interleaved(tables[lookup.table], period))
                wires[index] = replace(lookup, arguments=(doubled,), table=made[lookup.table, period])
    return replace(network, wires=wires, tables=tables)


def _odd_periods(table: Table) -> set[int]:
    lengths = range(3, min(table.shape[-1] - 1, LARGEST_RESIDUE), 2) if table.size <= 2**16 else ()
    return {period for period in lengths if np.array_equal(table[..., period:], table[..., :-period])}


def _interleaved(table: Table, period: int) -> Table:
    """Returns the table that is read at twice the argument, for one with an odd period.

    >>> _interleaved(np.array([0, 1, 4, 0, 1]), 3).tolist()
    [0, 0, 1, 4, 4, 3, 0, 0, 1]
    """
    places = np.arange(2 * table.shape[-1] - 1)
    entries = table[..., (places + places % 2 * period) // 2 % period]
    middles = table.min(axis=-1, keepdims=True) + table.max(axis=-1, keepdims=True)
    return np.where(places % 2, middles - entries, entries)
