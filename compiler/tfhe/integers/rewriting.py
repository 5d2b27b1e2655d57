"""Restates each scalar value of a program on digits, or on the residues that it is needed in."""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import replace
from functools import cache
from math import prod

from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination, Terms, constant
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import Call, Element, Entry
from lathe.compiler.tfhe.integers.choices import Representation
from lathe.compiler.tfhe.integers.demanded_moduli import EXACT, DemandedModuli
from lathe.compiler.tfhe.integers.divmod import divide, divide_by_constant, power, remainder_by_constant, shift
from lathe.compiler.tfhe.integers.number import WideInteger, digit_count, reach
from lathe.compiler.tfhe.integers.radix import Radix, aligned
from lathe.compiler.tfhe.integers.residues import Basis, Modular, Ring, rebased, recombined
from lathe.compiler.tfhe.lowering.digits import radices
from lathe.errors import InputError

COMPARISONS = ("lt", "eq")
REMEMBERED = 4
"""How many carry-free sums with the same first node are kept, for later sums to start from."""


def radix_layout(low: int, high: int, choices: Representation) -> Layout:
    if high - low < choices.whole:
        return Layout(offset=low, radices=(high - low + 1,))
    offset = aligned(low, high, choices.base)
    return Layout(offset=offset, radices=radices(high - offset + 1, choices.base))


def residue_layout(low: int, basis: Basis) -> Layout:
    sizes = tuple(radix for ring in basis for radix in ring.radices)
    return Layout(kind="crt", offset=low, radices=sizes, moduli=tuple(ring.modulus for ring in basis))


