"""Splits the noisiest sums of a network, and bootstraps their parts (Bergerat §5.3).

A *refresh* is an identity lookup on a partial sum, less its common factor. It costs a bootstrap, and the noise of all
those terms becomes that of one. Whether that buys cheaper parameters is for the optimizer to say.

A value's *load* estimates its noise: the variance of one bootstrap, on the unit torus, times the load is the value's
variance, counted in integers. A wire is made at the finest scale that any reader wants, and others amplify it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import gcd, inf

import numpy as np

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Choice, InputDigit, Link, Linked, Lookup, Network, Public, Read, Scaled, Selectors
from lathe.compiler.network.liveness import output_digits
from lathe.compiler.network.rewiring import Rewiring

BINDING = 1 / 8
"""Sums with more than this share of the greatest load are split."""
LEAST_GAIN = 4
"""A refresh must divide the load of its terms by this."""
WIDEST_POOLED = 256
HOPELESS = 2.0**200

Term = tuple[int, int]


def refreshed(network: Network, widest: int) -> Network | None:
    """Returns the network with parts of its noisiest sums bootstrapped, or None if that would not help. Each part takes
    at most `widest` values.
    """
    if network.multiplies:  # A load says nothing of a tensor product's noise.
        return None
    loads = _loads(network)
    worst = max((_load(form, loads) for form in _rounded(network)), default=0)
    rewritten = _Rewriting(network, loads, widest, BINDING * worst).network() if worst else network
    return rewritten if len(rewritten.wires) > len(network.wires) else None


def with_pools_refreshed(network: Network) -> Network | None:
    """Refreshes each narrow operand of a contraction that holds results of an earlier region, as a maximum does.

    The contraction then asks its precision of the refresh alone, and not of all the lookups that the operand adds up.
    """
    operands = {
        form
        for link in network.links
        if link.weights is not None
        for element in link.operands
        for form in element
        if form.span <= WIDEST_POOLED and {Linked, Lookup} == {type(network.wires[wire]) for wire, _ in form.terms}
    }
    return _OperandRefreshing(network, operands).network() if operands else None


class _OperandRefreshing(Rewiring):
    def __init__(self, network: Network, operands: Iterable[LinearCombination]) -> None:
        super().__init__(network)
        self._waiting = defaultdict[int, list[LinearCombination]](list)
        """The operands to refresh, by the last wire that each reads. The refresh follows that wire, and so stays in its
        region.
        """
        for form in operands:
            self._waiting[max(wire for wire, _ in form.terms)].append(form)
        self._refreshes: dict[LinearCombination, LinearCombination] = {}

    def copied(self, index: int) -> None:
        for form in self._waiting[index]:
            wires = (self.old.wires[wire] for wire, _ in form.terms)
            source = next(each.source for each in wires if isinstance(each, Lookup))
            self.tables.append(np.arange(form.span))
            wire = self.add(Lookup((self.renumbered(form).shifted(-form.low),), len(self.tables) - 1, source))
            self._refreshes[form] = LinearCombination(((wire, 1),), form.low, form.low, form.high)

    def link(self, link: Link) -> Link:
        refreshes = self._refreshes if link.weights is not None else {}
        operands = (tuple(refreshes.get(form) or self.renumbered(form) for form in each) for each in link.operands)
        return replace(super().link(link), operands=tuple(operands))


def _rounded(network: Network) -> Iterator[LinearCombination]:
    readers = (wire for wire in network.wires if isinstance(wire, Lookup | Read | Selectors))
    yield from (form for wire in readers for form in wire.arguments)
    yield from output_digits(network.outputs)


def _load(form: LinearCombination, loads: list[float]) -> float:
    return sum(min(weight**2, HOPELESS) * loads[wire] for wire, weight in form.terms) / form.divisor**2


def _loads(network: Network) -> list[float]:
    """Returns the load of each wire. Fresh inputs are quieter than any refresh, so theirs is 0."""
    wires, steps = network.wires, [inf] * len(network.wires)

    def read(form: LinearCombination, step: float) -> None:
        for wire, weight in form.terms:
            steps[wire] = min(steps[wire], min(abs(weight), HOPELESS) * step / form.divisor)

    for form in _rounded(network):
        read(form, 1 / min(form.span, HOPELESS))
    for index in reversed(range(len(wires))):
        if isinstance(wire := wires[index], Scaled):
            read(wire.operand, steps[index])
        elif isinstance(wire, Linked):
            for form in network.links[wire.link].forms(wire.place):
                read(form, steps[index])
    loads = [0.0] * len(wires)
    for index, wire in enumerate(wires):
        if isinstance(wire, Lookup | Read | Choice):
            loads[index] = min(steps[index] ** -2, HOPELESS)
        elif isinstance(wire, Scaled) and isinstance(factor := wires[wire.factor], Public):
            loads[index] = min(min(max(factor.low**2, factor.high**2), HOPELESS) * _load(wire.operand, loads), HOPELESS)
        elif isinstance(wire, Linked):
            link = network.links[wire.link]
            gain = 1 if link.weights is None else np.square(link.weights, dtype=float).sum(axis=1).max()
            loads[index] = min(gain * max(_load(form, loads) for form in link.forms(wire.place)), HOPELESS)
    return loads


def _ranges(network: Network) -> list[tuple[int, int]]:
    entries = [(int(table.min()), int(table.max())) for table in network.tables]
    found: list[tuple[int, int]] = []
    for wire in network.wires:
        match wire:
            case InputDigit() | Read():
                found.append((0, network.layouts[wire.name].radices[wire.place] - 1))
            case Public() | Linked():
                found.append((wire.low, wire.high))
            case Scaled():
                corners = [a * b for a in found[wire.factor] for b in (wire.operand.low, wire.operand.high)]
                found.append((min(corners), max(corners)))
            case Selectors():
                found.append((0, 0))
            case Lookup() | Choice():
                found.append(entries[wire.table])
    return found


class _Rewriting(Rewiring):
    def __init__(self, network: Network, loads: list[float], widest: int, threshold: float) -> None:
        super().__init__(network)
        self._loads, self._widest, self._threshold, self._ranges = loads, widest, threshold, _ranges(network)
        self._refreshes: dict[LinearCombination, int] = {}
        self._identities: dict[int, int] = {}

    def rounded(self, form: LinearCombination, source: str) -> LinearCombination:
        if _load(form, self._loads) <= self._threshold:
            return self.renumbered(form)
        kept, terms, constant = dict(form.terms), list[Term](), form.constant
        for chunk in self._chunks(form):
            factor = gcd(*(weight for _, weight in chunk))
            low, high = self._range([(wire, weight // factor) for wire, weight in chunk])
            # Its result is read at the step factor / span, and so brings the load span².
            if low < high and _load(form._replace(terms=tuple(chunk)), self._loads) >= LEAST_GAIN * form.span**2:
                partial = LinearCombination(
                    tuple(sorted((self.numbers[wire], w // factor) for wire, w in chunk)), -low, 0, high - low
                )
                terms.append((self._refresh(partial, source), factor))
                constant += factor * low
                for wire, _ in chunk:
                    del kept[wire]
        terms += [(self.numbers[wire], weight) for wire, weight in kept.items()]
        return form._replace(terms=tuple(sorted(terms)), constant=constant)

    def _chunks(self, form: LinearCombination) -> Iterator[list[Term]]:
        """Yields groups of a sum's noisy terms, of similar weights, each as large as one refresh can hold."""
        chunk, factor, width = list[Term](), 0, 0
        for wire, weight in sorted(form.terms, key=lambda term: abs(term[1])):
            own = self._ranges[wire][1] - self._ranges[wire][0]
            if not self._loads[wire] or own >= self._widest:
                continue
            if (width + abs(weight) * own) // gcd(factor, weight) >= self._widest:
                yield chunk
                chunk, factor, width = [], 0, 0
            chunk.append((wire, weight))
            factor, width = gcd(factor, weight), width + abs(weight) * own
        if chunk:
            yield chunk

    def _range(self, terms: list[Term]) -> tuple[int, int]:
        ends = [sorted(weight * end for end in self._ranges[wire]) for wire, weight in terms]
        return sum(low for low, _ in ends), sum(high for _, high in ends)

    def _refresh(self, partial: LinearCombination, source: str) -> int:
        if partial not in self._refreshes:
            if partial.span not in self._identities:
                self._identities[partial.span] = len(self.tables)
                self.tables.append(np.arange(partial.span))
            self._refreshes[partial] = self.add(Lookup((partial,), self._identities[partial.span], source))
        return self._refreshes[partial]
