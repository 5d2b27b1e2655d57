"""Runs a lookup network on plain integers, and checks every promise that the network makes."""

from dataclasses import replace
from math import prod

import numpy as np

from lathe.compiler.graph import check_inputs, evaluate
from lathe.compiler.network import InputDigit, Lookup, Product, Public, Read, Scaled


def lookups(network):
    return [wire for wire in network.wires if isinstance(wire, Lookup)]


def spans(network):
    """The spans of each lookup's arguments, sorted."""
    return sorted(tuple(argument.span for argument in lookup.arguments) for lookup in lookups(network))


def run_network(network, values):
    """The outputs by name, as `evaluate` gives them. Asserts that each form and digit stays in its range."""
    public_values = {name: values[name] for name in network.public.inputs}
    public = [item for array in evaluate(network.public, public_values).values() for item in array.flat]
    secrets = {name: np.array(values[name], dtype=object).ravel() for name in network.layouts}
    wires = []

    def value(form):
        total, rest = divmod(form.constant + sum(weight * wires[wire] for wire, weight in form.terms), form.divisor)
        assert rest == 0
        total = total % form.span if form.cyclic else total
        assert form.low <= total <= form.high
        return total

    def run(wire):
        match wire:
            case InputDigit(name, element, place):
                layout, item = network.layouts[name], int(secrets[name][element])
                assert 0 <= item - layout.offset < layout.capacity
                return layout.split(item)[place]
            case Read(name, place, start, arguments, strides):
                at = start + sum(stride * value(argument) for stride, argument in zip(strides, arguments, strict=True))
                assert 0 <= at < secrets[name].size
                return run(InputDigit(name, at, place))
            case Public(index, low, high):
                assert low <= public[index] <= high
                return public[index]
            case Scaled(factor, operand):
                return wires[factor] * value(operand)
            case Product(factors):
                return value(factors[0]) * value(factors[1])
        (first, *_), table = wire.arguments, network.tables[wire.table]
        if rest := (first.constant + sum(weight * wires[at] for at, weight in first.terms)) % first.divisor:
            wire = replace(wire, arguments=(below := first._replace(constant=first.constant - rest),))
            assert (table[..., value(below) - below.low] == table[..., value(below) - below.low + 1]).all()
        index = [value(argument) - argument.low for argument in wire.arguments]
        if wire.arguments[0].cyclic and len(index) == 1:
            assert len(set(network.tables[wire.table].reshape(2, -1).sum(axis=0).tolist())) == 1
        if wire.selector is not None:
            index.insert(0, wires[wire.selector] - network.wires[wire.selector].low)
        return int(network.tables[wire.table][tuple(index)])

    for wire in network.wires:
        wires.append(run(wire))
    results = {}
    for name, output in network.outputs.items():
        items = []
        for forms in output.digits:
            pairs = [(value(form), radix) for form, radix in zip(forms, output.layout.radices, strict=True)]
            assert output.layout.kind == "crt" or all(0 <= digit < radix for digit, radix in pairs)
            items.append(output.layout.join([digit % radix for digit, radix in pairs]))
        assert all(output.low <= item <= output.high for item in items)
        results[name] = np.array(items, dtype=object).reshape(output.shape)
    return results


def check_structure(network, strategy):
    """Asserts what holds of a network whatever its inputs are."""
    secret, read = [], set()

    def check_form(form):
        numbers = [wire for wire, _ in form.terms]
        assert numbers == sorted(set(numbers))
        assert all(wire < len(secret) and weight != 0 for wire, weight in form.terms)
        read.update(numbers)
        return any(secret[wire] for wire in numbers)

    def check_public(number):
        assert number < len(secret)
        assert isinstance(network.wires[number], Public)
        read.add(number)
        return network.wires[number].high - network.wires[number].low + 1

    for wire in network.wires:
        if isinstance(wire, Scaled):
            check_public(wire.factor)
            assert check_form(wire.operand)
        elif isinstance(wire, Product):
            assert all([check_form(factor) for factor in wire.factors])  # noqa: C419
        elif isinstance(wire, Read):
            assert any([check_form(argument) for argument in wire.arguments])  # noqa: C419
        elif isinstance(wire, Lookup):
            assert all([check_form(argument) for argument in wire.arguments])  # noqa: C419  (every form is marked read)
            shape = tuple(argument.span for argument in wire.arguments)
            table = network.tables[wire.table]
            assert table.shape == (shape if wire.selector is None else (check_public(wire.selector), *shape))
            assert table.dtype.kind == "i"
            assert table.size <= 2**24
            assert len(shape) == 1 or prod(shape) > strategy.widest
            if strategy.split_terms:
                limit = strategy.widest if prod(shape) <= strategy.widest else 0
                assert int(table.max()) - int(table.min()) < max(limit, strategy.result_radix, strategy.index_radix)
        secret.append(not isinstance(wire, Public))
    for output in network.outputs.values():
        assert len(output.digits) == prod(output.shape)
        for digits in output.digits:
            for form, radix in zip(digits, output.layout.radices, strict=True):
                check_form(form)
                assert 0 <= form.low <= form.high < radix
    assert read == set(range(len(network.wires)))
    assert len(set(network.wires)) == len(network.wires)
    assert {lookup.table for lookup in lookups(network)} == set(range(len(network.tables)))


def assert_matches(graph, network, values):
    """Asserts that the network gives what the graph does."""
    expected = evaluate(graph, check_inputs(graph.inputs, values))
    found = run_network(network, values)
    assert list(found) == list(expected)
    assert {name: array.tolist() for name, array in found.items()} == {k: v.tolist() for k, v in expected.items()}
