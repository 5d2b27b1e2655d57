"""Puts the secret nodes of a graph into regions.

A node joins the region of an argument if each lane reads just its own share of it. Any other read crosses to a region
of a higher level. The nodes of one level that have equally many lanes form one region, so that their lookups can fuse.
"""

from itertools import count
from math import prod

import numpy as np

from lathe.compiler.analysis.bounds import Range, declared_range, hull, join
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.analysis.secrecy import Secrets
from lathe.compiler.graph import Array, Graph, Int, Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.arrays import Values, squeezed
from lathe.compiler.graph.building import Argument
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import argument_shapes, in_order
from lathe.compiler.graph.shapes import MOVES, view_positions
from lathe.compiler.program.views import View, strided
from lathe.compiler.regions import accesses
from lathe.compiler.regions.accesses import Access, Step
from lathe.compiler.regions.bodies import Body, in_any_lane
from lathe.compiler.regions.constants import Constants
from lathe.compiler.regions.model import Clear, Contracted, Gathered, Part, Regions, State, dag_of
from lathe.compiler.regions.moves import Moves
from lathe.compiler.regions.normal_form import SMALL, Sums, normal_form
from lathe.compiler.regions.rows import LONGEST_ROW

LARGEST_SHARE = 256
"""A lane takes up to this many elements, if the body can then hold the constants that differ between them."""
SMALL_INPUT = 4096
"""A region of one lane reads the whole of an input up to this size, and so can choose its digits."""


def regions_of(graph: Graph, sums: Sums) -> Regions:
    return _Formation(normal_form(graph, sums)).regions()


