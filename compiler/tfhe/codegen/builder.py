"""Collects operations, remembers which row holds each wire, and makes the linear maps between the lookups.

Only ciphertexts under one secret can be added. So a sum is made in *shares*, one for each secret among its terms,
which are switched to the secret of its reader and added there.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Lookup, Network, Product, Public, Scaled, operands
from lathe.compiler.program import operations as ops
from lathe.compiler.program.secrets import Secret, named, part_of
from lathe.compiler.program.torus import word
from lathe.compiler.tfhe.codegen.plan import UnfitError
from lathe.compiler.tfhe.codegen.scales import Scales, Unit, factor_units

MOST_PENDING = 2048
"""The most products by public values that one linear map waits for, unless a single row needs more."""


class Place(NamedTuple):
    """One ciphertext: the number of the operation that makes it, and its row in that operation's result."""

    value: int
    row: int


class Row(NamedTuple):
    """One row of a linear map."""

    terms: Sequence[tuple[Place, int]]
    constant: int = 0


class Share(NamedTuple):
    """The part of some sums that is under one secret. Row i of `value` belongs to the sum numbered `sums[i]`."""

    value: int
    sums: Sequence[int]


class Builder:
    def __init__(self, network: Network, scales: Scales, input_secrets: Mapping[str, Secret]) -> None:
        self.network, self.units = network, scales.wires
        self.operations: list[ops.Operation] = []
        self.encoded: dict[tuple[int, int, Unit], NDArray[np.uint64]] = {}
        """Tables as torus words, by number, boxes and unit. A deep program uses the same few at every depth."""
        self.labels: dict[str, int] = {}
        self.public_ranges: dict[int, tuple[int, int]] = {}
        self.places: dict[int, tuple[Place, ...]] = {}
        """The ciphertexts that add up to each wire. Only a product by a public value can have several."""
        self._rows: list[int] = []
        self._secrets: list[Secret | None] = []
        self._first_secret = next(iter(input_secrets.values()), "large")
        self._input_secrets = input_secrets

    def read_inputs(self, wires: Iterable[int]) -> None:
        """Emits the operations that read the input digits among those wires."""
        network, values = self.network, dict[str, int]()
        for index in wires:
            if isinstance(wire := network.wires[index], InputDigit) and wire.name not in network.sent:
                digits = len(network.layouts[wire.name].radices)
                if wire.name not in values:
                    rows = (
                        network.inputs[wire.name].size * digits // network.regions[wire.region].lanes // network.cases
                    )
                    values[wire.name] = self.add(ops.Input(name=wire.name), rows, self._input_secrets[wire.name])
                self.places[index] = (Place(values[wire.name], wire.element * digits + wire.place),)

    def add(self, operation: ops.Operation, rows: int, secret: Secret | None = None) -> int:
        """Appends an operation, and returns its number. The result of a `RingOp` is under the GLWE key of its part."""
        self.operations.append(operation)
        self._rows.append(rows)
        self._secrets.append(named("large", operation.part) if isinstance(operation, ops.RingOp) else secret)
        return len(self._rows) - 1

    def take_back(self) -> None:
        """Forgets the last operation."""
        del self.operations[-1], self._rows[-1], self._secrets[-1]

    def rows(self, value: int) -> int:
        return self._rows[value]

    def part(self, value: int) -> int:
        return part_of(self.secret(value))

    def key_switch(self, value: int, part: int = 0) -> int:
        """Switches a value to a part's small secret, unless it is there already."""
        origin, target = self.secret(value), named("small", part)
        if origin == target:
            return value
        return self.add(ops.KeySwitch(source=value, origin=origin, target=target), self._rows[value], target)

    def hold(self, wires: Iterable[int], value: int) -> None:
        """Records that the rows of a value hold those wires."""
        self.places.update((wire, (Place(value, row),)) for row, wire in enumerate(wires))

    def label(self, source: str) -> int:
        return self.labels.setdefault(source, len(self.labels))

    def public(self, wire: int) -> int:
        public = self.network.wires[wire]
        assert isinstance(public, Public)
        self.public_ranges[public.index] = public.low, public.high
        return public.index

    def selector(self, lookup: Lookup) -> int:
        return ops.NO_SELECTOR if lookup.selector is None else self.public(lookup.selector)

    def linear(self, rows: Sequence[Row], secret: Secret | None = None) -> int:
        """Emits a linear map on terms under one secret. If all are public, it uses `secret`, or the first input's."""
        terms = [term for row in rows for term in row.terms]
        sources = sorted({value for (value, _), _ in terms})
        secret = next(filter(None, (self._secrets[source] for source in sources)), secret or self._first_secret)
        first = dict(zip(sources, accumulate((self._rows[source] for source in sources), initial=0), strict=False))
        operation = ops.Linear(
            secret=secret,
            sources=tuple(sources),
            starts=[*accumulate([len(row.terms) for row in rows], initial=0)],
            columns=[first[value] + row for (value, row), _ in terms],
            weights=[weight for _, weight in terms],
            constants=[row.constant for row in rows],
        )
        return self.add(operation, len(rows), secret)

    def shares(self, rows: Sequence[Row]) -> list[Share]:
        """Emits a linear map for each secret among the terms. Public terms go with their row's first secret."""
        secrets = self._secrets
        found = sorted(filter(None, {secrets[place.value] for row in rows for place, _ in row.terms}))
        if len(found) < 2:
            return [Share(self.linear(rows), range(len(rows)))]
        by_secret: dict[Secret, dict[int, Row]] = {secret: {} for secret in found}
        for number, row in enumerate(rows):
            first = next(filter(None, (secrets[place.value] for place, _ in row.terms)), found[0])
            terms: dict[Secret, list[tuple[Place, int]]] = {first: []}
            for term in row.terms:
                terms.setdefault(secrets[term[0].value] or first, []).append(term)
            for secret, own in terms.items():
                by_secret[secret][number] = Row(own, row.constant if secret == first else 0)
        return [Share(self.linear(list(own.values())), list(own)) for own in by_secret.values()]

    def form_shares(self, forms: Sequence[tuple[LinearCombination, Unit]]) -> list[Share]:
        """Emits the shares of linear combinations of wires, each at its unit."""
        pending = self._pending([form for form, _ in forms])
        if len(pending) > MOST_PENDING and len(forms) > 1:
            halves = forms[: len(forms) // 2], forms[len(forms) // 2 :]
            return self.shares([row for half in halves for row in rows_of(self.form_shares(half))])
        self._make(pending)
        return self.shares([self._row(form, unit) for form, unit in forms])

    def switched(self, shares: Sequence[Share], part: int) -> int:
        """Switches shares to a part's small secret and adds them up, to give a value with one row for each sum."""
        shares = [Share(self.key_switch(value, part), sums) for value, sums in shares]
        return self.linear(rows_of(shares)) if len(shares) > 1 else shares[0].value

    def forms(self, forms: Sequence[tuple[LinearCombination, Unit]]) -> int:
        """Emits a value with one row for each linear combination.

        It is under the secret of their terms. If those have several, it is under the small secret of their first part.
        """
        shares = self.form_shares(forms)
        if len(shares) == 1:
            return shares[0].value
        return self.switched(shares, min(self.part(share.value) for share in shares))

    def under(self, secret: Secret, forms: Sequence[tuple[LinearCombination, Unit]], source: str) -> int:
        """Emits a value with one row for each linear combination, all of whose terms must be under that secret."""
        self._make(self._pending([form for form, _ in forms]))
        rows = [self._row(form, unit) for form, unit in forms]
        if {self._secrets[place.value] for row in rows for place, _ in row.terms} - {secret, None}:
            raise UnfitError(source, "the state of a scan must stay under one key")
        return self.linear(rows, secret)

    def summands(self, forms: Sequence[tuple[LinearCombination, Unit]]) -> list[int]:
        """Emits values that add up to the linear combinations: one for each secret, with a row for every sum."""
        values = []
        for value, sums in self.form_shares(forms):
            rows = {number: Row([(Place(value, row), 1)]) for row, number in enumerate(sums)}
            whole = len(rows) == len(forms)
            values.append(value if whole else self.linear([rows.get(number, Row([])) for number in range(len(forms))]))
        return values

    def secret(self, value: int) -> Secret:
        secret = self._secrets[value]
        assert secret is not None
        return secret

    def _row(self, form: LinearCombination, unit: Unit) -> Row:
        terms, unit = [], Unit(unit.scale, unit.modulus * form.divisor)
        for wire, weight in form.terms:
            scale, modulus = self.units[wire]
            # A multiple of the wire's modulus is a whole number of turns.
            factor = (weight * unit.scale * modulus // (unit.modulus * scale) + modulus // 2) % modulus - modulus // 2
            terms += [(place, factor) for place in self.places[wire]]
        return Row(terms, word(form.constant * unit.scale, unit.modulus))

    def _pending(self, forms: list[LinearCombination]) -> list[int]:
        """Lists the public wires and products that the sums need and that have not been emitted, in order."""
        found: set[int] = set()
        while forms:
            for index, _ in forms.pop().terms:
                if index not in self.places and index not in found:
                    found.add(index)
                    if isinstance(wire := self.network.wires[index], Scaled | Product):
                        forms.extend(operands(wire))
        return sorted(found)

    def _make(self, pending: list[int]) -> None:
        plain: list[int] = []
        layers: dict[int, dict[int, Scaled | Product]] = defaultdict(dict)
        depths: dict[int, int] = {}
        for index in pending:
            if isinstance(wire := self.network.wires[index], Scaled | Product):
                depths[index] = 1 + max(depths.get(term, 0) for form in operands(wire) for term, _ in form.terms)
                layers[depths[index]][index] = wire
            else:
                plain.append(index)
        if plain:
            scales, moduli = np.array(
                [(unit.scale % unit.modulus, unit.modulus) for unit in map(self.units.__getitem__, plain)]
            ).T
            operation = ops.Plain(values=np.array(list(map(self.public, plain))), scales=scales, moduli=moduli)
            self.hold(plain, self.add(operation, len(plain)))
        for _, layer in sorted(layers.items()):
            if scalings := {at: wire for at, wire in layer.items() if isinstance(wire, Scaled)}:
                self._scale(scalings)
            if products := {at: wire for at, wire in layer.items() if isinstance(wire, Product)}:
                self._multiply(products)

    def _scale(self, layer: dict[int, Scaled]) -> None:
        wires, factors = list(layer), np.array([self.public(wire.factor) for wire in layer.values()])
        for value, sums in self.shares([self._row(wire.operand, self.units[at]) for at, wire in layer.items()]):
            scaled = self.add(ops.Scale(source=value, factors=factors[sums]), len(sums), self.secret(value))
            for row, number in enumerate(sums):
                self.places[wires[number]] = (*self.places.get(wires[number], ()), Place(scaled, row))

    def _multiply(self, layer: dict[int, Product]) -> None:
        """Emits a layer of tensor products. Those that share a factor share its trace."""
        factors: dict[tuple[LinearCombination, Unit], int] = {}
        pairs = [zip(wire.factors, factor_units(self.units[at]), strict=True) for at, wire in layer.items()]
        rows = [[factors.setdefault(factor, len(factors)) for factor in pair] for pair in pairs]
        (source, _), *others = self.shares([self._row(*factor) for factor in factors])
        if others or self.secret(source) != "large" or not ops.can_be_factors(self.operations, source):
            problem = "the factors of a tensor product must be sums of inputs and plain bootstraps, under the GLWE key"
            raise UnfitError(next(iter(layer.values())).source, problem)
        operation = ops.TensorProduct(
            source=source,
            rows=np.array(rows),
            moduli=np.array([self.units[at].modulus for at in layer], dtype=np.uint64),
            labels=np.array([self.label(wire.source) for wire in layer.values()]),
        )
        self.hold(layer, self.add(operation, len(layer)))


def rows_of(shares: Sequence[Share]) -> list[Row]:
    """Returns, for each sum, the row of a linear map that adds up its shares."""
    terms: dict[int, list[tuple[Place, int]]] = defaultdict(list)
    for value, sums in shares:
        for row, number in enumerate(sums):
            terms[number].append((Place(value, row), 1))
    return [Row(terms[number]) for number in range(len(terms))]
