"""Rewrites a graph so that each secret node does the same small piece of work at every index.

In the result, a secret reduction, running total or sort works along the rows of a matrix. A secret `matmul` has the
shapes (A, G, 1, K) and (G, K, M), with any constant on the right. A secret move reads nothing public but zeros, and a
scan is either public or has only secret results.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.analysis.bounds import dtype_for
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.analysis.secrecy import Secrets
from lathe.compiler.graph import Array, Graph, Node
from lathe.compiler.graph.arithmetic import ALONG_AXIS, REDUCTIONS, magnitude
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES, contiguous_strides, reduced_axes, row_axis
from lathe.compiler.regions import rows
from lathe.compiler.regions.constants import Constants
from lathe.compiler.regions.loops import separated

SMALL = 32
"""A node that takes no more scalar steps than this stays as it is, in a region of one lane."""
LONGEST_SORTED = 256
"""A row of up to this many elements is sorted in one lane, which takes fewer exchanges than padding it would."""
LARGE_STEP, FEW_STEPS = 2**12, 256
"""A scan of at most FEW_STEPS steps, each of more than LARGE_STEP scalar steps, is unrolled so that it keeps its
arrays.
"""


class Sums(NamedTuple):
    """How much one linear map may add up before a body sees the result, and can propagate its carries."""

    weight: int = 2**40
    """For a product with constants, the approximate limit on the 1-norm of a column's weights."""
    terms: int = 2**40
    """For a sum, the most terms."""


def normal_form(graph: Graph, sums: Sums) -> Graph:
    while large := [name for name, node in graph.nodes.items() if node.body and is_better_unrolled(graph, node)]:
        graph = with_scans_unrolled(graph, large)
    return _Rewriter(graph, sums).graph()


def is_better_unrolled(graph: Graph, scan: Node) -> bool:
    return scan.loop.length <= FEW_STEPS and graph.bodies[scan.loop.body].steps > LARGE_STEP


def spread_strides(shape: Shape, whole: Shape) -> tuple[int, ...]:
    """Returns the strides of the view that broadcasts an array to a larger shape.

    >>> spread_strides((3, 1), (2, 3, 4))
    (0, 1, 0)
    """
    own = (stride * (length > 1) for length, stride in zip(shape, contiguous_strides(shape), strict=True))
    return (*[0] * (len(whole) - len(shape)), *own)


