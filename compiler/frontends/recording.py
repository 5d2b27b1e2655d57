"""The graph of a function, while it is being traced."""

import sys
from collections.abc import Sequence
from typing import Any

from lathe.compiler.analysis.bounds import holds
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.frontends.locations import Location, current_location
from lathe.compiler.graph import Graph, Int, Node, Returns, Table
from lathe.compiler.graph.limits import MAX_WORK, Shape
from lathe.compiler.graph.model import argument_shapes, assumptions_in, graph_of, in_order
from lathe.compiler.graph.shapes import result_shape, work
from lathe.optimizer.errors import InputError


class Recording:
    def __init__(self, inputs: dict[str, Int]) -> None:
        self.inputs = inputs
        self.shapes: dict[str, Shape] = {name: declared.shape for name, declared in inputs.items()}
        self.refusal: InputError | None = None
        """The first one. It stands even if the function, or NumPy, catches it."""
        self.ended = False
        self.stdout = sys.stdout
        self.named_dtypes: set[object] = set()
        """Those that the function has asked for by name."""
        self.fixed_location: Location | None = None
        """The line to record once the function has returned, and none of its lines is on the stack."""
        self.nodes: dict[str, Node] = {}
        self.tables: dict[str, Table] = {}
        self.bodies: dict[str, Graph] = {}
        self._table_names: dict[Table, str] = {}
        self.lines: dict[str, str] = {}
        self._work = 0
        self.ranges = Ranges(self)

    def add(self, op: str, args: Sequence[str | int] = (), **fields: Any) -> str:
        """Records a node at the user's current line. No identifier can clash with its name."""
        location = self.fixed_location or current_location()
        source = location.source
        if source not in self.lines:
            self.lines[source] = location.text
        node = Node(op=op, args=tuple(args), source=source, **fields)
        shapes = argument_shapes(node, self.shapes)
        shape = result_shape(node, shapes)
        self._work += work(node, shapes, shape)
        if self._work > MAX_WORK:
            raise InputError(f"the function takes more than {MAX_WORK:,} scalar steps, which is the limit")
        name = f"%{len(self.nodes)}"
        self.nodes[name], self.shapes[name] = node, shape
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
        if enough is None or not holds(enough, self.ranges.hull(name)):
            self.ranges.tighten(name)
        if needed is not None and not holds(needed, self.ranges.hull(name)):
            self.ranges.tighten(name, thorough=True)
        return self.ranges.hull(name)

    def finish(self, name: str, outputs: dict[str, str], returns: Returns) -> Graph:
        """The graph of those outputs and the assumptions, without what they do not need."""
        needed = set(in_order(self.nodes, [*assumptions_in(self), *outputs.values()]))
        nodes = {key: node for key, node in self.nodes.items() if key in needed}
        return graph_of(self, nodes, self.inputs, outputs, name=name, returns=returns)
