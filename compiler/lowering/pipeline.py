"""Runs the steps of lowering."""

from functools import lru_cache

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.lowering.affine import Affine
from lathe.compiler.lowering.covering import Covering
from lathe.compiler.lowering.emission import Emission
from lathe.compiler.lowering.expressions import Expressions
from lathe.compiler.lowering.unrolling import unroll
from lathe.compiler.network import Network, Strategy
from lathe.optimizer.errors import InputError


@rare_collections()
def lower(graph: Graph, strategy: Strategy) -> Network:
    """The graph as affine forms and lookups. Lowering one graph under several strategies in a row unrolls it once."""
    if strategy.capacity < 1 or min(strategy.widest, strategy.index_radix, strategy.result_radix) < 2:
        raise InputError(f"a strategy needs a capacity of 1 or more, and other sizes of 2 or more: {strategy}")
    shared, outputs = unrolled(graph)
    return emitted(graph, shared.fork(), strategy, outputs)


def unrolled(graph: Graph, keep_names: bool = False) -> tuple[Expressions, dict[str, list[Affine]]]:
    """The scalar values of the outputs. The expressions are shared, and must be forked before they grow."""
    return _unroll(graph, tuple(graph.outputs), keep_names)


def emitted(graph: Graph, expressions: Expressions, strategy: Strategy, outputs: dict[str, list[Affine]]) -> Network:
    covering = Covering(expressions, strategy, [element for elements in outputs.values() for element in elements])
    if (failure := covering.first_failure()) is not None:
        raise graph.error(*failure)
    return Emission(graph, expressions, strategy, covering.methods, outputs).network()


@lru_cache(maxsize=2)
def _unroll(graph: Graph, order: tuple[str, ...], keep_names: bool) -> tuple[Expressions, dict[str, list[Affine]]]:
    """`order` is part of the cache's key, since graphs that differ only in the order of their outputs are equal."""
    unrolling = unroll(graph, keep_names)
    outputs = {output: unrolling.elements(graph.outputs[output]) for output in order}
    return unrolling.expressions, outputs
