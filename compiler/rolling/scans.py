"""Writes a recurrence as a scan. Its last step becomes the body."""

from collections import Counter
from collections.abc import Callable
from itertools import chain
from math import prod

import numpy as np

from lathe.compiler.graph import Graph, Int
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.batching import Batch
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.limits import Shape
from lathe.compiler.rolling.dataflow import POSITION_BITS
from lathe.compiler.rolling.hulls import Hulls
from lathe.compiler.rolling.placement import Writer
from lathe.compiler.rolling.recurrence import Group, Read, Recurrence


class ScanWriter:
    def __init__(self, outer: Writer, loop: Recurrence, hulls: Hulls, annotated: bool) -> None:
        self.outer, self.loop, self.hulls, self.annotated = outer, loop, hulls, annotated
        self.flow, self.placement = outer.flow, outer.placement
        self.body = Writer(outer.placement, Builder(self.flow.graph, {}))
        self.length = len(loop.groups[0].members) - loop.first
        self._initial: dict[str, Argument] = {}
        self._sliced: dict[Argument, str] = {}
        self._fixed: dict[Argument, str] = {}

    def write(self, simplify: Callable[[Graph], Graph]) -> None:
        """Adds the scan to the outer graph. `simplify` is applied to the body, which may hold loops of its own."""
        groups, builder = self.loop.groups, self.outer.builder
        builder.source = self.body.builder.source = self.flow.source(int(groups[-1].members[-1, 0]))
        carried = [self._carry(group, lag) for group, lag in zip(groups, self.loop.lags, strict=True)]
        results = [self._step(group) for group in groups]
        outputs: list[Argument] = []
        holders: list[Values] = []
        for group, older, result in zip(groups, carried, results, strict=True):
            outputs += [result, *older][: len(older)]
            holders += [group.members[-1 - back] for back in range(len(older))]
        inside = chain.from_iterable(group.members[self.loop.first :].ravel().tolist() for group in groups)
        used = Counter(chain.from_iterable(self.flow.reads[each] for each in inside))
        for group, lag, result in zip(groups, self.loop.lags, results, strict=True):
            dropped = group.members[self.loop.first : len(group.members) - lag].ravel().tolist()
            if any(self.flow.uses[each] > used[each] for each in dropped):
                outputs.append(result)
                holders.append(group.members[self.loop.first :].ravel())
        inner = self.body.builder
        inner.inputs = {
            name: inner.inputs[name] for name in (*self._initial, *self._sliced.values(), *self._fixed.values())
        }
        body = simplify(inner.finish({f"result{index}": each for index, each in enumerate(outputs)}))
        arguments = *self._initial.values(), *self._sliced, *self._fixed
        scan = builder.scan(body, arguments, len(self._initial), len(self._sliced), self.length)
        for index, members in enumerate(holders):
            size = prod(self.flow.kinds[self.flow.kind[members[0]]].shape)
            self.placement.put(members, builder.add("result", scan, index=index), size)

    def _carry(self, group: Group, lag: int) -> list[Argument]:
        """Declares carries for the group's results of the last `lag` steps, and returns them, the newest first."""
        if not lag:
            return []
        kind, count = self.flow.kinds[self.flow.kind[group.members[0, 0]]], group.members.shape[1]
        shape, size = (count, *kind.shape) if count > 1 else kind.shape, prod(kind.shape)
        low, high = self.hulls.of((group.members[self.loop.first - lag :] << POSITION_BITS).ravel())
        carries: list[Argument] = []
        for back in range(1, lag + 1):
            name = self.body.builder.declare(Int(low, high, shape, kind.secret))
            initial = self.placement.places(group.members[self.loop.first - back] << POSITION_BITS)
            self._initial[name] = self.outer.collect(initial, size, shape)
            carries.append(self.body.builder.add("assume", name, low=low, high=high) if self.annotated else name)
            self.placement.put(group.members[-1 - back], carries[-1], size)
        return carries

    def _step(self, group: Group) -> Argument:
        members = group.members[-1].tolist()
        shapes = self.flow.kinds[self.flow.kind[members[0]]].shapes
        arguments = [(self._places(read, shape), read.run) for read, shape in zip(group.reads, shapes, strict=True)]
        result = self.body.write(members, arguments)
        return Batch(self.body.builder, len(members)).spread(result) if len(members) > 1 else result.argument

    def _places(self, read: Read, shape: Shape) -> Values:
        """Returns the places at which the body finds an argument. What comes from outside the loop becomes an input of
        the body.
        """
        addresses = read.addresses[self.loop.first :]
        places, fixed = self.placement.places(addresses[-1]), (addresses == addresses[-1]).all(axis=0)
        constant = addresses[-1] >> POSITION_BITS == 0
        for inputs, chosen in ((self._sliced, ~fixed & ~read.inner), (self._fixed, fixed & ~constant)):
            if not (count := int(chosen.sum())):
                continue
            whole = shape if len(chosen) == 1 else (len(chosen), *shape)
            own = whole if chosen.all() else (count * read.run,)
            taken, steps = (
                (addresses[:, chosen], (self.length,)) if inputs is self._sliced else (addresses[-1, chosen], ())
            )
            value = self.outer.collect(self.placement.places(taken), read.run, (*steps, *own))
            if value not in inputs:
                low, high = self.hulls.of(taken, read.run)
                inputs[value] = self.body.builder.declare(Int(low, high, own, self.flow.is_secret(taken)))
            places[chosen] = self.placement.register(inputs[value]) + read.run * np.arange(count)
        return places
