"""Runs a graph exactly. Everything else that runs a program is held to this.

A single value is a Python integer. An array is in int64 where the sizes of its operands show that nothing can wrap,
and holds Python integers otherwise.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lathe.compiler.graph.arithmetic import (
    ALONG_AXIS,
    ELEMENTWISE,
    FLOAT_BITS,
    FOLDS,
    REDUCTIONS,
    SCANS,
    WORD_BITS,
    check_assumption,
    magnitude,
)
from lathe.compiler.graph.arrays import Values, ends, integers
from lathe.compiler.graph.limits import MAX_BITS, MAX_PLAIN_WORK, Shape, check_bits
from lathe.compiler.graph.model import Graph, Table, graph_of, in_order
from lathe.compiler.graph.node import Loop, Node
from lathe.compiler.graph.quoting import LocatedError
from lathe.compiler.graph.shapes import MOVES, along_axis, move, reduced_rows
from lathe.compiler.graph.values import read_inputs
from lathe.errors import InputError

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def evaluate(graph: Graph, values: Mapping[str, object]) -> dict[str, Values]:
    """The outputs by name, as arrays of Python integers, 0-d for a scalar. The inputs are checked first."""
    return {name: array.astype(object) for name, array in evaluate_narrow(graph, values).items()}


def constant_value(graph: Graph, name: str) -> Values | None:
    """Computes a node that depends on no input. Returns None for any other node, and for an input."""
    nodes = {each: graph.nodes[each] for each in in_order(graph.nodes, [name])}
    if not nodes or any(read in graph.inputs for node in nodes.values() for read in node.names):
        return None
    return evaluate(graph_of(graph, nodes, {}, {name: name}), {})[name]


def evaluate_narrow(graph: Graph, values: Mapping[str, object]) -> dict[str, Values]:
    """Like `evaluate`, but an output may be in int64, and may share memory with another."""
    if graph.steps > MAX_PLAIN_WORK:
        raise InputError(
            f"{graph.name} takes {graph.steps:,} scalar steps, and the limit for a plain run is {MAX_PLAIN_WORK:,}"
        )
    inputs = [array if array.ndim else int(array) for array in read_inputs(graph.inputs, values).values()]
    return dict(zip(graph.outputs, map(_array, _Evaluator(graph).run(inputs)), strict=True))


class _Evaluator:
    """Runs one graph any number of times, and drops each value after its last reader."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._bodies = {name: _Evaluator(body) for name, body in graph.bodies.items()}
        last = {read: name for name in graph.order for read in graph.nodes[name].names}
        self._last_reader = last | dict.fromkeys(graph.outputs.values(), "")

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        graph = self._graph
        nodes, shapes, held = graph.nodes, graph.shapes, dict(zip(graph.inputs, inputs, strict=True))
        for name in graph.order:
            node = nodes[name]
            arguments = [held[read] if isinstance(read, str) else read for read in node.args]
            try:
                held[name] = self._value(node, arguments, shapes[name])
            except LocatedError:
                raise
            except InputError as error:
                raise graph.error(graph.source(name), str(error)) from None
            for read in node.args:
                if isinstance(read, str) and self._last_reader[read] == name:
                    held.pop(read, None)
        return [held[name] for name in graph.outputs.values()]

    def _value(self, node: Node, arguments: list[Any], shape: Shape) -> Any:
        if node.body is not None:
            return self._loop(node.loop, arguments)
        if node.index is not None:
            return arguments[0][node.index]
        if not shape and node.op in ELEMENTWISE:
            value = ELEMENTWISE[node.op].on_ints(*arguments)
            check_bits(value.bit_length())
            return value
        if not shape and node.table is not None:
            table = self._graph.tables[node.table]
            if table.start <= arguments[0] <= table.stop:
                return int(table.values.values[arguments[0] - table.start])
        result = np.asarray(_run(node, _operands(node, list(map(_array, arguments))), self._graph.tables))
        if result.dtype != object:
            result = result.astype(np.int64, copy=False)
        elif node.op not in MOVES:
            check_bits(bits := magnitude(result).bit_length())
            result = result.astype(np.int64) if bits <= WORD_BITS else result
        return result.reshape(shape) if shape else int(result.item())

    def _loop(self, loop: Loop, arguments: list[Any]) -> list[Any]:
        body, (carries, sliced, invariants) = self._bodies[loop.body], loop.split(arguments)
        stacks: list[list[Any]] = [[] for _ in range(loop.carries, len(body._graph.outputs))]
        for step in range(loop.length):
            slices = [array[step] if array.ndim > 1 else int(array[step]) for array in sliced]
            results = body.run([*carries, *slices, *invariants])
            carries = results[: loop.carries]
            for stack, result in zip(stacks, results[loop.carries :], strict=True):
                stack.append(result)
        return [*carries, *(integers(each, "y") if isinstance(each[0], int) else np.stack(each) for each in stacks)]


