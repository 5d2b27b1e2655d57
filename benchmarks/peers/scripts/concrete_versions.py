"""Thirteen of the programs in benchmarks/workloads/programs.py, written for Concrete on the same seeded data.

A name without a suffix is the obvious way to write a program, and the others are rewrites that suit Concrete better.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from concrete import fhe

Inputs = dict[str, tuple[tuple[int, ...], int]]
"""The shape and the bits of each encrypted input, all of which are unsigned."""


class Workload(NamedTuple):
    function: Callable[..., Any]
    inputs: Inputs
    plain: Callable[..., Any]
    extremes: Sequence[tuple[Any, ...]]
    """Further inputs, on which values inside the program reach the ends of their ranges."""

    def inputset(self) -> list[tuple[Any, ...]]:
        """Returns the corners of the inputs' ranges, the extremes, and 200 random samples."""
        random, declared = np.random.default_rng(1), self.inputs.values()
        ends = [[np.full(shape, end) if shape else end for end in (0, 2**bits - 1)] for shape, bits in declared]
        samples = [
            tuple(
                random.integers(0, 2**bits, shape) if shape else int(random.integers(0, 2**bits))
                for shape, bits in declared
            )
            for _ in range(200)
        ]
        return [*itertools.product(*ends), *self.extremes, *samples]


WORKLOADS: dict[str, Workload] = {}


def add(
    name: str, function: Callable[..., Any], inputs: Inputs, plain: Callable[..., Any], extremes: Sequence[Any] = ()
) -> None:
    WORKLOADS[name] = Workload(function, inputs, plain, extremes)


def add_lookup(bits: int) -> None:
    entries = np.random.default_rng(bits).permutation(2**bits)
    table, extremes = fhe.LookupTable(entries), [(int(entries.argmax()),), (int(entries.argmin()),)]
    add(f"lut{bits}", lambda x: table[x], {"x": ((), bits)}, lambda x: entries[x], extremes)


def add_comparison(bits: int) -> None:
    inputs: Inputs = {"x": ((), bits), "y": ((), bits)}
    add(f"lt{bits}", lambda x, y: x < y, inputs, lambda x, y: int(x < y))
    add(f"lt{bits}_tuned", lambda x, y: fhe.bits(x - y + 2**bits)[bits] == 0, inputs, lambda x, y: int(x < y))


for bits in (4, 6, 12, 16):
    add_lookup(bits)
for bits in (8, 16):
    add_comparison(bits)


