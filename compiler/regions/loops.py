"""Separates what a scan computes in the clear, such as a step counter, from what it computes on secrets."""

from collections.abc import Iterable, Sequence
from math import prod

from lathe.compiler.analysis.secrecy import Secrets
from lathe.compiler.graph import Graph
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.model import graph_of, in_order
from lathe.compiler.graph.node import Loop
from lathe.compiler.graph.shapes import contiguous_strides


def separated(b: Builder, loop: Loop, args: Sequence[Argument], secret: set[str]) -> list[Argument]:
    """Adds a public scan, and one whose carries and results are all secret. Returns the original scan's results.

    `secret` names the secret inputs of the body.
    """
    body = b.bodies[loop.body]
    given, outputs, secrets = (
        dict(zip(body.inputs, args, strict=True)),
        list(body.outputs.values()),
        Secrets(body, secret),
    )
    carries, sliced, invariants = loop.split(body.inputs)
    following = dict(zip(carries, outputs, strict=False))

    def scan(state: list[str], rows: list[str], fixed: list[str], stacked: list[str]) -> list[Argument]:
        inputs, wanted = [*state, *rows, *fixed], [*map(following.__getitem__, state), *stacked]
        if not wanted:
            return []
        arguments = [given[name] for name in inputs]
        node = b.scan(_restricted(body, inputs, wanted), arguments, len(state), len(rows), loop.length)
        return [b.add("result", node, index=index) for index in range(len(wanted))]

    def clear(names: Iterable[str]) -> list[str]:
        return [name for name in names if not secrets.has(name)]

    counters, known = clear(carries), list(dict.fromkeys(clear([*carries, *outputs])))
    stacks = dict(zip(known, scan(counters, clear(sliced), clear(invariants), known)[len(counters) :], strict=True))
    given |= {name: stacks[name] for name in counters}
    state, hidden = [name for name in carries if name in secret], list(filter(secrets.has, outputs[loop.carries :]))
    results = scan(state, [*counters, *sliced], invariants, hidden)
    finals = dict(zip(state, results, strict=False))
    stacks |= zip(hidden, results[len(state) :], strict=True)
    last = [finals[name] if secrets.has(each) else last_row(b, stacks[each]) for name, each in following.items()]
    return [*last, *(stacks[name] for name in outputs[loop.carries :])]


def last_row(b: Builder, array: Argument) -> Argument:
    length, *row = b.shape(array)
    return b.view(array, (length - 1) * prod(row), tuple(row), contiguous_strides(tuple(row)))


def _restricted(body: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
    nodes = {name: body.nodes[name] for name in in_order(body.nodes, outputs)}
    named = {f"y{index}": name for index, name in enumerate(outputs)}
    return graph_of(body, nodes, {name: body.inputs[name] for name in inputs}, named, name=body.name)
