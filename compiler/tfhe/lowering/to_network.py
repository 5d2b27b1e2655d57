"""Runs the steps of lowering."""

from collections.abc import Container, Mapping
from functools import lru_cache

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination, hull_of
from lathe.compiler.network import Network, Output, Ports, Strategy
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.nodes import Cut
from lathe.compiler.scalar.scalarize import scalarize
from lathe.compiler.tfhe.clearing import cleared_nodes
from lathe.compiler.tfhe.lowering.legalize import Legalizer
from lathe.compiler.tfhe.lowering.lut_cover import LutCover
from lathe.compiler.tfhe.lowering.outputs import all_digits
from lathe.errors import InputError


@rare_collections()
def lower(graph: Graph, strategy: Strategy, packs: bool = True, ports: Ports | None = None) -> Network:
    """Lowers a graph to linear combinations and lookups, with each value in one ciphertext where it fits.

    If `packs` is false, a secret table is read by comparisons and products wherever it can be.
    """
    if strategy.capacity < 1 or min(strategy.widest, strategy.index_radix, strategy.result_radix) < 2:
        raise InputError(f"a strategy needs a capacity of 1 or more, and other sizes of 2 or more: {strategy}")
    shared, values = scalarized(graph, packs=packs)
    inputs = {name: Layout(offset=each.low, radices=(each.span,)) for name, each in graph.inputs.items() if each.secret}
    outputs = {}
    for name, elements in values.items():
        (low, high), result = hull_of(elements), graph.outputs[name]
        layout, digits = (
            Layout(offset=low, radices=(high - low + 1,)),
            tuple((each.shifted(-low),) for each in elements),
        )
        outputs[name] = Output(graph.shapes[result], low, high, layout, digits, graph.source(result))
    return to_network(graph, shared.fork(), strategy, inputs, outputs, ports.whole if ports else ())


def scalarized(
    graph: Graph, keep_names: bool = False, packs: bool = True
) -> tuple[Expressions, dict[str, list[LinearCombination]]]:
    """Returns a graph's expressions, and the elements of each output.

    The result is cached, since a graph is lowered under many strategies. Fork the expressions before adding to them.
    """
    return _scalarized(graph, tuple(graph.outputs), keep_names, packs)


def to_network(
    graph: Graph,
    expressions: Expressions,
    strategy: Strategy,
    inputs: Mapping[str, Layout],
    outputs: Mapping[str, Output],
    whole: Container[str],
) -> Network:
    """Covers and legalizes outputs whose digits are combinations of scalar nodes.

    Each secret `Element` is one digit of its input's layout. Those of the inputs in `whole` are not split any further.
    """
    roots = [digit for output in outputs.values() for digit in all_digits(output)]
    entries = expressions.nodes.entries(roots)
    roots = [*(leaf for each in entries.values() for _, leaf in each.index), *roots]
    radix = strategy.clearing_radix
    cleared = cleared_nodes(expressions.nodes, roots, radix, whole, strategy.in_slots) if radix else {}
    cover = LutCover(expressions, strategy, roots, cleared)
    if (failure := cover.first_failure()) is not None:
        raise graph.error(*failure)
    tables = {method.table for method in cover.methods.values() if isinstance(method, Cut)}
    if (size := sum(table.size for table in tables)) > strategy.most_entries:
        raise InputError(f"{graph.name}: its tables would have {size:,} entries in all")
    return Legalizer(expressions, strategy, cover.methods, outputs, entries).network(graph, inputs, whole)


@lru_cache(maxsize=2)
def _scalarized(
    graph: Graph, order: tuple[str, ...], keep_names: bool, packs: bool
) -> tuple[Expressions, dict[str, list[LinearCombination]]]:
    """Scalarizes a graph. `order` is part of the key, since graphs with their outputs in another order are equal."""
    scalarizer = scalarize(graph, keep_names, packs)
    outputs = {output: scalarizer.elements(graph.outputs[output]) for output in order}
    return scalarizer.expressions, outputs
