"""What a graph of lookups asks of its parameter sets, once its classes are divided among them.

A lookup sums the results that it reads from each set, and switches each such sum to its own LWE key: one key switch for
each set that it reads. Fresh ciphertexts are encrypted under the GLWE key of the lookup that reads them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from lathe.errors import InputError
from lathe.optimizer.demand import SOURCES, Check, Demand, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.graphs.classes import Classes
from lathe.optimizer.graphs.graph import Arrays
from lathe.optimizer.graphs.readings import Reading, Readings, reading
from lathe.optimizer.joint import KEY_SWITCH, Crossing, JointDemand
from lathe.optimizer.point import Floats, Indices

LARGE_INPUT, WIDTH = SOURCES.index("large_input"), len(SOURCES)
MOST_CHECKS = 32
"""The search merges lookups of nearly equal noise until it has about this many."""
_SWITCHING = ("key_switch", "key_switch_pass")
_SPARE_SWITCH = Work({"key_switch": 1e-12})
"""A negligible amount of key switching, which gives every set its own key-switch key even if the graph needs none."""

Rounded = Literal["up", "down"] | None
"""Whether merged lookups take the noise of their loudest or of their quietest, or none are merged."""


@dataclass(frozen=True)
class Divided:
    """The demands of each part's variants, in the columns of a `JointDemand`."""

    variants: list[list[Demand]]
    crossings: dict[Crossing, Work]
    exact: bool
    """Whether no lookups of different noise were merged."""

    def joint(self, choices: Sequence[int]) -> JointDemand:
        return JointDemand(
            tuple(own[choice] for own, choice in zip(self.variants, choices, strict=True)), self.crossings
        )


class GraphDemands:
    """Builds the demands of a graph for any division of its classes among parameter sets.

    A *group* is the lookups of one class that have one precision.
    """

    def __init__(self, graph: Arrays, pattern: str | None, goal: Goal) -> None:
        self.graph, self.classes, heard = graph, Classes.of(graph), graph.heard
        norms = {
            int(bits): np.sqrt(heard[graph.precisions == bits].max(initial=1)) for bits in np.unique(graph.precisions)
        }
        self._readings = Readings(norms, pattern, goal)
        codes, self.group_of = np.unique(self.classes.of_lookup * 64 + graph.precisions, return_inverse=True)
        self.group_classes, self.precisions = codes // 64, (codes % 64).tolist()
        self.counts = np.bincount(self.group_of, graph.counts)
        self._finals = np.bincount(self.group_of, graph.counts * graph.final)
        # Only Lathe's kernels share a pass over a key among the lookups of one node.
        batches = self.counts / np.bincount(self.group_of) if goal.target.profile == "lathe" else np.ones(len(codes))
        self._batches = batches.astype(int).tolist()
        self.weights = np.zeros((len(graph.names), len(codes)))
        """The squared norm with which each lookup (row) reads each group (column)."""
        np.add.at(self.weights, (graph.readers, self.group_of[graph.sources]), graph.weights)
        self.ways, self.alone = cache(self._ways), cache(self._alone)

    def _ways(self, classes: frozenset[int]) -> list[dict[int, Reading]]:
        """Returns the variants of a set that serves those classes. Each variant maps every group to one `Reading`."""
        groups = np.flatnonzero(np.isin(self.group_classes, [*classes])).tolist()
        counts = Counter[int]()
        for group in groups:
            counts[self.precisions[group]] += int(self.counts[group])
        return [
            {group: reading(*way[self.precisions[group]], self._batches[group]) for group in groups}
            for way in self._readings.variants(counts)
        ]

    def _alone(self, classes: frozenset[int]) -> list[Demand]:
        """Returns demands that bound from below what those classes ask of a set. They assume that other sets add no
        noise, and that switching keys from them is free.
        """
        return self.divided([classes], "down").variants[0]

    def divided(self, parts: Sequence[frozenset[int]], rounded: Rounded = "up", choices: Sequence[int] = ()) -> Divided:
        """Returns the demands of each part, when the classes are divided into `parts`. With `choices`, each part has
        only that variant, and only the checks that a run really has.
        """
        ways = [self.ways(part) for part in parts]
        if not all(ways):
            return Divided([[] for _ in parts], {}, exact=True)
        ways = [[own[choice]] for own, choice in zip(ways, choices, strict=True)] if choices else ways
        first = {group: (part, each) for part, own in enumerate(ways) for group, each in own[0].items()}
        inside = np.flatnonzero(np.isin(self.group_of, [*first]))

        # A stream is the results of one part that have the same noise.
        streams = defaultdict(list)
        for group, (part, each) in first.items():
            streams[part, tuple(each.result)].append(group)
        heard = np.column_stack(
            [*(self.weights[:, groups].sum(axis=1) for groups in streams.values()), self.graph.fresh]
        )
        members, weights, counts, exact = _merged(
            self.group_of[inside], heard[inside], self.graph.counts[inside], rounded
        )
        members = inside[members]

        spread = np.zeros((len(streams), len(parts), WIDTH))
        for row, (part, result) in zip(spread, streams, strict=True):
            row[part] = result
        incoming = (weights[:, :-1] @ spread.reshape(len(streams), -1)).reshape(len(members), len(parts), WIDTH)
        groups = self.group_of[members].tolist()
        owners = np.array([first[group][0] for group in groups])
        incoming[np.arange(len(members)), owners, LARGE_INPUT] += weights[:, -1]
        origins = np.asarray(incoming.any(axis=2))
        # A pattern with several key switches subtracts results of its own set between them.
        origins[np.arange(len(members)), owners] |= [first[group][1].demand.work["key_switch"] > 1 for group in groups]

        switching = defaultdict(list, {Crossing(part, part): [_SPARE_SWITCH] for part in range(len(parts))})
        for group, (part, each) in first.items():
            for origin, count in enumerate((counts * np.equal(groups, group)) @ origins):
                if count:
                    switching[Crossing(origin, part)].append(_times(each.demand.work, count, switching=True))
        crossings = {key: Work.total(work) for key, work in sorted(switching.items()) if key.source != key.target}
        switched = np.zeros((len(members), len(parts) * WIDTH + len(crossings)))
        switched[np.arange(len(members)), owners * WIDTH + KEY_SWITCH] = origins[np.arange(len(members)), owners]
        for column, crossing in enumerate(crossings, len(parts) * WIDTH):
            switched[:, column] = origins[:, crossing.source] & (owners == crossing.target)
        incoming = np.pad(incoming.reshape(len(members), -1), ((0, 0), (0, len(crossings))))

        def placed(noise: Floats, part: int) -> Floats:
            columns = np.zeros((*noise.shape[:-1], switched.shape[1]))
            columns[..., part * WIDTH : (part + 1) * WIDTH] = noise
            return columns

        @cache
        def checks(group: int, each: Reading) -> list[Check]:
            rows, part, found = np.flatnonzero(np.equal(groups, group)), first[group][0], []
            for check, own, gain in zip(each.demand.checks, each.own_noise, each.gains, strict=True):
                noises = (
                    placed(own * (np.arange(WIDTH) != KEY_SWITCH), part)
                    + gain * incoming[rows]
                    + own[KEY_SWITCH] * switched[rows]
                )
                found += [
                    Check(
                        f"{check.label} of {self.graph.names[members[row]]}",
                        check.margin,
                        noise,
                        check.count * counts[row],
                        check.slack,
                    )
                    for row, noise in zip(rows, noises, strict=True)
                ]
            if final := self._finals[group]:
                found.append(
                    Check(
                        f"the decryption of {self.precisions[group]} bits",
                        each.margin,
                        placed(each.result, part),
                        final,
                    )
                )
            return found

        def demand(part: int, way: dict[int, Reading]) -> Demand:
            own = [check for pair in way.items() for check in checks(*pair)]
            if not choices:  # A set must also stand alone, or it could be neither checked nor exported.
                own += [
                    replace(check, noise=placed(check.noise, part)) for check in way[self.widest(way)].demand.checks
                ]
            work = [_times(each.demand.work, self.counts[group], switching=False) for group, each in way.items()]
            return _joined(
                [each.demand for each in way.values()], own, Work.total(work + switching[Crossing(part, part)])
            )

        return Divided([[demand(part, way) for way in own] for part, own in enumerate(ways)], crossings, exact)

    def widest(self, way: dict[int, Reading]) -> int:
        """The group that a set is named for: the widest of those that use all of its keys."""
        return max(way, key=lambda group: (way[group].demand.conversion is not None, self.precisions[group]))


