"""The real-valued graph: the plain graph, in which inputs and nodes may also be real. It is a JSON format too."""

from collections.abc import Mapping
from functools import cached_property
from math import isfinite, prod
from operator import not_
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import ConfigDict, Discriminator, Field, PlainValidator, StrictInt, Tag, model_validator

from lathe.compiler.checked import Checked
from lathe.compiler.graph import Array, Graph, Int, Node, Returns, Table
from lathe.compiler.graph.arrays import Length
from lathe.compiler.graph.floats import Floats
from lathe.compiler.graph.limits import MAX_ADDRESSED, MAX_PLAIN_WORK, Shape
from lathe.compiler.graph.model import Draft, Name, check_returns, in_order, is_checked, shape_in
from lathe.compiler.graph.quoting import LocatedError, quote
from lathe.compiler.graph.shapes import MOVES, result_shape, work
from lathe.compiler.reals.declaration import Real
from lathe.compiler.reals.functions import FUNCTIONS
from lathe.errors import InputError, require

COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
ROUNDINGS = frozenset({"floor", "ceil", "rint", "trunc"})
DECISIONS = COMPARISONS | ROUNDINGS | {"argmin", "argmax"}
"""The operations that read real values and give integers. Near a step, a small error changes their result."""
SPREADS = frozenset({"var", "std", "norm"})
"""Each adds up squares and divides by its `divisor`. The first two subtract the mean, and the last two take a root."""

_SHARED = (
    *("add", "sub", "mul", "pow", "neg", "abs", "min", "max", "where", "matmul", "correlate", "index", "choose"),
    *("sum", "smallest", "largest", "argmin", "argmax", "sort", "cumsum", "cummin", "cummax", *COMPARISONS, *MOVES),
)
_SHAPED_LIKE = {
    **{op: op for op in _SHARED},
    **dict.fromkeys((*FUNCTIONS, *ROUNDINGS, "float", "lookup"), "neg"),
    **dict.fromkeys(SPREADS, "sum"),
    "div": "mul",
    "constant": "constant",
}
"""For each operation, one on integers that takes the same fields and gives the same shape."""
_INTEGER_ARGUMENT = {"where": 0, "lookup": 0, "index": 1, "choose": 1}
_STRUCTURE = ("indices", "shape", "axes", "axis", "offset", "strides")


def _read_argument(argument: object) -> str | float:
    if isinstance(argument, str):
        return argument
    if not isinstance(argument, int | float) or abs(argument) >= 2**1023 or not isfinite(argument):
        raise InputError(f"an argument must be a name or a finite number, not {argument!r:.40}")
    return float(argument)


