"""Restates a mapping as a network, whose ports have one ciphertext for each bit."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.frontends.circuits import Bus, Circuit
from lathe.compiler.frontends.circuits.model import spans
from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Lookup, Network, Output, Wire
from lathe.compiler.tfhe.mapping import _mapper


def network_of(circuit: Circuit, mapping: _mapper.Mapping) -> Network:
    forms = [
        LinearCombination(tuple(terms), constant, 0, span - 1, cyclic=True)
        for terms, constant, span in mapping.arguments()
    ]
    wires: list[Wire] = list(input_digits(circuit))
    flipped = {wire for wire, flip in enumerate(complemented(circuit.inputs)) if flip}
    forms = [_reading_complements(form, flipped) for form in forms] if flipped else forms
    numbers: dict[tuple[bytes, int], int] = {}
    tables: list[NDArray[np.integer]] = []
    for arguments, share, entries in mapping.lookups():
        read = tuple(forms[argument] for argument in arguments)
        if (key := (entries, len(read))) not in numbers:
            numbers[key] = len(tables)
            tables.append(np.frombuffer(entries, "<i2").reshape([form.span for form in read]))
        wires.append(Lookup(read, numbers[key], circuit.name, share=share))
    outputs = _outputs(circuit, [forms[argument] for argument in mapping.outputs()])
    layouts = {name: _layout(bus) for name, bus in circuit.inputs.items()}
    return Network(circuit.declared, layouts, Graph(inputs={}, outputs={}), wires, tables, outputs)


def input_digits(circuit: Circuit) -> Iterator[InputDigit]:
    for name, bus in circuit.inputs.items():
        yield from (InputDigit(name, *divmod(bit, bus.width)) for bit in range(bus.bits))


def complemented(ports: Mapping[str, Bus]) -> list[bool]:
    """Says for each bit whether it is encrypted inverted, as sign bits are: layouts count from the least value."""
    return [bus.signed and (bit + 1) % bus.width == 0 for bus in ports.values() for bit in range(bus.bits)]


def _layout(bus: Bus) -> Layout:
    return Layout(offset=bus.declared.low, radices=(2,) * bus.width)


def _reading_complements(form: LinearCombination, wires: set[int]) -> LinearCombination:
    terms = tuple((wire, -weight if wire in wires else weight) for wire, weight in form.terms)
    return form._replace(terms=terms, constant=form.constant + sum(weight for at, weight in form.terms if at in wires))


def _outputs(circuit: Circuit, bits: Sequence[LinearCombination]) -> dict[str, Output]:
    pairs = zip(bits, complemented(circuit.outputs), strict=True)
    digits = [bit._replace(constant=bit.constant + 1) if flip else bit for bit, flip in pairs]
    outputs = {}
    for (name, bus), span in zip(circuit.outputs.items(), spans(circuit.outputs).values(), strict=True):
        elements = tuple(tuple(digits[at : at + bus.width]) for at in range(span.start, span.stop, bus.width))
        outputs[name] = Output(bus.shape, bus.declared.low, bus.declared.high, _layout(bus), elements, circuit.name)
    return outputs
