"""Carries out the chosen methods: decides what is split into digits, and restates each node as a sum of wires."""

from collections.abc import Container, Iterator, Mapping, Sequence
from math import prod

from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination, constant
from lathe.compiler.network import Network, Output, Read, Strategy
from lathe.compiler.program.port import Sending
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.luts import SMALL
from lathe.compiler.scalar.nodes import Call, Cut, Element, Entry
from lathe.compiler.scalar.operations import floor_divide, remainder
from lathe.compiler.tfhe.lowering.costs import LARGEST_TABLE, price
from lathe.compiler.tfhe.lowering.digits import Radices, radices
from lathe.compiler.tfhe.lowering.merging import mergeable
from lathe.compiler.tfhe.lowering.methods import Method, Scaling, arguments
from lathe.compiler.tfhe.lowering.numbering import Numbering
from lathe.compiler.tfhe.lowering.outputs import OutputPlan, plan_output
from lathe.compiler.tfhe.lowering.wires import WireBuilder


class Legalizer:
    def __init__(
        self,
        graph: Graph,
        expressions: Expressions,
        strategy: Strategy,
        methods: Mapping[int, Method],
        outputs: Mapping[str, Sequence[LinearCombination]],
        entries: Mapping[int, Entry],
        whole: Container[str],
    ) -> None:
        self._graph, self._e, self._nodes, self._strategy = graph, expressions, expressions.nodes, strategy
        self._wires = WireBuilder(expressions, strategy)
        self._elements = outputs
        self._plans = {name: plan_output(expressions, strategy, methods, values) for name, values in outputs.items()}
        self._unread = dict(reversed(list(entries.items())))
        self._entry_digits: dict[int, list[LinearCombination]] = {}
        indices = [leaf for entry in entries.values() for _, leaf in entry.index]
        roots = [*indices, *(element for plan in self._plans.values() for element in plan.elements)]
        self._methods = _needed(methods, roots)
        everything = [*self._methods.values(), *roots]
        self._digit_leaves = {leaf for method in everything for leaf in self._leaves_of_digits(method)}
        self._digit_leaves.update(filter(self._is_made_of_digits, indices))
        self._indexing = {index for leaf in self._digit_leaves for index, _ in leaf.terms}
        self._layouts = self._input_layouts(whole)
        self._values: dict[int, LinearCombination] = {}
        self._units: dict[int, int] = {}
        """For the node that stands for a merged sum, its weight in that sum."""
        self._merged = self._merge([value for method in everything for value in arguments(method)])

    def network(self) -> Network:
        for index, method in self._methods.items():
            if index not in self._values:
                self._emit(index, method)
        laid_out = {name: self._output(name, plan) for name, plan in self._plans.items()}
        roots = [digit for _, elements in laid_out.values() for digits in elements for digit in digits]
        numbering = Numbering(self._graph, self._nodes, roots)
        outputs = {}
        for name, (layout, elements) in laid_out.items():
            result, plan = self._graph.outputs[name], self._plans[name]
            forms = tuple(tuple(map(numbering.form, digits)) for digits in elements)
            outputs[name] = Output(
                self._graph.shapes[result], plan.low, plan.high, layout, forms, self._graph.source(result)
            )
        public = numbering.public.graph()
        sent: dict[str, Sending] = {wire.name: "glwe" for wire in numbering.wires if isinstance(wire, Read)}
        return Network(self._graph.inputs, self._layouts, public, numbering.wires, numbering.tables, outputs, sent)

    def _leaves_of_digits(self, method: Method) -> Iterator[LinearCombination]:
        """The leaves of a lookup on blocks that are made of digits."""
        if isinstance(method, Cut) and method.table.size > self._strategy.widest:
            yield from filter(self._is_made_of_digits, price(self._nodes, self._strategy, method, 2).inputs)

    def _is_made_of_digits(self, leaf: LinearCombination) -> bool:
        """Whether its nodes' digits can stand for it, as for 256 x + y but not x + y."""
        nodes = [(index, self._nodes[index]) for index, _ in leaf.terms]
        splittable = all(isinstance(a, Element) or isinstance(self._methods.get(i), Cut) for i, a in nodes)
        return splittable and prod(node.span for _, node in nodes) < 2 * leaf.span

    def _input_layouts(self, whole: Container[str]) -> dict[str, Layout]:
        """An input is in digits if it indexes a lookup on blocks, or is returned in digits."""
        returned = [
            index
            for plan in self._plans.values()
            if plan.in_digits
            for element in plan.elements
            if isinstance(element, LinearCombination)
            for index, _ in element.terms
        ]
        radix = {}
        for indices, size in ((returned, self._strategy.result_radix), (self._indexing, self._strategy.index_radix)):
            radix.update({node.name: size for index in indices if isinstance(node := self._nodes[index], Element)})
        radix = {name: size for name, size in radix.items() if name not in whole}
        return {
            name: Layout(offset=declared.low, radices=radices(declared.span, radix.get(name, declared.span)))
            for name, declared in self._graph.inputs.items()
            if declared.secret
        }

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
            sizes = self._layouts[node.name].radices
            joined = self._wires.join(self._element_digits(index), sizes)
            self._values[index] = joined.shifted(node.low).narrowed(node.low, node.high)
        return self._values[index]

    def _element_digits(self, index: int) -> list[LinearCombination]:
        node = self._nodes[index]
        assert isinstance(node, Element)
        if not isinstance(node, Entry):
            return self._wires.input_digits(node.name, node.position, self._layouts[node.name].radices)
        # Entries are made in order, so that a long chain of them needs no recursion. So were their indices.
        while index not in self._entry_digits:
            first, entry = self._unread.popitem()
            leaves = [self._substitute(leaf) for _, leaf in entry.index]
            self._entry_digits[first] = self._wires.entry_digits(entry, leaves, self._layouts[entry.name].radices)
        return self._entry_digits[index]

    def _on_wires(self, cut: Cut) -> Cut:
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

    def _output(self, name: str, plan: OutputPlan) -> tuple[Layout, list[list[LinearCombination]]]:
        span = plan.high - plan.low + 1
        values = self._elements[name]
        if plan.in_digits and (sizes := self._output_radices(plan)):
            elements = [self._digits(*pair, plan.low, sizes) for pair in zip(values, plan.elements, strict=True)]
            return Layout(offset=plan.low, radices=sizes), elements
        elements = [[self._whole(*pair).shifted(-plan.low)] for pair in zip(values, plan.elements, strict=True)]
        return Layout(offset=plan.low, radices=(span,)), elements

    def _output_radices(self, plan: OutputPlan) -> Radices | None:
        """Inputs that are returned keep their digits, so those must agree and hold the whole output."""
        span = plan.high - plan.low + 1
        nodes = [
            self._nodes[i] for value in plan.elements if isinstance(value, LinearCombination) for i, _ in value.terms
        ]
        given = {self._layouts[node.name].radices for node in nodes if isinstance(node, Element) and node.secret}
        sizes = given.pop() if given else radices(span, self._strategy.result_radix)
        return sizes if not given and prod(sizes) >= span else None

    def _whole(self, value: LinearCombination, element: LinearCombination | Cut) -> LinearCombination:
        if isinstance(element, LinearCombination):
            return self._substitute(element)
        self._name_source(value)
        return self._wires.value(self._on_wires(element), value.low, value.high, False).narrowed(value.low, value.high)

    def _digits(
        self, value: LinearCombination, element: LinearCombination | Cut, offset: int, sizes: Radices
    ) -> list[LinearCombination]:
        self._name_source(value)
        if isinstance(element, Cut):
            return self._wires.digits(self._on_wires(element), offset, sizes)
        if self._nodes.is_secret(element):
            return self._element_digits(element.terms[0][0])
        e, rest = self._e, element.shifted(-offset)
        return [
            remainder(e, floor_divide(e, rest, constant(prod(sizes[:place]))), constant(size))
            for place, size in enumerate(sizes)
        ]

    def _name_source(self, value: LinearCombination) -> None:
        for index, _ in value.terms:
            if isinstance(node := self._nodes[index], Call):
                self._e.source = node.source


def _needed(methods: Mapping[int, Method], roots: Sequence[Method]) -> dict[int, Method]:
    """The methods that the roots need, each after those of the nodes it reads."""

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
