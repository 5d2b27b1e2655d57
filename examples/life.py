"""One generation of Conway's Life on a secret board: `lathe run examples/life.py --inputs examples/glider.json`."""

import numpy as np

import lathe

SIZE = 6


@lathe.function(x=lathe.Int(0, 1, shape=(SIZE, SIZE)))
def life(x: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (3, 3))
    neighbours = windows.sum(axis=(2, 3)) - x
    return (neighbours == 3) | ((neighbours == 2) & (x == 1))
