"""A linear model with a ReLU: `lathe run examples/score.py --input x=[1,0,7,3] --input bias=2`."""

import numpy as np

import lathe


@lathe.function(x=lathe.Int(0, 7, shape=(4,)), bias=lathe.Int(-3, 3, secret=False))
def score(x: np.ndarray, bias: int) -> np.ndarray:
    return np.maximum(x @ [1, -2, 1, 1] + bias, 0) >> 1
