"""The lookup that a parameter set describes, as a program, so that it can be timed and its noise measured."""

from dataclasses import replace
from math import ceil, prod

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.autotune.finishing import finished
from lathe.compiler.graph import Graph, Int
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Lookup, Network, Output, Product, Wire
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.demands import Demands, extended
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.bootstraps.wop import HIGHEST_ENTRY
from lathe.compiler.tfhe.codegen import generate_code
from lathe.compiler.tfhe.codegen.plan import PLANS
from lathe.errors import InputError
from lathe.optimizer.atomic_patterns import pattern_named
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet

MOST_ENTRIES = 2**29


def single_lookup(chosen: ParameterSet, batch: int) -> CompiledProgram:
    """Builds a program of `batch` such lookups. Each digit is an input, and each result comes in the same digits.

    The set's parameters are given, so no goal chooses them. The default one only sets the compression of the result and
    its noise limit.
    """
    if chosen.pattern == "slots":
        return _in_slots(chosen, batch)
    network, plan = _network(chosen, batch), PLANS[chosen.pattern]
    if plan.blocks is None:  # Each table is read whole, as the set was priced.
        plan = replace(plan, widest=2**24, widest_shared=2**32, shorten=False)
    graph = generate_code(network, plan)
    if chosen.pattern == "extended":
        graph = extended(graph, lambda plain: replace(plain, extension=chosen.extension, companion=chosen.companion))
    return finished(chosen.pattern, (network.inputs, "single"), graph, chosen.parameters, Goal())


def _in_slots(chosen: ParameterSet, batch: int) -> CompiledProgram:
    """Builds the program for the pattern `slots`. Each lookup is a case of a batch, since a ring holds too many to
    list.
    """
    analysis = Demands(graph := generate_code(network := _network(chosen, 1), replace(PLANS["slots"], cases=batch)))
    fitted = {
        at: changed(op, digits=chosen.digits, margin=ceil((chosen.margin or 0) * 2**64))
        for at, op in graph.slots.items()
    }
    inputs = {name: graph.inputs[name].declared for name in network.inputs}
    return finished(chosen.pattern, (inputs, "single"), analysis.with_slots(fitted), chosen.parameters, Goal())


def _network(chosen: ParameterSet, batch: int) -> Network:
    blocks = chosen.blocks
    results = tuple(min(radix, HIGHEST_ENTRY + 1) for radix in blocks)
    if (entries := chosen.tables * len(blocks) * prod(blocks)) > MOST_ENTRIES:
        raise InputError(f"the set's tables would have {entries:,} entries, and the limit is {MOST_ENTRIES:,}")
    random = np.random.default_rng(0)
    table = _swinging if pattern_named(chosen.pattern).multi_value else _uniform
    tables = [table(random, blocks, radix) for radix in results * chosen.tables]
    inputs = {f"block{place}": Int(0, radix - 1, batch) for place, radix in enumerate(blocks)}
    wires: list[Wire] = []

    def made(wire: Wire, radix: int) -> LinearCombination:
        wires.append(wire)
        return LinearCombination(((len(wires) - 1, 1),), 0, 0, radix - 1)

    digits = []
    for element in range(batch):
        arguments = tuple(made(InputDigit(name, element, 0), block.span) for name, block in inputs.items())
        for first in range(0, len(tables), len(results)):
            places = enumerate(results, first)
            digits.append(tuple(made(Lookup(arguments, table, "the lookup"), radix) for table, radix in places))
            if chosen.pattern == "tensor":  # The result times the argument, which the torus reduces.
                product = made(Product((digits[-1][0], arguments[0]), "the product"), (results[0] - 1) ** 2 + 1)
                digits[-1] = (product,)
    layout = Layout(offset=0, radices=results)
    return Network(
        inputs=inputs,
        layouts={name: Layout(offset=0, radices=(block.span,)) for name, block in inputs.items()},
        public=Graph(inputs={}, outputs={}),
        wires=wires,
        tables=tables,  # type: ignore[arg-type]
        outputs={"out": Output((batch, chosen.tables), 0, layout.capacity - 1, layout, tuple(digits), "the result")},
    )


def _uniform(random: np.random.Generator, blocks: tuple[int, ...], radix: int) -> NDArray[np.uint16]:
    """Returns a random table. It is never constant, since reading a constant table may add no noise."""
    table = random.integers(radix, size=blocks, dtype=np.uint16)
    table.flat[0], table.flat[-1] = 0, radix - 1
    return table


def _swinging(random: np.random.Generator, blocks: tuple[int, ...], radix: int) -> NDArray[np.uint16]:
    """Returns a table that swings between its ends at every box. That is the noisiest table for a multi-value
    bootstrap, and the one that was priced.
    """
    first = blocks.index(max(blocks))
    starts = np.expand_dims(random.integers(2, size=blocks[:first] + blocks[first + 1 :], dtype=np.uint16), first)
    places = np.arange(blocks[first], dtype=np.uint16).reshape([-1 if at == first else 1 for at in range(len(blocks))])
    return np.asarray((starts + places) % 2 * (radix - 1), dtype=np.uint16)
