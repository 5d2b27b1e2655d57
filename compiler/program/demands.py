"""What a graph asks of its parameters: every rounding that can fail, and every operation that costs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.program import operations as ops
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.noise import columns, crossings, variances, width
from lathe.compiler.program.reuse import Reuse
from lathe.compiler.program.secrets import kind_of, part_of
from lathe.compiler.program.slot_noise import output_margins
from lathe.errors import InputError
from lathe.optimizer import operators
from lathe.optimizer.demand import SOURCES, Check, Demand, Work
from lathe.optimizer.demand import noise as weights_of
from lathe.optimizer.extensions import Extender
from lathe.optimizer.joint import JointDemand
from lathe.optimizer.operators import Rounding
from lathe.optimizer.point import Floats

CircuitBootstrap = Literal["classic", "refined"]

MOST_CHECKS = 24
"""The most distinct checks of one kind. Beyond it, variances are rounded up to fractions of the largest, which are the
ones that matter.
"""

_SILENCE = np.zeros(len(SOURCES))

Noises = list[tuple[Floats, NDArray[np.uint32], int]]
"""Variances by row and column, with the label of each row, and how often a run makes each."""


@dataclass(frozen=True)
class _Rotations:
    """All the rotations that round alike."""

    part: int
    rounding: Rounding
    extendable: bool
    priced_apart: bool
    count: int
    batches: float
    repeats: int
    incoming: list[tuple[str, Floats, int]]

    def extended(self, extend: Extender | None) -> Rounding:
        return extend(self.rounding) if extend and self.extendable else self.rounding


class Demands:
    """A graph's noise, analysed once, for any choice of extensions and of circuit bootstrap."""

    def __init__(self, graph: FheGraph, by_label: bool = False, hopeful: bool = False) -> None:
        """`by_label` keeps the checks of different places in the source apart, which the search has no use for.

        A `hopeful` analysis supposes that no two lanes have equal masks. It only bounds costs from below.
        """
        self.graph, self._by_label, noise = graph, by_label, variances(graph, hopeful)
        self.output_noise = {name: noise[result.value].copy() for name, result in graph.outputs.items()}
        if graph.reuse:
            self._hold_to_reuse(graph.reuse)
        self._width = width(graph)
        rotated: dict[tuple[int, Rounding, bool, bool], Noises] = defaultdict(list)
        amounts: dict[tuple[int, Rounding, bool, bool], list[tuple[int, float, int]]] = defaultdict(list)
        selected: dict[tuple[int, bool], Noises] = defaultdict(list)
        for position, op in enumerate(graph.operations):
            if isinstance(op, ops.Rotation):
                kind = op.part, op.rounding, op.extendable, op.priced_apart
                rotated[kind].append((noise[op.source][op.rows], op.labels, times := graph.times(position)))
                amounts[kind].append((len(op.rows) * times, graph.calls(position), op.repeats * times))
            elif isinstance(op, ops.CircuitBootstrap):
                selected[op.part, op.paired].append((noise[op.source], op.labels, graph.times(position)))
        self._rotations = []
        for kind, found in rotated.items():
            counts, calls, repeats = zip(*amounts[kind], strict=True)
            self._rotations.append(_Rotations(*kind, sum(counts), sum(calls), sum(repeats), self._distinct(found)))
        self._checks: list[list[Check]] = [[] for _ in graph.parts]
        for (part, paired), found in selected.items():
            check = operators.selector_check("", _SILENCE, paired=paired)
            self._checks[part] += self._hearing(check, part, self._distinct(found))
        self.slot_inputs = {
            at: self._distinct([(noise[op.source], op.labels, graph.times(at))]) for at, op in graph.slots.items()
        }
        """The distinct variances that each `slots` operation reads, each with a label and a count."""
        self._decryptions = self._decryption_checks()
        work: dict[object, list[Work]] = defaultdict(list)
        for payer, amount in other_work(graph):
            work[payer].append(amount)
        self._work = [Work.total(work[part]) for part in range(len(graph.parts))]
        self.crossings = {crossing: Work.total(work[crossing]) for crossing in crossings(graph).values()}

    def _hold_to_reuse(self, reuse: Reuse) -> None:
        """Refuses results that could not be inputs. Only a digit that is an input may have used up the headroom.

        A result is decrypted after it has been stored or moved, so it then counts with all the noise that is admitted.
        """
        admitted, made = weights_of(**reuse.noise), weights_of(**reuse.made)
        for rows in self.output_noise.values():
            limits = np.where(rows[:, [SOURCES.index("large_input")]] > 0, admitted, made)
            if len(self.graph.parts) > 1 or (rows > limits * (1 + 1e-9)).any():
                raise InputError("its results are noisier than its inputs may be, so it is not reusable")
            if reuse.headroom:
                rows[:] = admitted

    def extending(self, *extends: Extender | None) -> "Demands":
        """Returns the demands of `extended(graph, *extends)`, whose noise is the same."""
        changed = copy(self)
        changed.graph = extended(self.graph, *extends) if any(extends) else self.graph
        changed._rotations = [replace(each, rounding=each.extended(extends[each.part])) for each in self._rotations]
        return changed

    def with_slots(self, operations: Mapping[int, ops.Slots]) -> "Demands":
        """Returns the demands of the same graph, with other digits and margins in its `slots` operations."""
        changed, replaced = copy(self), (operations.get(at, op) for at, op in enumerate(self.graph.operations))
        changed.graph = self.graph.model_copy(update={"operations": tuple(replaced)})
        vars(changed.graph)["slots"] = dict(operations)  # The copy has the cache of the old graph.
        return changed

    def compressing(self, compressions: Mapping[str, Compression | None]) -> "Demands":
        """Returns the demands of the same graph, with its outputs compressed in those ways."""
        changed, old = copy(self), self.graph.outputs
        outputs = {name: result.model_copy(update={"compression": compressions[name]}) for name, result in old.items()}
        changed.graph = self.graph.model_copy(update={"outputs": outputs})
        changed._decryptions = changed._decryption_checks()
        return changed

    def _decryption_checks(self) -> list[list[Check]]:
        """Lists each part's checks on the compressed results. They hold for the whole ones too."""
        graph, decrypted = self.graph, defaultdict[tuple[int, float], Noises](list)
        for name, result in graph.outputs.items():
            part, noise = part_of(graph.output_secrets[name]), self.output_noise[name]
            if result.compression:
                noise = noise + compression_noise(graph, name, result.compression)
            for place, margin in enumerate(output_margins(graph, name)):
                digits = noise[place :: len(result.port.encodings)]
                labels = np.full(len(digits), result.label)
                decrypted[part, margin].append((digits, labels, graph.times(result.value)))
        checks: list[list[Check]] = [[] for _ in graph.parts]
        for (part, margin), found in decrypted.items():
            checks[part] += self._hearing(Check("", margin, _SILENCE), part, self._distinct(found))
        return checks

    @property
    def extendable_boxes(self) -> Counter[int]:
        return self.extendable_in(0)

    def extendable_in(self, part: int) -> Counter[int]:
        """How many rotations that could be extended have each number of boxes."""
        own = (each for each in self._rotations if each.extendable and each.part == part)
        return Counter({each.rounding.boxes: each.count for each in own})

    def demand(
        self, circuit_bootstrap: CircuitBootstrap | None, extend: Extender | None = None, part: int = 0
    ) -> Demand:
        """Returns one part's demand. If there are others, it has a meaning only within a `JointDemand`."""
        demand, slots = self.demand_beside_slots(circuit_bootstrap, extend, part), {} if part else self.graph.slots
        checks = [
            check
            for at, op in slots.items()
            for check in self._hearing(Check("", op.turns, _SILENCE), part, self.slot_inputs[at])
        ]
        lookups = tuple(op.lookup(self.graph.times(at)) for at, op in slots.items())
        return replace(demand, checks=(*demand.checks, *checks), slots=lookups) if slots else demand

    def demand_beside_slots(
        self, circuit_bootstrap: CircuitBootstrap | None, extend: Extender | None = None, part: int = 0
    ) -> Demand:
        """Like `demand`, but without the `slots` operations themselves. The checks still include the errors of their
        results.
        """
        own, checks, work = self.graph.parts[part], self._checks[part] + self._decryptions[part], [self._work[part]]
        sizes = [own.packed_boxes, 1]
        for each in self._rotations:
            if each.part == part:
                rounding = each.extended(extend)
                checks += self._hearing(rounding.check("", _SILENCE), part, each.incoming)
                work += [] if each.priced_apart else [rounding.work(each.count, each.batches, each.repeats)]
                sizes.append(rounding.least_size)
        conversion, boxes = own.conversion(circuit_bootstrap), max(own.packed_boxes, 1)
        return Demand(tuple(checks), Work.total(work), conversion, boxes, max(sizes), own.has_small)

    def joint(self, circuit_bootstraps: Sequence[CircuitBootstrap | None]) -> JointDemand:
        parts = tuple(self.demand(kind, part=part) for part, kind in enumerate(circuit_bootstraps))
        return JointDemand(parts, self.crossings)

    def _hearing(self, alone: Check, part: int, incoming: list[tuple[str, Floats, int]]) -> list[Check]:
        """Returns a copy of the check `alone` for each of the `incoming` variances, with that noise added to the
        check's own.
        """
        own = np.zeros(self._width)
        own[columns(part)] = alone.noise
        return [Check(label, alone.margin, noise + own, count, alone.slack) for label, noise, count in incoming]

    def _distinct(self, parts: Noises) -> list[tuple[str, Floats, int]]:
        """Lists each distinct variance, with the label of its first row and the number of its rows."""
        if not parts:
            return []
        noises, labelled, times = zip(*parts, strict=True)
        counts = np.repeat(np.array(times, float), list(map(len, labelled)))
        return self._merged(np.concatenate(noises), np.concatenate(labelled), counts)

    def _merged(self, noise: Floats, labels: NDArray[np.uint32], counts: Floats) -> list[tuple[str, Floats, int]]:
        if self._by_label and (labels != labels[:1]).any():
            order = np.argsort(labels, kind="stable")
            each = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
            return [found for rows in each for found in self._merged(noise[rows], labels[rows], counts[rows])]
        used, loudest = noise.any(axis=0), noise.max(axis=0, initial=0)
        rows, counts = _alike(noise[:, used], counts)
        noise, labels, weights, rows = noise[rows], labels[rows], counts, np.arange(len(rows))
        for steps in (64, 16, 4, 2, 1):
            if len(rows) <= MOST_CHECKS:
                break
            noise = np.ceil(noise * steps / np.where(used, loudest, 1) - 1e-9).clip(min=1) * loudest / steps
            rows, counts = _alike(noise[:, used], weights)
        found = zip(rows, counts.astype(int).tolist(), strict=True)
        return [(self.graph.labels[labels[row]], noise[row], count) for row, count in found if noise[row].any()]