class DigitRewriter:
    """Rewrites wide nodes as narrow ones. It appends them to a fork of the source's nodes, so that public values mean
    the same in both.
    """

    def __init__(
        self,
        graph: Graph,
        source: Expressions,
        choices: Representation,
        demanded: DemandedModuli,
        whole: Container[str],
    ) -> None:
        self.e = source.fork()
        self._choices, self._demanded, self._radix = choices, demanded, Radix(self.e, choices)
        self.ring = cache(lambda ring: Modular(self.e, ring, choices, self._radix))
        self._divide = cache(lambda a, b: divide(self._radix, self.exact(a), self.exact(b)))
        self._numbers: dict[tuple[int, Ring | None], WideInteger] = {}
        self._cleaned: dict[int, list[tuple[Terms, WideInteger]]] = defaultdict(list)
        self._owners: dict[int, int] = {}
        self._bases = demanded.input_bases()
        self.layouts = {
            name: residue_layout(declared.low, self._bases[name])
            if name in self._bases
            else radix_layout(
                declared.low, declared.high, replace(choices, whole=declared.span) if name in whole else choices
            )
            for name, declared in graph.inputs.items()
            if declared.secret
        }
        calls = (node for index in demanded.rings_of if isinstance(node := self.e.nodes[index], Call))
        self._comparisons = Counter(self._difference(call)[1] for call in calls if call.operation in COMPARISONS)
        for index in sorted(demanded.rings_of):
            node = self.e.nodes[index]
            if isinstance(node, Element):
                self._input(index, node)
                continue
            assert isinstance(node, Call)
            self.e.source = node.source
            try:
                self._call(index, node)
            except InputError as error:
                raise graph.error(node.source, str(error)) from None

    def output(self, value: LinearCombination, layout: Layout, basis: Basis | None) -> list[LinearCombination]:
        """Returns a value's digits under an output's layout."""
        calls = [node for index, _ in value.terms if isinstance(node := self.e.nodes[index], Call)]
        self.e.source = calls[-1].source if calls else self.e.source
        if basis:
            residues = (self.ring(ring).result(self._residue(value, ring), self._owners) for ring in basis)
            return [digit for digits in residues for digit in digits]
        if len(layout.radices) == 1:
            return [self._radix.whole(self.exact(value)).shifted(-layout.offset)]
        number = self.exact(value)
        digits = self._radix.digits(number - layout.offset, len(layout.radices), self._demanded.reusable)
        self._remember(value, self._radix.join(digits) + layout.offset)
        return digits

    def exact(self, value: LinearCombination) -> WideInteger:
        if basis := self._demanded.sums.get(value):
            residues = [self._residue(value, ring) for ring in basis]
            return recombined(list(map(self.ring, basis)), residues, value.low, value.high)
        nodes, weights = self.e.nodes, dict(value.terms)
        public = tuple((index, weights.pop(index)) for index, _ in value.terms if not nodes[index].secret)
        parts = [(1, self._public(nodes.sum_of(public)))] if public else []
        for first in [index for index in weights if index in self._cleaned]:
            for terms, number in self._cleaned[first]:
                factor = weights.get(first, 0) // terms[0][1]
                if factor and all(weights.get(index) == factor * weight for index, weight in terms):
                    parts.append((factor, number))
                    for index, _ in terms:
                        del weights[index]
        parts += [(weight, self._numbers[index, EXACT]) for index, weight in weights.items()]
        return WideInteger.total(parts, value.constant).within(value.low, value.high)

    def _public(self, value: LinearCombination) -> WideInteger:
        if not value.terms:
            return WideInteger.of(value.constant)
        scale, offset, leaf = value.normalised()
        r, count = self._radix, digit_count(leaf.span, self._choices.base)
        if leaf.span <= self._choices.whole:
            return r.join([value])
        return r.join(r.digits_by_lookups(leaf, count)) * scale + offset

    def _cleaned_once(self, value: LinearCombination) -> WideInteger:
        """Propagates a value's carries, and remembers the result for later sums that contain it."""
        number = self._radix.clean(self.exact(value))
        self._remember(value, number)
        return number

    def _remember(self, value: LinearCombination, number: WideInteger) -> None:
        if len(value.terms) > 1 and all(self.e.nodes[index].secret for index, _ in value.terms):
            known = self._cleaned[value.terms[0][0]]
            known[:] = [(value.terms, number - value.constant), *known][:REMEMBERED]

    def _residue(self, value: LinearCombination, ring: Ring) -> WideInteger:
        nodes = self.e.nodes
        parts = [(weight, self._numbers[index, ring]) for index, weight in value.terms if nodes[index].secret]
        if public := tuple(term for term in value.terms if not nodes[term[0]].secret):
            r = self.ring(ring).radix
            residue = r.remainder(nodes.sum_of(public), ring.modulus)
            parts.append((1, r.join(r.digits_by_lookups(residue, len(ring.radices)))))
        return WideInteger.total(parts, value.constant)

    def _input(self, index: int, element: Element) -> None:
        layout = self.layouts[element.name]
        element = self._in_digits(element) if isinstance(element, Entry) else element
        digits = [
            self.e.nodes.new(replace(element, low=0, high=radix - 1, place=place))
            for place, radix in enumerate(layout.radices)
        ]
        if element.name not in self._bases:
            self._hold(index, (self._radix.join(digits) + layout.offset).within(element.low, element.high))
        for ring in self._bases.get(element.name, ()):
            own, digits = digits[: len(ring.radices)], digits[len(ring.radices) :]
            self._numbers[index, ring] = WideInteger.of_terms(enumerate(own), ring.base)

    def _in_digits(self, entry: Entry) -> Entry:
        """Restates the index of a secret table on narrow leaves."""
        self.e.source, r, position, index = entry.source, self._radix, entry.position, []
        for stride, leaf in entry.index:
            number = self.exact(leaf)
            for place, digit in enumerate([r.whole(number)] if leaf.span <= self._choices.whole else r.digits(number)):
                scale, offset, narrow = digit.normalised() if digit.terms else (0, digit.constant, digit)
                position += stride * r.base**place * offset
                index += [(stride * r.base**place * scale, narrow)] if scale else []
        return replace(entry, position=position, index=tuple(index))

    def _hold(self, index: int, number: WideInteger) -> None:
        """Stores a node's exact value, and derives those of its residues that are needed and not yet known."""
        crowded = any(high - low >= self._radix.capacity for low, high in map(reach, number.columns))
        if crowded and self._demanded.readers[index] > 1 and number.span > self._choices.whole:
            number = self._radix.clean(number)
        self._numbers[index, EXACT] = number
        for ring in filter(None, self._demanded.rings_of[index]):
            if (index, ring) not in self._numbers:
                self._numbers[index, ring] = self.ring(ring).convert(number, self._choices.base)

    def _call(self, index: int, call: Call) -> None:
        demanded = self._demanded
        if index not in demanded.modular:
            self._hold(index, self._computed(call).within(call.low, call.high))
            return
        basis = demanded.through.get(index)
        for ring in basis if basis and call.operation == "mod" else filter(None, demanded.rings_of[index]):
            each, number = self.ring(ring), self._residue(call.operands[0], ring)
            if call.operation == "mul":
                number = each.multiply(number, self._residue(call.operands[1], ring))
            elif call.operation == "pow":
                number = each.power(number, call.operands[1].constant)
            if demanded.readers[index] > 1 and not each.native:
                number = each.radix.join(each.digits(number))
            self._numbers[index, ring] = number
        if basis:
            self._hold(index, self._recombined(index, call, basis))

    def _recombined(self, index: int, call: Call, basis: Basis) -> WideInteger:
        rings, residues = list(map(self.ring, basis)), [self._numbers[index, ring] for ring in basis]
        if call.operation == "mod" and len(basis) == 1:
            digits = rings[0].digits(residues[0], self._demanded.reusable)
            number = WideInteger.of_terms(enumerate(digits), basis[0].base)
            number = number if basis[0].base == self._choices.base else rebased(number, basis[0].base)
            return number.within(call.low, call.high)
        return recombined(rings, residues, 0 if call.operation == "mod" else call.low, call.high).within(
            call.low, call.high
        )

    def _difference(self, comparison: Call) -> tuple[int, LinearCombination]:
        """Returns what a comparison tests against 0, as a sign and a value that is the same for a - b and for b - a."""
        difference = comparison.operands[0]
        sign = 1 if difference.terms and difference.terms[0][1] > 0 else -1
        return sign, self.e.nodes.scaled(sign, difference)

    def _compared_together(self, comparison: Call) -> LinearCombination | None:
        """Computes a comparison by a chain of lookups that it shares with others of the same two values, if any."""
        sign, difference = self._difference(comparison)
        if self._choices.prefix or self._comparisons[difference] < 2:
            return None
        if (narrow := self._radix.of_equal_sign(self.exact(difference))) is None:
            return None
        return self.e.call(comparison.operation, self.e.nodes.scaled(sign, narrow), constant(0))

    def _computed(self, call: Call) -> WideInteger:
        r, operation, operands = self._radix, call.operation, call.operands
        secret = [operand for operand in dict.fromkeys(operands) if operand.terms]
        if (
            prod(operand.span // abs(operand.stride) + (abs(operand.stride) > 1) for operand in secret)
            <= self._choices.whole
        ):
            return r.call(operation, *(r.whole(self.exact(operand)) for operand in operands))
        if isinstance(operation, Lut):
            return r.look_up(operation, self.exact(operands[0]))
        a, b = self.exact(operands[0]), self.exact(operands[-1])
        if operation in COMPARISONS and (compared := self._compared_together(call)) is not None:
            return r.join([compared])
        match operation:
            case "lt":
                return r.join([r.is_negative(a - b)])
            case "eq":
                return r.join([r.is_zero(a - b)])
            case "max":
                return b + r.positive_part(a - b)
            case "min":
                return b - r.positive_part(b - a)
            case "abs":
                return a + r.positive_part(a * -1) * 2
            case "mul" if min(a.span, b.span) <= 2:
                return r.multiply(a, b)
            case "mul":
                for operand in operands:
                    self._cleaned_once(operand)
                return r.multiply(a, b)
            case "and" | "or" | "xor":
                return r.bitwise(operation, a, b)
            case "lshift" | "rshift":
                return shift(r, operation, a, b)
            case "pow":
                return power(r, a, b)
            case "floordiv" if not operands[1].terms:
                return divide_by_constant(r, a, b.constant)
            case "mod" if not operands[1].terms:
                return remainder_by_constant(r, a, b.constant)
            case "floordiv" | "mod":
                return self._divide(*operands)[operation == "mod"]
        raise AssertionError(operation)