class _Rewriter:
    def __init__(self, graph: Graph, sums: Sums) -> None:
        self._old, self._sums, self._b = graph, sums, Builder(graph, graph.inputs)
        self._ranges = Ranges(graph)
        self._was_secret, self._secrets, self._constants = Secrets(graph), Secrets(self._b), Constants(self._b)

    def graph(self) -> Graph:
        old, b = self._old, self._b
        values: dict[str | int, Argument] = {name: name for name in old.inputs}
        results: dict[str | int, list[Argument]] = {}
        for name in in_order(old.nodes, old.outputs.values()):
            node, shape, b.source = old.nodes[name], old.shapes[name], old.source(name)
            args, secret = [values.get(each, each) for each in node.args], self._was_secret.has(name)
            if node.body is not None:
                results[name] = separated(b, node.loop, args, self._was_secret.in_bodies[name])
            elif node.index is not None:
                values[name] = results[node.args[0]][node.index]
            elif not prod(shape):
                values[name] = b.add("constant", value=Array(np.zeros(shape, np.int8)))
            elif secret and any(map(self._secrets.has, args)) and (old.work([name]) > SMALL or node.op in MOVES):
                values[name] = b.reshape(self._rewritten(node, args, shape), shape)
            else:
                values[name] = b.like(node, *args)
        return b.finish({output: values[name] for output, name in old.outputs.items()})

    def _rewritten(self, node: Node, args: list[Argument], shape: Shape) -> Argument:
        b, first = self._b, self._b.shape(args[0])
        if node.op in MOVES:
            return self._moved(node, args)
        if node.op in REDUCTIONS:
            axes = sorted(reduced_axes(node, first))
            order = (*(axis for axis in range(len(first)) if axis not in axes), *axes)
            matrix = b.reshape(self._transposed(args[0], order), (prod(shape), prod(first) // prod(shape)))
            return rows.place_of(b, node.op, matrix) if node.op.startswith("arg") else self._reduced(node.op, matrix)
        if node.op in ALONG_AXIS:
            axis = row_axis(node, first)
            moved = b.move_axis(args[0], axis, -1)
            matrix = b.reshape(moved, (prod(first) // first[axis], first[axis]))
            if node.op == "sort" and first[axis] > LONGEST_SORTED:
                result = rows.sorted_rows(b, matrix, self._ranges.hull(node.names[0])[1])
            else:
                result = rows.accumulated(b, node.op, matrix)
            return b.move_axis(b.reshape(result, b.shape(moved)), -1, axis)
        if node.op == "correlate":
            window = b.shape(args[1])
            covered = b.view(args[0], 0, shape + window, contiguous_strides(first) * 2)
            return self._matmul(b.reshape(covered, (prod(shape), prod(window))), b.reshape(args[1], (prod(window),)))
        return self._matmul(*args) if node.op == "matmul" else b.like(node, *args)

    def _transposed(self, array: Argument, axes: tuple[int, ...]) -> Argument:
        return array if list(axes) == sorted(axes) else self._b.add("transpose", array, axes=axes)

    def _reduced(self, op: str, matrix: Argument) -> Argument:
        return rows.reduced(self._b, op, matrix, max(self._sums.terms if op == "sum" else 0, rows.LONGEST_ROW))

    def _moved(self, node: Node, args: list[Argument]) -> Argument:
        """Moves the secret arguments and the public ones apart, and adds the two results."""
        b, hidden = self._b, list(map(self._secrets.has, args))
        if all(secret or self._constants.is_zero(each) for each, secret in zip(args, hidden, strict=True)):
            return b.like(node, *args)
        pairs = [(each, rows.filled(b, 0, b.shape(each))) for each in args]
        sides = zip(*(pair if secret else pair[::-1] for pair, secret in zip(pairs, hidden, strict=True)), strict=True)
        return b.add("add", *(b.like(node, *side) for side in sides))

    def _matmul(self, left: Argument, right: Argument) -> Argument:
        b = self._b
        left = b.reshape(left, (1, *b.shape(left))) if len(b.shape(left)) == 1 else left
        right = b.reshape(right, (*b.shape(right), 1)) if len(b.shape(right)) == 1 else right
        if not self._secrets.has(left):
            return b.move_axis(self._matmul(b.move_axis(right, -2, -1), b.move_axis(left, -2, -1)), -2, -1)
        (*_, height, length), (*stack, _, width) = b.shape(left), b.shape(right)
        if prod(stack) == 1:
            lines = b.reshape(left, (prod(b.shape(left)) // length, 1, length))
            product = self._product(lines, b.reshape(right, (1, length, width)))
            return b.reshape(product, (*b.shape(left)[:-1], width))
        batch = np.broadcast_shapes(b.shape(left)[:-2], stack)
        left, right = (self._stacked(each, batch) for each in (left, right))
        product = b.reshape(self._product(b.move_axis(left, 1, 0), right), (height, *batch, width))
        return b.move_axis(product, 0, -2)

    def _stacked(self, matrices: Argument, batch: Shape) -> Argument:
        b, shape = self._b, self._b.shape(matrices)
        spread = b.view(matrices, 0, batch + shape[-2:], spread_strides(shape, batch + shape[-2:]))
        return b.reshape(spread, (prod(batch), *shape[-2:]))

    def _product(self, lines: Argument, matrices: Argument) -> Argument:
        """Multiplies (A, G, K) by (G, K, M). Weights that are too wide for one linear map are split into limbs."""
        b, weights = self._b, self._constants.get(matrices)
        if weights is None:
            return self._in_chunks(lines, matrices, rows.LONGEST_ROW)
        bits = (self._sums.weight // 8).bit_length()
        sizes: Values = abs(weights.astype(dtype_for(magnitude(weights))))
        signs, total = weights < 0, None
        for shift in range(0, max(magnitude(weights).bit_length(), 1), bits):
            limb: Values = ((sizes >> shift) % 2**bits).astype(np.int64) * np.where(signs, -1, 1)
            chunks = -(-int(abs(limb).sum(axis=1).max()) // self._sums.weight) or 1
            term = self._in_chunks(lines, b.add("constant", value=Array(limb)), -(-limb.shape[1] // chunks))
            total = term if total is None else b.add("add", total, b.add("mul", term, 1 << shift))
        assert total is not None
        return total

    def _in_chunks(self, lines: Argument, matrices: Argument, longest: int) -> Argument:
        """Multiplies at most `longest` columns at a time, and adds up the results."""
        b, (height, count, _), width = self._b, self._b.shape(lines), self._b.shape(matrices)[2]
        lines, matrices = (rows.grouped(b, each, longest, 0) for each in (lines, b.move_axis(matrices, 1, 2)))
        chunks, length = b.shape(lines)[2:]
        matrices = b.reshape(b.move_axis(matrices, 1, 3), (count * chunks, length, width))
        product = b.add("matmul", b.reshape(lines, (height, count * chunks, 1, length)), matrices)
        if chunks == 1:
            return b.reshape(product, (height * count * width,))
        terms = b.move_axis(b.reshape(product, (height * count, chunks, width)), 1, 2)
        return self._reduced("sum", b.reshape(terms, (height * count * width, chunks)))
