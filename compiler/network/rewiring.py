"""Copies a network wire by wire, so that a pass can add wires between them."""

from collections.abc import Container, Mapping
from dataclasses import replace

from lathe.compiler.linear import LinearCombination, substituted
from lathe.compiler.network import Choice, Link, Lookup, Network, Product, Read, Scaled, Selectors, Wire


class Rewiring:
    """The base of passes that copy a network with changes. A pass overrides `rounded` or `lookup`."""

    def __init__(self, old: Network) -> None:
        self.old, self.tables, self.wires = old, list(old.tables), list[Wire]()
        self.numbers: list[int] = []
        """The new number of each old wire."""

    def network(self, kept: Container[int] | None = None) -> Network:
        """Returns the copy, with all of the old wires or just those that are `kept`."""
        for index, wire in enumerate(self.old.wires):
            self.numbers.append(self.add(self._copied(wire)) if kept is None or index in kept else -1)
            self.copied(index)
        outputs = {
            name: replace(out, digits=tuple(self._all_rounded(each, out.source) for each in out.digits))
            for name, out in self.old.outputs.items()
        }
        links = tuple(map(self.link, self.old.links))
        return replace(self.old, wires=self.wires, tables=self.tables, outputs=outputs, links=links)

    def copied(self, index: int) -> None:
        """A hook that is called with the number of each old wire, once it has been copied."""

    def link(self, link: Link) -> Link:
        operands = tuple(tuple(map(self.renumbered, element)) for element in link.operands)
        return replace(link, operands=operands, following=tuple(map(self.renumbered, link.following)))

    def add(self, wire: Wire) -> int:
        self.wires.append(wire)
        return len(self.wires) - 1

    def renumbered(self, form: LinearCombination) -> LinearCombination:
        return form._replace(terms=tuple((self.numbers[wire], weight) for wire, weight in form.terms))

    def rounded(self, form: LinearCombination, source: str) -> LinearCombination:
        """Returns the copy of a sum that is rounded: a lookup's argument or an output's digit."""
        return self.renumbered(form)

    def lookup(self, wire: Lookup) -> Lookup:
        selector = None if wire.selector is None else self.numbers[wire.selector]
        return Lookup(
            self._all_rounded(wire.arguments, wire.source), wire.table, wire.source, selector, None, wire.dropped
        )

    def _all_rounded(self, forms: tuple[LinearCombination, ...], source: str) -> tuple[LinearCombination, ...]:
        return tuple(self.rounded(form, source) for form in forms)

    def _copied(self, wire: Wire) -> Wire:
        match wire:
            case Scaled():
                return Scaled(self.numbers[wire.factor], self.renumbered(wire.operand))
            case Product(factors=(left, right)):
                return replace(wire, factors=(self.renumbered(left), self.renumbered(right)))
            case Choice():
                return replace(wire, selectors=self.numbers[wire.selectors])
            case Read() | Selectors():
                return replace(wire, arguments=self._all_rounded(wire.arguments, wire.source))
            case Lookup():
                return self.lookup(wire)
        return wire


class Substitution(Rewiring):
    """Copies a network, with a linear combination of old wires wherever a sum had one of the wires in `values`."""

    def __init__(self, old: Network, values: Mapping[int, LinearCombination]) -> None:
        super().__init__(old)
        self._values = values

    def renumbered(self, form: LinearCombination) -> LinearCombination:
        return super().renumbered(substituted(form, self._values))
