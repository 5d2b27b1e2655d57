"""Lowers a real-valued graph to integers at given precisions, and bounds the error of every value on the way.

Sums and products with constants round nothing: they only change scales, or take integer weights. A value is rounded,
by a shift, just before an operation that costs lookups. The same pass runs without a builder, to try precisions.
"""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from math import floor, log2, remainder
from typing import Any, Literal, NamedTuple

import numpy as np

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.graph import Int, Scaling
from lathe.compiler.graph.shapes import MOVES, move, reduced_axes
from lathe.compiler.reals import arrays, intervals, operations
from lathe.compiler.reals.arrays import single
from lathe.compiler.reals.cones import Cone, Cones, Curve, small_power
from lathe.compiler.reals.fixed import Emitter, Errors, Fixed, aligned, constant, doubt, errors_by, rounded
from lathe.compiler.reals.graph import (
    COMPARISONS,
    DECISIONS,
    ROUNDINGS,
    SPREADS,
    Parts,
    RealGraph,
    RealNode,
    error_at,
    is_real,
)
from lathe.compiler.reals.intervals import hull, magnitude
from lathe.compiler.reals.jumps import jump_of
from lathe.compiler.reals.ranges import RealRanges, squares_of
from lathe.compiler.reals.tables import tabulated

Role = Literal["input", "round", "entries", "weights"]
Knob = tuple[Role, Hashable]
"""One precision: the step of an input, of a value that is rounded or of a table's entries, or the error that a node's
weights may add. Each is a share of the width of its value's range."""

_BEFORE_TABLE, _BEFORE_PRODUCT = 2, 3
"""The fewest bits that a shift must save to be made before a table, and before a product. A shift takes lookups too."""
_WIDEST_TERM, _WIDEST_FACTOR, _WIDEST_OUTPUT = 2**24, 2**16, 2**40
"""Past this many integers, a value is rounded even before a sum, a matrix product or an output."""
_REMEMBERED = 3


@dataclass
class Lowered:
    """What became of one input or node."""

    value: Fixed
    bands: dict[str, float] = field(default_factory=dict)
    """The width of the band of each decision in it."""
    entries: float = 0
    """The number of entries in its table."""
    worst_band: Any = 0.0
    """For a comparison, the width that holds even if earlier decisions have come out wrongly."""
    knobs: dict[Knob, float] = field(default_factory=dict)
    read: list["Lowered"] = field(default_factory=list)


class Outcome(NamedTuple):
    nodes: dict[str, Lowered]
    outputs: dict[str, Lowered]


