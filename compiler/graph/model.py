"""The graph itself: named inputs, tables, nodes and outputs, checked once when it is made."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sized
from functools import cached_property
from math import prod
from operator import not_
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import ConfigDict, Field, StrictInt, field_validator, model_validator

from lathe.compiler.checked import Checked
from lathe.compiler.graph.accuracy import Accuracy
from lathe.compiler.graph.arrays import Array
from lathe.compiler.graph.declaration import Int
from lathe.compiler.graph.kinds import gives_boolean
from lathe.compiler.graph.limits import MAX_NESTING, MAX_PORT_ELEMENTS, MAX_WORK, Shape, check_bits, check_shape
from lathe.compiler.graph.model_facts import ModelFacts
from lathe.compiler.graph.node import Node
from lathe.compiler.graph.quoting import LocatedError, quote
from lathe.compiler.graph.scaling import Scalings, check_scalings, with_scalings
from lathe.compiler.graph.shapes import result_shape, work
from lathe.errors import InputError

Returns = Literal["single", "tuple", "dict"]
Name = Annotated[str, Field(min_length=1)]


class Table(Checked):
    """A function on start..stop, given by its values."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: StrictInt = 0
    values: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_bits(self.start.bit_length())
        if self.values.values.ndim != 1 or not self.values.values.size:
            raise InputError("a table's values must be a flat list of one integer or more")
        return self

    @property
    def stop(self) -> int:
        """The last index."""
        return self.start + self.values.values.size - 1