def _optional() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class RealNode(Checked):
    """An operation on real numbers. Its arguments may be integers too."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    real: Literal[True] = True
    op: str
    args: tuple[Annotated[str | float, PlainValidator(_read_argument)], ...] = ()
    value: Floats | None = _optional()
    """A constant, or the entries of a lookup, whose first has the index `start`."""
    start: StrictInt | None = _optional()
    divisor: Annotated[StrictInt, Field(ge=1, lt=2**53)] | None = _optional()
    indices: Array | None = _optional()
    shape: tuple[Length, ...] | None = _optional()
    axes: tuple[StrictInt, ...] | None = _optional()
    axis: StrictInt | None = _optional()
    offset: Length | None = _optional()
    strides: tuple[StrictInt, ...] | None = _optional()
    source: str | None = _optional()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.op not in _SHAPED_LIKE:
            raise InputError(f"{self.op!r} is not an operation on real values")
        require(
            (self.value is not None) == (self.op in ("constant", "lookup")), "only constants and lookups have 'value'"
        )
        if self.op == "lookup" and self.value:
            require(
                self.value.values.ndim == 1 and self.value.values.size > 0, "a lookup's entries must be a flat list"
            )
        _ = self.structure
        return self

    @cached_property
    def structure(self) -> Node:
        """A node on integers with the same fields, by which shapes are found and elements are moved."""
        fields = {name: value for name in _STRUCTURE if (value := getattr(self, name)) is not None}
        if self.op == "constant":
            fields["value"] = Array(0)
        args = tuple(each if isinstance(each, str) else 0 for each in self.args)
        return Node(op=_SHAPED_LIKE[self.op], args=args, **fields)

    @property
    def names(self) -> list[str]:
        return [argument for argument in self.args if isinstance(argument, str)]


class RealDraft(Draft, Protocol):
    """A real-valued graph that may still be growing. To its integer nodes, each decision is an input."""

    @property
    def real_inputs(self) -> Mapping[str, Real]: ...
    @property
    def real_nodes(self) -> Mapping[str, RealNode]: ...


def is_real(draft: RealDraft, name: object) -> bool:
    """Whether an argument is a real value."""
    if not isinstance(name, str):
        return isinstance(name, float)
    return name in draft.real_inputs or (name in draft.real_nodes and draft.real_nodes[name].op not in DECISIONS)


def real_shape(draft: RealDraft, node: RealNode) -> Shape:
    """Checks a real node against what it reads, and gives its shape."""
    if (place := _INTEGER_ARGUMENT.get(node.op)) is not None and is_real(draft, node.args[place]):
        raise InputError("a real value cannot be an index or a condition\nRound it first, as in x.astype(int).")
    if node.op == "constant" and node.value:
        return node.value.values.shape
    return result_shape(node.structure, shapes_read(draft, node))


def shapes_read(draft: RealDraft, node: RealNode) -> list[Shape]:
    return [draft.shapes[each] if isinstance(each, str) else () for each in node.args]


def error_at(draft: RealDraft, name: str, message: str) -> InputError:
    """An error that quotes the line of a real input or node."""
    node = draft.real_nodes.get(name)
    source = (node.source or f"node {name!r}") if node else f"input {name!r}"
    return LocatedError(quote(source, draft.lines.get(source), message))


def _kind(item: object) -> str:
    return "real" if isinstance(item, Real | RealNode) or (isinstance(item, dict) and "real" in item) else "integer"


AnyInput = Annotated[Annotated[Real, Tag("real")] | Annotated[Int, Tag("integer")], Discriminator(_kind)]
AnyNode = Annotated[Annotated[RealNode, Tag("real")] | Annotated[Node, Tag("integer")], Discriminator(_kind)]


class RealGraph(Checked):
    """A graph whose inputs and nodes may be real, if they have `"real": true`. Its fields are those of `Graph`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["lathe-graph"] = "lathe-graph"
    version: Literal[1] = 1
    name: str = "graph"
    inputs: dict[Name, AnyInput]
    tables: dict[Name, Table] = Field(default={})
    bodies: dict[Name, Graph] = Field(default={})
    nodes: dict[Name, AnyNode] = Field(default={})
    outputs: dict[Name, str]
    returns: Returns = "dict"
    lines: dict[str, str] = Field(default={})
    tolerance: float | None = Field(default=None, gt=0, allow_inf_nan=False, exclude_if=not_)
    """The tolerance to use if a compilation gives none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_returns(self.returns, self.outputs)
        Parts(self)
        return self

    def __hash__(self) -> int:
        return hash((self.name, len(self.nodes), *self.inputs.items()))


class Parts:
    """A real-valued graph as a `RealDraft`, checked. Whoever proves a decision's range adds it to `inputs`."""

    def __init__(self, graph: RealGraph) -> None:
        self.tables, self.bodies, self.lines = graph.tables, graph.bodies, graph.lines
        self.inputs = {name: each for name, each in graph.inputs.items() if isinstance(each, Int)}
        self.real_inputs = {name: each for name, each in graph.inputs.items() if isinstance(each, Real)}
        self.nodes = {name: each for name, each in graph.nodes.items() if isinstance(each, Node)}
        self.real_nodes = {name: each for name, each in graph.nodes.items() if isinstance(each, RealNode)}
        self.shapes: dict[str, Shape] = {name: each.shape for name, each in graph.inputs.items()}
        self.work = 0
        for name in in_order(graph.nodes, graph.nodes):
            require(name not in graph.inputs, f"{name!r} names both an input and a node")
            try:
                self.shapes[name] = self._shape(graph.nodes[name])
            except InputError as error:
                source = graph.nodes[name].source or f"node {name!r}"
                raise LocatedError(quote(source, self.lines.get(source), str(error))) from None
        for output, name in graph.outputs.items():
            self._check_known(f"output {output!r} is", name, scan=False)
        self.assumptions = [name for name, node in self.nodes.items() if is_checked(self, node)]
        self.order = in_order(graph.nodes, [*self.assumptions, *graph.outputs.values()])

    def _check_known(self, reader: str, name: str, scan: bool) -> None:
        require(name in self.shapes, f"{reader} {name!r}, which is neither an input nor a node")
        is_scan = name in self.nodes and self.nodes[name].op == "scan"
        require(is_scan == scan, f"{reader} {name!r}, and a scan is read by 'result' nodes alone")

    def _shape(self, node: Node | RealNode) -> Shape:
        for name in node.names:
            self._check_known("it reads", name, scan=node.op == "result")
        if isinstance(node, RealNode):
            shape, read = real_shape(self, node), shapes_read(self, node)
            self.work += work(node.structure, read, shape)
            require(all(map(all, (shape, *read))), "an array of real values must have an element or more")
            largest = max(map(prod, (shape, *read)))
            require(
                largest <= MAX_ADDRESSED and self.work <= MAX_PLAIN_WORK, "there are too many real values to analyse"
            )
            return shape
        require(not any(is_real(self, each) for each in node.args), 'it reads a real value, so it needs "real": true')
        require(node.table is None or node.table in self.tables, f"its table {node.table!r} is not in 'tables'")
        require(node.body is None or node.body in self.bodies, f"its body {node.body!r} is not in 'bodies'")
        require(len(node.names) == 1 or node.op != "result", "a 'result' reads a scan")
        return shape_in(self, node, self.shapes)
