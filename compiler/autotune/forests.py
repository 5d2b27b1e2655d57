"""Lists the ways to lower a graph whose decision trees become CMux diagrams, and whose rest is lowered as any graph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from lathe.compiler.autotune.lowerings import Lowering, as_fallbacks, lowerings
from lathe.compiler.autotune.sizes import size_of
from lathe.compiler.graph import Graph
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.network import Network, Ports
from lathe.compiler.options import Options
from lathe.compiler.program.port import IN_BITS, Sending
from lathe.compiler.tfhe.diagrams import Cut, Forest, cut_at_trees, forest_in, with_diagrams
from lathe.compiler.tfhe.lowering.ggsw_inputs import sent_as
from lathe.errors import InputError

LARGEST_REST = 2**17
"""The most wires that the rest of the graph may have, since it is expanded into scalars."""
MANY_SPLITS, FEW_FEATURES = 48, 3
"""Trees count as large with this many inner splits, on more than this many features. They then fit neither a few
lookups nor one table.
"""
MOST_TESTED = 2**10
"""Up to this many splits, it is also tried to make each comparison by a lookup, and a selector of its result."""
RIVALS = 4
"""How many lowerings of the rest are tried beside the first ones, if the trees are so small that lookups may win."""


@dataclass(frozen=True, kw_only=True)
class ByDiagrams(Lowering):
    cut: Cut

    @property
    def kind(self) -> str:
        return f"diagrams and {super().kind}"

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        cut = self.cut
        linear = frozenset({*cut.direct, *cut.rest.outputs} - set(cut.source.outputs))
        return with_diagrams(cut, sent_as(super().network(cut.rest, Ports(linear=linear)), cut.send))


class Offered(NamedTuple):
    lowerings: list[Lowering]
    alone: bool = False
    """Whether the trees are so large that lookups would take long to try, and could not win."""


def has_large_trees(graph: Graph) -> bool:
    """Whether a graph's trees are too large for lookups.

    Each split above another takes at least one, for its product.
    """
    if not (forest := forest_in(graph)):
        return False
    return len(forest.features) > FEW_FEATURES and _inner_splits(forest) >= max(MANY_SPLITS, len(forest.features))


def diagram_lowerings(graph: Graph, pattern: str | None, options: Options) -> Offered:
    """Lists the lowerings that turn a graph's trees into CMux diagrams. A model's inputs are sent as packed GGSW bits
    where they can be, unless the user has chosen their form.
    """
    if pattern not in (None, "wop") or options.reusable or not (forest := forest_in(graph)):
        return Offered([])
    given, found = options.send or {}, list[Lowering]()
    if chosen := _chosen_forms(graph, forest, options):
        found += _lowerings(graph, forest, chosen, pattern, options)
    sent = bool(found) or all(given.get(name) in IN_BITS for name, _ in forest.features)
    if not (forest.nested or sent):
        return Offered([])
    usual = list(_lowerings(graph, forest, given, pattern, options))
    found += as_fallbacks(usual) if found else usual
    if not sent and len(forest.trees.tests) <= MOST_TESTED and (tested := forest_in(graph, compares=False)):
        found += _few(list(_lowerings(graph, tested, given, pattern, options)))
    if found and (has_large_trees(graph) or (sent and len(forest.trees.tests) > 2 * MANY_SPLITS)):
        return Offered(found, alone=True)
    return Offered(_few(found))


def _chosen_forms(graph: Graph, forest: Forest, options: Options) -> dict[str, Sending]:
    names = {name for name, _ in forest.features}
    free = graph.model is not None and not (options.send or options.public_key)
    return dict.fromkeys(sorted(names), "packed-ggsw") if free and names <= set(graph.inputs) else {}


def _lowerings(
    graph: Graph, forest: Forest, send: Mapping[str, Sending], pattern: str | None, options: Options
) -> Iterator[Lowering]:
    try:
        cut = cut_at_trees(graph, forest, send)
        if size_of(cut.rest).expanded > LARGEST_REST:
            return
        cut = replace(cut, rest=with_scans_unrolled(cut.rest))
        found = lowerings(cut.rest, pattern, replace(options, send={name: send[name] for name in cut.read & set(send)}))
    except InputError:  # The rest may need a range that only the trees' splits prove.
        return
    yield from (ByDiagrams(**vars(each), cut=cut) for each in found)


def _few(found: list[Lowering]) -> list[Lowering]:
    by_rank = {rank: [each for each in found if each.rank == rank] for rank in ("first", "other", "fallback")}
    return by_rank["first"] + by_rank["other"][:RIVALS] + by_rank["fallback"][:1]


def _inner_splits(forest: Forest) -> int:
    trees = forest.trees
    return len({shape for shape, depth in zip(trees.shapes, trees.depths, strict=True) if depth > 1})