def max_tree(x: Any) -> Any:
    while x.size > 1:
        x = np.maximum(x[: x.size // 2], x[x.size // 2 :])
    return x[0]


def max_relu(x: Any) -> Any:
    while x.size > 1:
        a, b = x[: x.size // 2], x[x.size // 2 :]
        x = fhe.relu(a - b) + b
    return x[0]


_onehot = [(255 * np.eye(8, dtype=int)[i],) for i in range(8)]
add("max8x8", lambda x: np.max(x), {"x": ((8,), 8)}, np.max, _onehot)
add("max8x8_tree", max_tree, {"x": ((8,), 8)}, np.max, _onehot)
add("max8x8_relu", max_relu, {"x": ((8,), 8)}, np.max, _onehot)

# MLP 16-8-4: weights in -4..3, activations in 0..7, h = clip(acc >> 4, 0, 7).
_r = np.random.default_rng(7)
W1, W2 = _r.integers(-4, 4, (16, 8)), _r.integers(-4, 4, (8, 4))
_worst = [(7 * (s * W1[:, j] > 0).astype(int),) for j in range(8) for s in (1, -1)]


def mlp(x: Any) -> Any:
    return np.minimum(np.maximum(x @ W1, 0) >> 4, 7) @ W2


def mlp_tuned(x: Any) -> Any:
    acc = fhe.truncate_bit_pattern(x @ W1, lsbs_to_remove=4)
    return fhe.univariate(lambda v: np.clip(v >> 4, 0, 7))(acc) @ W2


add("mlp", mlp, {"x": ((16,), 3)}, mlp, _worst)
add("mlp_tuned", mlp_tuned, {"x": ((16,), 3)}, mlp, _worst)

# 3x3 Gaussian blur (1 2 1 kernel, /16) of a 6x6 4-bit image, 4x4 result.
K = [[1, 2, 1], [2, 4, 2], [1, 2, 1]]


def _blur_sum(x: Any) -> Any:
    terms = [K[i][j] * x[i : i + 4, j : j + 4] for i in range(3) for j in range(3)]
    return sum(terms[1:], terms[0])


def blur(x: Any) -> Any:
    return _blur_sum(x) >> 4


add("blur", blur, {"x": ((6, 6), 4)}, blur)
add("blur_tuned", lambda x: fhe.truncate_bit_pattern(_blur_sum(x), 4) >> 4, {"x": ((6, 6), 4)}, blur)

# Complete depth-4 tree in heap order: 8 six-bit features, 15 tests, 16 leaves, 4 classes.
FEAT, THR, LEAF = _r.integers(0, 8, 15), _r.integers(8, 56, 15), _r.integers(0, 4, 16)
PATH, LEFTS = np.zeros((15, 16), dtype=int), np.zeros(16, dtype=int)
for leaf in range(16):
    node = leaf + 15
    while node:
        parent, right = (node - 1) // 2, node % 2 == 0
        PATH[parent, leaf] = 1 if right else -1
        LEFTS[leaf] += not right
        node = parent


def tree_ref(x: Any) -> Any:
    n = 0
    while n < 15:
        n = 2 * n + 1 + int(x[FEAT[n]] > THR[n])
    return LEAF[n - 15]


def tree(x: Any) -> Any:
    went_right = x[FEAT] > THR
    return np.dot((went_right @ PATH + LEFTS) == 4, LEAF)


add("tree", tree, {"x": ((8,), 6)}, tree_ref)


# Levenshtein distance, two length-4 strings of 5-bit letters.
def _lev(a: Any, b: Any, minimum: Any) -> Any:
    row = list(range(5))
    for i in range(4):
        new = [i + 1]
        for j in range(4):
            new.append(minimum(minimum(row[j + 1], new[j]) + 1, row[j] + (a[i] != b[j])))
        row = new
    return row[4]


_s = np.random.default_rng(3)
_near = [(_s.integers(0, 3, 4), _s.integers(0, 3, 4)) for _ in range(100)]
add(
    "levenshtein",
    lambda a, b: _lev(a, b, np.minimum),
    {"a": ((4,), 5), "b": ((4,), 5)},
    lambda a, b: _lev(a, b, min),
    _near,
)


# One Game of Life step, 6x6, dead border.
def _neighbours(x: Any, padded: Any) -> Any:
    padded[1:7, 1:7] = x
    terms = [padded[i : i + 6, j : j + 6] for i in range(3) for j in range(3) if (i, j) != (1, 1)]
    return sum(terms[1:], terms[0])


def life(x: Any, padded: Any = None) -> Any:
    n = _neighbours(x, fhe.zeros((8, 8)) if padded is None else padded)
    return (n == 3) | ((n == 2) & (x == 1))


def life_tuned(x: Any) -> Any:
    v = 2 * _neighbours(x, fhe.zeros((8, 8))) + x
    return fhe.univariate(lambda v: ((v >= 5) & (v <= 7)).astype(np.int64))(v)


def life_ref(x: Any) -> Any:
    return life(x, np.zeros((8, 8), dtype=int)).astype(int)


add("life", lambda x: life(x), {"x": ((6, 6), 1)}, life_ref)
add("life_tuned", life_tuned, {"x": ((6, 6), 1)}, life_ref)


# Hamming distance of 64-bit strings: as 64 bits, as 32 two-bit digits, and as one word.
add("hamming64", lambda x, y: np.sum(x ^ y), {"x": ((64,), 1), "y": ((64,), 1)}, lambda x, y: np.sum(x ^ y))
_pop = np.array([bin((i >> 2) ^ (i & 3)).count("1") for i in range(16)])
add(
    "hamming64_tuned",
    lambda x, y: np.sum(fhe.LookupTable(_pop)[4 * x + y]),
    {"x": ((32,), 2), "y": ((32,), 2)},
    lambda x, y: np.sum(_pop[4 * x + y]),
)