class Lowering:
    """Lowers one graph at any precisions. It holds what does not depend on them: ranges, cones, and the order of the
    nodes.
    """

    def __init__(self, graph: RealGraph) -> None:
        self.graph, self.parts = graph, Parts(graph)
        self.ranges = RealRanges(self.parts, Ranges(self.parts))
        self.doubtful = set[str]()
        """The values that depend on a decision."""
        for name in self.parts.order:
            if node := self.parts.real_nodes.get(name):
                self.ranges.of(name)
            if node and node.op in DECISIONS:
                self.parts.inputs[name] = self.ranges.decided(name)
            if (node and node.op in DECISIONS) or self.doubtful.intersection(graph.nodes[name].names):
                self.doubtful.add(name)
        self._cones, self.jump_of = Cones(self.ranges, self.parts.order), cache(lambda name: jump_of(self.ranges, name))
        self.plan(set())

    def plan(self, direct: set[str]) -> None:
        """Decides which nodes are tables. Products and choices on the `direct` bases are computed as written."""
        self.tables: dict[str, Cone] = {}
        self.reads: dict[str, list[str]] = {}
        wanted = {*self.parts.assumptions, *self.graph.outputs.values()}
        for name in reversed(self.parts.order):
            if name in wanted:
                if cone := self._cones.table_for(name, direct):
                    self.tables[name] = cone
                is_folded = is_real(self.parts, name) and self.ranges.is_constant(name)
                self.reads[name] = [cone.base] if cone else [] if is_folded else self.graph.nodes[name].names
                wanted.update(self.reads[name])
        self.order = [*self.graph.inputs, *reversed(self.reads)]
        self.optional = self.tables.keys() - self._cones.needs_table
        by_others = {each for name, read in self.reads.items() if name not in self.tables for each in read}
        self.free_steps = (self.tables.keys() | self.parts.real_inputs.keys()) - by_others
        """The values that no sum reads, whose steps need therefore not be powers of two."""
        self._memory: dict[Hashable, deque[Lowered]] = {}

    def run(self, precision: Callable[[Knob], float], emit: Emitter) -> Outcome:
        """Lowers every node at those precisions. A run without a builder reuses each node of an earlier one whose
        arguments and precisions are the same.
        """
        found = dict[str, Lowered]()

        def lowered(key: Hashable, read: list[Lowered], make: Callable[[_Step], Lowered]) -> Lowered:
            earlier = self._memory.setdefault(key, deque(maxlen=_REMEMBERED))
            for each in () if emit.builder else earlier:
                same_read = all(a is b for a, b in zip(each.read, read, strict=True))
                if same_read and all(precision(knob) == value for knob, value in each.knobs.items()):
                    return each
            step = _Step(self, emit, precision, found)
            earlier.appendleft(made := replace(make(step), knobs=step.knobs, read=read))
            return made

        for name in self.order:
            if emit.builder:
                emit.builder.source = self.graph.nodes[name].source if name in self.reads else None
            read = [found[each] for each in self.reads.get(name, ())]
            found[name] = lowered(name, read, lambda step: step.node(name))  # noqa: B023  (it is called at once)
        outputs = {
            output: lowered((output,), [found[name]], lambda step: step.output(name))  # noqa: B023
            for output, name in self.graph.outputs.items()
        }
        return Outcome(found, outputs)

    def width(self, name: str | float) -> float:
        low, high = hull(self.ranges.of(name))
        return max(high - low, 2.0**-20 * max(-low, high)) or 1.0

    def port(self, name: str, share: float) -> tuple[Int, Scaling]:
        """Returns how a real input is sent. Elements with narrower ranges get finer steps, by powers of two."""
        declared = self.parts.real_inputs[name]
        low, high = self.ranges.of(name)
        widths = np.maximum(high - low, 2.0**-20 * magnitude((low, high)))
        widths = np.where(widths > 0, widths, widest := float(np.max(widths)) or 1.0)
        finer = np.clip(np.ceil(np.log2(widths / widest)), -200, 0)
        scale = single(self.step_near(name, share * widest) * 2.0**finer)
        scale = np.maximum(scale, single(2.0 ** np.ceil(np.log2(np.maximum(magnitude((low, high)), 2.0**-900)) - 52)))
        scaling = Scaling(scale=scale, low=declared.low, high=declared.high)
        first, last = (scaling.quantize(np.asarray(end)).astype(np.int64) for end in (low, high))
        return Int(first, last, declared.shape, declared.secret), scaling

    def step_near(self, name: str, most: float) -> float:
        """Returns the power of two below `most`, or for a value that no sum reads, 4 to 7 times one."""
        power = 2.0 ** floor(log2(max(most, 2.0**-900)))
        return max(floor(4 * most / power), 4) * power / 4 if name in self.free_steps else power


