"""Lowers the body of each region, and links the results into one network."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from lathe.compiler import network as net
from lathe.compiler.graph import Graph, Int
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination, total
from lathe.compiler.network import InputDigit, Link, Linked, Network, Output, Ports, Public, Wire
from lathe.compiler.program.views import Taps, View, listed
from lathe.compiler.regions.model import Contracted, Gathered, Operand, Part, Region, Regions, State, parts_of
from lathe.compiler.regions.pieces import Piece, contracted, on_pieces, or_zero, piece_name, pieces_of
from lathe.compiler.regions.pruning import pruned
from lathe.compiler.regions.publics import Publics
from lathe.compiler.regions.splicing import CLEARED_BITS, Splicer


class Method(Protocol):
    """One way to lower a body."""

    @property
    def widest_piece(self) -> float:
        """A piece that takes more values than this is split into digits before the body reads it."""

    def layout(self, values: Int) -> Layout:
        """Returns the digits in which the body would take such values."""

    def network(self, body: Graph, ports: Ports) -> Network: ...

    def note(self, region: Region, wires: Sequence[Wire]) -> None:
        """Records the wires that one lane of a region was lowered to."""


def linked(regions: Regions, method_of: Callable[[Region], Method], for_sums: Method) -> Network:
    """Lowers each region by its method, and returns the network of them all. `for_sums` chooses the digits of the
    inputs that contractions read.
    """
    return _Linker(regions, method_of, for_sums).network()


class _Array(NamedTuple):
    """What a lane holds of an array, or reads of one."""

    region: int
    pieces: list[Piece]
    forms: list[list[LinearCombination]]
    """The value of each piece of each element."""
    offset: int = 0


class _Linker:
    def __init__(self, regions: Regions, method_of: Callable[[Region], Method], for_sums: Method) -> None:
        self._regions, self._graph, self._method_of, self._for_sums = regions, regions.graph, method_of, for_sums
        self._s, self._publics = Splicer(), Publics(regions.graph)
        self._made: list[net.Region] = []
        self._links: list[Link] = []
        self._bodies: dict[int, tuple[Graph, Network]] = {}
        self._arrays: dict[str, _Array] = {}
        self._layouts: dict[str, Layout] = {}
        self._outputs: dict[str, Output] = {}
        operands = [(region, each) for region in regions for each in region.operands.values()]
        self._readers = Counter(part.source for _, each in operands for part in parts_of(each))
        self._summed = {each.part.source for _, each in operands if isinstance(each, Contracted)}
        self._states: dict[str, Layout] = {}
        """The digits of the arrays that are the state of a scan."""
        for region, each in operands:
            if isinstance(each, State):
                self._states[each.initial] = self._states[each.following] = method_of(region).layout(each.values)

    def network(self) -> Network:
        for region in self._regions:
            self._add(region)
        graph, secret = self._graph, [name for name, declared in self._graph.inputs.items() if declared.secret]
        outputs = {
            name: replace(
                self._outputs[self._regions.outputs[name]], shape=graph.shapes[node], source=graph.source(node)
            )
            for name, node in graph.outputs.items()
        }
        layouts = {name: self._layouts.get(name) or self._for_sums.layout(graph.inputs[name]) for name in secret}
        network = Network(graph.inputs, layouts, self._publics.graph(), self._s.wires, self._s.distinct.tables, outputs)
        bodies = tuple(self._bodies.values())
        return pruned(replace(network, regions=tuple(self._made), links=tuple(self._links), bodies=bodies))

    def _add(self, region: Region) -> None:
        method, own, first = self._method_of(region), self._own_inputs(region), len(self._s.wires)
        for operand in (operand for name, operand in region.operands.items() if name not in own):
            for source in (source for source, _ in parts_of(operand) if source not in self._arrays):
                self._send(
                    source, (self._for_sums if source in self._summed else method).layout(self._graph.inputs[source])
                )
        indirect = [part for part in own.values() if not self._is_in_order(part)]
        origins = {part.source: self._source_region(part.source) for part in indirect}
        number = len(self._made)
        self._made.append(net.Region(region.kind, region.lanes))
        states = {
            name: len(self._links) + at
            for at, name in enumerate(n for n, each in region.operands.items() if isinstance(each, State))
        }
        read = {name: self._state(region, number, name) for name in states}
        read |= self._linked(region, number, {name: each for name, each in region.operands.items() if name not in own})
        read = {
            name: self._narrow(each, region.body.inputs[name], method, region.source) for name, each in read.items()
        }
        body = self._lowered(region, method, read, own)
        digits = {
            piece_name(name, place): (each, place) for name, each in read.items() for place in range(len(each.pieces))
        }
        inputs = {
            name: self._own_digits(region, number, part, body.layouts[name], origins.get(part.source))
            for name, part in own.items()
        }
        start = self._publics.add(region, body.public)

        def digit(wire: InputDigit) -> LinearCombination:
            if wire.name in inputs:
                return inputs[wire.name](wire)
            array, place = digits[wire.name]
            return array.forms[wire.element][place].shifted(-body.layouts[wire.name].offset)

        def public(wire: Public) -> Public:
            return Public(start + wire.index * region.lanes, wire.low, wire.high, number)

        translated = self._s.splice(body, digit, public)
        for output, array in region.results.items():
            self._hold(array, self._result(region, number, body, output, translated, set(states.values())))
        for name, link in states.items():
            state = region.operands[name]
            assert isinstance(state, State)
            following = tuple(form for element in self._arrays[state.following].forms for form in element)
            self._links[link] = replace(self._links[link], following=following)
        method.note(region, self._s.wires[first:])

    def _own_inputs(self, region: Region) -> dict[str, Part]:
        """Returns the operands that are the only readers of a program's input, so that the body may
        choose its digits.
        """
        found = {}
        for name, operand in region.operands.items():
            if isinstance(operand, Gathered) and len(operand.parts) == 1:
                source, view = operand.parts[0]
                whole, read = self._graph.inputs.get(source), region.body.inputs[name]
                alone = whole and self._readers[source] == 1 and view.is_complete(whole.size)
                if whole and alone and (whole.low, whole.high) == (read.low, read.high):
                    found[name] = operand.parts[0]
        return found

    def _is_in_order(self, part: Part) -> bool:
        return not part.view.steps and part.view.size == self._graph.inputs[part.source].size

    def _source_region(self, name: str) -> int:
        """Adds a region that has a lane for each element of an input."""
        self._made.append(net.Region("map", self._graph.inputs[name].size))
        return len(self._made) - 1

    def _input_digits(self, name: str, layout: Layout, region: int) -> list[LinearCombination]:
        self._layouts[name] = layout
        return [
            self._s.add(InputDigit(name, 0, place, region), 0, radix - 1) for place, radix in enumerate(layout.radices)
        ]

    def _send(self, name: str, layout: Layout) -> None:
        digits, pieces = self._input_digits(name, layout, region := self._source_region(name)), pieces_of(layout)
        self._arrays[name] = _Array(
            region, pieces, [[each.shifted(piece.low) for each, piece in zip(digits, pieces, strict=True)]]
        )

    def _own_digits(
        self, region: Region, number: int, part: Part, layout: Layout, origin: int | None
    ) -> Callable[[InputDigit], LinearCombination]:
        self._layouts[part.source] = layout
        if origin is None:
            return lambda wire: self._s.add(InputDigit(part.source, wire.element, wire.place, number), 0, 0)
        taps = Taps(lanes=region.lanes, source_size=self._graph.inputs[part.source].size, views=(part.view,))
        operands, link = (tuple(self._input_digits(part.source, layout, origin)),), len(self._links)
        self._links.append(Link(origin, number, operands, region.source, taps))
        return lambda wire: self._s.add(Linked(link, wire.element, wire.place, 0, layout.radices[wire.place] - 1), 0, 0)

    def _link(self, link: Link, pieces: Sequence[Piece], taps: int) -> list[list[LinearCombination]]:
        self._links.append(link)
        return [
            [
                self._s.add(Linked(len(self._links) - 1, tap, place, low, high), low, high)
                for place, (_, low, high) in enumerate(pieces)
            ]
            for tap in range(taps)
        ]

    def _state(self, region: Region, number: int, name: str) -> _Array:
        state = region.operands[name]
        assert isinstance(state, State)
        initial, pieces = self._arrays[state.initial], pieces_of(self._states[state.initial])
        operands = (tuple(form for element in initial.forms for form in element),)
        [forms] = self._link(Link(initial.region, number, operands, region.source), pieces * len(initial.forms), 1)
        return _Array(number, pieces, [forms[at : at + len(pieces)] for at in range(0, len(forms), len(pieces))])

    def _linked(self, region: Region, number: int, operands: dict[str, Operand]) -> dict[str, _Array]:
        """Adds the links by which a region reads its operands, and returns what a lane reads of each. All views of one
        array share a link, so that the noise analysis knows which of its elements differ.
        """
        views, found = defaultdict[str, dict[View, None]](dict), {}
        for name, operand in operands.items():
            if isinstance(operand, Gathered):
                for source, view in operand.parts:
                    views[source][view] = None
            elif isinstance(operand, Contracted):
                found[name] = self._contraction(region, number, operand)
        read: dict[Part, _Array] = {}
        for source, own in views.items():
            array, taps = self._arrays[source], self._taps(source, region.lanes, list(own))
            link = Link(array.region, number, tuple(map(tuple, array.forms)), region.source, taps)
            forms = self._link(link, array.pieces if taps.complete else list(map(or_zero, array.pieces)), taps.count)
            for view in own:
                pieces = array.pieces if view.is_complete(taps.source_size) else list(map(or_zero, array.pieces))
                read[Part(source, view)] = _Array(number, pieces, forms[: view.size // region.lanes])
                del forms[: view.size // region.lanes]
        for name, operand in operands.items():
            if isinstance(operand, Gathered):
                found[name] = _either([read[part] for part in operand.parts])
        return found

    def _taps(self, source: str, lanes: int, views: list[View]) -> Taps:
        array = self._arrays[source]
        taps = Taps(lanes=lanes, source_size=self._made[array.region].lanes * len(array.forms), views=tuple(views))
        if lanes == 1 and len(views) > 1:
            return Taps(lanes=1, source_size=taps.source_size, views=(listed(taps.at(np.zeros(1, np.int64))),))
        return taps

    def _contraction(self, region: Region, number: int, operand: Contracted) -> _Array:
        (source, view), weights = operand.part, operand.weights
        array, taps = self._arrays[source], self._taps(source, region.lanes // weights.shape[2], [view])
        pieces = contracted(array.pieces if taps.complete else map(or_zero, array.pieces), weights, taps.count)
        link = Link(array.region, number, tuple(map(tuple, array.forms)), region.source, taps, weights)
        return _Array(number, pieces, self._link(link, pieces, 1))

    def _narrow(self, array: _Array, declared: Int, method: Method, source: str) -> _Array:
        """Narrows each piece by the range of their sum, splits the wide ones, and drops the constant ones."""
        least, most = (sum(piece.weight * piece[end] for piece in array.pieces) for end in (1, 2))
        offset, pieces, columns = 0, list[Piece](), list[list[LinearCombination]]()
        for place, (weight, low, high) in enumerate(array.pieces):
            low, high = (
                max(low, high - (most - declared.low) // weight),
                min(high, low + (declared.high - least) // weight),
            )
            forms = [element[place]._replace(low=low, high=high) for element in array.forms]
            if low >= high:
                offset += weight * low
            elif high - low < method.widest_piece:
                pieces.append(Piece(weight, low, high))
                columns.append(forms)
            else:
                offset += weight * low
                split = list(zip(*(self._s.digits(form.shifted(-low), source) for form in forms), strict=True))
                pieces += [Piece(weight << CLEARED_BITS * at, 0, each[0].high) for at, each in enumerate(split)]
                columns += map(list, split)
        return _Array(array.region, pieces, [list(element) for element in zip(*columns, strict=True)], offset)

    def _lowered(self, region: Region, method: Method, read: dict[str, _Array], own: dict[str, Part]) -> Network:
        states = {output: self._states[array] for output, array in region.results.items() if array in self._states}
        graph = on_pieces(region.body, {name: (each.offset, each.pieces) for name, each in read.items()}, states)
        final = {output for output, array in region.results.items() if not self._readers[array]} - set(states)
        whole = frozenset(name for name, declared in graph.inputs.items() if declared.secret and name not in own)
        body = method.network(graph, Ports(whole, frozenset(graph.outputs) - final))
        self._bodies[id(body)] = graph, body
        return body

    def _result(
        self,
        region: Region,
        number: int,
        body: Network,
        output: str,
        translated: Callable[[LinearCombination], LinearCombination],
        states: set[int],
    ) -> Output:
        if (layout := self._states.get(region.results[output])) is None:
            made = body.outputs[output]
            return replace(made, digits=tuple(tuple(map(translated, each)) for each in made.digits), region=number)
        columns = []
        for place in range(len(layout.radices)):
            made = body.outputs[piece_name(output, place)]
            forms = [translated(form) for form in map(partial(_joined, made), made.digits)]
            columns.append(
                [self._s.refreshed(each, made.source) if self._s.reads_links(each, states) else each for each in forms]
            )
        high = layout.offset + layout.capacity - 1
        return Output((), layout.offset, high, layout, tuple(zip(*columns, strict=True)), region.source, number)

    def _hold(self, array: str, output: Output) -> None:
        self._outputs[array] = output
        if output.layout.kind == "radix" and output.digits:
            pieces = pieces_of(output.layout)
            forms = [
                [each.shifted(piece.low) for each, piece in zip(element, pieces, strict=True)]
                for element in output.digits
            ]
            ends = [
                (min(each.low for each in column), max(each.high for each in column))
                for column in zip(*forms, strict=True)
            ]
            self._arrays[array] = _Array(
                output.region, [Piece(piece.weight, *each) for piece, each in zip(pieces, ends, strict=True)], forms
            )


def _joined(output: Output, digits: Sequence[LinearCombination]) -> LinearCombination:
    """The value that the digits of one element spell."""
    parts = [(prod(output.layout.radices[:place]), digit) for place, digit in enumerate(digits)]
    return total(parts, output.layout.offset, output.low, output.high)


def _either(arrays: list[_Array]) -> _Array:
    """Adds up arrays of which all but one have a hole at each position. Pieces of equal weight therefore keep their
    range.
    """
    if len(arrays) == 1:
        return arrays[0]
    places = defaultdict[int, list[tuple[_Array, int]]](list)
    for array in arrays:
        for place, piece in enumerate(array.pieces):
            places[piece.weight].append((array, place))
    pieces, columns = [], []
    for weight, found in places.items():
        own = [or_zero(array.pieces[place]) for array, place in found]
        pieces.append(piece := Piece(weight, min(each.low for each in own), max(each.high for each in own)))
        elements = range(len(arrays[0].forms))
        columns.append(
            [total([(1, array.forms[at][place]) for array, place in found], 0, *piece[1:]) for at in elements]
        )
    return _Array(arrays[0].region, pieces, [list(element) for element in zip(*columns, strict=True)])