class Graph(Checked):
    """A program on integers. docs/reference/json-graph.md describes each field, since this is also the JSON format."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["lathe-graph"] = "lathe-graph"
    version: StrictInt = 1
    name: str = "graph"
    inputs: dict[Name, Int]
    tables: dict[Name, Table] = {}  # noqa: RUF012  (pydantic copies it)
    bodies: dict[Name, "Graph"] = Field(default={}, exclude_if=not_)
    """What each step of a scan computes. The ranges that a body declares are hints, which nothing believes."""
    nodes: dict[Name, Node] = {}  # noqa: RUF012  (pydantic copies it)
    outputs: dict[Name, str]
    """The input or node that each output is."""
    returns: Returns = "dict"
    input_scalings: Scalings = {}  # noqa: RUF012  (pydantic copies it)
    output_scalings: Scalings = {}  # noqa: RUF012  (pydantic copies it)
    """What the integers of some ports stand for. No pass reads them: they go from the source to its program."""
    accuracy: Accuracy | None = Field(default=None, exclude_if=not_)
    """How far the graph may differ from the real-valued graph that it was made from, if there was one."""
    lines: dict[str, str] = {}  # noqa: RUF012  (pydantic copies it)
    """The text of each source line, by `file:line`."""
    model: ModelFacts | None = Field(default=None, exclude_if=not_)
    """Facts about the trained model that it was quantized from, if any."""

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: int) -> int:
        if version != 1:
            raise InputError(f"this Lathe reads graphs of version 1, and this one has version {version}")
        return version

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, node in self.nodes.items():
            if name in self.inputs:
                raise InputError(f"{name!r} names both an input and a node")
            if node.table is not None and node.table not in self.tables:
                raise InputError(f"node {name!r} reads the table {node.table!r}, which is not in 'tables'")
            if node.kind == "boolean" and not gives_boolean(node, self.nodes):
                raise InputError(f"node {name!r} is marked as a Boolean, but {node.op!r} need not give one there")
            if node.body is not None and node.body not in self.bodies:
                raise InputError(f"node {name!r} runs the body {node.body!r}, which is not in 'bodies'")
            self._check_known(f"node {name!r} reads", node.args, scans=node.op == "result")
        for output, name in self.outputs.items():
            self._check_known(f"output {output!r} is", [name])
        check_returns(self.returns, self.outputs)
        if self.nesting > MAX_NESTING:
            raise InputError(f"scans are nested more than {MAX_NESTING} deep, which is the limit")
        if self.steps > MAX_WORK:
            raise InputError(f"the graph takes {self.steps:,} scalar steps, and the limit is {MAX_WORK:,}")
        if (
            size := sum(prod(self.shapes[name]) for name in (*self.inputs, *self.outputs.values()))
        ) > MAX_PORT_ELEMENTS:
            raise InputError(f"the inputs and outputs have {size:,} elements, and the limit is {MAX_PORT_ELEMENTS:,}")
        check_scalings("input", self.input_scalings, {name: each.shape for name, each in self.inputs.items()})
        check_scalings("output", self.output_scalings, {name: self.shapes[node] for name, node in self.outputs.items()})
        for name, scaling in self.input_scalings.items():
            scaling.check_range(f"input {name}", self.inputs[name].low, self.inputs[name].high)
        return self

    def _check_known(self, reader: str, names: Iterable[str | int], scans: bool = False) -> None:
        for name in names:
            node = self.nodes.get(name) if isinstance(name, str) else None
            if node is None and isinstance(name, str) and name not in self.inputs:
                raise InputError(f"{reader} {name!r}, which is neither an input nor a node")
            if scans != (node is not None and node.op == "scan"):
                problem = "not a scan" if scans else "a scan: only a 'result' node can read it"
                raise InputError(f"{reader} {name!r}, which is {problem}")

    def __hash__(self) -> int:
        return hash((self.name, len(self.nodes), *self.inputs.items()))

    @property
    def declared(self) -> dict[str, Int]:
        """The inputs as users give them, which is as floats where they are scaled."""
        return with_scalings(self.inputs, self.input_scalings)

    @property
    def unscaled(self) -> Self:
        """The same graph on bare integers, as the passes take it."""
        return self.model_copy(update={"input_scalings": {}, "output_scalings": {}, "accuracy": None})

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of each input and node."""
        shapes = {name: declared.shape for name, declared in self.inputs.items()}
        for name in in_order(self.nodes, self.nodes):
            try:
                shapes[name] = shape_in(self, self.nodes[name], shapes)
            except InputError as error:
                raise self.error(self.source(name), str(error)) from None
        return shapes

    @cached_property
    def assumptions(self) -> list[str]:
        return assumptions_in(self)

    @cached_property
    def nesting(self) -> int:
        return max((1 + body.nesting for body in self.bodies.values()), default=0)

    @cached_property
    def order(self) -> list[str]:
        """The nodes that the assumptions and the outputs need, each after those it reads."""
        return in_order(self.nodes, [*self.assumptions, *self.outputs.values()])

    @cached_property
    def steps(self) -> int:
        return self.work(self.nodes)

    def work(self, names: Iterable[str]) -> int:
        """About how many scalar steps those nodes take."""
        return sum(work_in(self, name) for name in names)

    def source(self, name: str) -> str:
        """Where an input or node was written: `file:line` if the graph knows, and its name if not."""
        return node_source(name, self.nodes[name]) if name in self.nodes else f"input {name!r}"

    def error(self, source: str, message: str) -> InputError:
        """An error at `source` that quotes its line."""
        return LocatedError(quote(source, self.lines.get(source), message))


def check_returns(returns: Returns, outputs: Sized) -> None:
    if returns == "single" and len(outputs) != 1:
        raise InputError(f"'returns' is 'single', but there are {len(outputs)} outputs")


class Draft(Protocol):
    """The parts of a graph, which may still be growing."""

    @property
    def inputs(self) -> Mapping[str, Int]: ...
    @property
    def tables(self) -> Mapping[str, Table]: ...
    @property
    def bodies(self) -> Mapping[str, Graph]: ...
    @property
    def nodes(self) -> Mapping[str, Node]: ...
    @property
    def lines(self) -> Mapping[str, str]: ...
    @property
    def shapes(self) -> Mapping[str, Shape]: ...


