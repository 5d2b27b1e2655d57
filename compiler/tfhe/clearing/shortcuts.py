"""Leaves out lookups of a chain of cleared digits, in return for more noise or more boxes elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from lathe.compiler.linear import LinearCombination, constant, substituted, total
from lathe.compiler.network import Lookup, Network, forms_of
from lathe.compiler.network.liveness import output_digits
from lathe.compiler.network.rewiring import Rewiring, Substitution

WIDEST_DOUBLED = 64
"""The most values of a lookup whose table may be doubled. A wider one would cost more than the rotation it saves."""


def shortened(network: Network, shortcut: Callable[[Network], Network | None]) -> Network | None:
    """Applies a shortcut to a network, and to its copies of its bodies, since a large program is checked by those."""
    if not (shorter := shortcut(network)):
        return None
    return replace(shorter, bodies=tuple((source, shortcut(body) or body) for source, body in network.bodies))


def without_last_refreshes(network: Network) -> Network | None:
    """Returns the network without the lookups of linear tables that only outputs read, or None if it has none.

    A quotient is exact once its low digits are cleared, and the client can decrypt it with the noise of the whole sum.
    """
    read, values = {wire for form in _inner_forms(network) for wire, _ in form.terms}, {}
    for index, wire in enumerate(network.wires):
        if isinstance(wire, Lookup) and index not in read and _is_plain(wire) and wire.selector is None:
            (form,), table = wire.arguments, network.tables[wire.table]
            if form.divisor > 1 and len(slopes := set(np.diff(table).tolist())) == 1:
                values[index] = total([(slopes.pop(), form.shifted(-form.low))], int(table[0]), 0, 0)
    return Substitution(network, values).network(_all_but(network, values)) if values else None


def with_half_digits(network: Network) -> Network | None:
    """Returns the network without the lookups that clear only the lower half of a last digit, or None if it has none.

    Once the top bit of that digit is cleared, the quotient q lies between q and q + 1/2. So a table with each entry
    twice over can be read at twice that value, whichever way it rounds.
    """
    readers = defaultdict[int, list[LinearCombination]](list)
    for form in _inner_forms(network):
        for wire, _ in form.terms:
            readers[wire].append(form)
    lookups = [wire for wire in network.wires if isinstance(wire, Lookup)]
    doubled = {form for form in _plain_arguments(network, lookups) if form.divisor > 1 and form.span <= WIDEST_DOUBLED}
    returned = {wire for form in output_digits(network.outputs) for wire, _ in form.terms}
    found: dict[LinearCombination, tuple[int, int]] = {}
    for form in doubled:
        index, weight = form.terms[-1]
        last = network.wires[index]
        if isinstance(last, Lookup) and index not in returned and set(readers[index]) == {form} and form.terms[1:]:
            low, high = int(network.tables[last.table].min()), int(network.tables[last.table].max())
            if 2 * abs(weight) * (high - low) <= form.divisor:
                found[form] = index, high if weight > 0 else low
    return _HalfDigits(network, found).network(_all_but(network, dict(found.values()))) if found else None


def _is_plain(lookup: Lookup) -> bool:
    return len(lookup.arguments) == 1 and not lookup.arguments[0].cyclic and lookup.dropped is None


def _plain_arguments(network: Network, lookups: list[Lookup]) -> set[LinearCombination]:
    """Returns the linear combinations that nothing but plain lookups reads."""
    others = [
        form for wire in network.wires if not (isinstance(wire, Lookup) and _is_plain(wire)) for form in forms_of(wire)
    ]
    return {each.arguments[0] for each in lookups}.difference(others, _linked_forms(network))


def _linked_forms(network: Network) -> Iterator[LinearCombination]:
    return (form for link in network.links for element in (*link.operands, link.following) for form in element)


def _inner_forms(network: Network) -> list[LinearCombination]:
    return [*(form for wire in network.wires for form in forms_of(wire)), *_linked_forms(network)]


def _all_but(network: Network, wires: Iterable[int]) -> set[int]:
    return set(range(len(network.wires))).difference(wires)


class _HalfDigits(Rewiring):
    def __init__(self, network: Network, left_out: dict[LinearCombination, tuple[int, int]]) -> None:
        super().__init__(network)
        self._left_out = left_out
        """For each argument, the wire that it does without, and the value of that wire at which it is greatest."""
        self._doubled: dict[int, int] = {}

    def lookup(self, wire: Lookup) -> Lookup:
        if (form := wire.arguments[0]) not in self._left_out:
            return super().lookup(wire)
        if wire.table not in self._doubled:
            self._doubled[wire.table] = len(self.tables)
            self.tables.append(self.tables[wire.table].repeat(2, axis=-1))
        index, value = self._left_out[form]
        twice = substituted(total([(2, form)], 0, 2 * form.low, 2 * form.high + 1), {index: constant(value)})
        return super().lookup(replace(wire, arguments=(twice,), table=self._doubled[wire.table]))
