"""The variance of every ciphertext of a graph, as weights on the optimizer's noise sources.

A row's noise is a linear combination of what operations add. Terms of one correlation group add as deviations, which
is the worst that correlation can do, and the groups add as variances. So x + x has four times the variance of x.
That gives the noise that arises in a region. `links` adds what it takes over from earlier ones.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lathe.compiler.program import operations as ops
from lathe.compiler.program.correlation import correlation
from lathe.compiler.program.fingerprints import columns_of, factor_rows, first_rows
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.links import with_linked_noise
from lathe.compiler.program.secrets import kind_of, named, part_of
from lathe.compiler.program.slot_noise import HOPELESS, largest_factors, own_errors, table_count, with_biases
from lathe.optimizer.demand import SOURCES
from lathe.optimizer.joint import Crossing
from lathe.optimizer.operators import factor_noise
from lathe.optimizer.point import Floats

_Edges = tuple[NDArray[Any], NDArray[np.intp], NDArray[np.intp]]
"""Weights, with their rows and columns."""


def variances(graph: FheGraph, hopeful: bool = False) -> list[Floats]:
    """Returns each value's variance, by row and by the columns of a `JointDemand`.

    With one part, the columns are the sources. A row's variance is a bound for all of its lanes.
    """
    first, (group, repeats) = first_rows(graph), correlation(graph, hopeful)
    added, bounded = _added(graph, first), conversion_columns(graph)
    multiplied, linked = (
        np.repeat([isinstance(op, kind) for op in graph.operations], np.diff(first)).astype(bool)
        for kind in (ops.TensorProduct, ops.Link | ops.Carry)
    )
    amounts = _amounts(graph, first, multiplied | linked | (added.max(axis=1, initial=0) > 0))

    def passed_on(terms: Floats, their_groups: NDArray[np.intp], ends: NDArray[np.intp]) -> Floats:
        """The variance that those terms give each row. `ends` says where the terms of each row end."""
        found = np.zeros_like(added)
        alike: dict[tuple[bool, bytes], list[int]] = defaultdict(list)
        for source in np.flatnonzero(terms.any(axis=0)).tolist():
            alike[source in bounded, terms[:, source].tobytes()].append(source)
        for (is_bounded, _), sources in alike.items():
            entries = np.sqrt(terms[:, sources[0]]), their_groups * (not is_bounded), np.append(0, ends)
            deviations = amounts @ csr_array(entries, shape=(len(found), len(group)))
            deviations.data **= 2
            found[:, sources] = (deviations @ np.ones(len(group)))[:, None]
        return found

    own = group[: len(added)], 1 + np.arange(len(added))
    found = passed_on(added, *own)
    if multiplied.any():  # The noise of a product depends on that of its factors, but has sources of its own.
        factors = _multiplied(graph, found[factor_rows(graph, first).ravel()])
        found += passed_on(factors, group[len(found) :], 2 * multiplied.cumsum())
    if linked.any():
        spread = added * repeats[:, None]
        lanes = np.repeat(list(map(graph.lanes, range(len(graph.operations)))), np.diff(first))
        spread[:, bounded] = added[:, bounded] * lanes[:, None]
        found = with_linked_noise(graph, first, amounts, found, passed_on(spread, *own))
    return with_biases(graph, _by_value(found, first)) if graph.slots else _by_value(found, first)


def crossings(graph: FheGraph) -> dict[tuple[str, str], Crossing]:
    """The key switches that are not a part's own, by origin and target."""
    return {
        (origin, target): Crossing(part_of(origin), part_of(target), kind_of(origin) == "small")
        for origin, target in graph.switches
        if origin != named("large", part_of(target))
    }


def width(graph: FheGraph) -> int:
    """Counts the columns of a variance."""
    return len(graph.parts) * len(SOURCES) + len(crossings(graph)) + 2 * table_count(graph)


def columns(part: int) -> slice:
    return slice(part * len(SOURCES), (part + 1) * len(SOURCES))


