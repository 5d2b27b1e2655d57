"""Makes a network's outputs fit to be inputs again."""

from dataclasses import replace
from functools import cache

import numpy as np

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Lookup, Network


def with_refreshed_outputs(network: Network) -> Network:
    """Adds identity lookups until each output digit is an input, a constant, or the result of one blind rotation.

    Its noise then has a bound that does not grow from run to run.
    """
    wires, tables = list(network.wires), list(network.tables)
    # Even a program that only moves its inputs has the keys of one that computes.
    may_pass = any(isinstance(wire, Lookup) for wire in wires)

    @cache
    def identity(span: int) -> int:
        tables.append(np.arange(span))
        return len(tables) - 1

    @cache
    def refreshed(form: LinearCombination, source: str) -> LinearCombination:
        if len(form.terms) == 1 and abs(form.terms[0][1]) == form.divisor == 1:
            wire = wires[form.terms[0][0]]
            if (isinstance(wire, Lookup) and len(wire.arguments) == 1) or (isinstance(wire, InputDigit) and may_pass):
                return form
        if not form.terms:
            return form
        argument = form.shifted(-form.low)
        wires.append(Lookup((argument,), identity(form.span), source))
        return LinearCombination(((len(wires) - 1, 1),), form.low, form.low, form.high)

    outputs = {
        name: replace(
            output, digits=tuple(tuple(refreshed(each, output.source) for each in row) for row in output.digits)
        )
        for name, output in network.outputs.items()
    }
    return replace(network, wires=wires, tables=tables, outputs=outputs)
