"""Turns a cover into wires: decides what is split into digits, and restates each node as a sum of wires."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod

from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination, constant
from lathe.compiler.network import Network, Output, Strategy
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.luts import SMALL
from lathe.compiler.scalar.nodes import Call, Cut, Element, Entry
from lathe.compiler.scalar.operations import floor_divide, remainder
from lathe.compiler.tfhe.clearing import Cleared
from lathe.compiler.tfhe.lowering.costs import LARGEST_TABLE, price
from lathe.compiler.tfhe.lowering.digits import Radices, radices
from lathe.compiler.tfhe.lowering.merging import mergeable
from lathe.compiler.tfhe.lowering.methods import Method, Scaling, arguments
from lathe.compiler.tfhe.lowering.outputs import Splittable, all_digits, splittable_elements
from lathe.compiler.tfhe.lowering.wire_list import WireList
from lathe.compiler.tfhe.lowering.wires import WireBuilder


class Legalizer:
    """Builds a network from a cover. It may split a digit of an input or an output into smaller ones."""

    def __init__(
        self,
        expressions: Expressions,
        strategy: Strategy,
        methods: Mapping[int, Method],
        outputs: Mapping[str, Output],
        entries: Mapping[int, Entry],
    ) -> None:
        self._e, self._nodes, self._strategy, self._outputs = expressions, expressions.nodes, strategy, outputs
        self._list = WireList(self._nodes)
        self._wires = WireBuilder(expressions, strategy, self._list)
        self._split = {name: splittable_elements(expressions, strategy, methods, out) for name, out in outputs.items()}
        self._unread = dict(reversed(list(entries.items())))
        self._entry_digits: dict[int, list[LinearCombination]] = {}
        indices = [leaf for entry in entries.values() for _, leaf in entry.index]
        roots = [*indices, *(each for name, out in outputs.items() for each in self._split[name] or all_digits(out))]
        self._methods = _needed(methods, roots)
        everything = [*self._methods.values(), *roots]
        self._digit_leaves = {leaf for method in everything for leaf in self._leaves_of_digits(method)}
        self._digit_leaves.update(filter(self._is_made_of_digits, indices))
        self._indexing = {index for leaf in self._digit_leaves for index, _ in leaf.terms}
        self._parts: dict[tuple[str, int], tuple[int, Radices]] = {}
        """For each input and place: the new place of its lowest part, and the radices of the parts."""
        self._values: dict[int, LinearCombination] = {}
        self._units: dict[int, int] = {}
        """For the node that stands for a sum of merged lookups, its weight in that sum."""
        self._merged = self._merge([value for method in everything for value in arguments(method)])

    def network(self, graph: Graph, inputs: Mapping[str, Layout], whole: Container[str]) -> Network:
        layouts = self._split_inputs(inputs, whole)
        for index, method in self._methods.items():
            if index not in self._values:
                self._emit(index, method)
        return self._list.network(graph, layouts, {name: self._output(name) for name in self._outputs})

    def _leaves_of_digits(self, method: Method) -> Iterator[LinearCombination]:
        """Yields the leaves of a multi-input lookup that can be replaced by the digits of their nodes."""
        if isinstance(method, Cut) and method.table.size > self._strategy.widest:
            yield from filter(self._is_made_of_digits, price(self._nodes, self._strategy, method, 2).inputs)

    def _is_made_of_digits(self, leaf: LinearCombination) -> bool:
        """Says whether the digits of a leaf's nodes can replace it, as they can for 256 x + y but not for x + y."""
        nodes = [(index, self._nodes[index]) for index, _ in leaf.terms]
        splittable = all(isinstance(a, Element) or isinstance(self._methods.get(i), Cut) for i, a in nodes)
        return splittable and prod(node.span for _, node in nodes) < 2 * leaf.span

    def _split_inputs(self, inputs: Mapping[str, Layout], whole: Container[str]) -> dict[str, Layout]:
        """Splits each digit of an input that indexes a multi-input lookup, or that a split output returns."""
        returned = [index for elements in self._split.values() for index in _direct_terms(elements)]
        wanted = {}
        for indices, size in ((returned, self._strategy.result_radix), (self._indexing, self._strategy.index_radix)):
            elements = (node for index in indices if isinstance(node := self._nodes[index], Element))
            wanted.update({(each.name, each.place): size for each in elements if each.name not in whole})
        layouts = {}
        for name, layout in inputs.items():
            found: list[int] = []
            for place, radix in enumerate(layout.radices):
                sizes = radices(radix, wanted.get((name, place), radix))
                self._parts[name, place] = len(found), sizes
                found += sizes
            layouts[name] = Layout(kind=layout.kind, offset=layout.offset, radices=tuple(found), moduli=layout.moduli)
        return layouts

    def _merge(self, uses: list[LinearCombination]) -> dict[int, tuple[LinearCombination, Cut]]:
        cuts = {
            index: method
            for index, method in self._methods.items()
            if isinstance(method, Cut) and method.table.size <= SMALL and index not in self._indexing
        }
        merged = {}
        for terms in mergeable(cuts, uses):
            total, first = self._nodes.sum_of(terms), cuts[terms[0][0]]
            cut = self._e.cuts.through("identity", [total], {i: cuts[i] for i, _ in terms}, first.table.size)
            if cut and cut.leaves == first.leaves and cut.table.bounds[1] - cut.table.bounds[0] < self._strategy.widest:
                merged.update({index: (total, cut) for index, _ in terms})
        return merged

    def _emit(self, index: int, method: Method) -> None:
        call = self._nodes[index]
        assert isinstance(call, Call)
        self._e.source = call.source
        if index in self._merged:
            total, cut = self._merged[index]
            self._values.update({member: constant(0) for member, _ in total.terms})
            self._units[index] = dict(total.terms)[index]
            value = self._wires.value(self._on_wires(cut), total.low, total.high, indexes=False)
        elif isinstance(method, Cut):
            value = self._wires.value(self._on_wires(method), call.low, call.high, index in self._indexing)
        elif isinstance(method, Cleared):
            value = self._wires.cleared(self._substitute(method.sum), method).narrowed(call.low, call.high)
        elif isinstance(method, Scaling):
            value = self._wires.scaled(*sorted(map(self._substitute, method), key=self._nodes.is_secret))
        else:
            value = self._substitute(method)
        self._values[index] = value

    def _substitute(self, value: LinearCombination) -> LinearCombination:
        if len(value.terms) == 1 and value.terms[0][1] == 1 and not self._units:
            return self._value(value.terms[0][0]).shifted(value.constant).narrowed(value.low, value.high)
        parts = [(weight // self._units.get(index, 1), self._value(index)) for index, weight in value.terms]
        return self._nodes.combine(parts, value.constant).narrowed(value.low, value.high)

    def _value(self, index: int) -> LinearCombination:
        node = self._nodes[index]
        if not node.secret:
            return self._nodes.value(index)
        if index not in self._values:
            assert isinstance(node, Element)
            _, sizes = self._parts[node.name, node.place]
            joined = self._wires.join(self._element_digits(index), sizes)
            self._values[index] = joined.shifted(node.low).narrowed(node.low, node.high)
        return self._values[index]

    def _element_digits(self, index: int) -> list[LinearCombination]:
        node = self._nodes[index]
        assert isinstance(node, Element)
        if not isinstance(node, Entry):
            return [self._wires.input_digit(node.name, node.position, *part) for part in self._places(node)]
        # Entries are made in order, so that a long chain of them needs no recursion. So were their indices.
        while index not in self._entry_digits:
            first, entry = self._unread.popitem()
            leaves = [self._substitute(leaf) for _, leaf in entry.index]
            self._entry_digits[first] = [self._wires.entry_digit(entry, leaves, *part) for part in self._places(entry)]
        return self._entry_digits[index]

    def _places(self, element: Element) -> Iterator[tuple[int, int]]:
        """Yields the place and the radix of each part of an input's digit."""
        first, sizes = self._parts[element.name, element.place]
        return enumerate(sizes, first)

    def _on_wires(self, cut: Cut) -> Cut:
        """Restates a cut on wires, with a leaf of its own for each digit that indexes a multi-input lookup."""
        leaves = [self._substitute(leaf) for leaf in cut.leaves]
        if self._digit_leaves and (wide := list(self._leaves_of_digits(cut))):
            digits = {
                index
                for old, new in zip(cut.leaves, leaves, strict=True)
                if old in wide and prod(self._nodes[i].span for i, _ in new.terms) < old.span << 2 * len(old.terms)
                for index, _ in new.terms
            }
            apart = self._e.cuts.direct(cut.table, leaves, lambda index: index if index in digits else None)
            if apart.table.size <= LARGEST_TABLE:
                return apart
        return self._e.cuts.direct(cut.table, leaves)

    def _output(self, name: str) -> Output:
        output, split = self._outputs[name], self._split[name]
        values, layout = all_digits(output), output.layout
        if not split:
            rows = [list(map(self._substitute, digits)) for digits in output.digits]
        elif sizes := self._output_radices(split, layout.capacity):
            rows = [self._digits(*pair, sizes) for pair in zip(values, split, strict=True)]
            layout = Layout(offset=layout.offset, radices=sizes)
        else:
            rows = [[self._whole(*pair)] for pair in zip(values, split, strict=True)]
        return replace(output, layout=layout, digits=tuple(tuple(map(self._list.over_wires, row)) for row in rows))

    def _output_radices(self, elements: Sequence[Splittable], span: int) -> Radices | None:
        """Chooses an output's digits. Inputs that it returns keep theirs, which must agree and hold all of it."""
        nodes = (self._nodes[index] for index in _direct_terms(elements))
        given = {self._parts[node.name, node.place][1] for node in nodes if isinstance(node, Element) and node.secret}
        sizes = given.pop() if given else radices(span, self._strategy.result_radix)
        return sizes if not given and prod(sizes) >= span else None

    def _whole(self, value: LinearCombination, element: Splittable) -> LinearCombination:
        if isinstance(element, LinearCombination):
            return self._substitute(element)
        self._name_source(value)
        return self._wires.value(self._on_wires(element), value.low, value.high, False).narrowed(value.low, value.high)

    def _digits(self, value: LinearCombination, element: Splittable, sizes: Radices) -> list[LinearCombination]:
        self._name_source(value)
        if isinstance(element, Cut):
            return self._wires.digits(self._on_wires(element), sizes)
        if self._nodes.is_secret(element):
            return self._element_digits(element.terms[0][0])
        e = self._e
        return [
            remainder(e, floor_divide(e, element, constant(prod(sizes[:place]))), constant(size))
            for place, size in enumerate(sizes)
        ]

    def _name_source(self, value: LinearCombination) -> None:
        for index, _ in value.terms:
            if isinstance(node := self._nodes[index], Call):
                self._e.source = node.source


def _direct_terms(elements: Sequence[Splittable]) -> list[int]:
    """Lists the nodes that an output returns with no lookup."""
    return [index for each in elements if isinstance(each, LinearCombination) for index, _ in each.terms]


def _needed(methods: Mapping[int, Method], roots: Sequence[Method]) -> dict[int, Method]:
    """Returns the methods that the roots need, each after those of the nodes that it reads."""

    def reads(method: Method) -> list[int]:
        return [index for value in arguments(method) for index, _ in value.terms if index in methods]

    done: dict[int, Method] = {}
    pending = [index for root in roots for index in reads(root)][::-1]
    while pending:
        index = pending[-1]
        if index in done:
            pending.pop()
        elif waiting := [read for read in reads(methods[index]) if read not in done]:
            pending.extend(reversed(waiting))
        else:
            done[pending.pop()] = methods[index]
    return done
