"""Reads tables at a secret index, and converts between whole integers and bits."""

from collections.abc import Callable

import numpy as np

from lathe.compiler.bgv import formulas
from lathe.compiler.bgv.arrays import Arrays
from lathe.compiler.bgv.blocks import UnfitError
from lathe.compiler.bgv.integers import Integers, every_value, span
from lathe.compiler.bgv.publics import Cells
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.declaration import bit_width
from lathe.compiler.graph.intervals import Interval

LONGEST_POLYNOMIAL = 2**9
"""The most values that a whole index may span."""


def read_by_bits(arrays: Arrays, index: Integers, entries: Values) -> Cells:
    """Reads tables at an index that is in bits.

    The last axis of `entries` runs over the index's range. The one before it becomes the last axis of the result, and
    the others broadcast with the index. Only as many bits are read as tell the index's values apart.
    """
    (low, high), width = index.range, max((span(index.range) - 1).bit_length(), 1)
    patterns = np.arange(1 << width)
    if width == index.cells.shape[-1]:
        places = np.clip(np.where((low < 0) & (patterns >> width - 1), patterns - (1 << width), patterns), low, high)
        places -= low
    else:
        places = np.minimum((patterns - low % (1 << width)) % (1 << width), high - low)
    return _read(arrays, index.cells[..., :width], entries[..., places], 0, formulas.on_bits)


def read_by_polynomial(arrays: Arrays, index: Integers, entries: Values) -> Cells:
    """Reads tables, as `read_by_bits` does, at an index that is whole."""
    check_polynomial(span(index.range))
    cells, (low, high) = index.cells, index.range
    if not low <= 0 <= high:
        cells, low = arrays.add(cells, arrays.publics.constant(-low)), 0
    return _read(arrays, cells, entries, -low, lambda tables: formulas.on_whole(tables, low))


def check_polynomial(values: int) -> None:
    if values > LONGEST_POLYNOMIAL:
        raise UnfitError(
            f"BGV would need a table of {values:,} entries here, and its polynomials have up to {LONGEST_POLYNOMIAL}"
        )


def bits_of(entries: Values, range: Interval) -> Values:
    """Splits each table into a table for each bit of its entries, along the last axis but one."""
    return np.asarray(entries[..., None, :] >> np.arange(bit_width(*range))[:, None].astype(object) & 1)


def split(arrays: Arrays, value: Integers) -> Integers:
    """Converts narrow whole integers to bits, by a polynomial for each."""
    check_polynomial(span(value.range))
    return Integers(read_by_polynomial(arrays, value, bits_of(every_value(value.range), value.range)), value.range)


def joined(arrays: Arrays, value: Integers) -> Integers:
    """Converts bits to whole integers, by a weighted sum."""
    weights = [1 << place for place in range(value.cells.shape[-1])]
    weights[-1] *= -1 if value.range[0] < 0 else 1
    return Integers(arrays.evaluate(formulas.weighted_sum(weights), value.cells), value.range)


def _read(
    arrays: Arrays,
    operands: Cells,
    entries: Values,
    origin: int,
    formula: Callable[[tuple[formulas.Entries, ...]], formulas.Formula],
) -> Cells:
    """Computes each distinct table once. Its entry at `origin`, where the operands are 0, is added last."""
    constants, numbers = entries[..., origin], dict[formulas.Entries, int]()
    rows = (entries - constants[..., None]).reshape(-1, entries.shape[-1]).tolist()
    chosen = np.reshape([numbers.setdefault(tuple(row), len(numbers)) for row in rows], constants.shape)
    results = arrays.evaluate(formula(tuple(numbers)), operands)
    starts = np.arange(0, results.size, len(numbers)).reshape(*results.shape[:-1], 1)
    cells = results.ravel()[starts + chosen]
    return arrays.add(cells, arrays.publics.constant(constants)) if constants.any() else cells
