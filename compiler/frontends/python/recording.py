"""The graph of a function, while it is being traced."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lathe.compiler.analysis.bounds import holds
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.frontends.python.locations import Location, current_location
from lathe.compiler.graph import Graph, Int, Node, Returns, Table
from lathe.compiler.graph.limits import MAX_WORK, Shape
from lathe.compiler.graph.model import assumptions_in, graph_of, in_order, shape_in, work_in
from lathe.errors import InputError
from lathe.progress import TRACING

NODES_BETWEEN_REPORTS = 1000


class Recording:
    def __init__(self, inputs: dict[str, Int]) -> None:
        self._declared, self.inputs = inputs, dict(inputs)
        """With the stand-ins on which the steps of scans are traced."""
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
        self.scope: object = None
        """What tells the step that is being traced from all others, or None outside any scan."""
        self.expired: set[str] = set()
        """The values of steps that have been traced, which nothing else may read."""
        self._work = 0
        self.ranges = Ranges(self)

    def add(self, op: str, args: Sequence[str | int] = (), **fields: Any) -> str:
        """Records a node at the user's current line. No identifier can clash with its name."""
        location = self.fixed_location or current_location()
        source = location.source
        if source not in self.lines:
            self.lines[source] = location.text
        node = Node(op=op, args=tuple(args), source=source, **fields)
        self.check_current(args)
        name, shape = f"%{len(self.nodes)}", shape_in(self, node, self.shapes)
        self.nodes[name], self.shapes[name] = node, shape
        if len(self.nodes) % NODES_BETWEEN_REPORTS == 1 and (progress := TRACING.get()):
            progress(0, 1)
        self._work += work_in(self, name)
        if self._work > MAX_WORK:
            raise InputError(f"the function takes more than {MAX_WORK:,} scalar steps, which is the limit")
        return name

    def check_current(self, names: Iterable[str | int]) -> None:
        if not self.expired.isdisjoint(names):
            raise InputError(
                "a value from a step of a scan is used outside that step\nReturn it, in the state or in y."
            )

    def names_from(self, first: int) -> Iterator[str]:
        """The nodes since there were that many."""
        return map("%{}".format, range(first, len(self.nodes)))

    def add_stand_in(self, declared: Int) -> str:
        name = f"%in{len(self.inputs)}"
        self.inputs[name], self.shapes[name] = declared, declared.shape
        return name

    @contextmanager
    def step(self, stand_ins: Sequence[str]) -> Iterator[None]:
        """The scope of one trace of a step. If that fails, all that it made from the stand-ins expires."""
        outer, self.scope, first = self.scope, object(), len(self.nodes)
        try:
            yield
        except Exception:
            self.expired.update(stand_ins)
            self.expired.update(
                name for name in self.names_from(first) if not self.expired.isdisjoint(self.nodes[name].args)
            )
            raise
        finally:
            self.scope = outer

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
        if enough is None or not holds(enough, self.ranges.hull(name)):
            self.ranges.tighten(name)
        if needed is not None and not holds(needed, self.ranges.hull(name)):
            self.ranges.tighten(name, thorough=True)
        return self.ranges.hull(name)

    def finish(self, name: str, outputs: dict[str, str], returns: Returns) -> Graph:
        """The graph of those outputs and the assumptions, without what they do not need."""
        self.check_current(outputs.values())
        checked = (each for each in assumptions_in(self) if each not in self.expired)
        needed = set(in_order(self.nodes, [*checked, *outputs.values()]))
        nodes = {key: node for key, node in self.nodes.items() if key in needed}
        return graph_of(self, nodes, self._declared, outputs, name=name, returns=returns)
