"""Fingerprints of masks. Each row gets a pseudo-random word that linear maps act on as they do on its mask, so equal
masks have equal fingerprints. A column holds those of one lane."""

from collections.abc import Mapping
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.operations.base import Numbers as Numbers
from lathe.compiler.program.operations.base import Prints as Prints
from lathe.compiler.program.torus import mix, row_sums
from lathe.compiler.program.views import HOLE, Positions


def first_rows(graph: FheGraph) -> Numbers:
    """Numbers the rows of one lane of all values consecutively. Returns where each value starts, and then the total."""
    return np.cumsum([0, *(batch.rows for batch in graph.batches)])


def columns_of(op: ops.Linear, first: Numbers) -> Numbers:
    """Returns the row that each term of a linear map reads, numbered as by `first_rows`."""
    ends, shifts, end = [], [], 0
    for source in op.sources:
        shifts.append(first.item(source) - end)
        ends.append(end := first.item(source + 1) - shifts[-1])
    return np.asarray(op.columns + np.array(shifts, np.intp)[np.array(ends).searchsorted(op.columns, side="right")])


def factor_rows(graph: FheGraph, first: Numbers) -> Numbers:
    """Returns the rows of the two factors of each tensor product, numbered as by `first_rows`."""
    pairs = (first[op.source] + op.rows for op in graph.operations if isinstance(op, ops.TensorProduct))
    return np.concatenate([np.zeros((0, 2), np.intp), *pairs])


class Keys(NamedTuple):
    """Words that identify the noises of some rows. Two noises may be correlated if they have such a *key* in common."""

    owners: Numbers
    """The row whose own noise each line of keys belongs to. The factors of tensor products come after all rows."""
    lines: Prints


class Masks(NamedTuple):
    """What an operation may read to find the keys of its noise, in some lanes of its region."""

    lanes: Positions
    origins: Mapping[str, np.uint64]
    """A word for each input, far from all the others."""
    prints: Mapping[int, Prints]
    keys: Mapping[int, Prints]

    def sizes(self, position: int) -> Prints:
        """Returns a value's fingerprints without their signs, since opposite masks have opposite noise."""
        return np.abs(self.prints[position].view(np.int64)).view(np.uint64)


