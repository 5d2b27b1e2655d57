"""Which noises may be correlated.

Evaluation is deterministic, so two bootstraps of ciphertexts with equal masks can have equal noise, however their
bodies differ. Fingerprints find the equal masks, and operations on them are put in one group.

In a region of many lanes, equal filters, broadcasts and padding also give different lanes equal masks. A region is
judged in the first of three ways that applies:

1. If each lane reads inputs of its own and nothing else, all lanes are alike, and two of them stand for all.
2. If it is affordable, the fingerprints of every lane are computed.
3. Otherwise, and in a scan, all of its noises are taken to be fully correlated.
"""

from typing import NamedTuple

import numpy as np

from lathe.compiler.components import components
from lathe.compiler.program import operations as ops
from lathe.compiler.program.fingerprints import Fingerprints, Keys, Numbers, Prints, factor_rows
from lathe.compiler.program.graph import FheGraph

MOST_FINGERPRINTS = 2**26
"""The most fingerprints that are computed for all regions together. So many take about a second."""
FEW_FINGERPRINTS = 2**19
AT_ONCE = 2**20


class Correlation(NamedTuple):
    groups: Numbers
    """For each row, and then each factor of a tensor product, the group of the noise that its operation adds. Within a
    region, different groups are independent."""
    repeats: Numbers
    """For each row whose noise may leave its region, the most lanes in which that noise may be the same."""


def correlation(graph: FheGraph, hopeful: bool = False) -> Correlation:
    """Finds which noises of a graph may be correlated.

    A `hopeful` analysis does not compute every lane's fingerprints, and supposes that they would show nothing. It is
    quick but not sound.
    """
    prints = Fingerprints(graph)
    first = prints.first
    count = first[-1] + factor_rows(graph, first).size
    repeats = np.repeat(np.array(list(map(graph.lanes, range(len(graph.operations)))), np.intp), np.diff(first))
    if graph.reuse:  # An input may be any earlier result, even one that this run makes again.
        return Correlation(np.zeros(count, np.intp), repeats)
    links, leaving = list[Numbers](), np.repeat(np.array(_leaves_its_region(graph), bool), np.diff(first))
    hopeful = hopeful and is_slow_to_correlate(graph)
    for region, lanes in enumerate(_lanes_to_compute(graph)):
        positions = graph.positions(region)
        rows = np.arange(first[positions.start], first[positions.stop])
        if hopeful and lanes:
            found, repeats[rows] = _within_lanes(prints.of(region, np.zeros(1, np.int64), follows_links=False)[1]), 1
        elif lanes:
            found, most = _coincidences(prints, region, lanes, rows[leaving[rows]])
            repeats[rows] = np.where((most > 1) & (lanes < graph.regions[region].lanes), repeats[rows], most)
        links += found if lanes else [np.column_stack([rows[1:], rows[:-1]])]
    for name in graph.converted:
        # Blocks that left BGV with one mask have nearly the same noise, and the graph does not say which those were.
        reads = [at for at, op in enumerate(graph.operations) if isinstance(op, ops.Input) and op.name == name]
        for at in reads:
            rows = np.arange(first[at], first[at + 1])
            repeats[rows] = graph.lanes(at)
            links.append(np.column_stack([rows, np.full_like(rows, first[reads[0]])]))
    return Correlation(components(count, np.concatenate(links)), repeats)


def is_slow_to_correlate(graph: FheGraph) -> bool:
    lanes = _lanes_to_compute(graph) if len(graph.regions) > 1 else ()
    return sum(_work(graph, region) for region, count in enumerate(lanes) if count > 2) > FEW_FINGERPRINTS


def _work(graph: FheGraph, region: int) -> int:
    """Counts the fingerprints of all lanes of a region."""
    rows = graph.regions[region].lanes * sum(graph.batches[at].rows for at in graph.positions(region))
    return rows + sum(op.taps.lanes * op.taps.count * op.places for op in _links(graph, region))


def _links(graph: FheGraph, region: int) -> list[ops.Link]:
    return [op for at in graph.positions(region) if isinstance(op := graph.operations[at], ops.Link)]


def _lanes_to_compute(graph: FheGraph) -> list[int]:
    """Returns, for each region, how many lanes to fingerprint: 2 if they stand for the rest, all of them, or 0 if
    nothing can or need be known.
    """
    regions = range(len(graph.regions))
    alike = [_has_like_lanes(graph, region) for region in regions]
    origins = [{graph.region_of[op.source] for op in _links(graph, region)} for region in regions]
    needed: set[int] = set()
    for region in reversed(regions):
        noisy = any(isinstance(graph.operations[at], ops.RingOp | ops.KeySwitch) for at in graph.positions(region))
        if region in needed or (noisy and not alike[region]):
            needed |= {region, *origins[region]} if graph.regions[region].kind == "map" else set()
    found: list[int] = []
    left, known = MOST_FINGERPRINTS, set(filter(graph.is_source, regions))
    for region, each in enumerate(graph.regions):
        work = _work(graph, region)
        if region in needed - known and each.kind == "map" and origins[region] <= known and work <= left:
            left, known = left - work, known | {region}
            found.append(each.lanes)
        else:
            found.append(min(each.lanes, 2) if alike[region] else 0)
    return found


