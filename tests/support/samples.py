"""The stored samples of every released format, with their inputs and their answers."""

from pathlib import Path

FOLDERS = sorted((Path(__file__).parents[1] / "formats").glob("version-*/*"))
ANSWERS = {
    "again": {"x": [3, -1], "y": 1},
    "bits": {0: [5, 0], 1: [2, 2]},
    "counter": {"count": [0, 1, 2, 2]},
    "residues": -17,
    "blocks": {"product": 2, "scaled": [-4, 1], "tables": -5, "odd": 0},
    "packed": {"product": [-52, -6], "total": 0},
    "single": {0: [1, -1], 1: 3, 2: 1},
    "table": {0: 3, 1: -1},
}
VALUES = {"x": [3, -2], "y": 2, "p": -1, "enable": [1, 1, 0, 1], "invert": 0}