def _array(value: Values | int) -> Values:
    return np.array(value, np.int64 if value.bit_length() <= WORD_BITS else object) if isinstance(value, int) else value


def _operands(node: Node, arrays: list[Values]) -> list[Values]:
    """Converts a node's operands to the quickest type in which its operation is exact."""
    if node.op in (*MOVES, "constant", "assume", "index", "choose", "lookup"):
        return arrays
    wide = any(array.dtype == object for array in arrays)
    bits = MAX_BITS if wide else _most_bits(node.op, arrays)
    if node.op in ("matmul", "correlate") and bits <= FLOAT_BITS:
        return [array.astype(np.float64) for array in arrays]
    return arrays if bits <= WORD_BITS else [array.astype(object, copy=False) for array in arrays]


def _most_bits(op: str, arrays: list[Values]) -> int:
    """A bound on the size of every number that the operation meets."""
    sizes = [magnitude(array) for array in arrays]
    bits = [size.bit_length() for size in sizes]
    match op:
        case "mul":
            return sum(bits)
        case "matmul" | "correlate":
            return sum(bits) + (arrays[0].shape[-1] if op == "matmul" else arrays[1].size).bit_length()
        case "sum" | "cumsum":
            return bits[0] + arrays[0].size.bit_length()
        case "product" | "cumprod":
            return MAX_BITS
        case "pow":
            return max(bits[0] * sizes[1], *bits)
        case "lshift":
            return bits[0] + sizes[1]
    return max(bits) + 1


def _run(node: Node, arguments: list[Values], tables: Mapping[str, Table]) -> Values:
    if node.value is not None:
        return node.value.values
    if node.op == "assume":
        check_assumption(arguments[0], *node.promised.bounds)
        return arguments[0]
    if node.op in MOVES:
        return move(node, arguments)
    if node.op in REDUCTIONS:
        return _reduce(node.op, reduced_rows(node, arguments[0]))
    if node.op in ALONG_AXIS:
        return along_axis(node, arguments[0], np.sort if node.op == "sort" else partial(_scan, SCANS[node.op]))
    if node.op == "matmul":
        return np.asarray(arguments[0] @ arguments[1], dtype=arguments[0].dtype)
    if node.op == "correlate":
        return _correlate(*arguments)
    if node.op == "choose":
        array, index = arguments
        _check_index(index, -len(array), len(array) - 1)
        return np.take_along_axis(array, np.broadcast_to(index.astype(np.intp), (1, *array.shape[1:])), axis=0)
    # NumPy unwraps the result of a 0-d operation, and would then read it as int64.
    arguments = [argument if argument.ndim else argument[None] for argument in arguments]
    if node.table is not None:
        table, index = tables[node.table], arguments[0]
        low, high = ends(index)
        if max(abs(table.start), abs(table.stop)).bit_length() > WORD_BITS:
            index = index.astype(object)
        if low < table.start or high > table.stop:
            if node.outside == "clamp":
                index = np.clip(index, np.array(table.start, index.dtype), np.array(table.stop, index.dtype))
            _check_index(index, table.start, table.stop)
        return table.values.values[(index - table.start).astype(np.intp)]
    if node.op == "index":
        array, index = arguments
        _check_index(index, -len(array), len(array) - 1)
        return array[index.astype(np.intp)]
    return ELEMENTWISE[node.op].apply(*arguments)


def _correlate(array: Values, kernel: Values) -> Values:
    """Correlates without copying any window: it makes one pass for each element of the kernel or of the result,
    whichever is smaller.
    """
    covered = sliding_window_view(array, kernel.shape)
    shape = covered.shape[: array.ndim]
    if kernel.size < prod(shape):
        return np.asarray(sum(covered[(..., *place)] * kernel[place] for place in np.ndindex(kernel.shape)))
    return np.array([(covered[place] * kernel).sum() for place in np.ndindex(shape)], array.dtype)


def _reduce(op: str, rows: Values) -> Values:
    if op in ("any", "all"):
        return np.asarray(getattr(rows != 0, op)(axis=1), dtype=np.int64)
    if op in ("argmin", "argmax"):
        return np.asarray(getattr(rows, op)(axis=1))
    if op == "product":
        check_bits(max((sum(item.bit_length() - 1 for item in row) for row in rows if row.all()), default=0))
        rows = np.where((rows == 0).any(axis=1, keepdims=True), 0, rows)
    return np.asarray(_UFUNCS[FOLDS[op]].reduce(rows, axis=1))


def _scan(op: str, rows: Values) -> Values:
    if op == "mul":
        before_zero = rows * np.logical_and.accumulate(rows != 0, axis=1)
        check_bits(max((sum(item.bit_length() - 1 for item in row if item) for row in before_zero), default=0))
    return np.asarray(_UFUNCS[op].accumulate(rows, axis=1))


def _check_index(index: Values, low: int, high: int) -> None:
    if (outside := index[(index < low) | (index > high)]).size:
        raise InputError(f"the index is {outside[0]}, outside {low}..{high}")
