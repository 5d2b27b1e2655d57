"""The graphs that are worth pricing for a program, the likeliest to win first."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import prod

from lathe.compiler.assembly import Plan, UnfitError, assemble
from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.graph import Graph
from lathe.compiler.network import Lookup, Network
from lathe.compiler.options import Options
from lathe.compiler.selection.lowerings import Lowering, lowerings
from lathe.optimizer.errors import InputError, LatheError

EFFORT = 12_000
"""Once there is a solution, no new candidate is built after this much work, counted in wires. It is not a time, so
that the same source gives the same program on every machine."""
ENTRIES_PER_WIRE = 512
LARGEST_TREE = 2**22
LARGEST_UNFORCED_TREE = 2**10


class Candidates:
    """`pattern` forces every lookup that it can express to use it."""

    def __init__(self, graph: Graph, pattern: str | None, options: Options) -> None:
        self._graph, self._pattern = graph, pattern
        self._lowerings = lowerings(graph, pattern, options)
        self.solved = False
        """Set by whoever prices the graphs."""
        self.done, self.total = 0, len(self._lowerings)
        self.refusal: LatheError | None = None
        """Why the first candidate that could not be built could not."""

    def __iter__(self) -> Iterator[FheGraph]:
        seen, spent = set(), 0
        for done, lowering in enumerate(self._lowerings):
            self.done = done
            if spent > (EFFORT if self.solved else 20 * EFFORT) and lowering.rank != "first":
                return
            if self.solved and lowering.rank == "fallback":
                continue
            try:
                network = lowering.network(self._graph)
            except InputError as error:
                self.refusal = self.refusal or error
                continue
            size = len(network.wires) + sum(table.size for table in network.tables) // ENTRIES_PER_WIRE
            spent += size
            if (print_ := _fingerprint(network)) in seen:
                continue
            seen.add(print_)
            for number, plan in enumerate(self._plans(network, lowering)):
                if number and self.solved and spent > EFFORT:
                    break
                spent += size // 2
                try:
                    yield assemble(network, plan)
                except UnfitError as error:
                    self.refusal = self.refusal or error

    def _plans(self, network: Network, lowering: Lowering) -> Iterator[Plan]:
        lookups = [wire for wire in network.wires if isinstance(wire, Lookup)]
        sizes = [(len(each.arguments), prod(argument.span for argument in each.arguments)) for each in lookups]
        widest_single = max((values for blocks, values in sizes if blocks == 1), default=0)
        widest_blocks = max((values for blocks, values in sizes if blocks > 1), default=0)
        match self._pattern:
            case "wop":
                yield Plan(widest=0)
            case "tree":
                if widest_blocks <= LARGEST_TREE and (widest_blocks or lowering.rank == "fallback"):
                    yield Plan(blocks="tree")
            case "many-lut" | "multi-value":
                yield from (Plan(sharing=self._pattern, blocks=None, widest_shared=most) for most in (2**12, 2**6))
            case "pbs-ks" | "ks-free" | "lmp":
                yield Plan(self._pattern, blocks=None)
            case "ks-pbs" | "extended":
                yield Plan(blocks=None)
            case _:
                repeats = Counter(each.arguments[0] for each in lookups if len(each.arguments) == 1)
                shared = [argument.span for argument, count in repeats.items() if count > 1]
                yield from _unforced_plans(lowering, widest_single, widest_blocks, min(shared, default=None))


def _unforced_plans(lowering: Lowering, widest_single: int, widest_blocks: int, shared: int | None) -> Iterator[Plan]:
    """`shared` is the narrowest argument that several tables read."""
    plans, strategy = [Plan()], lowering.strategy
    if widest_single > strategy.widest:
        plans.append(Plan(widest=strategy.widest))
    if strategy.index_radix > 2 and 0 < widest_blocks <= LARGEST_UNFORCED_TREE:
        plans.append(Plan(blocks="tree"))
    yield from plans
    if shared is not None:
        for sharing, most in (("multi-value", 32), ("many-lut", 16), ("multi-value", 512), ("many-lut", 64)):
            if shared <= most:
                yield replace(plans[0], sharing=sharing, widest_shared=most)  # type: ignore[arg-type]
    if widest_single and not widest_blocks and lowering.rank == "first":
        yield from (Plan("pbs-ks", blocks=None), Plan("ks-free", blocks=None))


def _fingerprint(network: Network) -> object:
    tables = tuple((table.shape, hash(table.tobytes())) for table in network.tables)
    return tuple(network.layouts.values()), tuple(network.wires), tuple(network.outputs.values()), tables
