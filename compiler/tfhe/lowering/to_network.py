"""Runs the steps of lowering."""

from collections.abc import Container
from functools import lru_cache

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Network, Ports, Strategy
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.scalarize import scalarize
from lathe.compiler.tfhe.lowering.legalize import Legalizer
from lathe.compiler.tfhe.lowering.lut_cover import LutCover
from lathe.optimizer.errors import InputError


@rare_collections()
def lower(graph: Graph, strategy: Strategy, packs: bool = True, ports: Ports | None = None) -> Network:
    """The graph as affine forms and lookups. Lowering one graph under several strategies in a row unrolls it once.

    Unless it `packs`, a secret input is read at a secret index by comparisons and products, wherever it can be.
    """
    if strategy.capacity < 1 or min(strategy.widest, strategy.index_radix, strategy.result_radix) < 2:
        raise InputError(f"a strategy needs a capacity of 1 or more, and other sizes of 2 or more: {strategy}")
    shared, outputs = unrolled(graph, packs=packs)
    return to_network(graph, shared.fork(), strategy, outputs, ports.whole if ports else ())


def unrolled(
    graph: Graph, keep_names: bool = False, packs: bool = True
) -> tuple[Expressions, dict[str, list[LinearCombination]]]:
    """The scalar values of the outputs. The expressions are shared, and must be forked before they grow."""
    return _unroll(graph, tuple(graph.outputs), keep_names, packs)


def to_network(
    graph: Graph,
    expressions: Expressions,
    strategy: Strategy,
    outputs: dict[str, list[LinearCombination]],
    whole: Container[str],
) -> Network:
    """The network that computes those values. The inputs in `whole` are not split into digits."""
    roots = [element for elements in outputs.values() for element in elements]
    entries = expressions.nodes.entries(roots)
    cover = LutCover(expressions, strategy, [*(leaf for each in entries.values() for _, leaf in each.index), *roots])
    if (failure := cover.first_failure()) is not None:
        raise graph.error(*failure)
    return Legalizer(graph, expressions, strategy, cover.methods, outputs, entries, whole).network()


@lru_cache(maxsize=2)
def _unroll(
    graph: Graph, order: tuple[str, ...], keep_names: bool, packs: bool
) -> tuple[Expressions, dict[str, list[LinearCombination]]]:
    """`order` is part of the cache's key, since graphs that differ only in the order of their outputs are equal."""
    scalarizer = scalarize(graph, keep_names, packs)
    outputs = {output: scalarizer.elements(graph.outputs[output]) for output in order}
    return scalarizer.expressions, outputs
