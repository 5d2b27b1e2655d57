"""Runs a graph on many cases at once, as `jax.vmap` does: values get a leading axis with one entry for each case."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arithmetic import ALONG_AXIS, REDUCTIONS
from lathe.compiler.graph.arrays import Array
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.limits import MAX_DIMENSIONS, Shape
from lathe.compiler.graph.model import Graph
from lathe.compiler.graph.node import Loop, Node
from lathe.compiler.graph.shapes import contiguous_strides
from lathe.compiler.graph.strides import nested_strides
from lathe.errors import InputError


class Value(NamedTuple):
    argument: Argument
    varies: bool
    """Whether it has the leading axis. If not, all cases share it."""


def batched(graph: Graph, size: int, names: Collection[str] | None = None) -> Graph:
    """Gives the named inputs, by default all, a leading axis of `size` cases. Every output gets that axis too."""
    names = graph.inputs if names is None else names
    if size < 1:
        raise InputError(f"a batch needs 1 case or more, not {size}")
    if unknown := [name for name in names if name not in graph.inputs]:
        raise InputError(f"unknown input {unknown[0]!r}: the inputs are {', '.join(graph.inputs)}")
    wider = {name: replace(graph.inputs[name], shape=(size, *graph.inputs[name].shape)) for name in names}
    batch = Batch(Builder(graph, graph.inputs | wider), size)
    values = {name: Value(name, name in wider) for name in graph.inputs}
    for name in graph.order:
        node = graph.nodes[name]
        batch.builder.source = graph.source(name)
        arguments = [values[each] if isinstance(each, str) else Value(each, False) for each in node.args]
        try:
            values[name] = batch.apply(node, arguments, graph.shapes[name])
        except InputError as error:
            raise graph.error(graph.source(name), f"in a batch of {size}, {error}") from None
    return batch.builder.finish({output: batch.spread(values[name]) for output, name in graph.outputs.items()})


def in_batch(graph: Graph, size: int) -> Graph:
    """Returns what a program computes that takes that many cases in one run. A single case has no leading axis."""
    return batched(graph, size) if size > 1 else graph


class Batch:
    """Adds to a graph the nodes that carry out one operation on `size` cases."""

    def __init__(self, builder: Builder, size: int) -> None:
        self.builder, self.size = builder, size

    def apply(self, node: Node, values: Sequence[Value], result: Shape) -> Value:
        """Adds the nodes that apply `node` to every case. `result` is the node's shape for one case."""
        if not any(value.varies for value in values):
            return Value(self.builder.like(node, *(value.argument for value in values)), False)
        return Value(self._varying(node, values, result), True)

    def spread(self, value: Value) -> Argument:
        """The value with the leading axis, even if all cases share it."""
        return value.argument if value.varies else self.builder.repeat(value.argument, self.size)

    def _shape(self, value: Value) -> Shape:
        return self.builder.shape(value.argument)[value.varies :]

    def _aligned(self, value: Value, rank: int, shape: Shape | None = None) -> Argument:
        """The value, in `shape` if given, ready to broadcast with others of `rank` axes for each case."""
        shape = self._shape(value) if shape is None else shape
        leading = (self.size, *[1] * (rank - len(shape))) if value.varies else ()
        return self.builder.reshape(value.argument, (*leading, *shape))

    def _varying(self, node: Node, values: Sequence[Value], result: Shape) -> Argument:
        builder, first, shape = self.builder, values[0].argument, self._shape(values[0])
        if node.op in REDUCTIONS or node.op == "transpose":
            every = range(len(shape))[:: -1 if node.op == "transpose" else 1]
            axes = tuple(axis % len(shape) + 1 for axis in (every if node.axes is None else node.axes))
            return builder.like(node, first, axes=(0, *axes) if node.op == "transpose" else axes)
        if node.op in ALONG_AXIS:
            return builder.like(node, first, axis=(-1 if node.axis is None else node.axis) % len(shape) + 1)
        match node.op:
            case "reshape":
                return builder.reshape(first, (self.size, *result))
            case "view":
                assert node.strides is not None
                return builder.view(first, node.offset or 0, (self.size, *result), (prod(shape), *node.strides))
            case "concatenate":
                return builder.like(node, *map(self.spread, values), axis=(node.axis or 0) % len(shape) + 1)
            case "gather":
                return builder.reshape(self._gather(node, values), (self.size, *result))
            case "matmul":
                return builder.reshape(self._matmul(*values), (self.size, *result))
            case "correlate":
                return builder.reshape(self._correlate(values[0], values[1], result), (self.size, *result))
            case "index":
                return self._index(values[0], values[1], result)
            case "scan":
                return self._scan(node.loop, values)
            case "result":
                stacked = (node.index or 0) >= builder.nodes[str(first)].loop.carries
                return builder.move_axis(builder.like(node, first), 0, int(stacked))
            case "choose":
                array = builder.move_axis(self.spread(values[0]), 0, 1)
                return builder.add("choose", array, self._aligned(values[1], len(result)))
        return builder.like(node, *(self._aligned(value, len(result)) for value in values))

    def _scan(self, loop: Loop, values: Sequence[Value]) -> Argument:
        """Adds a scan on all cases. Every carry gets the axis of cases first, and in a sliced array that axis comes
        second.
        """
        builder, (carries, sliced, invariants) = self.builder, loop.split(values)
        values = [
            *(Value(self.spread(each), True) for each in carries),
            *(Value(builder.move_axis(each.argument, 0, int(each.varies)), each.varies) for each in sliced),
            *invariants,
        ]
        body = builder.bodies[loop.body]
        body = batched(body, self.size, [name for name, each in zip(body.inputs, values, strict=True) if each.varies])
        return builder.scan(body, [each.argument for each in values], loop.carries, loop.sliced, loop.length)

    def _gather(self, node: Node, values: Sequence[Value]) -> Argument:
        assert node.indices is not None
        builder, indices, joined = self.builder, node.indices.values.ravel(), values[0].argument
        sizes = [prod(self._shape(value)) for value in values]
        if len(values) > 1:
            rows = [builder.reshape(self.spread(v), (self.size, size)) for v, size in zip(values, sizes, strict=True)]
            joined = builder.add("concatenate", *rows, axis=1)
        if (loops := nested_strides(indices)) and len(loops[0]) < MAX_DIMENSIONS:
            return builder.view(joined, int(indices[0]), (self.size, *loops[0]), (sum(sizes), *loops[1]))
        return builder.add("gather", joined, indices=Array(np.add.outer(np.arange(self.size) * sum(sizes), indices)))

    def _matmul(self, left: Value, right: Value) -> Argument:
        builder, a, b = self.builder, self._shape(left), self._shape(right)
        if not right.varies and len(b) <= 2:
            return builder.add("matmul", left.argument, right.argument)
        if not left.varies and len(a) <= 2 and len(b) == 1:
            return builder.add("matmul", right.argument, builder.move_axis(left.argument, 0, -1))
        a, b = (a if len(a) > 1 else (1, *a)), (b if len(b) > 1 else (*b, 1))
        rank = max(len(a), len(b))
        return builder.add("matmul", self._aligned(left, rank, a), self._aligned(right, rank, b))

    def _correlate(self, array: Value, kernel: Value, result: Shape) -> Argument:
        builder, shape, window = self.builder, self._shape(array), self._shape(kernel)
        if not kernel.varies:
            return builder.add("correlate", array.argument, builder.reshape(kernel.argument, (1, *window)))
        cases, between = ((self.size,), (prod(shape),)) if array.varies else ((), ())
        windows = builder.view(array.argument, 0, cases + result + window, between + contiguous_strides(shape) * 2)
        rows = Value(builder.reshape(windows, (*cases, prod(result), prod(window))), array.varies)
        return self._matmul(rows, Value(builder.reshape(kernel.argument, (self.size, prod(window))), True))

    def _index(self, array: Value, index: Value, result: Shape) -> Argument:
        builder, (length, *row), places = self.builder, self._shape(array), self._shape(index)
        if not array.varies:
            return builder.add("index", array.argument, index.argument)
        if not index.varies:
            chosen = builder.add("index", builder.move_axis(array.argument, 0, 1), index.argument)
            return builder.move_axis(chosen, len(places), 0)
        strides = (prod(row), length * prod(row), *[0] * len(places), *contiguous_strides(tuple(row)))
        candidates = builder.view(array.argument, 0, (length, self.size, *result), strides)
        return builder.add("choose", candidates, self._aligned(index, len(result), (*places, *[1] * len(row))))
