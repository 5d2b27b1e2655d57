"""Runs the steps of lowering."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from lathe.compiler.graph import Graph
from lathe.compiler.lowering.affine import Affine
from lathe.compiler.lowering.covering import Covering
from lathe.compiler.lowering.emission import Emission
from lathe.compiler.lowering.expressions import Expressions
from lathe.compiler.lowering.unrolling import Unrolling, check_steps
from lathe.compiler.network import Network, Strategy
from lathe.optimizer.errors import InputError


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Lowering makes millions of small objects that stay alive, and scanning them again and again frees nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def lower(graph: Graph, strategy: Strategy) -> Network:
    """The graph as affine forms and lookups. Lowering one graph under several strategies in a row unrolls it once."""
    if strategy.capacity < 1 or min(strategy.widest, strategy.index_radix, strategy.result_radix) < 2:
        raise InputError(f"a strategy needs a capacity of 1 or more, and other sizes of 2 or more: {strategy}")
    shared, outputs = _unroll(graph, tuple(graph.outputs))
    expressions = shared.fork()
    covering = Covering(expressions, strategy, [element for elements in outputs.values() for element in elements])
    if (failure := covering.first_failure()) is not None:
        raise graph.error(*failure)
    return Emission(graph, expressions, strategy, covering.methods, outputs).network()


@lru_cache(maxsize=1)
def _unroll(graph: Graph, order: tuple[str, ...]) -> tuple[Expressions, dict[str, list[Affine]]]:
    """`order` is part of the cache's key, since graphs that differ only in the order of their outputs are equal."""
    check_steps(graph.work(graph.order))
    unrolling = Unrolling(graph.inputs, graph.nodes, graph.tables, graph.lines)
    for name in graph.assumptions:
        unrolling.elements(name)
    outputs = {output: unrolling.elements(graph.outputs[output]) for output in order}
    return unrolling.expressions, outputs
