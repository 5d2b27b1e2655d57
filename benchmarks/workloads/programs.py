"""Small programs, written the obvious way. `lathe compile benchmarks/workloads/programs.py:mlp` compiles one.

benchmarks/peers/scripts/concrete_versions.py has thirteen of them for Concrete, on the same seeded data.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import lathe
from lathe.compiler.frontends import Function


def unsigned(bits: int, shape: tuple[int, ...] = ()) -> lathe.Int:
    return lathe.Int(0, 2**bits - 1, shape=shape)


def lookup(bits: int) -> Function:
    table = lathe.table(np.random.default_rng(bits).permutation(2**bits))
    return lathe.function(x=unsigned(bits))(lambda x: table[x])


def binary(bits: int, operation: Callable[[Any, Any], Any]) -> Function:
    return lathe.function(x=unsigned(bits), y=unsigned(bits))(operation)


lut4, lut6, lut8, lut12, lut16 = (lookup(bits) for bits in (4, 6, 8, 12, 16))
mul8, mul16, mul32 = (binary(bits, lambda x, y: x * y) for bits in (8, 16, 32))
lt8, lt16, lt32 = (binary(bits, lambda x, y: x < y) for bits in (8, 16, 32))
addwrap16 = binary(16, lambda x, y: (x + y) % 2**16)
addwrap32 = binary(32, lambda x, y: (x + y) % 2**32)
mulwrap32 = binary(32, lambda x, y: (x * y) % 2**32)


@lathe.function(x=unsigned(8, (8,)))
def max8x8(x: Any) -> Any:
    return np.max(x)


_data = np.random.default_rng(7)
W1, W2 = _data.integers(-4, 4, (16, 8)), _data.integers(-4, 4, (8, 4))
FEATURE, THRESHOLD, LEAF = _data.integers(0, 8, 15), _data.integers(8, 56, 15), _data.integers(0, 4, 16)


@lathe.function(x=unsigned(3, (16,)))
def mlp(x: Any) -> Any:
    return np.minimum(np.maximum(x @ W1, 0) >> 4, 7) @ W2


@lathe.function(x=unsigned(4, (6, 6)))
def blur(x: Any) -> Any:
    kernel = [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
    return sum(kernel[i][j] * x[i : i + 4, j : j + 4] for i in range(3) for j in range(3)) >> 4


@lathe.function(x=unsigned(6, (8,)))
def tree(x: Any) -> Any:
    def decide(node: int) -> Any:
        if node >= 15:
            return LEAF[node - 15]
        return np.where(x[FEATURE[node]] > THRESHOLD[node], decide(2 * node + 2), decide(2 * node + 1))

    return decide(0)


@lathe.function(a=unsigned(5, (4,)), b=unsigned(5, (4,)))
def levenshtein(a: Any, b: Any) -> Any:
    row = list(range(5))
    for i in range(4):
        below = [i + 1]
        for j in range(4):
            below.append(np.minimum(np.minimum(row[j + 1], below[j]) + 1, row[j] + (a[i] != b[j])))
        row = below
    return row[4]


@lathe.function(x=unsigned(1, (6, 6)))
def life(x: Any) -> Any:
    padded = np.pad(x, 1)
    around = sum(padded[i : i + 6, j : j + 6] for i in range(3) for j in range(3) if (i, j) != (1, 1))
    return (around == 3) | ((around == 2) & (x == 1))


@lathe.function(keys=unsigned(8, (16,)), values=unsigned(8, (16,)), q=unsigned(8))
def kv16(keys: Any, values: Any, q: Any) -> Any:
    return np.sum((keys == q) * values)


@lathe.function(x=unsigned(1, (64,)), y=unsigned(1, (64,)))
def hamming64(x: Any, y: Any) -> Any:
    return np.sum(x ^ y)


# A secret table, read at a secret place.
@lathe.function(table=unsigned(8, (2**16,)), x=unsigned(16))
def secret_table(table: Any, x: Any) -> Any:
    return table[x]


# Wide and shallow: work for a scheme that packs many values into one ciphertext.
@lathe.function(x=unsigned(6, (8192,)), y=unsigned(6, (8192,)))
def packed_distance(x: Any, y: Any) -> Any:
    return np.sum((x - y) ** 2)


@lathe.function(x=unsigned(32, (512,)), y=unsigned(32, (512,)))
def packed_add32(x: Any, y: Any) -> Any:
    return (x + y) % 2**32