def conversion_columns(graph: FheGraph) -> list[int]:
    """Returns the columns of the errors of converted inputs. These errors depend on the values, so all of them are one
    correlation group, in every row and lane.
    """
    return [part * len(SOURCES) + SOURCES.index("conversion") for part in range(len(graph.parts))]


def _by_value(rows: Floats, first: NDArray[np.intp]) -> list[Floats]:
    return [rows[start:stop] for start, stop in pairwise(first.tolist())]


def _added(graph: FheGraph, first: NDArray[np.intp]) -> Floats:
    """The variance that each row has of its own."""
    crossed = {switch: column for column, switch in enumerate(crossings(graph), len(graph.parts) * len(SOURCES))}
    added = np.zeros((first[-1], width(graph) - table_count(graph)))
    values = _by_value(added, first)
    for value, op, batch in zip(values, graph.operations, graph.batches, strict=False):
        if isinstance(op, ops.KeySwitch) and (op.origin, op.target) in crossed:
            value[:, crossed[op.origin, op.target]] = 1
        elif op.adds_noise:
            own = columns(part_of(batch.kind))
            value[:, own] = op.noise(graph, lambda at, own=own: values[at][:, own])  # type: ignore[misc]
    for position, marks in own_errors(graph).items():
        values[position][:, -marks.shape[1] :] = marks
    return added


def _multiplied(graph: FheGraph, factors: Floats) -> Floats:
    """Returns the variance that each factor of each tensor product contributes to its result."""
    found, start = np.zeros_like(factors), 0
    for op in graph.operations:
        if isinstance(op, ops.TensorProduct):
            at, start = (slice(start, start + op.rows.size), columns(op.part)), start + op.rows.size
            found[at] = factor_noise(factors[at], op.moduli.repeat(2))
    return found


def _amounts(graph: FheGraph, first: NDArray[np.intp], noisy: NDArray[np.bool_]) -> csr_array:
    """Bounds the size of the factor on each row's own noise in each other row. Known weights may cancel; what has
    passed through a public factor has no known sign, and never does."""
    known, bounded = _edges(graph, first)
    rows = np.flatnonzero(noisy)
    signed = last_signed = csr_array((np.ones(len(rows)), rows, np.append(0, noisy.cumsum())), shape=known.shape)
    unsigned = last_unsigned = csr_array(signed.shape)
    while last_signed.nnz or last_unsigned.nnz:
        if bounded.nnz:
            last_unsigned = abs(known) @ last_unsigned + bounded @ (abs(last_signed) + last_unsigned)
            last_unsigned.data.clip(max=HOPELESS, out=last_unsigned.data)
            unsigned = unsigned + last_unsigned
        last_signed = known @ last_signed
        signed = signed + last_signed
    return csr_array(abs(signed) + unsigned)


def _edges(graph: FheGraph, first: NDArray[np.intp]) -> tuple[csr_array, csr_array]:
    """Returns two matrices by which noise passes from row to row: the known weights, and bounds on
    the public factors.
    """
    nothing = np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp)
    known, bounded = list[_Edges]([nothing]), [nothing]
    numbers, ones = np.arange(first[-1]), np.ones(first[-1])
    places = list(starmap(slice, pairwise(first.tolist())))
    for op, place in zip(graph.operations, places, strict=True):
        rows = numbers[place]
        if isinstance(op, ops.Linear):
            known.append((op.weights, rows.repeat(op.starts[1:] - op.starts[:-1]), columns_of(op, first)))
        elif isinstance(op, ops.Scale):
            bounded.append((largest_factors(graph, op), rows, numbers[places[op.source]]))
        elif isinstance(op, ops.Rowwise):
            known.append((op.gain * ones[place], rows, numbers[places[op.source]]))

    def matrix(edges: Sequence[_Edges]) -> csr_array:
        weights, rows, columns = (np.concatenate(part) for part in zip(*edges, strict=True))
        return csr_array((weights, (rows, columns)), shape=(first[-1], first[-1]))

    return matrix(known), matrix(bounded)
