"""The noise that a region takes over from earlier ones.

Each row has two bounds. Its *variance* bounds the noise of any one lane. Its *spread* bounds the largest eigenvalue of
the covariance between its lanes: it equals the variance if they are independent, and is m times that if m of them may
have one noise. A sum over lanes with weights w then has a variance of at most |w|₂² times the spread, and of at most
|w|₁² times the variance, whichever is less.

The rows that a link makes of one place form a class. Nothing is assumed between two classes, nor between a class and
the noise that arises in the region, so those add as deviations.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lathe.compiler.program import operations as ops
from lathe.compiler.program.fingerprints import Numbers
from lathe.compiler.program.graph import FheGraph
from lathe.errors import require
from lathe.optimizer.point import Floats

LOUDEST = 2.0**400
"""A variance that drowns any message. Larger ones are cut to it, so that nothing overflows."""


class _Class(NamedTuple):
    rows: Numbers
    variance: Floats
    """A bound on the variance of each row."""
    together: Floats
    """The largest eigenvalue of the covariance between its rows, in one lane."""
    spread: Floats
    """The largest eigenvalue of the covariance over all of its rows and lanes."""


def with_linked_noise(graph: FheGraph, first: Numbers, amounts: csr_array, variance: Floats, spread: Floats) -> Floats:
    """The whole variance of each row, from the `variance` and the `spread` of what arises in its own region.

    `amounts` bounds the factor with which each row enters each other row of its region.
    """
    for region, each in enumerate(graph.regions):
        positions = graph.positions(region)
        rows = slice(first[positions.start], first[positions.stop])
        own, factors = (variance[rows].copy(), spread[rows].copy()), amounts[rows]
        classes = list(_linked(graph, first, positions, variance, spread))
        variance[rows], spread[rows] = _added(factors, classes, *own)
        if carried := list(_carried(graph, first, positions, amounts, variance)):
            variance[rows], spread[rows] = _added(factors, classes + carried, *own)
        spread[rows] = np.minimum(spread[rows], variance[rows] * each.lanes)
    return variance


def _added(factors: csr_array, classes: list[_Class], variance: Floats, spread: Floats) -> tuple[Floats, Floats]:
    if not classes:
        return variance, spread
    rows, *bounds = zip(*classes, strict=True)
    entries = np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))
    members = csr_array((np.ones(len(entries[0])), entries), shape=(factors.shape[1], len(rows)))
    sums, norms = factors @ members, csr_array(factors.power(2) @ members).sqrt()
    alone, together, everywhere = map(np.sqrt, map(np.array, bounds))
    deviations = np.sqrt(variance) + np.minimum(sums @ alone, norms @ together)
    return np.minimum(deviations**2, LOUDEST), np.minimum((np.sqrt(spread) + norms @ everywhere) ** 2, LOUDEST)


def _linked(graph: FheGraph, first: Numbers, positions: range, variance: Floats, spread: Floats) -> Iterator[_Class]:
    for position in positions:
        if not isinstance(op := graph.operations[position], ops.Link):
            continue
        source, shape = slice(first[op.source], first[op.source + 1]), (-1, op.places, variance.shape[1])
        # The elements of one lane of the source may be fully correlated.
        alone, across = variance[source].reshape(shape).max(axis=0), spread[source].reshape(shape).sum(axis=0)
        together, everywhere = across * op.taps.reuse.by_a_lane, across * op.taps.reuse.by_all
        if isinstance(op, ops.Contract):
            sizes, repeats = abs(op.weights.astype(float)), op.taps.count / op.weights.shape[1]
            longest, square = repeats * sizes.sum(axis=1).max(), repeats * np.square(sizes).sum(axis=1).max()
            alone = together = np.minimum(together * square, alone * longest**2)
            everywhere = everywhere * longest * sizes.sum(axis=2).max()  # Schur's bound on the norm of a matrix.
        for place, rows in enumerate(np.arange(first[position], first[position + 1]).reshape(-1, op.places).T):
            yield _Class(rows, alone[place], np.minimum(together[place], alone[place] * len(rows)), everywhere[place])


def _carried(
    graph: FheGraph, first: Numbers, positions: range, amounts: csr_array, variance: Floats
) -> Iterator[_Class]:
    """Yields a class for each row of a scan's state. Its noise is bounded for any number of steps, because none of it
    may reach the next state.
    """
    carries = {at: op for at in positions if isinstance(op := graph.operations[at], ops.Carry)}
    states = [row for at in carries for row in range(first[at], first[at + 1])]
    for position, op in carries.items():
        initial, following = (slice(first[at], first[at + 1]) for at in (op.source, op.following))
        require(not amounts[following][:, states].count_nonzero(), "the noise of a scan's state grows with each step")
        for row, bound in enumerate(np.maximum(variance[initial], variance[following]), first[position]):
            yield _Class(np.array([row]), bound, bound, bound * graph.lanes(position))