class Fingerprints:
    def __init__(self, graph: FheGraph) -> None:
        self.graph, self.first = graph, first_rows(graph)
        self.kept: dict[int, Prints] = {}
        """The fingerprints, in every lane, of each value that links read, by position. Those of a region that only
        encodes inputs are computed again instead.
        """
        self._origins = {name: np.uint64(number << 44) for number, name in enumerate(graph.inputs, 1)}
        self._unknown = _feeds_a_public_factor(graph, self.first)
        self._shared = _follows_from_inputs(graph, self.first) if graph.public_key else None

    def of(self, region: int, lanes: Positions, follows_links: bool = True) -> tuple[Mapping[int, Prints], Keys]:
        """Returns the fingerprints of each value of a region in those lanes, and the keys of its noises.

        Unless it `follows_links`, it supposes that every row which a link brings has a mask of its own.
        """
        graph, positions = self.graph, self.graph.positions(region)
        whole = slice(self.first[positions.start], self.first[positions.stop])
        first, unknown = self.first - whole.start, self._unknown[whole]
        places = dict(zip(positions, starmap(slice, pairwise(first[positions.start :].tolist())), strict=False))
        prints, found = (np.zeros((len(unknown), len(lanes)), np.uint64) for _ in range(2))
        signed, any_unknown = prints.view(np.int64), unknown.any()
        masks = Masks(lanes, self._origins, _Slices(prints, places), _Slices(found, places))
        for position, rows in places.items():
            op = graph.operations[position]
            if isinstance(op, ops.Linear):
                prints[rows] = row_sums(prints[columns_of(op, first)] * op.weights.view(np.uint64)[:, None], op.starts)
                continue
            if isinstance(op, ops.Link):
                numbers = np.arange(rows.start, rows.stop, dtype=np.uint64)[:, None]
                prints[rows] = self._linked(op, lanes) if follows_links else mix(numbers, 6)
                continue
            found[rows] = op.noise_keys(masks, rows.stop - rows.start)
            if isinstance(op, ops.KeySwitch):
                # Its results may be added to others, so it must keep the mask 0 at 0, and opposite masks opposite.
                prints[rows] = np.sign(signed[places[op.source]]).view(np.uint64) * found[rows]
            elif not isinstance(op, ops.Scale):
                prints[rows] = found[rows]
            if any_unknown:
                prints[rows][unknown[rows]] = 0
        if self._shared is not None:
            found[self._shared[whole]] = 0
        parts = [Keys(np.arange(whole.start, whole.stop), found)]
        for position in positions:
            shared = graph.operations[position].shared_noise_keys(masks)
            parts += [Keys(self.first[position] + owners, lines) for owners, lines in shared]
        if len(others := prints[factor_rows(graph, self.first)[:, ::-1].ravel()]):
            # The noise of a factor is multiplied by a function of the other's mask.
            parts.append(Keys(whole.stop + np.arange(len(others)), mix(np.minimum(others, -others), 5)))
        return masks.prints, parts[0] if len(parts) == 1 else Keys(*map(np.concatenate, zip(*parts, strict=True)))

    def _linked(self, op: ops.Link, lanes: Positions) -> Prints:
        if not isinstance(op, ops.Contract):
            return self._elements(op, op.taps.at(lanes).T).swapaxes(0, 1).reshape(-1, len(lanes))
        groups, _, width = op.weights.shape
        lines, ranks = np.unique(lanes // width, return_inverse=True)
        terms = self._elements(op, op.taps.at(lines))
        terms = terms.sum(axis=-1, keepdims=True) if op.weights.shape[1] == 1 else terms
        columns = lanes % width
        weights = op.weights[0 if groups == 1 else lines % groups, :, columns.min() : columns.max() + 1]
        return np.asarray(_product(terms, weights)[:, ranks, columns - columns.min()])

    def _elements(self, op: ops.Link, elements: Positions) -> Prints:
        """Returns the fingerprints of those elements of a link's source, by place and then as `elements` are."""
        lanes, inner = np.divmod(elements.clip(min=0).ravel(), self.graph.batches[op.source].rows // op.places)
        if op.source in self.kept:
            source = self.kept[op.source]
        else:
            distinct, lanes = np.unique(lanes, return_inverse=True)
            source = self.of(self.graph.region_of[op.source], distinct)[0][op.source]
        found = source.reshape(-1, op.places, source.shape[1])[inner, :, lanes].T.reshape(-1, *elements.shape)
        return found if op.taps.complete else found * (elements != HOLE)


class _Slices(dict[int, Prints]):
    """The rows of each value, cut out only on request, since a deep program has a million values."""

    def __init__(self, prints: Prints, places: Mapping[int, slice]) -> None:
        self._prints, self._places = prints, places

    def __missing__(self, position: int) -> Prints:
        return self._prints[self._places[position]]


def _product(terms: Prints, weights: NDArray[np.signedinteger]) -> Prints:
    """Multiplies each line of terms by the weights, or by its own, modulo 2^64.

    Limbs that floats hold exactly let BLAS do the work.
    """
    if weights.ndim > 2:
        return np.asarray((terms[..., None, :] @ weights.astype(np.uint64))[..., 0, :])
    if weights.dtype.itemsize * 8 + len(weights).bit_length() > 31:
        return terms @ weights.astype(np.uint64)
    floats, total = weights.astype(float), np.zeros((*terms.shape[:-1], weights.shape[1]), np.uint64)
    for shift in map(np.uint64, (0, 22, 44)):
        limbs = (terms >> shift & np.uint64(2**22 - 1)).astype(float)
        total += (limbs @ floats).astype(np.int64).view(np.uint64) << shift
    return total


def _follows_from_inputs(graph: FheGraph, first: Numbers) -> NDArray[np.bool_]:
    """The rows that inputs reach with no bootstrap between. Under a public key, all inputs share the noise of that
    key, and those of one GLWE ciphertext have one mask in different orders, which a key switch rounds alike."""
    reached: list[bool] = []
    for op in graph.operations:
        passes = op.passes_noise or isinstance(op, ops.Link)
        reached.append(any(reached[source] for source in op.reads) if passes else op.reads_input)
    return np.repeat(np.array(reached, dtype=bool), np.diff(first))


def _feeds_a_public_factor(graph: FheGraph, first: Numbers) -> NDArray[np.bool_]:
    """Marks the rows that a public factor multiplies. It may be anything, so they cannot tell two masks apart."""
    feeds = np.zeros(first[-1], dtype=bool)
    if not any(isinstance(op, ops.Scale) for op in graph.operations):
        return feeds
    for position, op in reversed(list(enumerate(graph.operations))):
        marked = feeds[first[position] : first[position + 1]]
        if isinstance(op, ops.Scale) or (isinstance(op, ops.Link) and marked.any()):
            feeds[first[op.source] : first[op.source + 1]] = True
        elif isinstance(op, ops.Linear) and marked.any():
            feeds[columns_of(op, first)[np.repeat(marked, np.diff(op.starts))]] = True
    return feeds