class _Formation:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._ranges, self._secrets = graph, Ranges(graph), Secrets(graph)
        self._constants, self._moves = Constants(graph), Moves(graph, self._secrets)
        self._bodies: list[Body] = []
        self._maps: dict[tuple[int, int], Body] = {}
        self._homes: dict[str, Body] = {}
        """The region that makes each array."""
        self._stacks: dict[str, list[str]] = {}
        """For each scan, the arrays that hold its results at every step."""
        self._fresh = (name for number in count() if (name := f"&{number}") not in graph.shapes)
        self._source = graph.name

    def regions(self) -> Regions:
        graph = self._graph
        self._ranges.extend(order := in_order(graph.nodes, graph.outputs.values()))
        for name in filter(self._secrets.has, order):
            self._source = graph.source(name)
            self._add(name, graph.nodes[name])
        outputs = {}
        for output, name in graph.outputs.items():
            self._source = graph.source(name)
            outputs[output] = self._whole(name)
            self._homes[outputs[output]].export(outputs[output])
        return Regions(graph, dag_of([body.region() for body in self._bodies]), outputs)

    def _add(self, name: str, node: Node) -> None:
        shapes, shape = argument_shapes(node, self._graph.shapes), self._graph.shapes[name]
        if node.body is not None:
            self._scan(name, node)
        elif node.index is not None:
            stack, size = self._stacks[node.names[0]][node.index], prod(shape)
            self._moves.alias(name, Part(stack, strided(self._moves.sizes[stack] - size, (size,), (1,))))
        elif node.op in MOVES and not self._moves_in_one_lane(node, prod(shape)):
            assert all(self._secrets.has(each) or self._constants.is_zero(each) for each in node.args)
            self._moves.add(name, node)
        elif node.op in MOVES or self._is_small(name, node):
            self._place(name, node, accesses.in_one_lane(shapes))
        elif node.op in ELEMENTWISE or node.op in ("lookup", "assume"):
            self._place(name, node, accesses.elementwise(shapes, shape, self._lane_axes(node, shape)))
        elif node.op == "matmul" and (weights := self._constants.get(node.args[1])) is not None:
            self._contract(name, node.names[0], weights)
        elif node.op == "sum" and shapes[0][1] > LONGEST_ROW:
            self._contract(name, node.names[0], np.ones((1, 1, 1), np.int8))
        else:
            self._place(name, node, accesses.by_rows(node, shapes, shape))

    def _is_small(self, name: str, node: Node) -> bool:
        return self._graph.work([name]) <= SMALL

    def _moves_in_one_lane(self, node: Node, size: int) -> bool:
        """Whether a move stays inside a region of one lane. The others become views."""
        hidden = [name for name in node.names if self._secrets.has(name)]
        if size > sum(self._moves.sizes[name] for name in node.names) + SMALL:
            return False
        return all(
            self._homes[name].lanes == 1 and self._homes[name].kind == "map"
            if name in self._homes
            else name in self._graph.inputs and size <= SMALL and self._moves.sizes[name] <= SMALL_INPUT
            for name in hidden
        )

    def _lane_axes(self, node: Node, shape: Shape) -> int:
        """How many leading axes of an elementwise node count its lanes."""
        lanes, found = [prod(shape[:axes]) for axes in range(len(shape) + 1)], len(shape)
        for parts in (self._moves.parts(name) for name in node.names if self._secrets.has(name)):
            if len(parts) == 1 and self._moves.is_whole(parts[0], self._homes) and parts[0].view.size == lanes[-1]:
                home = self._homes[parts[0].source]
                found = min(found, lanes.index(home.lanes)) if home.kind == "map" and home.lanes in lanes else found
        for values in map(self._constants.get, node.args if node.op not in ("add", "sub") else ()):
            if values is not None and (size := (own := squeezed(values)).size) > 1:
                varying = next(axes for axes in range(1, own.ndim + 1) if prod(own.shape[-axes:]) == size)
                found = min(found, len(shape) - varying) if prod(shape[-varying:]) <= LARGEST_SHARE else found
        return found

    def _map(self, lanes: int, level: int) -> Body:
        if (lanes, level) not in self._maps:
            self._maps[lanes, level] = Body(self._graph, "map", lanes, level, self._source)
            self._bodies.append(self._maps[lanes, level])
        self._maps[lanes, level].builder.source = self._source
        return self._maps[lanes, level]

    def _hold(self, array: str, body: Body, value: Argument) -> str:
        body.values[array], self._homes[array] = value, body
        self._moves.sizes[array] = body.lanes * prod(body.builder.shape(value))
        return array

    def _place(self, name: str, node: Node, step: Step) -> None:
        pairs = list(zip(node.args, step.accesses, strict=True))
        body = self._map(step.lanes, max(self._level(*pair, step.lanes) for pair in pairs))
        args = [self._operand(body, *pair) for pair in pairs]
        value = args[0] if node.op == "assume" else body.builder.like(node, *args, **step.fields)
        self._hold(name, body, body.narrowed(value, self._bounds(name, body.builder.shape(value))))

    def _bounds(self, name: str, share: Shape) -> Range:
        return in_any_lane(self._ranges.of(name), self._graph.shapes[name], share)

    def _parts(self, name: str, access: Access) -> tuple[Part, ...]:
        view = strided(0, access.shape, access.strides)
        return self._moves.simplified([Part(source, view.of(inner)) for source, inner in self._moves.parts(name)])

    def _own_share(self, parts: tuple[Part, ...], lanes: int) -> Body | None:
        """The map that makes an array, if each of that many lanes reads just what the same lane made of it."""
        if len(parts) == 1 and self._moves.is_whole(parts[0], self._homes):
            home = self._homes[parts[0].source]
            return home if home.lanes == lanes and home.kind == "map" else None
        return None

    def _level(self, argument: Argument, access: Access, lanes: int | None) -> int:
        """Returns the lowest level at which a map of that many lanes can read an argument. If `lanes` is None, the
        reader must be in another region than the argument.
        """
        if isinstance(argument, int) or not self._secrets.has(argument):
            return 0
        parts = self._parts(argument, access)
        if lanes and (home := self._own_share(parts, lanes)):
            return home.level
        return max(self._level_after(source) for source, _ in parts)

    def _level_after(self, source: str) -> int:
        return self._homes[source].level + 1 if source in self._homes else 0

    def _operand(self, body: Body, argument: Argument, access: Access) -> Argument:
        """What a lane reads of an argument, as a value of the body."""
        if isinstance(argument, int):
            return argument
        shape, share = self._graph.shapes[argument], access.share
        if (constant := self._constant(argument, access)) is not None:
            return body.builder.add("constant", value=Array(constant)) if share else int(constant)
        in_order = access.strides[access.lane_axes :] == accesses.in_shares(share, 0).strides or 1 in share
        bounds = in_any_lane(self._ranges.of(argument), shape, share) if in_order else self._ranges.hull(argument)
        if not self._secrets.has(argument):
            return body.read(
                Clear(argument, access.shape, access.strides), Int(bounds[0], bounds[1], share, secret=False)
            )
        parts = self._parts(argument, access)
        if self._own_share(parts, body.lanes) is body:
            return body.narrowed(body.builder.reshape(body.values[parts[0].source], share), bounds)
        self._export(*parts)
        return body.narrowed(body.read(Gathered(parts), Int(bounds[0], bounds[1], share)), bounds)

    def _constant(self, name: str, access: Access) -> Values | None:
        """A lane's share of a constant, if it is the same in every lane."""
        if (values := self._constants.get(name)) is None:
            return None
        lane_axes, share, own = values.ndim - len(access.share), access.share, squeezed(values)
        trailing = (
            lane_axes > 0 and access == accesses.elementwise([values.shape], access.shape, access.lane_axes)[1][0]
        )
        if access.is_invariant or own.size == 1 or (trailing and prod(own.shape[:lane_axes]) == 1):
            positions = view_positions(0, share, access.strides[access.lane_axes :])
            return np.asarray(values.flat[positions.ravel()]).reshape(share)
        return None

    def _export(self, *parts: Part) -> None:
        for source in (source for source, _ in parts if source in self._homes):
            self._homes[source].export(source)

    def _whole(self, name: str) -> str:
        """An array of some region that has the elements of a node, in order."""
        size, secret = self._moves.sizes[name], self._secrets.has(name)
        if secret and len(parts := self._moves.parts(name)) == 1 and self._moves.is_whole(parts[0], self._homes):
            return parts[0].source
        access = accesses.in_shares((size,), int(size > SMALL))
        body = self._map(size if size > SMALL else 1, self._level(name, access, None))
        return self._hold(next(self._fresh), body, self._operand(body, name, access))

    def _contract(self, name: str, operand: str, weights: Values) -> None:
        part, *others = self._moves.parts(operand)
        if others:
            part = Part(self._whole(operand), View(size=part.view.size))
        self._export(part)
        body = self._map(self._moves.sizes[name], self._level_after(part.source))
        self._hold(name, body, body.read(Contracted(part, weights), Int(*self._ranges.hull(name))))

    def _scan(self, name: str, node: Node) -> None:
        """Adds the regions of a scan. A region of one lane comes first, to put the initial state into the digits that
        every step expects.
        """
        loop, graph = node.loop, with_scans_unrolled(self._ranges.body(name))
        carries, sliced, invariants = loop.split(zip(graph.inputs.items(), node.args, strict=True))
        reads = [accesses.in_shares(declared.shape, 0) for (_, declared), _ in carries]
        reads += [accesses.in_shares((loop.length, *declared.shape), 1) for (_, declared), _ in sliced]
        reads += [accesses.in_every_lane(declared.shape, loop.length) for (_, declared), _ in invariants]
        level = max(self._level(*pair, None) for pair in zip(node.args, reads, strict=True))
        start, body = (
            Body(self._graph, "map", 1, level, self._source),
            Body(graph, "scan", loop.length, level + 1, self._source),
        )
        start.builder.source = self._source
        self._bodies += [start, body] if carries else [body]
        stacks = self._stacks[name] = [next(self._fresh) for _ in graph.outputs]
        values: dict[str | int, Argument] = {}
        bounds = self._ranges.results(name)
        for number, (((own, declared), argument), access) in enumerate(
            zip([*carries, *sliced, *invariants], reads, strict=True)
        ):
            if number >= loop.carries:
                values[own] = self._operand(body, argument, access)
                continue
            initial = self._hold(next(self._fresh), start, self._operand(start, argument, access))
            start.export(initial)
            bounds[number] = join(declared_range(declared), bounds[number])
            values[own] = body.read(State(initial, stacks[number], Int(*hull(bounds[number]))), declared)
        for each in in_order(graph.nodes, graph.outputs.values()):
            body.builder.source = graph.source(each)
            values[each] = body.builder.like(graph.nodes[each], *(values.get(a, a) for a in graph.nodes[each].args))
        for stack, output, proven in zip(stacks, graph.outputs.values(), bounds, strict=True):
            self._hold(stack, body, body.narrowed(values[output], hull(proven)))
        for stack in stacks[: loop.carries]:
            body.export(stack)