class _Step:
    """Lowers one node, and notes the precisions that it asks for."""

    def __init__(
        self, lowering: Lowering, emit: Emitter, precision: Callable[[Knob], float], found: dict[str, Lowered]
    ) -> None:
        self._lowering, self._emit, self._precision, self._found = lowering, emit, precision, found
        self._ranges, self._parts = lowering.ranges, lowering.parts
        self.knobs: dict[Knob, float] = {}

    def _share(self, role: Role, name: Hashable) -> float:
        return self.knobs.setdefault((role, name), self._precision((role, name)))

    def _step(self, role: Role, name: str) -> float:
        return self._share(role, name) * self._lowering.width(name)

    def _value(self, argument: str | float) -> Fixed:
        if not isinstance(argument, str):
            return constant(self._ranges.of(argument), ())
        if self._ranges.is_constant(argument):
            return constant(self._ranges.bounded(argument), self._parts.shapes[argument])
        return replace(self._found[argument].value, box=self._ranges.bounded(argument))

    def _rounded(self, name: str | float, least_shift: int, origin: float | None = None) -> Fixed:
        return rounded(self._emit, [self._value(name)], self._step("round", str(name)), least_shift, origin)[0]

    def _narrow(self, argument: str | float, widest: int) -> Fixed:
        """Returns a value as it is, unless it has grown too wide."""
        if (value := self._value(argument)).is_constant or argument in self._parts.real_inputs:
            return value
        is_wide = value.steps > widest and is_real(self._parts, argument)
        return self._rounded(argument, _BEFORE_PRODUCT) if is_wide else value

    def node(self, name: str) -> Lowered:
        shape = self._parts.shapes[name]
        if name in self._parts.real_inputs:
            return Lowered(self._input(name))
        if name not in self._parts.real_nodes:
            return Lowered(self._integer(name))
        node, box = self._parts.real_nodes[name], self._ranges.bounded(name)
        if node.op in DECISIONS:
            made = self._decision(name, node)
        elif self._ranges.is_constant(name):
            return Lowered(constant(box, shape))
        elif cone := self._lowering.tables.get(name):
            made = self._table(name, cone, self._rounded(cone.base, _BEFORE_TABLE))
        elif node.op in SPREADS:
            made = self._spread(name, node)
        else:
            made = Lowered(self._arithmetic(name, node))
        made.value = replace(made.value, q=self._emit.spread(made.value.q, shape), shape=shape)
        return made

    def output(self, name: str) -> Lowered:
        """Gives a real result one scale. Its offset keeps less than a step, so the port tells no constant."""
        if not is_real(self._parts, name):
            return Lowered(self._found[name].value)
        value, budget, origin = self._narrow(name, _WIDEST_OUTPUT), self._step("weights", name), 0.0
        if not value.is_constant:
            [value] = aligned(self._emit, [value], budget)
            origin = origin if np.ndim(value.offset) else remainder(value.offset, value.scale)
        [value] = aligned(self._emit, [value], budget, origin)
        errors = errors_by(lambda e: e + doubt() * value.size(e), value)
        return Lowered(replace(value, q=self._emit.spread(value.q, value.shape), errors=errors))

    def _input(self, name: str) -> Fixed:
        scale = single(self._lowering.port(name, self._share("input", name))[1].scale.values[()])
        box = self._ranges.of(name)
        error = single(scale / 2 + doubt() * (magnitude(box) + scale))
        return Fixed(name, self._parts.shapes[name], scale, np.float64(0), box, Errors(error, error))

    def _integer(self, name: str) -> Fixed:
        """Lowers an integer input or node. It is exact if the decisions are. Otherwise both it and its exact value lie
        in its proven range.
        """
        q, zero = name, np.float64(0)
        worst = zero
        if node := self._parts.nodes.get(name):
            if self._emit.builder:
                args = (self._found[each].value.q if isinstance(each, str) else each for each in node.args)
                q = self._emit.builder.like(node, *args)
            if name in self._lowering.doubtful and node.op != "scan":
                low, high = self._ranges.of(name)
                worst = single(np.fmin(np.nan_to_num(high - low, nan=np.inf), self._carried(name)))
        return Fixed(q, self._parts.shapes[name], np.float64(1), zero, (np.nan, np.nan), Errors(zero, worst))

    def _carried(self, name: str) -> Any:
        """The error that an integer node takes from its arguments, if it only adds or moves them."""
        node = self._parts.nodes[name]
        read = [self._found[each].value if isinstance(each, str) else self._value(0.0) for each in node.args]
        if node.op in ("add", "sub", "neg", "abs", "min", "max", "assume"):
            return sum(each.errors.worst for each in read) * (1 + doubt())
        if node.op not in (*MOVES, "sum"):
            return np.inf
        whole = [np.broadcast_to(each.errors.worst, each.shape) for each in read]
        if node.op == "sum":
            return whole[0].sum(reduced_axes(node, read[0].shape)) * (1 + doubt(whole[0].size))
        return move(node, whole)

    def _table(self, name: str, curve: Curve, index: Fixed) -> Lowered:
        step = self._lowering.step_near(name, self._step("entries", name))
        box = self._ranges.bounded(name)
        value, entries, bands = tabulated(
            self._emit, curve, index, max(step, 2.0**-60 * float(np.max(magnitude(box)))), box
        )
        return Lowered(value, bands, entries)

    def _arithmetic(self, name: str, node: RealNode) -> Fixed:
        emit, box, op = self._emit, self._ranges.bounded(name), node.op
        if op in MOVES:
            return operations.moved(emit, node, list(map(self._value, node.args)), box)
        if op in ("float", "neg"):
            return self._value(node.args[0]) if op == "float" else operations.negated(self._value(node.args[0]))
        if op in ("add", "sub"):
            return self._sum(name, node.args[0], node.args[1], subtracts=op == "sub")
        if op in ("sum", "cumsum"):
            return operations.summed(
                emit, node, self._narrow(node.args[0], _WIDEST_TERM), self._step("weights", name), box
            )
        if op in ("mul", "div", "matmul", "correlate"):
            return self._product(name, node)
        if op == "pow" and (exponent := small_power(self._ranges, name)):
            return operations.raised(emit, self._rounded(node.args[0], _BEFORE_PRODUCT, 0.0), exponent, box)
        if op in ("abs", "min", "max", "where"):
            return self._choice(name, node)
        if op in ("smallest", "largest", "sort", "cummin", "cummax", "index", "choose"):
            return self._selection(name, node)
        advice = "Write np.exp(y * np.log(x))." if op == "pow" else "Give it one value at a time."
        raise error_at(self._parts, name, f"{op!r} becomes a table, so only one of its arguments may vary\n{advice}")

    def _sum(self, name: str, first: str | float, second: str | float, subtracts: bool) -> Fixed:
        """Lowers a sum or a difference. For a comparison, it gives the difference of the two sides."""
        varies = not self._ranges.is_constant(first) and not self._ranges.is_constant(second)
        a, b = (self._narrow(each, _WIDEST_TERM) if varies else self._value(each) for each in (first, second))
        b = operations.negated(b) if subtracts else b
        is_own = is_real(self._parts, name)
        box = self._ranges.bounded(name) if is_own else intervals.add(a.box, b.box)
        budget = self._share("weights", name) * max(map(self._lowering.width, (first, second))) if varies else 0.0
        return replace(operations.added(self._emit, a, b, budget, box), shape=np.broadcast_shapes(a.shape, b.shape))

    def _product(self, name: str, node: RealNode) -> Fixed:
        box, is_constant = self._ranges.bounded(name), list(map(self._ranges.is_constant, node.args))
        if node.op == "div" and not is_constant[1]:
            raise error_at(self._parts, name, "only a constant can be divided by another value\nWrite x * (1 / y).")
        if node.op in ("mul", "div") and any(is_constant):
            value, factor = map(self._value, node.args if is_constant[1] else node.args[::-1])
            return operations.scaled(value, factor, node.op == "div", box)
        if any(is_constant):
            values = [self._narrow(each, _WIDEST_FACTOR) for each in node.args]
            return operations.weighted(self._emit, node, values, is_constant[1], self._step("weights", name), box)
        factors = {each: self._rounded(each, _BEFORE_PRODUCT, 0.0) for each in node.args}
        a, b = (factors[each] for each in node.args)
        q, shapes = self._emit.add(node.op, a.q, b.q), [a.shape, b.shape]
        if node.op == "mul":
            return operations.multiplied(q, a, b, np.multiply, 1, box)
        return operations.multiplied(q, a, b, arrays.contraction(node, shapes), arrays.terms_of(node, shapes), box)

    def _choice(self, name: str, node: RealNode) -> Fixed:
        """Lowers `abs`, `min`, `max` or `where`. The result is one of the sides, so it is no further off than they are,
        unless a condition is wrong.
        """
        values = list(map(self._value, node.args[node.op == "where" :]))
        sides = rounded(
            self._emit, values, self._step("round", name), _BEFORE_PRODUCT, 0.0 if node.op == "abs" else None
        )
        args, errors = [each.q for each in sides], errors_by(lambda *each: np.maximum(each[0], each[-1]), *sides)
        if node.op == "where":
            test = self._found.get(str(node.args[0]))
            args.insert(0, test.value.q if test else int(node.args[0] != 0))
            if test and np.any(wrong := test.value.errors.worst):
                jump = np.where(wrong > 0, self._lowering.jump_of(name).within(test.worst_band), 0)
                errors = Errors(errors.usual, single((errors.worst + jump) * (1 + doubt())))
        return replace(sides[0], q=self._emit.add(node.op, *args), box=self._ranges.bounded(name), errors=errors)

    def _selection(self, name: str, node: RealNode) -> Fixed:
        """Lowers an operation whose results are elements of a row. The k-th smallest of a row moves no more than its
        elements do.
        """
        value, box = self._rounded(node.args[0], _BEFORE_PRODUCT), self._ranges.bounded(name)
        errors = errors_by(lambda e: arrays.extreme(node, np.maximum, e, value.shape), value)
        args = [value.q]
        if node.args[1:]:
            index = self._found.get(str(node.args[1]))
            args.append(index.value.q if index else int(node.args[1]))
            if index and np.any(index.value.errors.worst):
                errors = Errors(errors.usual, (errors.worst + box[1] - box[0]) * (1 + doubt()))
        return replace(value, q=operations.like(self._emit, node, *args), box=box, errors=errors)

    def _spread(self, name: str, node: RealNode) -> Lowered:
        """Lowers a variance, a deviation or a norm.

        A norm moves by at most the norm of the errors, and so does a deviation. So a root is taken of the computed
        square as if that were exact, which needs half the bits that the square's own error would.
        """
        value = self._rounded(node.args[0], _BEFORE_PRODUCT, 0.0 if node.op == "norm" else None)
        (q, scale), box = operations.squares(self._emit, node, value), self._ranges.bounded(name)
        total, divisor, terms = arrays.total(node, value.shape), node.divisor or 1, arrays.terms_of(node, [value.shape])
        moves = errors_by(lambda e: np.sqrt(total(e * e) / divisor) * (1 + doubt(terms)), value)
        if node.op == "var":
            most = np.sqrt(box[1])
            usual, worst = ((2 * most + e) * e + doubt() * (most + e) ** 2 for e in moves)
            return Lowered(Fixed(q, (), scale, np.float64(0), box, Errors(usual, worst)))
        near = value.box[0] - value.errors.worst, value.box[1] + value.errors.worst
        low, high = squares_of(node, intervals.widened(near, doubt()), value.shape)
        squared = np.maximum(low / divisor * (1 - doubt()), 0), high / divisor * (1 + doubt())
        error = doubt() * squared[1]
        square = Fixed(q, self._parts.shapes[name], scale, np.float64(0), squared, Errors(error, error))
        [index] = rounded(
            self._emit, [square], self._share("round", (name,)) * float(np.max(box[1])) ** 2, _BEFORE_TABLE
        )
        made = self._table(name, Curve(hull(squared)), index)
        errors = Errors(*((own + more) * (1 + doubt()) for own, more in zip(made.value.errors, moves, strict=True)))
        return replace(made, value=replace(made.value, errors=errors))

    def _decision(self, name: str, node: RealNode) -> Lowered:
        """Lowers a comparison, a rounding or an arg-extreme. Its band is the error of what it reads, and the result
        stays in the range that later nodes were proven with.
        """
        emit, (low, high), argument = self._emit, self._ranges.bounded(name), node.args[0]
        if node.op in COMPARISONS:
            value = self._sum(name, argument, node.args[1], subtracts=True)
            budget = self._share("weights", name) * max(map(self._lowering.width, node.args))
            [value] = aligned(emit, [replace(value, q=emit.spread(value.q, value.shape))], budget)
            q, worst = operations.compared(emit, node.op, value), np.float64(1)
            errors = value.errors
            bands = [errors.usual, errors.worst] if node.op not in ("eq", "ne") else [2 * errors.usual, sum(errors)]
        elif node.op in ROUNDINGS:
            budget = self._share("weights", name) * self._lowering.width(argument)
            [value] = aligned(emit, [self._value(argument)], budget, 0.0, base=1.0)
            q, bands = emit.clip(operations.to_integer(emit, node.op, value), low, high), list(value.errors)
            worst = np.minimum(np.floor(value.errors.worst) + 1, high - low)
        else:
            value = self._rounded(argument, _BEFORE_PRODUCT)
            q, bands, worst = operations.like(emit, node, value.q), [2 * value.errors.usual, np.inf], high - low
        zero = np.float64(0)
        result = Fixed(q, (), np.float64(1), zero, (low, high), Errors(zero, single(worst)))
        return Lowered(result, {name: float(np.max(bands[0]))}, worst_band=bands[1])