def compression_noise(graph: FheGraph, output: str, compression: Compression) -> Floats:
    """What compressing adds to each row of an output, by column."""
    secret, added = graph.output_secrets[output], np.zeros(width(graph))
    rounding = f"{'small' if compression.switched else kind_of(secret)}_compression"
    switches = compression.switched and kind_of(secret) == "large"
    # The rounding of a GLWE ciphertext is not centred, so its errors meet up to 1 rather than 1/2.
    square = 0.25**compression.bits * (4 if compression.packed else 1)
    weights = {"key_switch": switches, "trace_compression": compression.packed, rounding: square}
    added[columns(part_of(secret))] = weights_of(**weights)
    return added


def _alike(rows: Floats, weights: Floats) -> tuple[NDArray[np.intp], Floats]:
    """The first of each set of equal rows, and the sum of the set's weights."""
    order = np.lexsort(rows.T[::-1]) if rows.size else np.arange(len(rows))
    starts = np.flatnonzero(np.diff(rows[order], axis=0, prepend=np.nan).any(axis=1))
    return order[starts], np.add.reduceat(weights[order], starts)


def extended(graph: FheGraph, *extends: Extender | None) -> FheGraph:
    """Returns the graph with its rotations extended, by one extender for each part."""

    def changed(op: ops.Operation) -> ops.Operation:
        if not (isinstance(op, ops.Rotate) and op.extendable and (extend := extends[op.part])):
            return op
        rounding = extend(op.rounding)
        return op.model_copy(update={"extension": rounding.extension, "companion": rounding.companion})

    return graph.model_copy(update={"operations": tuple(map(changed, graph.operations))})


def other_work(graph: FheGraph) -> Iterator[tuple[object, Work]]:
    """Yields who does each operation, a part or a crossing, and its work apart from rotations of one accumulator."""
    crossed = crossings(graph)
    for position, (op, batch) in enumerate(zip(graph.operations, graph.batches, strict=True)):
        crossing = crossed.get((op.origin, op.target)) if isinstance(op, ops.KeySwitch) else None
        yield part_of(batch.kind) if crossing is None else crossing, op.work(graph, position)
