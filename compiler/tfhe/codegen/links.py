"""Emits the operations that carry values from one region to another."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Link, Linked
from lathe.compiler.program import operations as ops
from lathe.compiler.program.secrets import Secret
from lathe.compiler.tfhe.codegen.builder import Builder, Place
from lathe.compiler.tfhe.codegen.scales import Scales, Unit


class Links:
    """Emits the operations of links. `state_secrets` has the secret of each scan's state, by the number of its link."""

    def __init__(self, builder: Builder, scales: Scales, state_secrets: Mapping[int, Secret]) -> None:
        self._builder, self._units, self._state_secrets = builder, scales.links, state_secrets
        self._links = builder.network.links
        self._leaving: dict[int, list[int]] = defaultdict(list)
        for number in sorted({wire.link for wire in builder.network.wires if isinstance(wire, Linked)}):
            self._leaving[self._links[number].origin].append(number)
        self._written: dict[int, list[int]] = {}
        """For each link, the values that add up to its operands."""
        self._states: dict[int, int] = {}
        """The position of the carry of each link that waits for its next state."""

    def read(self, wires: Iterable[int]) -> None:
        """Emits the operations that bring in the linked wires among those of a region."""
        builder, values = self._builder, dict[int, list[int]]()
        for index in wires:
            if isinstance(wire := builder.network.wires[index], Linked):
                if wire.link not in values:
                    values[wire.link] = [self._reading(wire.link, source) for source in self._written[wire.link]]
                row = wire.tap * len(self._links[wire.link].operands[0]) + wire.place
                builder.places[index] = tuple(Place(value, row) for value in values[wire.link])

    def write(self, region: int) -> None:
        """Emits the values of a region that later regions read, and the next state of its scan."""
        builder, operations = self._builder, self._builder.operations
        for number, position in self._states.items():
            link = self._links[number]
            following = builder.under(
                self._state_secrets[number], self._at_units(number, [link.following]), link.source
            )
            operations[position] = operations[position].model_copy(update={"following": following})
        self._states.clear()
        for number in self._leaving[region]:
            link = self._links[number]
            forms = self._at_units(number, link.operands)
            if link.taps is None:
                self._written[number] = [builder.under(self._state_secrets[number], forms, link.source)]
            else:
                self._written[number] = list(map(self._unless_a_copy, builder.summands(forms)))

    def _at_units(
        self, number: int, elements: Sequence[Sequence[LinearCombination]]
    ) -> list[tuple[LinearCombination, Unit]]:
        return [(form, self._units[number, place]) for element in elements for place, form in enumerate(element)]

    def _unless_a_copy(self, value: int) -> int:
        """Returns the value, or its source if it is only a copy of that. The copy is then removed."""
        operations = self._builder.operations
        op = operations[value]
        if isinstance(op, ops.Linear) and len(op.sources) == 1 and value == len(operations) - 1:
            rows = np.arange(self._builder.rows(op.sources[0]) + 1)
            in_order = np.array_equal(op.starts, rows) and np.array_equal(op.columns, rows[:-1])
            is_plain = isinstance(operations[op.sources[0]], ops.Plain)
            if in_order and (op.weights == 1).all() and not op.constants.any() and not is_plain:
                self._builder.take_back()
                return op.sources[0]
        return value

    def _reading(self, number: int, source: int) -> int:
        link: Link = self._links[number]
        places, secret = len(link.operands[0]), self._builder.secret(source)
        if link.taps is None:
            self._states[number] = self._builder.add(ops.Carry(source=source, following=0), places, secret)
            return self._states[number]
        if link.weights is None:
            gather = ops.Gather(source=source, places=places, taps=link.taps)
            return self._builder.add(gather, places * link.taps.count, secret)
        contract = ops.Contract(source=source, places=places, taps=link.taps, weights=link.weights)
        return self._builder.add(contract, places, secret)