def _merged(groups: Indices, weights: Floats, counts: Floats, rounded: Rounded) -> tuple[Indices, Floats, Floats, bool]:
    """Merges the lookups of a group that read the same streams with nearly the same weights. Returns the first of each
    such kind, its weights and its count, and whether all that were merged are equal."""
    for levels in _coarser(weights):
        keys = np.column_stack([groups, levels])
        _, first, kinds = np.unique(keys.view(f"V{keys.strides[0]}").ravel(), return_index=True, return_inverse=True)
        if rounded is None or len(first) <= MOST_CHECKS:
            break
    merged = weights[first]
    (np.minimum if rounded == "down" else np.maximum).at(merged, kinds, weights)
    return first, merged, np.asarray(np.bincount(kinds, counts), float), bool((merged[kinds] == weights).all())


def _coarser(weights: Floats) -> Iterator[Floats]:
    """The weights, and then their distances from the largest, ever more roughly. A weight of 0 stays apart."""
    yield weights
    with np.errstate(divide="ignore", invalid="ignore"):
        below = np.nan_to_num(np.log2(weights.max(axis=0) / weights), nan=np.inf, posinf=np.inf)
    for step in (1, 4, 2000):
        yield np.floor(np.log2(1 + below / step))


def _times(work: Work, count: float, switching: bool) -> Work:
    """Returns `count` times the key switches in `work` if `switching`, and otherwise `count` times the rest of it."""
    operations = {
        name: float(count * each) for name, each in work.operations.items() if (name in _SWITCHING) == switching
    }
    return Work(operations, {} if switching else {bits: float(count * each) for bits, each in work.selections.items()})


def _joined(demands: Sequence[Demand], checks: Sequence[Check], work: Work) -> Demand:
    conversions = {demand.conversion for demand in demands} - {None}
    if len(conversions) > 1:
        raise InputError("the patterns of this graph need different kinds of packing key; force one pattern")
    boxes, least_size = (max(getattr(demand, name) for demand in demands) for name in ("boxes", "least_size"))
    return Demand(tuple(checks), work, next(iter(conversions), None), boxes, least_size)
