"""The graph of a function, while it is being traced."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.analysis.bounds import holds
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.frontends.python.allocations import Allocations, Site
from lathe.compiler.frontends.python.locations import Location, current_location
from lathe.compiler.graph import Graph, Int, Node, Returns, Table
from lathe.compiler.graph.limits import MAX_WORK, Shape
from lathe.compiler.graph.model import assumptions_in, graph_of, in_order, shape_in, work_in
from lathe.compiler.reals.declaration import Real
from lathe.compiler.reals.graph import DECISIONS, RealGraph, RealNode, is_real, real_shape
from lathe.compiler.reals.ranges import RealRanges
from lathe.errors import InputError
from lathe.progress import TRACING

NODES_BETWEEN_REPORTS = 1000
NOT_AN_INTEGER = "this takes integers, and is given a real value\nRound it first, as in x.astype(int) or np.rint(x)."


class Operand(NamedTuple):
    name: str
    dtype: np.dtype[Any]


class Formula(NamedTuple):
    """An elementwise call of NumPy's, as the function wrote it. An operand is an `Operand` or a number."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]
    dtype: np.dtype[Any]

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.operands if isinstance(each, Operand)]


class Recording:
    def __init__(self, inputs: dict[str, Int | Real], filled: frozenset[Site] = frozenset()) -> None:
        """`filled` has the calls, such as `np.zeros(4)`, that are to give traced arrays."""
        self._declared, self.allocations = inputs, Allocations(filled)
        self.inputs = {name: each for name, each in inputs.items() if isinstance(each, Int)}
        """The integer inputs. They include the decisions on real values, and the stand-ins on which the steps of scans
        are traced.
        """
        self.real_inputs = {name: each for name, each in inputs.items() if isinstance(each, Real)}
        self.real_nodes: dict[str, RealNode] = {}
        self.formulas: dict[str, Formula] = {}
        self._real_names: dict[object, str] = {}
        self.shapes: dict[str, Shape] = {name: declared.shape for name, declared in inputs.items()}
        self.refusal: InputError | None = None
        """The first error that tracing raised. It stands even if the function, or NumPy, catches it."""
        self.ended = False
        self.stdout = sys.stdout
        self.named_dtypes: set[object] = set()
        """The dtypes that the function has asked for by name."""
        self.fixed_location: Location | None = None
        """The line to record once the function has returned, and none of its lines is on the stack."""
        self.nodes: dict[str, Node] = {}
        self.tables: dict[str, Table] = {}
        self.bodies: dict[str, Graph] = {}
        self._table_names: dict[Table, str] = {}
        self.lines: dict[str, str] = {}
        self.scope: object = None
        """A token for the step that is being traced, or None outside any scan."""
        self.expired: set[str] = set()
        """The values of steps that have been traced, which nothing else may read."""
        self.reads: dict[str, object] = {}
        """For a node that reads an array at a traced index, that array and that index."""
        self._work = 0
        self.ranges = Ranges(self)
        self._real_ranges = RealRanges(self, self.ranges)

    def add(self, op: str, args: Sequence[str | int] = (), **fields: Any) -> str:
        """Records a node at the user's current line. No identifier can clash with its name."""
        if (self.real_inputs or self.real_nodes) and any(is_real(self, each) for each in args):
            if op == "assume":
                raise InputError("lathe.assume takes only integers\nBound a real value with np.clip.")
            return self.add_real(op, args, **{name: each for name, each in fields.items() if name != "kind"})
        node = Node(op=op, args=tuple(args), source=self._source(), **fields)
        self.check_current(args)
        name, shape = f"%{len(self.nodes)}", shape_in(self, node, self.shapes)
        self.nodes[name], self.shapes[name] = node, shape
        if len(self.nodes) % NODES_BETWEEN_REPORTS == 1 and (progress := TRACING.get()):
            progress(0, 1)
        self._work += work_in(self, name)
        if self._work > MAX_WORK:
            raise InputError(f"the function takes more than {MAX_WORK:,} scalar steps, which is the limit")
        return name

    def add_real(self, op: str, args: Sequence[str | float] = (), formula: Formula | None = None, **fields: Any) -> str:
        """Records an operation on real values. Equal ones share a name, so `x[0] * x[0]` is seen as a square."""
        self.check_current(args)
        key = op, *args, *fields.items(), formula and (formula.function, repr(formula[1:]))
        if (name := self._real_names.get(key)) is None:
            node, name = RealNode(op=op, args=tuple(args), source=self._source(), **fields), f"%r{len(self.real_nodes)}"
            self.shapes[name], self.real_nodes[name] = real_shape(self, node), node
            self.formulas |= {name: formula} if formula else {}
            if op in DECISIONS:
                self.inputs[name] = self._real_ranges.decided(name)
            self._real_names[key] = name
        return name

    def _source(self) -> str:
        location = self.fixed_location or current_location()
        if location.source not in self.lines:
            self.lines[location.source] = location.text
        return location.source

    def check_current(self, names: Iterable[str | float]) -> None:
        if not self.expired.isdisjoint(names):
            raise InputError(
                "a value from a step of a scan is used outside that step\nReturn it, in the state or in y."
            )

    def are_equal(self, first: str, second: str) -> bool:
        """Whether two values are computed by the same steps, as `x > 0` is each time that it is written."""
        pending: list[tuple[str | int, str | int]] = [(first, second)]
        for a, b in pending:
            if a != b:
                one, other = self.nodes.get(str(a)), self.nodes.get(str(b))
                if not one or not other or len(one.args) != len(other.args):
                    return False
                if vars(one) | {"args": other.args, "source": other.source} != vars(other):
                    return False
                pending += (pair for pair in zip(one.args, other.args, strict=True) if pair not in pending)
        return True

    def names_from(self, first: int) -> Iterator[str]:
        """Yields the names of the nodes from number `first` on."""
        return map("%{}".format, range(first, len(self.nodes)))

    def add_stand_in(self, declared: Int) -> str:
        name = f"%in{len(self.inputs)}"
        self.inputs[name], self.shapes[name] = declared, declared.shape
        return name

    @contextmanager
    def step(self, stand_ins: Sequence[str]) -> Iterator[None]:
        """The scope of one trace of a step. If that fails, all that it made from the stand-ins expires."""
        outer, self.scope, first = self.scope, object(), len(self.shapes)
        try:
            yield
        except Exception:
            self.expired.update(stand_ins)
            self.expired |= self.computed_from(self.expired, first)
            raise
        finally:
            self.scope = outer

    def computed_from(self, sources: Iterable[str], first: int) -> set[str]:
        """Returns the sources, and all that depends on them among the values from number `first` on."""
        found = set(sources)
        for name in islice(self.shapes, first, None):
            if (node := self.nodes.get(name) or self.real_nodes.get(name)) and not found.isdisjoint(node.args):
                found.add(name)
        return found

    def add_body(self, body: Graph) -> str:
        self.bodies[name := f"body{len(self.bodies)}"] = body
        return name

    def add_table(self, table: Table) -> str:
        name = self._table_names.setdefault(table, f"table{len(self.tables)}")
        self.tables.setdefault(name, table)
        return name

    def proven_range(
        self, name: str, enough: tuple[int, int] | None = None, needed: tuple[int, int] | None = None
    ) -> tuple[int, int]:
        """A range that holds every element of an input or node.

        Unless intervals put it inside `enough`, it is tightened where that is cheap. If it is still not inside
        `needed`, it is tightened at any cost.
        """
        if is_real(self, name):
            raise InputError(NOT_AN_INTEGER)
        if enough is None or not holds(enough, self.ranges.hull(name)):
            self.ranges.tighten(name)
        if needed is not None and not holds(needed, self.ranges.hull(name)):
            self.ranges.tighten(name, thorough=True)
        return self.ranges.hull(name)

    def finish(
        self, name: str, outputs: dict[str, str], returns: Returns, tolerance: float | None = None
    ) -> Graph | RealGraph:
        """The graph of those outputs and the assumptions, without what they do not need."""
        self.check_current(outputs.values())
        checked = (each for each in assumptions_in(self) if each not in self.expired)
        every = self.nodes | self.real_nodes
        needed = set(in_order(every, [*checked, *outputs.values()]))
        nodes = {key: node for key, node in self.nodes.items() if key in needed}
        if not self.real_inputs and len(nodes) == len(needed):
            inputs = {key: self.inputs[key] for key in self._declared}
            return graph_of(self, nodes, inputs, outputs, name=name, returns=returns)
        return RealGraph(
            name=name,
            inputs=self._declared,
            tables={node.table: self.tables[node.table] for node in nodes.values() if node.table},
            bodies={node.body: self.bodies[node.body] for node in nodes.values() if node.body},
            nodes={key: every[key] for key in self.shapes if key in needed},
            outputs=outputs,
            returns=returns,
            tolerance=tolerance,
            lines={
                source: self.lines[source] for key in self.shapes if key in needed and (source := every[key].source)
            },
        )
