"""What a graph asks of its parameters: every rounding that can fail, and every operation that costs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.fhe.noise import variances
from lathe.optimizer import operators
from lathe.optimizer.demand import Check, Demand, Work
from lathe.optimizer.operators import Rounding
from lathe.optimizer.point import Floats

CircuitBootstrap = Literal["classic", "refined"]
Extender = Callable[[Rounding], Rounding]

MOST_CHECKS = 24
"""Of one kind. Beyond it, variances are rounded up to fractions of the largest, which are the ones that matter."""

Noises = list[tuple[Floats, NDArray[np.uint32]]]
"""Variances by row and source, with the label of each row."""


@dataclass(frozen=True)
class _Rotations:
    """All the rotations that round alike."""

    rounding: Rounding
    extendable: bool
    count: int
    batches: int
    incoming: list[tuple[str, Floats, int]]


class Demands:
    """A graph's noise, analysed once, for any choice of extensions and of circuit bootstrap."""

    def __init__(self, graph: FheGraph) -> None:
        self._graph, noise = graph, variances(graph)
        self.output_noise = {name: noise[result.value] for name, result in graph.outputs.items()}
        rotated: dict[tuple[Rounding, bool], Noises] = defaultdict(list)
        selected: Noises = []
        for op in graph.operations:
            if isinstance(op, ops.Rotation):
                rotated[op.rounding, is_extendable(op)].append((noise[op.source][op.rows], op.labels))
            elif isinstance(op, ops.CircuitBootstrap):
                selected.append((noise[op.source], op.labels))
        self._rotations = [
            _Rotations(*key, sum(len(labels) for _, labels in parts), len(parts), self._distinct(parts))
            for key, parts in rotated.items()
        ]
        self._checks = [operators.selector_check(*found) for found in self._distinct(selected)]
        decrypted: dict[int, Noises] = defaultdict(list)
        for name, result in graph.outputs.items():
            for place, encoding in enumerate(result.port.encodings):
                digits = self.output_noise[name][place :: len(result.port.encodings)]
                decrypted[encoding.modulus].append((digits, np.full(len(digits), result.label)))
        for modulus, parts in decrypted.items():
            self._checks += [Check(label, 1 / (2 * modulus), *rest) for label, *rest in self._distinct(parts)]  # type: ignore[arg-type]
        self._work = Work.total(_other_work(graph))

    @property
    def extendable_boxes(self) -> Counter[int]:
        """How many rotations that could be extended have each number of boxes."""
        return Counter({each.rounding.boxes: each.count for each in self._rotations if each.extendable})

    def demand(self, circuit_bootstrap: CircuitBootstrap | None, extend: Extender | None = None) -> Demand:
        boxes, checks, work = self._graph.packed_boxes, list(self._checks), [self._work]
        sizes = [boxes, 1]
        for each in self._rotations:
            rounding = extend(each.rounding) if extend and each.extendable else each.rounding
            checks += [rounding.check(*found) for found in each.incoming]
            work.append(rounding.work(each.count, each.batches))
            sizes.append(rounding.least_size)
        demand = Demand(tuple(checks), Work.total(work), boxes=max(boxes, 1), least_size=max(sizes))
        return replace(demand, conversion="packing" if boxes else circuit_bootstrap if self._graph.selects else None)

    def _distinct(self, parts: Noises) -> list[tuple[str, Floats, int]]:
        """Each distinct variance, with the label of its first row and the number of its rows."""
        if not parts:
            return []
        noise, labels = (np.concatenate(part) for part in zip(*parts, strict=True))
        used, loudest = noise.any(axis=0), noise.max(axis=0, initial=0)
        for steps in (None, 64, 16, 4, 2, 1):
            if steps:
                noise = np.ceil(noise * steps / np.where(used, loudest, 1) - 1e-9).clip(min=1) * loudest / steps
            _, rows, counts = np.unique(noise[:, used], axis=0, return_index=True, return_counts=True)
            if len(rows) <= MOST_CHECKS:
                break
        found = zip(rows, counts.tolist(), strict=True)
        return [(self._graph.labels[labels[row]], noise[row], count) for row, count in found if noise[row].any()]


def is_extendable(op: ops.Operation | ops.Rotation) -> bool:
    return isinstance(op, ops.Rotate) and op.results == 1


def extended(graph: FheGraph, extend: Extender) -> FheGraph:
    """The graph whose own demand is the one that `extend` gives."""

    def changed(op: ops.Operation) -> ops.Operation:
        if not (isinstance(op, ops.Rotate) and is_extendable(op)):
            return op
        rounding = extend(op.rounding)
        return op.model_copy(update={"extension": rounding.extension, "companion": rounding.companion})

    return graph.model_copy(update={"operations": tuple(map(changed, graph.operations))})


def _other_work(graph: FheGraph) -> Iterator[Work]:
    for op, (_, rows) in zip(graph.operations, graph.batches, strict=True):
        match op:
            case ops.Linear():
                yield operators.addition_work(len(op.columns))
            case ops.Input() | ops.Plain() | ops.Scale() | ops.Halve():
                yield operators.addition_work(rows)
            case ops.MultiValue():
                yield operators.addition_work(int(np.count_nonzero(op.steps, axis=(1, 2))[op.choices].sum()))
            case ops.KeySwitch():
                yield operators.key_switch_work(rows)
            case ops.Pack():
                yield operators.packing_work(rows)
            case ops.CircuitBootstrap():
                yield operators.circuit_bootstrap_work(rows)
            case ops.VerticalPacking():
                yield Work(selections={op.bits.shape[1]: rows})
