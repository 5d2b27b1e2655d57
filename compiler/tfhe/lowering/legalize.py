"""Carries out the chosen methods: decides what is split into digits, and restates each atom as a sum of wires."""

from collections.abc import Container, Iterator, Mapping, Sequence
from math import prod

from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.network import Network, Output, Read, Strategy
from lathe.compiler.program.port import Sending
from lathe.compiler.tfhe.lowering.costs import LARGEST_TABLE, price
from lathe.compiler.tfhe.lowering.digits import Radices, radices
from lathe.compiler.tfhe.lowering.expressions import Expressions
from lathe.compiler.tfhe.lowering.linear import Affine, constant
from lathe.compiler.tfhe.lowering.luts import SMALL
from lathe.compiler.tfhe.lowering.merging import mergeable
from lathe.compiler.tfhe.lowering.methods import Method, Scaling, arguments
from lathe.compiler.tfhe.lowering.nodes import Call, Cut, Element, Entry
from lathe.compiler.tfhe.lowering.numbering import Numbering
from lathe.compiler.tfhe.lowering.operations import floor_divide, remainder
from lathe.compiler.tfhe.lowering.outputs import OutputPlan, plan_output
from lathe.compiler.tfhe.lowering.wiring import Wiring


class Emission:
    def __init__(
        self,
        graph: Graph,
        expressions: Expressions,
        strategy: Strategy,
        methods: Mapping[int, Method],
        outputs: Mapping[str, Sequence[Affine]],
        entries: Mapping[int, Entry],
        whole: Container[str],
    ) -> None:
        self._graph, self._e, self._atoms, self._strategy = graph, expressions, expressions.atoms, strategy
        self._wiring = Wiring(expressions, strategy)
        self._elements = outputs
        self._plans = {name: plan_output(expressions, strategy, methods, values) for name, values in outputs.items()}
        self._unread = dict(reversed(list(entries.items())))
        self._entry_digits: dict[int, list[Affine]] = {}
        indices = [leaf for entry in entries.values() for _, leaf in entry.index]
        roots = [*indices, *(element for plan in self._plans.values() for element in plan.elements)]
        self._methods = _needed(methods, roots)
        everything = [*self._methods.values(), *roots]
        self._digit_leaves = {leaf for method in everything for leaf in self._leaves_of_digits(method)}
        self._digit_leaves.update(filter(self._is_made_of_digits, indices))
        self._indexing = {index for leaf in self._digit_leaves for index, _ in leaf.terms}
        self._layouts = self._input_layouts(whole)
        self._values: dict[int, Affine] = {}
        self._units: dict[int, int] = {}
        """For the atom that stands for a merged sum, its weight in that sum."""
        self._merged = self._merge([value for method in everything for value in arguments(method)])

    def network(self) -> Network:
        for index, method in self._methods.items():
            if index not in self._values:
                self._emit(index, method)
        laid_out = {name: self._output(name, plan) for name, plan in self._plans.items()}
        roots = [digit for _, elements in laid_out.values() for digits in elements for digit in digits]
        numbering = Numbering(self._graph, self._atoms, roots)
        outputs = {}
        for name, (layout, elements) in laid_out.items():
            node, plan = self._graph.outputs[name], self._plans[name]
            forms = tuple(tuple(map(numbering.form, digits)) for digits in elements)
            outputs[name] = Output(
                self._graph.shapes[node], plan.low, plan.high, layout, forms, self._graph.source(node)
            )
        public = numbering.public.graph()
        sent: dict[str, Sending] = {wire.name: "glwe" for wire in numbering.wires if isinstance(wire, Read)}
        return Network(self._graph.inputs, self._layouts, public, numbering.wires, numbering.tables, outputs, sent)

    def _leaves_of_digits(self, method: Method) -> Iterator[Affine]:
        """The leaves of a lookup on blocks that are made of digits."""
        if isinstance(method, Cut) and method.table.size > self._strategy.widest:
            yield from filter(self._is_made_of_digits, price(self._atoms, self._strategy, method, 2).blocks)

    def _is_made_of_digits(self, leaf: Affine) -> bool:
        """Whether its atoms' digits can stand for it, as for 256 x + y but not x + y."""
        atoms = [(index, self._atoms[index]) for index, _ in leaf.terms]
        splittable = all(isinstance(a, Element) or isinstance(self._methods.get(i), Cut) for i, a in atoms)
        return splittable and prod(atom.span for _, atom in atoms) < 2 * leaf.span

    def _input_layouts(self, whole: Container[str]) -> dict[str, Layout]:
        """An input is in digits if it indexes a lookup on blocks, or is returned in digits."""
        returned = [
            index
            for plan in self._plans.values()
            if plan.in_digits
            for element in plan.elements
            if isinstance(element, Affine)
            for index, _ in element.terms
        ]
        radix = {}
        for indices, size in ((returned, self._strategy.result_radix), (self._indexing, self._strategy.index_radix)):
            radix.update({atom.name: size for index in indices if isinstance(atom := self._atoms[index], Element)})
        radix = {name: size for name, size in radix.items() if name not in whole}
        return {
            name: Layout(offset=declared.low, radices=radices(declared.span, radix.get(name, declared.span)))
            for name, declared in self._graph.inputs.items()
            if declared.secret
        }

    def _merge(self, uses: list[Affine]) -> dict[int, tuple[Affine, Cut]]:
        cuts = {
            index: method
            for index, method in self._methods.items()
            if isinstance(method, Cut) and method.table.size <= SMALL and index not in self._indexing
        }
        merged = {}
        for terms in mergeable(cuts, uses):
            total, first = self._atoms.affine(terms), cuts[terms[0][0]]
            cut = self._e.cuts.through("identity", [total], {i: cuts[i] for i, _ in terms}, first.table.size)
            if cut and cut.leaves == first.leaves and cut.table.bounds[1] - cut.table.bounds[0] < self._strategy.widest:
                merged.update({index: (total, cut) for index, _ in terms})
        return merged

    def _emit(self, index: int, method: Method) -> None:
        call = self._atoms[index]
        assert isinstance(call, Call)
        self._e.source = call.source
        if index in self._merged:
            total, cut = self._merged[index]
            self._values.update({member: constant(0) for member, _ in total.terms})
            self._units[index] = dict(total.terms)[index]
            value = self._wiring.value(self._on_wires(cut), total.low, total.high, indexes=False)
        elif isinstance(method, Cut):
            value = self._wiring.value(self._on_wires(method), call.low, call.high, index in self._indexing)
        elif isinstance(method, Scaling):
            value = self._wiring.scaled(*sorted(map(self._substitute, method), key=self._atoms.is_secret))
        else:
            value = self._substitute(method)
        self._values[index] = value

    def _substitute(self, value: Affine) -> Affine:
        if len(value.terms) == 1 and value.terms[0][1] == 1 and not self._units:
            return self._value(value.terms[0][0]).shifted(value.constant).narrowed(value.low, value.high)
        parts = [(weight // self._units.get(index, 1), self._value(index)) for index, weight in value.terms]
        return self._atoms.combine(parts, value.constant).narrowed(value.low, value.high)

    def _value(self, index: int) -> Affine:
        atom = self._atoms[index]
        if not atom.secret:
            return self._atoms.value(index)
        if index not in self._values:
            assert isinstance(atom, Element)
            sizes = self._layouts[atom.name].radices
            joined = self._wiring.join(self._element_digits(index), sizes)
            self._values[index] = joined.shifted(atom.low).narrowed(atom.low, atom.high)
        return self._values[index]

    def _element_digits(self, index: int) -> list[Affine]:
        atom = self._atoms[index]
        assert isinstance(atom, Element)
        if not isinstance(atom, Entry):
            return self._wiring.input_digits(atom.name, atom.position, self._layouts[atom.name].radices)
        # Entries are made in order, so that a long chain of them needs no recursion. So were their indices.
        while index not in self._entry_digits:
            first, entry = self._unread.popitem()
            leaves = [self._substitute(leaf) for _, leaf in entry.index]
            self._entry_digits[first] = self._wiring.entry_digits(entry, leaves, self._layouts[entry.name].radices)
        return self._entry_digits[index]

    def _on_wires(self, cut: Cut) -> Cut:
        leaves = [self._substitute(leaf) for leaf in cut.leaves]
        if self._digit_leaves and (wide := list(self._leaves_of_digits(cut))):
            digits = {
                index
                for old, new in zip(cut.leaves, leaves, strict=True)
                if old in wide and prod(self._atoms[i].span for i, _ in new.terms) < old.span << 2 * len(old.terms)
                for index, _ in new.terms
            }
            apart = self._e.cuts.direct(cut.table, leaves, lambda index: index if index in digits else None)
            if apart.table.size <= LARGEST_TABLE:
                return apart
        return self._e.cuts.direct(cut.table, leaves)

    def _output(self, name: str, plan: OutputPlan) -> tuple[Layout, list[list[Affine]]]:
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
        atoms = [self._atoms[i] for value in plan.elements if isinstance(value, Affine) for i, _ in value.terms]
        given = {self._layouts[atom.name].radices for atom in atoms if isinstance(atom, Element) and atom.secret}
        sizes = given.pop() if given else radices(span, self._strategy.result_radix)
        return sizes if not given and prod(sizes) >= span else None

    def _whole(self, value: Affine, element: Affine | Cut) -> Affine:
        if isinstance(element, Affine):
            return self._substitute(element)
        self._name_source(value)
        return self._wiring.value(self._on_wires(element), value.low, value.high, False).narrowed(value.low, value.high)

    def _digits(self, value: Affine, element: Affine | Cut, offset: int, sizes: Radices) -> list[Affine]:
        self._name_source(value)
        if isinstance(element, Cut):
            return self._wiring.digits(self._on_wires(element), offset, sizes)
        if self._atoms.is_secret(element):
            return self._element_digits(element.terms[0][0])
        e, rest = self._e, element.shifted(-offset)
        return [
            remainder(e, floor_divide(e, rest, constant(prod(sizes[:place]))), constant(size))
            for place, size in enumerate(sizes)
        ]

    def _name_source(self, value: Affine) -> None:
        for index, _ in value.terms:
            if isinstance(atom := self._atoms[index], Call):
                self._e.source = atom.source


def _needed(methods: Mapping[int, Method], roots: Sequence[Method]) -> dict[int, Method]:
    """The methods that the roots need, each after those of the atoms it reads."""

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
