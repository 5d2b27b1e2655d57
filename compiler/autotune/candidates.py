"""Generates the candidate FHE graphs of a program for the optimizer to price, the likeliest to win first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf
from operator import itemgetter

from lathe.compiler.autotune.arrays import all_lowerings, second_chances, slot_lowerings
from lathe.compiler.autotune.floors import least_rotations
from lathe.compiler.autotune.lowerings import CLEARING_PATTERNS, Lowering, last_resorts, neighbours
from lathe.compiler.autotune.plans import has_split_layers, plans_for
from lathe.compiler.autotune.recipes import Recipe, codegen_effort, fingerprint, lookup_count, lowering_effort
from lathe.compiler.autotune.refreshing import refreshed, with_pools_refreshed
from lathe.compiler.autotune.rivals import Entrant, Rival, Rivals
from lathe.compiler.autotune.weights import distinct_arguments, network_weight
from lathe.compiler.graph import Graph
from lathe.compiler.network import Network, Ports
from lathe.compiler.options import Options
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.tfhe.clearing.shortcuts import WIDEST_DOUBLED, shortened, with_half_digits, without_last_refreshes
from lathe.compiler.tfhe.codegen import Plan, UnfitError, generate_code
from lathe.compiler.tfhe.codegen.plan import Conversions
from lathe.compiler.tfhe.lowering.ggsw_inputs import sent_as
from lathe.compiler.tfhe.lowering.products import with_products
from lathe.errors import InputError, LatheError
from lathe.optimizer.goal import Goal

EFFORT = 20_000
"""Once there is a solution, no new candidate is built after this much work, counted in wires. It is not a time, so
that the same source gives the same program on every machine."""
PLAN_EFFORT = 6000
"""The like limit on trying further plans for networks that have been priced once."""
NEIGHBOUR_EFFORT, NEIGHBOURHOODS = 5000, 2
"""The like limit on trying other digits and residues for the most promising lowerings, and how many those are."""
REFRESH_WIDTHS = (16, 64, 4)
REFRESH_ROUNDS = 3
FEW_REFRESHES = 1.25
MOST_GAIN = 2.5
"""About the largest factor by which removing lookups from a candidate makes it cheaper."""
UNIFORM_FINALISTS = 3
"""How many finalists are tried with one modulus for each depth."""
RESCUES = 2
"""How many networks are refreshed when no candidate has parameters."""
VARIATION_EFFORT = 40_000
"""The most wires that all the variations on the best candidate may have together. Its rivals have the same limit."""


class Candidates:
    """Iterates over the candidate FHE graphs of one program. The caller prices each, and calls `keep` on the best so
    far.

    `pattern` forces every lookup that it can express to use it. Unless it does, or the parameters are `given`, the key
    switches may move.
    """

    def __init__(self, graph: Graph, pattern: str | None, options: Options, goal: Goal, given: bool = False) -> None:
        self._goal = goal
        self.graph, self.pattern, self.options, self._given = graph, pattern, options, given
        self._is_bound = given or bool(options.pins and options.pins.old_ports)
        """Whether the parameters or the ports were chosen for another program."""
        self._multiplies = pattern is None and options.batch == 1
        self._shortcuts = (without_last_refreshes, with_half_digits) if pattern in CLEARING_PATTERNS else ()
        self._lowerings = all_lowerings(graph, pattern, options)
        self.best: Recipe | None = None
        self.left_out: dict[str, None] = {}
        """The kinds of candidate that a limit on effort left unbuilt."""
        self._most_rotations, self._spent = inf, 0
        self._latest: Recipe | None = None
        self._rivals = Rivals(pattern is None and not given and not options.public_key, goal)
        self._lowering: Lowering | None = None
        self._best_lowering: Lowering | None = None
        self._seen = set[object]()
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
        other = type(self)(self.graph, "slots", self.options, self._goal, self._given)
        other._lowerings = slot_lowerings(self.graph, self.options, shares)
        return other

    def keep(self, most_rotations: float) -> None:
        """Notes that the latest graph is the best so far, and that one with more blind rotations must lose."""
        self.best, self._most_rotations = self._latest, most_rotations
        self._best_lowering = self._lowering or self._best_lowering

    def __iter__(self) -> Iterator[FheGraph]:
        yield from self._lowered_and_varied()
        for options in last_resorts(self.options) if self._is_bound else ():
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
        yield from self._shortened()
        if self._rivals.small_inputs:
            yield from self._with_small_inputs()
        if self.best and (pooled := with_pools_refreshed(self.best.network)):
            self._rivals.refreshed = Recipe(pooled, self.best.plan)
            yield from self._variation(*self._rivals.refreshed)
        for recipe in [self.best] if self.best else self._firsts:
            yield from self._refreshed(recipe)
        if self._multiplies and not self.options.pins:
            yield from self._with_products()

    def _finalists(self, gain: float = 1) -> list[Recipe]:
        """Lists the best candidate, and then the rivals with other networks that a variation may make the best if it
        divides their weight by `gain`.
        """
        rivals = self._rivals.lighter_than(gain * self._most_rotations)
        found: dict[int, Recipe] = {}
        for each in (self.best, *(each.recipe for each in rivals)) if self.best else ():
            found.setdefault(id(each.network), each)
        return list(found.values())

    def _lightest(self) -> list[Rival]:
        return self._rivals.lighter_than(self._most_rotations)

    def _neighbours(self) -> list[Lowering]:
        """Lists the most promising lowerings in digits or residues again, each with one choice changed."""
        promising = (self._best_lowering, *(each.lowering for each in self._lightest()))
        split = {each.representation: each for each in promising if each and each.representation}
        tried = {each.representation for each in self._lowerings}
        found = (other for each in list(split.values())[:NEIGHBOURHOODS] for other in neighbours(each, self.options))
        return list({each.representation: each for each in found if each.representation not in tried}.values())

    def _shortened(self) -> Iterator[FheGraph]:
        """Yields the finalists again with fewer lookups to clear their sums, and with fewer passes over the key."""
        for shortcut in self._shortcuts:
            for network, plan in self._finalists(MOST_GAIN):
                if _allows_shortcuts(plan) and (shorter := shortened(network, shortcut)):
                    yield from self._variation(shorter, plan)
        for network, plan in self._finalists()[:UNIFORM_FINALISTS]:
            if has_split_layers(network, plan):
                yield from self._variation(network, replace(plan, uniform=True))

    def _with_small_inputs(self) -> Iterator[FheGraph]:
        """Yields candidates again with their inputs under the LWE key, so that the lookups that read them need no key
        switch (Bergerat §5.4). That can halve the cost of a single layer of lookups, and saves little on more.
        """
        if not (best := self.best):
            return
        if best.plan.rotation in ("ks-pbs", "pbs-ks") and lookup_count(best.network):
            yield from self._variation(best.network, replace(best.plan, rotation="ks-pbs", small_inputs=True))
        for network, plan in (each.recipe for each in self._lightest() if each.has_one_layer):
            if not (network is best.network and plan == best.plan):
                yield from self._variation(network, replace(plan, small_inputs=True))

    def _with_products(self) -> Iterator[FheGraph]:
        """Yields the finalists again with tensor products for the quadratic lookups on their inputs."""
        for network, plan in self._finalists(MOST_GAIN):
            # A tree packs its tables with a key that no parameter set has beside that of a tensor product.
            if plan.blocks != "tree" and (multiplying := with_products(network)):
                yield from self._variation(multiplying, replace(plan, rotation="ks-pbs", small_inputs=False))

    def rivals(self) -> list[Entrant]:
        """Lists the candidates that may beat the best one if the program has several parameter sets."""
        if not self.best or self.best.plan.slots:
            return []
        found = self._rivals.entrants(self.best, self._most_rotations)
        if (
            sum(map(codegen_effort, {id(each.recipe.network): each.recipe.network for each in found}.values()))
            > VARIATION_EFFORT
        ):
            self.left_out["other candidates with several parameter sets"] = None
            return []
        return found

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
                    and not self._rivals.refreshed
                    and lookup_count(network) < FEW_REFRESHES * lookup_count(recipe.network)
                ):
                    self._rivals.refreshed = Recipe(network, recipe.plan)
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
            if self._most_rotations == inf or least_rotations(built, recipe.plan, self._goal) <= self._most_rotations:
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
                    waiting.append((network_weight(network, plan), lowering, Recipe(network, plan)))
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

    def _plans(self, network: Network, lowering: Lowering) -> Iterator[Plan]:
        return plans_for(network, lowering, self.pattern, self._goal.cost_model == "key-size")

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
            for each in self._rewritings(network, lowering) if self._is_bound else [network]:
                print_ = fingerprint(each), lowering.rank == "fallback", lowering.shares
                if print_ not in self._seen and self._may_win(each):
                    self._seen.add(print_)
                    yield lowering, each

    def _rewritings(self, network: Network, lowering: Lowering) -> list[Network]:
        """Lists a network and its versions with fewer lookups. What was chosen for such a version may fit no other."""
        found = [network]
        for shortcut in self._shortcuts:
            shorter = filter(None, [shortened(each, shortcut) for each in found])
            found += (each for each in shorter if all(map(_allows_shortcuts, self._plans(each, lowering))))
        if self._multiplies:
            found += filter(None, [with_products(each) for each in found])
        return found

    def _may_win(self, network: Network) -> bool:
        """Whether a network needs few enough blind rotations to beat the best so far. Each distinct argument of a
        lookup takes one, unless it is sent as bits.
        """
        rotations = (
            0
            if network.sent or self.pattern == "slots"
            else sum(lanes for lanes, _ in distinct_arguments(network).values())
        )
        return rotations * self.options.batch <= self._most_rotations


def _allows_shortcuts(plan: Plan) -> bool:
    """Whether a plan reads a doubled argument by a blind rotation. Bit extraction would not round it."""
    return plan.widest >= 2 * WIDEST_DOUBLED
