"""The stored samples of every format version, with their inputs and their answers."""

from functools import reduce
from math import tanh
from pathlib import Path

import pytest

FOLDERS = sorted((Path(__file__).parents[1] / "formats").glob("version-*/*"))
_SPREAD = [x + i % 4 > 2 for x in (3, -2) for i in range(20)]
ANSWERS = {
    "again": {"x": [3, -1], "y": 1},
    "bits": {0: [5, 0], 1: [2, 2]},
    "counter": {"count": [0, 1, 2, 2]},
    "residues": -17,
    "blocks": {"product": 2, "scaled": [-4, 1], "tables": -5, "odd": 0},
    "packed": {"product": [-52, -6], "total": 0},
    "single": {0: [1, -1], 1: 3, 2: 1},
    "table": {0: 3, 1: -1},
    "crossing": {"total": 1, "sign": 1},
    "cycle": {"y": 1},
    "deep": {"w": [(((w**2 + 3) ** 2 + 3) ** 2 + 3) % 193 for w in (190, 5)]},
    "forest": 7,
    "model": {"label": "first"},
    "real": pytest.approx(tanh(0.75), abs=0.1),
    "rows": {
        "sums": [sum(_SPREAD[i * i % 37] - 1 for i in range(0, 40, step)) for step in (7, 9)],
        "last": reduce(lambda state, each: (2 * state + each) % 3, _SPREAD, 2)
        + reduce(lambda state, each: (each - state) % 5, range(40), -1),
    },
    "shares": 4,
    "sparse": 2,
    "uneven": {"scaled": [2, 6]},
}
VALUES = {"x": [3, -2], "y": 2, "p": -1, "enable": [1, 1, 0, 1], "invert": 0}
VALUES |= {"w": [5, 190], "z": [1, 3], "key": 777_777, "r": 0.75, "X": [2.5, -1.25]}
CASES = [{"z": [1, 3], "y": 2}, {"z": [0, 2], "y": 1}, {"z": [1, 1], "y": 2}]
"""The inputs of the folder of runs in the sample `batch`."""
