"""Which noises may be correlated.

Evaluation is deterministic, so two bootstraps of ciphertexts with equal masks can have equal noise, however their
bodies differ. Each row gets a fingerprint, a pseudo-random word that linear maps act on as they do on its mask. Equal
masks then have equal fingerprints, and operations on them are put in one group.
"""

from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.components import components
from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.fhe.simulator import row_sums

Prints = NDArray[np.uint64]

_MIXING = [
    (np.array(shift, np.uint64), np.array(factor, np.uint64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
]
_FROM_INPUTS = ops.Input | ops.Unpack | ops.ReadTable
LEAST_LOG2_SIZE = 6
"""Of a polynomial."""


def first_rows(graph: FheGraph) -> NDArray[np.intp]:
    """Where each value starts when all their rows are numbered in one run, and last, the number of rows."""
    return np.cumsum([0, *(batch.rows for batch in graph.batches)])


def columns_of(op: ops.Linear, first: NDArray[np.intp]) -> NDArray[np.intp]:
    """The columns of a linear map, in that numbering."""
    ends, shifts, end = [], [], 0
    for source in op.sources:
        shifts.append(first.item(source) - end)
        ends.append(end := first.item(source + 1) - shifts[-1])
    return np.asarray(op.columns + np.array(shifts, np.intp)[np.array(ends).searchsorted(op.columns, side="right")])


def factor_rows(graph: FheGraph, first: NDArray[np.intp]) -> NDArray[np.intp]:
    """The two factors of each tensor product, in that numbering."""
    pairs = (first[op.source] + op.rows for op in graph.operations if isinstance(op, ops.TensorProduct))
    return np.concatenate([np.zeros((0, 2), np.intp), *pairs])


def groups(graph: FheGraph) -> NDArray[np.intp]:
    """For each row, the group of the noise that its operation adds. Different groups are independent.

    After the rows come the two factors of each tensor product. The noise of each is multiplied by a function of the
    other's mask, so it is in the group of that mask.
    """
    first = first_rows(graph)
    factors = factor_rows(graph, first)
    if graph.reuse:  # An input may be any earlier result, even one that this run makes again.
        return np.zeros(first[-1] + factors.size, np.intp)
    prints, found = np.zeros(first[-1], np.uint64), np.zeros(first[-1], np.uint64)
    signed, unknown = prints.view(np.int64), _feeds_a_public_factor(graph, first)
    starts: dict[str, int] = {}
    origins = _origins(graph)
    places, any_unknown = list(starmap(slice, pairwise(first.tolist()))), unknown.any()
    for op, rows in zip(graph.operations, places, strict=True):
        if isinstance(op, ops.Linear):
            prints[rows] = row_sums(prints[columns_of(op, first)] * op.weights.view(np.uint64), op.starts)
            continue
        if isinstance(op, ops.Input):
            start = starts.setdefault(op.name, rows.start)
            found[rows] = _mix(np.arange(start, start + rows.stop - rows.start, dtype=np.uint64), 1)
        elif isinstance(op, ops.Unpack):
            found[rows] = _mix(origins[op.name] + op.positions, 1)
        elif isinstance(op, ops.InputBits):
            found[rows] = _mix(np.array([origins[name] for name in op.names])[op.inputs] + op.positions, 1)
        elif isinstance(op, ops.Unary):
            source = places[op.source]
            if isinstance(op, ops.Pack):
                found[rows] = found[source][op.rows[:, 0]]
            elif isinstance(op, ops.RotateEncrypted | ops.RotateRgsw):
                # Its result holds the noise of an entry, which other rotations on the same tables share.
                found[rows] = found[places[op.tables]]
            else:
                found[rows] = _group_of(op, np.abs(signed[source]).view(np.uint64))
        if isinstance(op, ops.KeySwitch):
            # Its results may be added to others, so it must keep the mask 0 at 0, and opposite masks opposite.
            prints[rows] = np.sign(signed[places[op.source]]).view(np.uint64) * found[rows]
        elif not isinstance(op, ops.Scale):
            prints[rows] = found[rows]
        if any_unknown:
            prints[rows][unknown[rows]] = 0
    if graph.public_key:
        found[_follows_from_inputs(graph, first)] = 0
    others = prints[factors[:, ::-1].ravel()]
    found = np.concatenate([found, _mix(np.minimum(others, -others), 5)])
    return _with_packings_joined(graph, first, prints, np.unique(found, return_inverse=True)[1])


def _origins(graph: FheGraph) -> dict[str, np.uint64]:
    """Where the digits of each input are numbered from if it is packed, far past every row."""
    return {name: np.uint64(number << 40) for number, name in enumerate(graph.inputs, 1)}


def _with_packings_joined(
    graph: FheGraph, first: NDArray[np.intp], prints: Prints, group: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Vertical packings that start with the same selectors have the same noise until those differ, and keep it.

    One starts at bit log2 N of its index, or at bit 0 if it has no such bit. N is not known yet, so it may be any.
    Reads of one secret table may meet the same entry, and share its noise and the rounding of its first CMux.
    """
    members, starts, origins = [], [], _origins(graph)
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.ReadTable):
            members.append(group[first[position] : first[position + 1]])
            starts.append(np.full(len(op.starts), origins[op.name]))
        if isinstance(op, ops.VerticalPacking | ops.ReadTable):
            places = np.array([at for at in range(op.bits.shape[1]) if not 0 < at < LEAST_LOG2_SIZE], dtype=np.intp)
            members.append(np.repeat(group[first[position] : first[position + 1]], len(places)))
            starts.append((prints[first[op.source] + op.bits[:, places]] + places.astype(np.uint64)).ravel())
    if not members:
        return group
    _, earliest, same = np.unique(np.concatenate(starts), return_index=True, return_inverse=True)
    ends = np.concatenate(members)
    return components(len(group), np.column_stack([ends, ends[earliest[same]]]))[group]


def _follows_from_inputs(graph: FheGraph, first: NDArray[np.intp]) -> NDArray[np.bool_]:
    """The rows that inputs reach with no bootstrap between. Under a public key, all inputs share the noise of that
    key, and those of one GLWE ciphertext have one mask in different orders, which a key switch rounds alike."""
    reached: list[bool] = []
    for op in graph.operations:
        passes = isinstance(op, ops.Linear | ops.Scale | ops.Halve | ops.KeySwitch)
        sources = ops.reads(op)
        reached.append(any(reached[source] for source in sources) if passes else isinstance(op, _FROM_INPUTS))
    return np.repeat(np.array(reached, dtype=bool), np.diff(first))


def _group_of(op: ops.Unary, prints: Prints) -> Prints:
    if isinstance(op, ops.Rotation):
        return _mix(prints[op.rows].repeat(op.results), 2)
    if isinstance(op, ops.VerticalPacking | ops.ReadTable):
        return _mix(prints[op.bits].sum(axis=1), 3)
    if isinstance(op, ops.TensorProduct):
        return _mix(_mix(prints[op.rows], 6).sum(axis=1), 6)
    return _mix(prints, 4)


def _feeds_a_public_factor(graph: FheGraph, first: NDArray[np.intp]) -> NDArray[np.bool_]:
    """A public factor may be anything, so whatever it multiplies cannot tell two masks apart."""
    feeds = np.zeros(first[-1], dtype=bool)
    if not any(isinstance(op, ops.Scale) for op in graph.operations):
        return feeds
    for position, op in reversed(list(enumerate(graph.operations))):
        if isinstance(op, ops.Scale):
            feeds[first[op.source] : first[op.source + 1]] = True
        elif isinstance(op, ops.Linear) and (marked := feeds[first[position] : first[position + 1]]).any():
            feeds[columns_of(op, first)[np.repeat(marked, np.diff(op.starts))]] = True
    return feeds


def _mix(words: Prints, salt: int) -> Prints:
    """The finalizer of SplitMix64."""
    words = words + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in _MIXING:
        words = (words ^ words >> shift) * factor
    return words