def _has_like_lanes(graph: FheGraph, region: int) -> bool:
    """Whether every lane reads the same number of inputs, which no other lane or tap reads."""
    links = _links(graph, region)
    origins = [graph.region_of[op.source] for op in links]
    names = [
        op.name
        for number in (region, *origins)
        for at in graph.positions(number)
        if isinstance(op := graph.operations[at], ops.Input)
    ]
    apart = all(
        isinstance(op, ops.Gather) and op.taps.complete and graph.batches[op.source].rows == op.places for op in links
    )
    if not apart or graph.regions[region].kind == "scan" or not all(map(graph.is_source, origins)):
        return False
    return (not links or len(set(names)) == len(names)) and all(op.taps.reuse.by_all == 1 for op in links)


def _leaves_its_region(graph: FheGraph) -> list[bool]:
    """For each value, whether its operation adds noise that may reach a link."""
    leaves = [False] * len(graph.operations)
    for position, op in reversed(list(enumerate(graph.operations if len(graph.regions) > 1 else ()))):
        passes = op.passes_noise and leaves[position]
        for source in op.reads if passes or isinstance(op, ops.Link) else ():
            leaves[source] = True
    return [each and op.adds_noise for each, op in zip(leaves, graph.operations, strict=True)]


def _coincidences(prints: Fingerprints, region: int, lanes: int, leaving: Numbers) -> tuple[list[Numbers], Numbers]:
    """Pairs of rows whose noises may be correlated, and for each row, the most lanes that may share its noise."""
    graph, positions = prints.graph, prints.graph.positions(region)
    start, stop = prints.first[positions.start], prints.first[positions.stop]
    read = {op.source for op in graph.operations[positions.stop :] if isinstance(op, ops.Link)} & set(positions)
    keeps = lanes == graph.regions[region].lanes and not graph.is_source(region)
    kept: dict[int, list[Prints]] = {at: [] for at in read if keeps}
    width = (
        stop - start + sum(op.taps.count * op.taps.lanes // graph.regions[region].lanes for op in _links(graph, region))
    )
    step, links, watched = max(AT_ONCE // max(width, 1), 256), [], []
    for some in np.split(np.arange(lanes), range(step, lanes, step)):
        values, keys = prints.of(region, some)
        for at, parts in kept.items():
            parts.append(values[at].copy())
        links += _within_lanes(keys)
        chosen = np.isin(keys.owners, leaving)
        watched.append(keys.lines[chosen])
    prints.kept |= {at: np.concatenate(parts, axis=1) for at, parts in kept.items()}
    most = np.ones(stop - start, np.intp)
    if lanes > 1 and len(owners := keys.owners[chosen]):
        pairs, counts = _across_lanes(Keys(owners, np.concatenate(watched, axis=1)))
        links.append(pairs)
        np.maximum.at(most, owners - start, counts)
    return links, most


def _distinct(keys: Keys) -> tuple[Numbers, Numbers]:
    """The first of each set of equal lines, and for each line, the number of its set."""
    _, firsts, sets = np.unique(keys.lines.sum(axis=1), return_index=True, return_inverse=True)
    if (keys.lines[firsts[sets]] == keys.lines).all():
        return firsts, sets
    _, firsts, sets = np.unique(keys.lines, axis=0, return_index=True, return_inverse=True)
    return firsts, sets.ravel()


def _within_lanes(keys: Keys) -> list[Numbers]:
    """Pairs of owners that have a key in common in some lane."""
    firsts, sets = _distinct(keys)
    owners, by_lane = keys.owners[firsts], np.ascontiguousarray(keys.lines[firsts].T)
    ordered = np.sort(by_lane, axis=1)
    equal = ordered[:, 1:] == ordered[:, :-1]
    lanes = equal.any(axis=1)
    order = owners[np.argsort(by_lane[lanes], axis=1)]
    pairs = np.column_stack([order[:, 1:][equal[lanes]], order[:, :-1][equal[lanes]]])
    return [np.column_stack([keys.owners, owners[sets]]), np.unique(pairs, axis=0)]


def _across_lanes(keys: Keys) -> tuple[Numbers, Numbers]:
    """Pairs of owners that have a key in common in any two lanes, and for each line, the most lanes of its owner that
    common keys join."""
    firsts, sets = _distinct(keys)
    flat, lanes = keys.lines[firsts].ravel(), keys.lines.shape[1]
    if np.diff(np.sort(flat)).all():
        return np.zeros((0, 2), np.intp), np.ones(len(sets), np.intp)
    # The lines of one owner, and equal lines, are one noise in each lane.
    owners = np.unique(keys.owners, return_inverse=True)[1]
    noises = components(len(firsts) + len(owners), np.column_stack([sets, len(firsts) + owners]))[: len(firsts)]
    order = np.argsort(flat)
    equal = flat[order[1:]] == flat[order[:-1]]
    lines, places = np.divmod(np.column_stack([order[1:][equal], order[:-1][equal]]), lanes)
    joined = components((noises.max() + 1) * lanes, noises[lines] * lanes + places).reshape(-1, lanes)
    most = np.array([np.unique(each, return_counts=True)[1].max() for each in joined])
    return np.unique(keys.owners[firsts][lines], axis=0), most[noises[sets]]