def graph_of(
    draft: Draft, nodes: Mapping[str, Node], inputs: Mapping[str, Int], outputs: Mapping[str, str], **fields: Any
) -> Graph:
    """A graph of those nodes, with the tables, bodies and lines of `draft` that they use."""
    return Graph(
        inputs=dict(inputs),
        tables={node.table: draft.tables[node.table] for node in nodes.values() if node.table},
        bodies={node.body: draft.bodies[node.body] for node in nodes.values() if node.body},
        nodes=dict(nodes),
        outputs=dict(outputs),
        lines={source: draft.lines[source] for node in nodes.values() if (source := node.source or "") in draft.lines},
        **fields,
    )


def shape_in(draft: Draft, node: Node, shapes: Mapping[str, Shape]) -> Shape:
    """Checks a node against the shapes of what it reads, and gives its own. A scan has the shape ()."""
    if node.body is not None:
        _check_scan(node, draft.bodies[node.body], argument_shapes(node, shapes))
        return ()
    if node.index is None:
        return result_shape(node, argument_shapes(node, shapes))
    loop = draft.nodes[node.names[0]].loop
    body = draft.bodies[loop.body]
    if node.index >= len(body.outputs):
        raise InputError(f"'index' is {node.index}, and the scan has {len(body.outputs)} results")
    shape = body.shapes[list(body.outputs.values())[node.index]]
    return shape if node.index < loop.carries else check_shape((loop.length, *shape))


def _check_scan(node: Node, body: Graph, shapes: list[Shape]) -> None:
    loop = node.loop
    if not loop.carries + loop.sliced <= len(shapes) == len(body.inputs) or len(body.outputs) < loop.carries:
        raise InputError(
            f"a scan with {loop.carries} carries, {loop.sliced} sliced arrays and {len(shapes)} arguments in all "
            f"cannot run a body with {len(body.inputs)} inputs and {len(body.outputs)} outputs"
        )
    carries, slices, invariants = loop.split(declared.shape for declared in body.inputs.values())
    wanted = [*carries, *((loop.length, *shape) for shape in slices), *invariants]
    for argument, given, shape in zip(node.args, shapes, wanted, strict=True):
        if given != shape:
            raise InputError(f"the scan's argument {argument!r} has shape {given}, and its body needs {shape}")
    for (output, name), shape in zip(body.outputs.items(), carries, strict=False):
        if body.shapes[name] != shape:
            raise InputError(f"the body's output {output!r} has shape {body.shapes[name]}, and its carry has {shape}")


def work_in(draft: Draft, name: str) -> int:
    """About how many scalar steps a node takes."""
    node = draft.nodes[name]
    if node.body is not None:
        return node.loop.length * max(draft.bodies[node.body].steps, 1)
    return work(node, argument_shapes(node, draft.shapes), draft.shapes[name])


def is_checked(draft: Draft, node: Node) -> bool:
    """Whether a node runs even if nothing reads it: an `assume`, or a scan whose body has one."""
    return node.op == "assume" or bool(node.body and draft.bodies[node.body].assumptions)


def assumptions_in(draft: Draft) -> list[str]:
    return [name for name, node in draft.nodes.items() if is_checked(draft, node)]


def node_source(name: str, node: Node) -> str:
    return node.source or f"node {name!r}"


def argument_shapes(node: Node, shapes: Mapping[str, Shape]) -> list[Shape]:
    return [shapes[argument] if isinstance(argument, str) else () for argument in node.args]


class Reader(Protocol):
    @property
    def names(self) -> list[str]: ...


def in_order(nodes: Mapping[str, Reader], wanted: Iterable[str], known: Container[str] = ()) -> list[str]:
    """The nodes that `wanted` need, each after those it reads, less the `known` ones and what only they need."""
    done: dict[str, None] = {}
    path: dict[str, None] = {}
    pending: list[Iterator[str]] = [iter(wanted)]
    while pending:
        name = next(pending[-1], None)
        if name is None:
            pending.pop()
            if path:
                done[path.popitem()[0]] = None
        elif name in path:
            cycle = [*list(path)[list(path).index(name) :], name]
            shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-3:]]
            raise InputError(f"the graph has a cycle: {' reads '.join(shown)}")
        elif name not in done and name not in known and name in nodes:
            path[name] = None
            pending.append(iter(nodes[name].names))
    return list(done)
