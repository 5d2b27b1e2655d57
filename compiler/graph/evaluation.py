"""Runs a graph on Python integers, exactly. Everything else that runs a program is held to this."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import chain

import numpy as np

from lathe.compiler.graph.arithmetic import (
    ALONG_AXIS,
    ELEMENTWISE,
    FOLDS,
    REDUCTIONS,
    SCANS,
    check_assumption,
    magnitude,
)
from lathe.compiler.graph.arrays import Values, ends
from lathe.compiler.graph.limits import check_bits
from lathe.compiler.graph.model import Graph, Table
from lathe.compiler.graph.node import Node
from lathe.compiler.graph.shapes import MOVES, along_axis, move, reduced_rows, windows
from lathe.compiler.graph.values import check_inputs
from lathe.optimizer.errors import InputError

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def evaluate(graph: Graph, values: Mapping[str, object]) -> dict[str, Values]:
    """The outputs by name, as arrays of Python integers, 0-d for a scalar. The inputs are checked first."""
    arrays = check_inputs(graph.inputs, values)
    readers = Counter(chain(graph.outputs.values(), *(graph.nodes[name].args for name in graph.order)))
    for name in graph.order:
        node = graph.nodes[name]
        arguments = [arrays[read] if isinstance(read, str) else np.array(read, dtype=object) for read in node.args]
        try:
            result = np.asarray(_run(node, arguments, graph.tables), dtype=object)
            check_bits(magnitude(result).bit_length())
        except InputError as error:
            raise graph.error(graph.source(name), str(error)) from None
        arrays[name] = result.reshape(graph.shapes[name])
        for read in node.args:
            readers[read] -= 1
            if not readers[read] and isinstance(read, str):
                del arrays[read]
    return {output: arrays[name].copy() for output, name in graph.outputs.items()}


def _run(node: Node, arguments: list[Values], tables: Mapping[str, Table]) -> Values:
    if node.value is not None:
        return node.value.values
    if node.op == "assume":
        check_assumption(arguments[0], *node.assumed)
        return arguments[0]
    if node.op in MOVES:
        return move(node, arguments)
    if node.op in REDUCTIONS:
        return _reduce(node.op, reduced_rows(node, arguments[0]))
    if node.op in ALONG_AXIS:
        return along_axis(node, arguments[0], np.sort if node.op == "sort" else partial(_scan, SCANS[node.op]))
    if node.op == "matmul":
        return np.asarray(arguments[0] @ arguments[1], dtype=object)
    if node.op == "correlate":
        return np.asarray(windows(arguments[0], arguments[1].shape) @ arguments[1].ravel(), dtype=object)
    if node.op == "choose":
        array, index = arguments
        _check_index(index, -len(array), len(array) - 1)
        return np.take_along_axis(array, np.broadcast_to(index.astype(np.intp), (1, *array.shape[1:])), axis=0)
    # NumPy unwraps the result of a 0-d operation, and would then read it as int64.
    arguments = [argument if argument.ndim else argument[None] for argument in arguments]
    if node.table is not None:
        table, index = tables[node.table], arguments[0]
        low, high = ends(index)
        if low < table.start or high > table.stop:
            if node.outside == "clamp":
                index = np.clip(index, np.array(table.start, dtype=object), np.array(table.stop, dtype=object))
            _check_index(index, table.start, table.stop)
        return table.values.values[(index - table.start).astype(np.intp)]
    if node.op == "index":
        array, index = arguments
        _check_index(index, -len(array), len(array) - 1)
        return array[index.astype(np.intp)]
    return ELEMENTWISE[node.op].apply(*arguments)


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
