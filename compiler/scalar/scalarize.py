"""Turns the arrays of a plain graph into scalar values, element by element."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count, repeat
from math import prod

import numpy as np

from lathe.compiler.graph import Graph, Int, Node, Table
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.assumptions import assumed_part, never_holds
from lathe.compiler.graph.intervals import width
from lathe.compiler.graph.limits import Shape, check_bits, describe_range
from lathe.compiler.graph.model import in_order, node_source
from lathe.compiler.graph.quoting import LocatedError, quote
from lathe.compiler.graph.shapes import MOVES, along_axis, move, reduced_rows, result_shape, windows, work
from lathe.compiler.linear import LinearCombination, constant, hull_of
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import Element
from lathe.compiler.scalar.operations import OPERATIONS, equal, multiply, remainder
from lathe.compiler.scalar.sequences import REDUCERS, REWRITERS
from lathe.compiler.scalar.views import View, Views, even_step, moved, within_own_range
from lathe.errors import InputError

MAX_STEPS = 2**25
MAX_CHOICES = 1024
LONG_ARRAY = 2**16


def check_steps(steps: int) -> None:
    if steps > MAX_STEPS:
        raise InputError(f"the program is too large to compile: it takes more than {MAX_STEPS:,} scalar steps")


def _array(values: Iterable[LinearCombination], shape: Shape) -> Values:
    return np.fromiter(values, dtype=object, count=prod(shape)).reshape(shape)


def _spread(array: Values, shape: Shape) -> Iterable[LinearCombination]:
    if array.shape == shape:
        return array.flat
    return np.broadcast_to(array, shape).flat if array.ndim else repeat(array.item(), prod(shape))


class Scalarizer:
    """Expands each node of a graph when it is first asked for, so the graph may still be growing."""

    def __init__(
        self,
        inputs: Mapping[str, Int],
        nodes: Mapping[str, Node],
        tables: Mapping[str, Table],
        lines: Mapping[str, str],
        packs: bool = True,
    ) -> None:
        self.expressions, self._packs = Expressions(), packs
        self._inputs, self._nodes, self._tables, self._lines = dict(inputs), nodes, tables, lines
        self._views = Views(self._inputs, self.expressions.nodes)
        self._arrays: dict[str, Values | View] = {}
        self._listed: dict[str, Values] = {}
        self._secret = {name for name, declared in inputs.items() if declared.secret}
        self._sealed: dict[str, Values] = {}
        self._luts: dict[str, Lut] = {}
        self._steps = 0

    def elements(self, name: str, seal: bool = True) -> list[LinearCombination]:
        """Returns the elements of an input or a node, in C order. `seal` is as in `_read`."""
        self.extend(in_order(self._nodes, [name], self._arrays))
        return list(self._read(name, seal).flat)

    def declare(self, name: str, declared: Int) -> None:
        """Adds an input."""
        self._inputs[name] = declared
        self._secret.update([name] if declared.secret else [])

    def extend(self, names: Iterable[str]) -> None:
        """Expands those nodes, each of which must come after the ones that it reads."""
        for needed in names:
            if needed in self._arrays:
                continue
            node = self._nodes[needed]
            self.expressions.source = source = node_source(needed, node)
            try:
                self._arrays[needed] = self._scalarized(needed, node)
            except InputError as error:
                raise LocatedError(quote(source, self._lines.get(source), str(error))) from None

    def _read(self, argument: str | int, seal: bool) -> Values:
        """Returns the elements of an argument.

        With `seal`, those of a public node become opaque nodes, so the evaluator computes it by array operations.
        """
        if isinstance(argument, int):
            return _array([constant(argument)], ())
        if isinstance(array := self._held(argument), View):
            if argument not in self._listed:
                self._step(array.positions.size * (argument not in self._inputs))
                self._listed[argument] = _array(self._views.elements(array), array.shape)
            return self._listed[argument]
        if not seal or argument in self._secret:
            return array
        if argument not in self._sealed:
            self._sealed[argument] = _array(
                map(partial(self._seal, argument), range(array.size), array.flat), array.shape
            )
        return self._sealed[argument]

    def _held(self, name: str) -> Values | View:
        if name not in self._arrays and (declared := self._inputs[name]).secret:
            self._arrays[name] = self._views.whole(name)
        elif name not in self._arrays:
            elements = (Element(declared.low, declared.high, False, name, i) for i in range(declared.size))
            values = map(self.expressions.nodes.new, elements)
            self._arrays[name] = _array(map(partial(within_own_range, declared), values, count()), declared.shape)
        return self._arrays[name]

    def _step(self, steps: int) -> None:
        self._steps += steps
        check_steps(self._steps)

    def _viewed(self, node: Node) -> View | None:
        """Returns the node as a view, if it only moves or indexes a secret input."""
        read = node.args if node.op in MOVES else node.args[:1]
        views = [held for each in read if isinstance(each, str) and isinstance(held := self._held(each), View)]
        if len(views) < len(read) or len({view.name for view in views}) > 1:
            return None
        if node.op in MOVES:
            return moved(node, views)
        e, [view], index = self.expressions, views, self._read(node.args[1], seal=True)
        shape, length = result_shape(node, [view.shape, index.shape]), len(view.positions)
        inside = _array((self._inside(each, length) for each in index.flat), index.shape)
        widest = max((each.span for each in inside.flat), default=0)
        secret = all(e.nodes.is_secret(each) for each in inside.flat if each.terms)
        if not (self._packs or widest > MAX_CHOICES) or not secret or (step := even_step(view)) is None:
            _check_choices(inside.flat)
            return None
        e.spared_choices += widest * prod(shape) if 1 < widest <= MAX_CHOICES else 0
        if node.op == "index":
            inside = inside.reshape(index.shape + (1,) * (len(view.shape) - 1))
        return self._views.indexed(view, step, inside, shape, e.source)

    def _seal(self, name: str, position: int, value: LinearCombination) -> LinearCombination:
        scalars = self.expressions.nodes
        if len(value.terms) < 2 and all(isinstance(scalars[index], Element) for index, _ in value.terms):
            return value
        return scalars.new(Element(value.low, value.high, False, name, position))

    def _scalarized(self, name: str, node: Node) -> Values | View:
        if secret := not self._secret.isdisjoint(node.args):
            self._secret.add(name)
            if (node.op in MOVES or node.op in ("index", "choose")) and (view := self._viewed(node)) is not None:
                return view
        arrays = [self._read(argument, seal=secret) for argument in node.args]
        shapes = [array.shape for array in arrays]
        shape = result_shape(node, shapes)
        self._step(work(node, shapes, shape))
        if node.op in MOVES:
            return move(node, arrays)
        values = list(self._values(name, node, arrays, shape))
        check_bits(width(hull_of(values)))
        return _array(values, shape)

    def _values(self, name: str, node: Node, arrays: list[Values], shape: Shape) -> Iterable[LinearCombination]:
        if node.value is not None:
            return map(constant, node.value.values.ravel().tolist())
        if node.table is not None:
            return map(partial(self._lookup, node.table, node.outside == "clamp"), arrays[0].flat)
        if node.op == "assume":
            return map(
                _assumed,
                *(np.broadcast_to(end, shape).astype(object).flat for end in node.promised.bounds),
                arrays[0].flat,
            )
        if node.op in REDUCERS:
            return map(partial(REDUCERS[node.op], self.expressions), reduced_rows(node, arrays[0]).tolist())
        if node.op in REWRITERS:
            return along_axis(node, arrays[0], partial(self._rewrite, node.op)).flat
        if node.op == "matmul":
            return self._matmul(*arrays)
        if node.op == "correlate":
            return self._matmul(windows(arrays[0], arrays[1].shape), arrays[1].ravel())
        if node.op in ("index", "choose"):
            columns = arrays[0].reshape(len(arrays[0]), prod(arrays[0].shape[1:])).T.tolist()
            pairs = (
                ((column, index) for index in arrays[1].flat for column in columns)
                if node.op == "index"
                else zip(columns, np.broadcast_to(arrays[1], shape).flat, strict=True)
            )
            return (self._index(name, position, *pair) for position, pair in enumerate(pairs))
        return map(partial(OPERATIONS[node.op], self.expressions), *[_spread(array, shape) for array in arrays])

    def _lookup(self, name: str, clamp: bool, index: LinearCombination) -> LinearCombination:
        e, table = self.expressions, self._tables[name]
        inside = table.start <= index.low and index.high <= table.stop
        if not inside and not clamp:
            raise _outside(index, table.start, table.stop)
        if name not in self._luts:
            self._luts[name] = e.tables.intern(table.values.values)
        lut, index = self._luts[name], index.shifted(-table.start)
        return (inside and e.nodes.linear(lut, [index])) or e.call(lut, index)

    def _rewrite(self, op: str, rows: Values) -> Values:
        return _array((value for row in rows.tolist() for value in REWRITERS[op](self.expressions, row)), rows.shape)

    def _matmul(self, left: Values, right: Values) -> Iterable[LinearCombination]:
        left = np.atleast_2d(left)
        right = right[None] if right.ndim == 1 else right.swapaxes(-1, -2)
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        left, right = (np.broadcast_to(array, stack + array.shape[-2:]) for array in (left, right))
        for place in np.ndindex(stack):
            columns = right[place].tolist()
            for row in left[place].tolist():
                for column in columns:
                    yield self._dot(row, column)

    def _dot(self, row: Sequence[LinearCombination], column: Sequence[LinearCombination]) -> LinearCombination:
        e = self.expressions
        parts = [
            (b.constant, a) if not b.terms else (a.constant, b) if not a.terms else (1, multiply(e, a, b))
            for a, b in zip(row, column, strict=True)
        ]
        return e.tightened(e.nodes.combine(parts))

    def _inside(self, index: LinearCombination, length: int) -> LinearCombination:
        """Checks an index against a length, and wraps it: a negative index counts from the end."""
        if index.low < -length or index.high >= length:
            raise _outside(index, -length, length - 1)
        return remainder(self.expressions, index, constant(length)) if index.terms else constant(index.low % length)

    def _index(
        self, name: str, position: int, column: list[LinearCombination], index: LinearCombination
    ) -> LinearCombination:
        e, index = self.expressions, self._inside(index, len(column))
        if not index.terms:
            return column[index.constant]
        choices = column[index.low : index.high + 1]
        low, high = min(choice.low for choice in choices), max(choice.high for choice in choices)
        if name not in self._secret:
            return e.nodes.new(Element(low, high, False, name, position))
        if not any(choice.terms for choice in choices):
            values = np.array([choice.constant for choice in choices], dtype=object)
            return e.call(e.tables.intern(values), index.shifted(-index.low))
        _check_choices([index])
        chosen = [equal(e, index, constant(place)) for place in range(index.low, index.high + 1)]
        return self._dot(chosen, choices).narrowed(low, high)


def _check_choices(indices: Iterable[LinearCombination]) -> None:
    for index in indices:
        if index.span > MAX_CHOICES:
            raise InputError(
                "this index is too wide for an array that is not constant\n"
                f"It spans {describe_range(index.low, index.high)}, and the limit is {MAX_CHOICES} values.\n"
                "A secret index may be wider in a secret input, or in a slice of one: compute after you index."
            )


def scalarize(graph: Graph, keep_names: bool = False, packs: bool = True) -> Scalarizer:
    """Expands every node that the outputs and the assumptions need."""
    if graph.steps > MAX_STEPS:
        check_steps(graph.work(name for name in graph.order if graph.nodes[name].op not in MOVES))
    check_steps(max(map(prod, graph.shapes.values()), default=0))
    check_computed_tables(graph)
    scalarizer = Scalarizer(graph.inputs, graph.nodes, graph.tables, graph.lines, packs)
    scalarizer.expressions.keeps_names = keep_names
    scalarizer.extend(graph.order)
    return scalarizer


def check_assumptions(graph: Graph) -> None:
    """Refuses an assumption that can never hold for some element. The check is skipped if it would take seconds."""
    if (part := assumed_part(graph)) and part.steps <= 4 * LONG_ARRAY:
        scalarize(part)


def check_computed_tables(graph: Graph) -> None:
    """Refuses a wide index into a long computed array before any element of that is made."""
    for node in map(graph.nodes.__getitem__, graph.order):
        if node.op in ("index", "choose") and len(node.names) == 2 and graph.shapes[node.names[0]][0] > LONG_ARRAY:
            array, index = node.names
            behind = [graph.nodes[name] for name in in_order(graph.nodes, [array])]
            inputs = (graph.inputs[name] for each in behind for name in each.names if name in graph.inputs)
            while array in graph.nodes and graph.nodes[array].op in (*MOVES, "index", "choose"):
                array = next(iter(graph.nodes[array].names), "")
            if array in graph.nodes and any(each.secret for each in inputs):
                elements = Scalarizer(graph.inputs, graph.nodes, graph.tables, graph.lines).elements(index)
                try:
                    _check_choices(elements)
                except InputError as error:
                    raise graph.error(node.source or graph.name, str(error)) from None


def _assumed(low: int, high: int, value: LinearCombination) -> LinearCombination:
    narrowed = value.narrowed(low, high)
    if not max(low, value.low) <= narrowed.low <= min(high, value.high):
        raise never_holds((low, high), (value.low, value.high), abs(value.stride) if value.terms else 1)
    return narrowed


def _outside(index: LinearCombination, low: int, high: int) -> InputError:
    return InputError(f"the index can fall outside {low}..{high}\nIt spans {index.low}..{index.high}.")
