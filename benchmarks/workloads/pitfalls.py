"""Small programs of kinds that other FHE compilers have been reported to get wrong or refuse.

CASES lists (function name, inputs, right answer).
"""

import math
from typing import Any

import numpy as np

import lathe

I8, I16, U8 = lathe.Int(-128, 127), lathe.Int(-(2**15), 2**15 - 1), lathe.Int(0, 255)


@lathe.function(x=I8)
def constant_output(x: Any) -> Any:
    return -41


@lathe.function(x=I8, y=I16)
def minimum_of_mixed_widths(x: Any, y: Any) -> Any:
    return np.minimum(x, y) + y


@lathe.function(x=I8)
def single_valued_terms(x: Any) -> Any:
    a = 11 + (abs(x) ^ abs(x))
    return a * (4 - a)


@lathe.function(x=I8)
def shift_by_condition(x: Any) -> Any:
    return 6 >> (x * x > 0)


@lathe.function(x=I8, y=I8)
def maximum_of_products(x: Any, y: Any) -> Any:
    return np.maximum(x * y, x * y - 1)


@lathe.function(x=U8, y=U8, m=lathe.Int(1, 255), n=lathe.Int(1, 255))
def product_of_remainders(x: Any, y: Any, m: Any, n: Any) -> Any:
    return (x % m) * (y % n)


@lathe.function(x=lathe.Int(-8, 7))
def negated_by_table(x: Any) -> Any:
    return lathe.apply(lambda v: -v, x)


@lathe.function(x=I8, y=I8)
def extreme_product(x: Any, y: Any) -> Any:
    return x * y


@lathe.function(x=lathe.Int(0, 2**20 - 1))
def wide_square_root(x: Any) -> Any:
    return lathe.apply(math.isqrt, x)


@lathe.function(x=I8)
def floor_of_negative(x: Any) -> Any:
    return (x // 7) * 100 + x % 7 + (x >> 2)


CASES = [
    ("constant_output", {"x": 5}, -41),
    ("minimum_of_mixed_widths", {"x": -90, "y": -110}, -220),
    ("single_valued_terms", {"x": -5}, -77),
    ("shift_by_condition", {"x": 9}, 3),
    ("shift_by_condition", {"x": 0}, 6),
    ("maximum_of_products", {"x": 7, "y": 41}, 287),
    ("product_of_remainders", {"x": 241, "y": 233, "m": 240, "n": 231}, 2),
    ("negated_by_table", {"x": -8}, 8),
    ("extreme_product", {"x": -128, "y": -128}, 16384),
    ("wide_square_root", {"x": 998001}, 999),
    ("floor_of_negative", {"x": -100}, -1520),
]
