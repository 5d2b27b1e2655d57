"""Rounds the weights of a layer so that its results change least, rather than each weight.

The weights are first refitted to the quantized inputs, which undoes part of the error of earlier layers. They are then
rounded one input at a time, and those of correlated inputs absorb each error (GPTQ: Frantar et al., arXiv 2210.17323).
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky

from lathe.compiler.graph.floats import Doubles

BLOCK = 1024
"""Errors are passed on only within blocks of this many inputs, since the work is cubic."""
DAMPING = 0.01
"""The share of an input's usual variance that is added to each, even with endless data."""
RIDGE = 1.0
"""The factor of further damping, in proportion to the inputs for each sample, so that few samples
are not overfitted.
"""


def rounded_weights(weights: Doubles, inputs: Doubles, targets: Doubles) -> Doubles:
    """Returns whole weights (K, M) with which inputs (N, K) give about the targets (N, M), but for a constant."""
    inputs, result = inputs - inputs.mean(axis=0), weights.copy()
    for start in range(0, len(weights), BLOCK):
        block = slice(start, start + BLOCK)
        own = inputs[:, block]
        covariance = own.T @ own
        usual = covariance.diagonal().mean() or 1
        scarcity = RIDGE * len(covariance) / len(inputs)
        identity = np.eye(len(covariance))
        ridge = cho_factor(covariance + identity * usual * (DAMPING + 4 * scarcity))
        result[block] += cho_solve(ridge, own.T @ (targets - inputs @ result))
        order = np.argsort(-covariance.diagonal(), kind="stable")
        damped = covariance[np.ix_(order, order)] + identity * usual * (DAMPING + scarcity / 8)
        result[start + order] = _fed_back(result[start + order], damped)
    return result


def _fed_back(weights: Doubles, covariance: Doubles) -> Doubles:
    """Rounds the weights one input at a time, and passes each error on. This is Babai's nearest plane, which GPTQ
    equals, and it needs no inverse.
    """
    factor = cholesky(covariance[::-1, ::-1], lower=True)[::-1, ::-1]
    feedback = np.ascontiguousarray((factor / factor.diagonal()).T)
    result, errors = np.empty_like(weights), np.empty_like(weights)
    for at, row in enumerate(weights):
        result[at] = np.rint(row + feedback[at, :at] @ errors[:at])
        errors[at] = row - result[at]
    return result
