"""Generates the candidate FHE graphs of a program for the optimizer to price, the likeliest to win first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, prod
from operator import itemgetter

from lathe.compiler.autotune.arrays import all_lowerings, second_chances, slot_lowerings
from lathe.compiler.autotune.lowerings import WIDEST_ROTATION, Lowering, last_resorts, neighbours
from lathe.compiler.autotune.recipes import Recipe, codegen_effort, fingerprint, lookup_count, lowering_effort
from lathe.compiler.autotune.refreshing import refreshed, with_pools_refreshed
from lathe.compiler.autotune.rivals import Rivals
from lathe.compiler.autotune.weights import rotation_weight, selection_weight
from lathe.compiler.graph import Graph
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Lookup, Network, Ports
from lathe.compiler.options import Options
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.tfhe.bits import SELECTORS
from lathe.compiler.tfhe.codegen import Plan, UnfitError, generate_code
from lathe.compiler.tfhe.codegen.plan import PLANS, Conversions
from lathe.compiler.tfhe.lowering.ggsw_inputs import sent_as
from lathe.errors import InputError, LatheError

EFFORT = 20_000
"""Once there is a solution, no new candidate is built after this much work, counted in wires. It is not a time, so
that the same source gives the same program on every machine."""
PLAN_EFFORT = 6000
"""The like limit on trying further plans for networks that have been priced once."""
NEIGHBOUR_EFFORT, NEIGHBOURHOODS = 5000, 2
"""The like limit on trying other digits and residues for the most promising lowerings, and how many those are."""
LARGEST_TREE = 2**22
LARGEST_UNFORCED_TREE = 2**10
WIDEST_HALVED = 8
"""The most values of a lookup for which a full-domain bootstrap is tried. It needs half of the boxes, which saves no
time, but may make the keys smaller.
"""
REFRESH_WIDTHS = (16, 64, 4)
REFRESH_ROUNDS = 3
FEW_REFRESHES = 1.25
RESCUES = 2
"""How many networks are refreshed when no candidate has parameters."""
VARIATION_EFFORT = 40_000
"""The most wires that all the variations on the best candidate may have together. Its rivals have the same limit."""
_WIDEST_SHARED = (
    *(("multi-value", 32), ("many-lut", 16), ("multi-value", 512), ("many-lut", 64)),
    ("multi-value-extract", 32),
)


class Candidates:
    """Iterates over the candidate FHE graphs of one program. The caller prices each, and calls `keep` on the best so
    far.

    `pattern` forces every lookup that it can express to use it. Unless it does, or the parameters are `given`, the key
    switches may move. `for_keys` says that the cost is the size of the keys.
    """

    def __init__(
        self, graph: Graph, pattern: str | None, options: Options, given: bool = False, for_keys: bool = False
    ) -> None:
        self._for_keys = for_keys
        self.graph, self.pattern, self.options, self._given = graph, pattern, options, given
        self._lowerings = all_lowerings(graph, pattern, options)
        self.best: Recipe | None = None
        self.left_out: dict[str, None] = {}
        """The kinds of candidate that a limit on effort left unbuilt."""
        self._most_rotations, self._spent = inf, 0
        self._latest: Recipe | None = None
        self._moves_switches = pattern is None and not given and not options.public_key
        self._rivals = Rivals(self._moves_switches)
        self._lowering: Lowering | None = None
        self._best_lowering: Lowering | None = None
        self._seen = set[object]()
        self._split: Recipe | None = None
        self._firsts: list[Recipe] = []
        self._varied = 0
        self._shared = set[object]()
        self.done, self.total = 0, len(self._lowerings)
        self.refusal: LatheError | None = None
        """The error from the first candidate that could not be built."""

    @property
    def solved(self) -> bool:
        return self.best is not None

    @property
    def _is_linear(self) -> bool:
        """Whether the best candidate needs no bootstrap and splits no input, so that no other can be cheaper."""
        layouts = self.best.network.layouts.values() if self.best else ()
        return self._most_rotations < 1 and all(len(each.radices) == 1 for each in layouts)

    def in_slots(self, shares: Sequence[int]) -> "Candidates":
        """Returns the candidates of the same program in which like lookups share rings of slots. Each of `shares` is
        tried as the fewest lookups that get a ring.
        """
        other = type(self)(self.graph, "slots", self.options, self._given, self._for_keys)
        other._lowerings = slot_lowerings(self.graph, self.options, shares)
        return other

    def keep(self, most_rotations: float) -> None:
        """Notes that the latest graph is the best so far, and that one with more blind rotations must lose."""
        self.best, self._most_rotations = self._latest, most_rotations
        self._best_lowering = self._lowering or self._best_lowering

    def __iter__(self) -> Iterator[FheGraph]:
        yield from self._lowered_and_varied()
        for options in last_resorts(self.options) if self._given else ():
            if not self.solved:
                self._lowerings, self._firsts, self._varied = all_lowerings(self.graph, self.pattern, options), [], 0
                yield from self._lowered_and_varied()

    def _lowered_and_varied(self) -> Iterator[FheGraph]:
        self._seen, self._spent = set(), 0
        yield from self._lowered()
        if self.left_out and self.solved and (cheap := second_chances(self.graph, self.pattern, self.options)):
            self._lowerings, self.left_out, self._seen, self._spent = cheap, {}, set(), 0
            yield from self._lowered()
        if self.pattern == "slots":
            return
        if self.solved and not self.options.pins and (near := self._neighbours()):
            self._lowerings, self._spent = near, EFFORT - NEIGHBOUR_EFFORT
            yield from self._lowered()
        self._lowering = None
        if self._moves_switches:
            yield from self._with_small_inputs()
        if self.best and (pooled := with_pools_refreshed(self.best.network)):
            self._split = Recipe(pooled, self.best.plan)
            yield from self._variation(*self._split)
        for recipe in [self.best] if self.best else self._firsts:
            yield from self._refreshed(recipe)

    def _neighbours(self) -> list[Lowering]:
        """Lists the most promising lowerings in digits or residues again, each with one choice changed."""
        promising = (self._best_lowering, *(each.lowering for each in self._rivals.lighter_than(self._most_rotations)))
        split = {each.representation: each for each in promising if each and each.representation}
        tried = {each.representation for each in self._lowerings}
        found = (other for each in list(split.values())[:NEIGHBOURHOODS] for other in neighbours(each, self.options))
        return list({each.representation: each for each in found if each.representation not in tried}.values())

    def _with_small_inputs(self) -> Iterator[FheGraph]:
        """Yields candidates again with their inputs under the LWE key, so that the lookups that read them need no key
        switch (Bergerat §5.4). That can halve the cost of a single layer of lookups, and saves little on more.
        """
        if not (best := self.best):
            return
        if best.plan.rotation in ("ks-pbs", "pbs-ks") and lookup_count(best.network):
            yield from self._variation(best.network, replace(best.plan, rotation="ks-pbs", small_inputs=True))
        for rival in self._rivals.lighter_than(self._most_rotations):
            if rival.has_one_layer and not _is_same(rival.recipe, best):
                yield from self._variation(rival.recipe.network, replace(rival.recipe.plan, small_inputs=True))

    def rivals(self) -> list[tuple[float, Recipe]]:
        """Returns the candidates that may beat the best one if the program has several parameter sets. Each comes with
        its weight, or with 0 if it must be tried whatever it weighs.

        They have the lightest bootstraps, or a few quiet refreshes after many noisy lookups.
        """
        best = self.best
        if not best or best.plan.slots:
            return []
        found = [(each.weight, each.recipe) for each in self._rivals.lighter_than(self._most_rotations)]
        if found and (pooled := with_pools_refreshed(found[0][1].network)):
            found[0] = found[0][0], Recipe(pooled, found[0][1].plan)
        found += [(0, self._split)] if self._split else []
        found = [(0, best), *((weight, recipe) for weight, recipe in found if not _is_same(recipe, best))]
        if sum(codegen_effort(recipe.network) for _, recipe in found[1:]) > VARIATION_EFFORT:
            self.left_out["other candidates with several parameter sets"] = None
            return []
        keys = dict.fromkeys((best.plan.small_inputs, self._moves_switches))
        return [
            (weight, Recipe(network, replace(plan, small_inputs=small)))
            for weight, (network, plan) in found
            for small in keys
            if not (network is best.network and plan == best.plan and (small == plan.small_inputs or plan.rotation != "ks-pbs"))
        ]

    def _refreshed(self, recipe: Recipe) -> Iterator[FheGraph]:
        """Yields variations that bootstrap parts of the noisiest sums, in rounds. Once there is a solution, a round
        follows only one that won, and may at most double the lookups.
        """
        for widest in REFRESH_WIDTHS:
            network: Network | None = recipe.network
            for _ in range(REFRESH_ROUNDS):
                if not (network and self._affords(network) and (network := refreshed(network, widest))):
                    break
                if self.solved and lookup_count(network) > 2 * lookup_count(recipe.network):
                    break
                if (
                    self.solved
                    and not self._split
                    and lookup_count(network) < FEW_REFRESHES * lookup_count(recipe.network)
                ):
                    self._split = Recipe(network, recipe.plan)
                yield from self._variation(network, recipe.plan)
                if self.best and self.best.network is not network:
                    break

    def _affords(self, network: Network) -> bool:
        affords = self._varied + codegen_effort(network) <= (1 if self.solved else 20) * VARIATION_EFFORT
        if not affords:
            self.left_out["extra bootstraps to reduce noise, and other places for key switches"] = None
        return affords

    def _variation(self, network: Network, plan: Plan) -> Iterator[FheGraph]:
        if self._affords(network):
            self._varied += codegen_effort(network)
            yield from self._built(Recipe(network, plan))

    def _built(self, recipe: Recipe) -> Iterator[FheGraph]:
        plan = replace(recipe.plan, public_key=self.options.public_key, cases=self.options.batch)
        recipe = Recipe(recipe.network, replace(plan, conversions=self.options.conversions or Conversions()))
        try:
            built, self._latest = generate_code(*recipe), recipe
        except UnfitError as error:
            self.refusal = self.refusal or error
        else:
            if recipe.plan.slots and self._is_repeated(built, recipe.plan.slots):
                return
            refreshable = not self.solved and not built.parts[0].multiplies
            if refreshable and all(recipe.network is not first.network for first in self._firsts):
                self._firsts = [*self._firsts, recipe][:RESCUES]
            self._rivals.note(recipe, built, self._lowering)
            yield built

    def _is_repeated(self, built: FheGraph, shares: int) -> bool:
        """Says whether a higher bar for sharing a ring has given an earlier graph again, or one with no ring."""
        rings = tuple((at, op.digits, op.tables.tobytes()) for at, op in built.slots.items())
        known = (print_ := (tuple(built.batches), rings)) in self._shared
        self._shared.add(print_)
        return shares > 1 and (known or not rings)

    def _lowered(self) -> Iterator[FheGraph]:
        """Prices each network under its likeliest plan, and then the lightest networks under their other plans."""
        waiting, spent = list[tuple[float, Lowering, Recipe]](), 0
        for lowering, network in self._networks():
            self._lowering = lowering
            for number, plan in enumerate(self._plans(network, lowering)):
                if number and self.solved and lowering.rank != "first":
                    waiting.append((_network_weight(network, plan), lowering, Recipe(network, plan)))
                elif number and self.solved and self._spent > EFFORT:
                    self.left_out[f"other patterns on {lowering.kind}"] = None
                else:
                    self._spent += lowering_effort(network) // 2
                    yield from self._built(Recipe(network, plan))
        for _, lowering, recipe in sorted(waiting, key=itemgetter(0)):
            if not self._may_win(recipe.network):
                continue
            if spent > PLAN_EFFORT:
                self.left_out[f"other patterns on {lowering.kind}"] = None
                continue
            self._lowering = lowering
            spent += lowering_effort(recipe.network) // 2
            yield from self._built(recipe)

    def _networks(self) -> Iterator[tuple[Lowering, Network]]:
        """Yields each distinct network that may win, while there is effort left."""
        ports = self.options.conversions and Ports(whole=self.options.conversions.inputs)
        for done, lowering in enumerate(self._lowerings):
            self.done, self.total = done, len(self._lowerings)
            useless = {"fallback": self.solved, "unlikely": self._is_linear, "last": not self.solved}
            if useless.get(lowering.rank):
                continue
            if self._spent > (EFFORT if self.solved else 10 * EFFORT) and lowering.rank not in ("first", "last"):
                self.left_out |= {} if lowering.rank == "unlikely" else {lowering.kind: None}
                continue
            try:
                network = sent_as(lowering.network(self.graph, ports), self.options.send or {})
            except InputError as error:
                self.refusal = self.refusal or error
                continue
            self._spent += lowering_effort(network)
            # As a fallback, the same network may have plans that it did not have before.
            print_ = fingerprint(network), lowering.rank == "fallback", lowering.shares
            if print_ not in self._seen and self._may_win(network):
                self._seen.add(print_)
                yield lowering, network

    def _may_win(self, network: Network) -> bool:
        """Whether a network needs few enough blind rotations to beat the best so far. Each distinct argument of a
        lookup takes one, unless it is sent as bits.
        """
        rotations = (
            0 if network.sent or self.pattern == "slots" else sum(lanes for lanes, _ in _arguments(network).values())
        )
        return rotations * self.options.batch <= self._most_rotations

    def _plans(self, network: Network, lowering: Lowering) -> Iterator[Plan]:
        lookups = [wire for wire in network.wires if isinstance(wire, Lookup)]
        sizes = [(len(each.arguments), prod(argument.span for argument in each.arguments)) for each in lookups]
        widest_single = max((values for blocks, values in sizes if blocks == 1), default=0)
        widest_blocks = max((values for blocks, values in sizes if blocks > 1), default=0)
        if lowering.mapped:
            yield Plan(widest=0) if lowering.mapped == SELECTORS else Plan(sharing="multi-value")
        elif self.pattern is None:
            repeats = Counter(each.arguments[0] for each in lookups if len(each.arguments) == 1)
            shared = [argument.span for argument, count in repeats.items() if count > 1]
            yield from _unforced_plans(lowering, widest_single, widest_blocks, min(shared, default=None))
            if self._for_keys and 0 < widest_single <= WIDEST_HALVED and not widest_blocks:
                yield PLANS["fdfb-pubmux"]
        elif self.pattern == "slots":
            yield Plan(slots=lowering.shares)
        elif (plan := PLANS[self.pattern]).sharing:
            yield from (replace(plan, widest_shared=most) for most in (2**12, 2**6))
        elif self.pattern == "tensor" and widest_blocks:
            yield Plan()
        elif plan.blocks != "tree" or (
            widest_blocks <= LARGEST_TREE and (widest_blocks or lowering.rank == "fallback")
        ):
            yield plan


def _is_same(a: Recipe, b: Recipe) -> bool:
    """Whether two recipes differ at most in the key of their inputs."""
    return a.network is b.network and replace(a.plan, small_inputs=b.plan.small_inputs) == b.plan


def _unforced_plans(lowering: Lowering, widest_single: int, widest_blocks: int, shared: int | None) -> Iterator[Plan]:
    """Yields the plans to try when no pattern is forced. `shared` is the span of the narrowest argument that several
    tables read.
    """
    plans, strategy = [Plan()], lowering.strategy
    if widest_single > strategy.widest:
        plans.append(Plan(widest=strategy.widest))
    if widest_single and lowering.rank == "unlikely" and strategy.capacity == 2:
        plans.append(PLANS["wop"])
    if strategy.index_radix > 2 and 0 < widest_blocks <= LARGEST_UNFORCED_TREE:
        plans.append(Plan(blocks="tree", packing="trace"))
        if widest_blocks > strategy.index_radix**2:  # Two blocks leave too few tables to pay for a GGSW ciphertext.
            plans.append(Plan(blocks="tree", packing="rgsw"))
    yield from plans
    if shared is not None:
        yield from (
            replace(PLANS[name], blocks="wop", widest_shared=most) for name, most in _WIDEST_SHARED if shared <= most
        )
    if widest_single and not widest_blocks and lowering.rank == "first" and not strategy.tensor:
        yield from (Plan("pbs-ks", blocks=None), Plan("ks-free", blocks=None))


def _arguments(network: Network) -> dict[LinearCombination, tuple[int, int]]:
    """Returns the lanes of each distinct argument of a lookup, and the number of lookups that read it."""
    regions = network.wire_regions()
    readers = Counter(each for wire in network.wires if isinstance(wire, Lookup) for each in wire.arguments)
    return {each: (network.regions[regions[each.terms[0][0]]].lanes, count) for each, count in readers.items()}


def _network_weight(network: Network, plan: Plan) -> float:
    """Estimates `graph_weight` without generating any code."""
    total = 0.0
    for argument, (lanes, tables) in _arguments(network).items():
        by_bits, shared = argument.span > plan.widest, plan.sharing and argument.span <= plan.widest_shared
        rotation = rotation_weight(min(argument.span, WIDEST_ROTATION)) * (min(tables, 1.5) if shared else tables)
        total += lanes * (selection_weight(argument.span) if by_bits else rotation)
    return total
