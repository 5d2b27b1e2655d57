"""Joins the network of the rest of a graph to the diagrams of its trees.

Whatever digits or residues the rest wants of a tree's value, the leaves can hold them, so they cost no lookup.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from math import log2

import numpy as np

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph.arrays import Values
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Choice, Diagram, InputDigit, Network, Output, Selectors, forms_of
from lathe.compiler.network.liveness import live_wires, output_digits
from lathe.compiler.network.rewiring import Rewiring
from lathe.compiler.program.operations.diagrams import MOST_NODES, WIDEST_LEAF
from lathe.compiler.program.port import IN_BITS
from lathe.compiler.tfhe.diagrams.building import Feature, diagram_of
from lathe.compiler.tfhe.diagrams.cutting import Cut
from lathe.errors import InputError

MOST_SELECTORS = 2**15
WIDEST_FEATURE = 128
"""The most bits of a value that a tree may compare."""

Digit = InputDigit | LinearCombination
Leaves = dict[tuple[str, int], tuple[Diagram | None, Values]]
"""The diagram of each element of an array of trees, and its value at each leaf."""


@rare_collections()
def with_diagrams(cut: Cut, rest: Network) -> Network:
    """Returns the network of the whole graph, given one of the rest whose GGSW inputs are in bits already."""
    layouts = {name: rest.layouts[name] for name in cut.source.inputs if name in rest.layouts}
    for name in (name for name in cut.direct if rest.sent.get(name) not in IN_BITS):
        declared = cut.source.inputs[name]
        layouts[name] = Layout(offset=declared.low, radices=(2,) * max((declared.span - 1).bit_length(), 1))
    features, digits = list[Feature](), dict[int, Digit]()
    for name, element in cut.features:
        first = features[-1].first + len(features[-1].known) if features else 0
        if name in cut.direct:
            feature, own = _of_an_input(cut, name, element, layouts[name], first)
        else:
            feature, own = _of_an_output(rest.outputs[name], element, first)
        if len(feature.known) > WIDEST_FEATURE:
            raise InputError(f"a decision tree may compare values of up to {WIDEST_FEATURE} bits")
        features.append(feature)
        digits |= dict(zip(accumulate(map(_bits, feature.layout.radices), initial=first), own, strict=False))
    if (key := tuple(features)) not in cut.diagrams:
        cut.diagrams[key] = dict(_diagrams(cut, features))
    outputs = {name: rest.outputs[name] for name in cut.source.outputs}
    spliced = _Splicing(replace(rest, outputs=outputs), cut, cut.diagrams[key], digits).spliced()
    return replace(spliced, inputs=cut.source.inputs, layouts=layouts)


def _bits(radix: int) -> int:
    return (radix - 1).bit_length()


def _of_an_input(cut: Cut, name: str, element: int, layout: Layout, first: int) -> tuple[Feature, list[Digit]]:
    declared = cut.source.inputs[name]
    low, high = (int(np.broadcast_to(end, declared.shape).flat[element]) for end in declared.bounds)
    bits = len(layout.radices)
    return Feature(layout, low, high, first, (None,) * bits), [InputDigit(name, element, at) for at in range(bits)]


def _of_an_output(output: Output, element: int, first: int) -> tuple[Feature, list[Digit]]:
    known, forms = list[int | None](), list[Digit]()
    for digit, radix in zip(output.digits[element], output.layout.radices, strict=True):
        if output.layout.moduli or digit.cyclic or digit.low < 0 or digit.high >= radix:
            raise InputError("a decision tree cannot compare residues")
        width = digit.high.bit_length() if digit.terms else 0
        known += [None] * width + [digit.low >> place & 1 for place in range(width, _bits(radix))]
        forms.append(digit._replace(low=0))
    return Feature(output.layout, output.low, output.high, first, tuple(known)), forms


def _diagrams(cut: Cut, features: list[Feature]) -> Iterator[tuple[tuple[str, int], tuple[Diagram | None, Values]]]:
    trees, by_shape = cut.forest.trees, defaultdict[int, dict[tuple[str, int], int]](dict)
    for name, roots in cut.forest.roots.items():
        for element, root in enumerate(roots.ravel().tolist()):
            by_shape[trees.shapes[root]][name, element] = root
    for members in by_shape.values():
        diagram, leaves = diagram_of(trees, tuple(members.values()), features)
        if diagram and len(diagram.nodes) > MOST_NODES:
            raise InputError(f"a decision tree takes {len(diagram.nodes):,} CMuxes, and the limit is {MOST_NODES:,}")
        yield from ((member, (diagram, column)) for member, column in zip(members, leaves.T, strict=True))


def _step(form: LinearCombination, weight: int) -> float:
    """Returns about how far a unit of one term moves a sum, as a logarithm of the share of its range."""
    return log2(abs(weight)) - log2(form.divisor * form.span)


class _Splicing(Rewiring):
    """Copies the wires that the features need, then adds the selectors, and then copies those that the outputs need."""

    def __init__(self, rest: Network, cut: Cut, leaves: Leaves, digits: dict[int, Digit]) -> None:
        super().__init__(rest)
        self._cut, self._leaves, self._digits = cut, leaves, digits
        self.numbers = [-1] * len(rest.wires)
        self._copies: dict[tuple[int, float], int] = {}
        """The new number of each old wire that stood for a digit of a tree, for its readers at each step."""
        self._inputs: dict[InputDigit, int] = {}

    def spliced(self) -> Network:
        old, roots = self.old, self._cut.forest.roots
        results = output_digits(old.outputs)
        needed = self._needed(results)
        chosen = {at: wire for at in needed if isinstance(wire := old.wires[at], InputDigit) and wire.name in roots}
        widths = Counter(each for wire in chosen.values() if (each := self._leaves[wire.name, wire.element][0]))
        if not widths:
            raise InputError("no decision tree depends on its features")
        selectors = self._add_selectors(widths, self._cut.forest.sources[next(iter(chosen.values())).name])
        steps, smallest = defaultdict(set), min(widths, key=lambda each: len(each.nodes))
        for form in (*results, *(form for index in needed for form in forms_of(old.wires[index]))):
            for index, weight in form.terms:
                steps[index].add(_step(form, weight))
        for index, wire in chosen.items():
            diagram, values = self._leaves[wire.name, wire.element]
            table = old.layouts[wire.name].split(values)[wire.place]
            if diagram is None:  # The rest was lowered for a secret, so this constant must still be a wire.
                diagram, table = smallest, table.repeat(smallest.leaves)
            if table.max() >> 62:
                raise InputError("the leaves of a decision tree are too wide for one ciphertext")
            self.tables.append(table.astype(np.int64))
            choice = Choice(selectors, diagram, len(self.tables) - 1, self._cut.forest.sources[wire.name])
            self._add_copies(index, choice, sorted(steps[index]), max(WIDEST_LEAF // widths[diagram], 1))
        self._copy([index for index in needed if index not in chosen])
        outputs = {
            name: replace(output, digits=tuple(tuple(map(self.renumbered, row)) for row in output.digits))
            for name, output in old.outputs.items()
        }
        return replace(old, wires=self.wires, tables=self.tables, outputs=outputs)

    def _add_copies(self, index: int, choice: Choice, steps: list[float], most: int) -> None:
        """Gives the readers at each step a value of their own, as far as the leaves have room.

        One value would lie at the finest of the steps, and every other reader would amplify its noise.
        """
        copies = [self.add(choice) for _ in steps[:most]]
        self._copies |= {(index, step): copies[at * len(copies) // len(steps)] for at, step in enumerate(steps)}

    def _add_selectors(self, diagrams: Iterable[Diagram], source: str) -> int:
        """Adds the wire that has the digits which those diagrams read, and returns its number."""
        used, starts = np.unique(np.concatenate([each.nodes[:, 0] for each in diagrams])), np.array(list(self._digits))
        if len(used) > MOST_SELECTORS:
            raise InputError(f"the decision trees read {len(used):,} bits, and the limit is {MOST_SELECTORS:,}")
        firsts = np.unique(starts[starts.searchsorted(used, side="right") - 1]).tolist()
        digits = [self._digits[first] for first in firsts]
        self._copy(self._needed([digit for digit in digits if isinstance(digit, LinearCombination)]))
        return self.add(Selectors(tuple(map(self._argument, digits)), tuple(firsts), source))

    def _argument(self, digit: Digit) -> LinearCombination:
        if isinstance(digit, InputDigit):
            return LinearCombination(((self._input(digit), 1),), 0, 0, 1)
        return self.renumbered(digit)

    def _needed(self, forms: list[LinearCombination]) -> list[int]:
        """Lists the old wires behind some forms, in order."""
        return sorted(live_wires(self.old.wires, forms))

    def _copy(self, indices: list[int]) -> None:
        for index in indices:
            if isinstance(wire := self.old.wires[index], InputDigit):
                self.numbers[index] = self._input(wire)
            elif self.numbers[index] < 0:
                self.numbers[index] = self.add(self._copied(wire))

    def _input(self, digit: InputDigit) -> int:
        if digit not in self._inputs:
            self._inputs[digit] = self.add(digit)
        return self._inputs[digit]

    def renumbered(self, form: LinearCombination) -> LinearCombination:
        terms = ((self._copies.get((at, _step(form, weight)), self.numbers[at]), weight) for at, weight in form.terms)
        return form._replace(terms=tuple(sorted(terms)))
