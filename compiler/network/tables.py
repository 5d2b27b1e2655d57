"""Helps the passes that add lookups to a network to make and number their tables."""

import numpy as np

from lathe.compiler.network import Table


class DistinctTables:
    """The tables of a network that is being built. Equal tables get one number."""

    def __init__(self) -> None:
        self.tables: list[Table] = []
        self._numbers: dict[tuple[object, ...], int] = {}

    def number(self, table: Table) -> int:
        if (key := (table.shape, table.dtype, table.tobytes())) not in self._numbers:
            self._numbers[key] = len(self.tables)
            self.tables.append(table)
        return self._numbers[key]


def clearing_tables(radix: int) -> tuple[Table, Table]:
    """Returns the two tables that read the lowest digit of a wide value, in a radix that is a power of two.

    The torus reduces the value modulo the radix for free, but a rotation can then compute only a negacyclic function.
    The digit's top bit is one. Once that bit is subtracted, the second half of the table is never read, and so the
    value of the other bits can be made one too (Liu, Micciancio and Polyakov, 2022).

    >>> [table.tolist() for table in clearing_tables(8)]
    [[0, 0, 0, 0, 1, 1, 1, 1], [0, 1, 2, 3, 3, 2, 1, 0]]
    """
    lower = np.arange(radix // 2)
    return np.repeat([0, 1], radix // 2), np.concatenate([lower, lower[::-1]])
