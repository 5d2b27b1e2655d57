"""The cheapest BGV parameters for a computation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil, floor, inf, log2, nextafter
from typing import NamedTuple

import numpy as np

from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.bgv.chains import Chains, descend, least_prime_bits
from lathe.optimizer.bgv.costs import Costs, Shape, time_prices
from lathe.optimizer.bgv.floors import least_bits
from lathe.optimizer.bgv.noise import NOISE_STD, depth_for, log2_spreads
from lathe.optimizer.bgv.outline import outline_of
from lathe.optimizer.bgv.parameters import MOST_LEVELS, MOST_PLAINTEXT_PRIMES, BgvParameters
from lathe.optimizer.bgv.primes import FULL_BITS, MOST_PRIMES, distinct_primes, plaintext_primes, primes_from
from lathe.optimizer.bgv.steps import Computation
from lathe.optimizer.goal import Goal
from lathe.optimizer.point import Floats, Indices
from lathe.optimizer.quantities import format_bytes
from lathe.optimizer.search.best_first import Agenda
from lathe.optimizer.search.pareto import Mask
from lathe.optimizer.security import minimum_log2_std
from lathe.optimizer.security.lwe import LARGEST_LOG2_MODULUS
from lathe.spelling import setting

LOG2_SPREADS = (-5, -3, *range(0, 66, 3), 72, 84, 100, 123)
"""The spreads to try for a key switch, which decide its noise. They run from far under the noise of rounding, to that
of digits of two primes with no special prime.
"""
SAFETY = 1.002
"""Tails are taken this much deeper, since an assessment finds the failure probability on a grid."""


class Infeasible(NoSolutionError):
    def __init__(self, message: str, step: int | None = None) -> None:
        super().__init__(message)
        self.step = step
        """The first step whose noise no secure modulus can hold, or None if a size limit is the cause."""


def secure_bits(ring_size: int, security: float) -> int:
    """log2 of the largest modulus, special primes included, or 0 if there is none. King's variants keep to it too."""
    least = float(minimum_log2_std(ring_size, security, LARGEST_LOG2_MODULUS, "ternary"))
    return floor(log2(NOISE_STD) - least) if least < inf else 0


def cost_floor(computation: Computation, goal: Goal) -> float:
    """Returns a lower bound on the cost of any parameters, or inf if there are plainly none."""
    return float(_Search(computation, goal).floors.min(initial=inf))


def cheapest(computation: Computation, goal: Goal, cost_to_beat: float = inf) -> BgvParameters | None:
    """Finds the cheapest parameters. Ties go to the faster, then to the less noisy.

    Returns None if none cost less than `cost_to_beat`. If there are none at all, `obstacle` says why.
    """
    return _Search(computation, goal).best(cost_to_beat)


def obstacle(computation: Computation, goal: Goal) -> Infeasible:
    """Explains why a computation has no parameters."""
    return _Search(computation, goal).obstacle()


class _Leaves(NamedTuple):
    """Finished modulus chains, each with a choice of key switch and its costs. Each array has one entry for each."""

    chain: Floats
    digit_primes: Floats
    special_primes: Floats
    cost: Floats
    seconds: Floats
    key_bytes: Floats
    ciphertext_bytes: Floats


class _Search:
    def __init__(self, computation: Computation, goal: Goal) -> None:
        if computation.variant == "ss" and computation.public_key:
            raise InputError("the ss variant has no public key, since its secret is not small")
        self.computation, self.goal, self.outline = computation, goal, outline_of(computation)
        self.costs, self.limit = Costs(self.outline), secure_bits(computation.ring_size, goal.security)
        self.plaintexts = self._plaintexts()
        self.floors = self._floors(self.plaintexts)

    def best(self, cost_to_beat: float) -> BgvParameters | None:
        """Finds the best parameters that cost at most `cost_to_beat`. It tries the numbers of plaintext primes in
        batches, the lowest bound first.
        """
        agenda, rank = Agenda[BgvParameters](nextafter(cost_to_beat, inf)), (cost_to_beat, -inf)

        def search(batch: Indices) -> None:
            nonlocal rank
            chains = descend(
                self.outline, self._roots(self.plaintexts.take(batch)), partial(self._promising, cost=rank[0])
            )
            if (found := next(self._in_order(chains, rank[0]), None)) and found[:2] < rank:
                rank, agenda.best, agenda.ceiling = found[:2], found[2], nextafter(found[0], inf)

        agenda.add(self.floors, search, 2, 4)
        agenda.run()
        return agenda.best

    def _plaintexts(self) -> Chains:
        """An empty chain for each number of plaintext primes, from the fewest until they can get no smaller."""
        size, span = self.computation.slots, self.computation.span
        smallest, largest = next(primes_from(size, 0)), dict[int, int]()
        fixed, fewest = self.computation.plaintext_primes, max(ceil(log2(span) / self.computation.plaintext_bits), 1)
        for number in [len(fixed)] if fixed else range(fewest, MOST_PLAINTEXT_PRIMES + 1):
            primes = fixed or plaintext_primes(size, span, number)
            admitted = not (plan := self.computation.refresh) or all(map(plan.admits, primes))
            if admitted and max(primes) < min(largest.values(), default=inf):
                largest[number] = max(primes)
            if primes[0] == smallest:
                break
        numbers, t = np.array(list(largest), float), np.array(list(largest.values()), float)
        zeros, none = np.zeros(len(t)), np.zeros((0, len(t)))
        depth = np.asarray(SAFETY * depth_for(self.goal.log2_p_fail, self.outline, numbers))
        bits = least_bits(self.outline, t)
        return Chains(np.arange(len(t)), numbers, t, depth, zeros, zeros + FULL_BITS, bits, none, none, zeros)

    def _roots(self, plaintexts: Chains) -> Chains:
        if not self.outline.switching_keys:
            return plaintexts
        spreads = np.tile(np.array(LOG2_SPREADS, float), len(plaintexts))
        roots = plaintexts.take(np.arange(len(plaintexts)).repeat(len(LOG2_SPREADS)))
        roots = replace(roots, root=np.arange(len(roots)), log2_spread=spreads)
        if self.computation.variant != "ss":
            return roots
        # With no special primes, only small digits make a quiet key switch.
        roots = replace(roots, prime_bits=np.minimum(spreads - log2(MOST_PRIMES) / 2, FULL_BITS))
        return roots.take(roots.prime_bits >= least_prime_bits(self.outline))

    def _floors(self, chains: Chains) -> Floats:
        levels = chains.levels()
        shape = Shape(chains.plaintext_primes, levels, levels[0], 0)
        fits = (chains.least_total() <= self.limit) & (levels[0] <= MOST_PRIMES) & (len(levels) <= MOST_LEVELS)
        if plan := self.computation.refresh:
            fits &= levels[self.outline.refreshed_level] <= plan.low_primes
        fits &= self._allowed(self.costs.key_bytes(shape), self.costs.ciphertext_bytes(shape))
        return np.where(fits, self.costs.of(shape, self.goal, at_least=True), inf)

    def _promising(self, chains: Chains, cost: float) -> Mask:
        floors = self._floors(chains)
        return (floors <= cost) & (floors < inf)

    def _allowed(self, key_bytes: Floats, ciphertext_bytes: Floats) -> Mask:
        keys, ciphertexts = self.goal.max_key_bytes, self.goal.max_ciphertext_bytes
        return (key_bytes <= (inf if keys is None else keys)) & (
            ciphertext_bytes <= (inf if ciphertexts is None else ciphertexts)
        )

    def _leaves(self, chains: Chains) -> _Leaves:
        """Pairs each chain with each size of key-switch digit, and the fewest special primes that keep its spread."""
        rows: list[tuple[Floats, ...]] = [(np.zeros(0),) * len(_Leaves._fields)]
        sizes, levels, totals = chains.prime_sizes(), chains.levels(), chains.least_total()
        for digit in range(
            1, sizes.shape[1] + 1 if self.outline.switching_keys and len(chains) else 2 * bool(len(chains))
        ):
            special, bits = self._special(log2_spreads(sizes, digit) - chains.log2_spread)
            fits = (totals + bits <= self.limit) & (levels[0] + special <= MOST_PRIMES) & (digit <= levels[0])
            chosen = np.flatnonzero(fits & ((special == 0) | (self.computation.variant != "ss")))
            if not chosen.size:
                break
            shape = Shape(chains.plaintext_primes[chosen], levels[:, chosen], digit, special[chosen])
            seconds = self.costs.priced(shape, time_prices(self.goal))
            cost = seconds if self.goal.cost_model == "time" else self.costs.of(shape, self.goal)
            sized = self.costs.key_bytes(shape), self.costs.ciphertext_bytes(shape)
            rows.append((chosen.astype(float), np.full(len(chosen), digit), special[chosen], cost, seconds, *sized))
        return _Leaves(*map(np.concatenate, zip(*rows, strict=True)))

    def _special(self, excess: Floats) -> tuple[Floats, Floats]:
        """How many special primes divide a spread by 2^excess, and their bits."""
        counts = np.ceil(np.maximum(excess, 0) / FULL_BITS) * bool(self.outline.switching_keys)
        return counts, np.maximum(excess * (counts > 0), counts * least_prime_bits(self.outline))

    def _in_order(self, chains: Chains, cost: float) -> Iterator[tuple[float, float, BgvParameters]]:
        leaves = self._leaves(chains)
        places = leaves.chain.astype(int)
        order = np.lexsort((chains.log2_spread[places], chains.shortfall[places], leaves.seconds, leaves.cost))
        for leaf in order[(self._allowed(leaves.key_bytes, leaves.ciphertext_bytes) & (leaves.cost <= cost))[order]]:
            chain, special = chains.take(places[[leaf]]), int(leaves.special_primes[leaf])
            if parameters := self._with_primes(chain, int(leaves.digit_primes[leaf]), special):
                yield leaves.cost[leaf], leaves.seconds[leaf], parameters

    def _with_primes(self, chain: Chains, digit: int, special: int) -> BgvParameters | None:
        """Chooses real primes for a chain. Returns None if they spoil the plan, being a little larger than planned."""
        computation, number = self.computation, int(chain.plaintext_primes[0])
        size, slots = computation.ring_size, computation.slots
        plain = computation.plaintext_primes or plaintext_primes(slots, computation.span, number)
        primes = distinct_primes(size, chain.prime_sizes()[0].tolist(), plain)
        counts, bits = self._special(log2_spreads(np.log2([primes]), digit) - chain.log2_spread)
        if counts[0] != special:
            return None
        parameters = BgvParameters(
            ring_size=size,
            plaintext_primes=plain,
            primes=primes,
            levels=tuple(map(int, chain.levels()[:, 0])),
            special_primes=distinct_primes(size, [float(bits[0]) / max(special, 1)] * special, plain + primes),
            digit_primes=digit if self.outline.switching_keys else 0,
            noise_std=NOISE_STD,
            variant=computation.variant,
            refresh=computation.refresh,
        )
        return parameters if parameters.log2_modulus <= self.limit else None

    def obstacle(self) -> Infeasible:
        """Why there are no parameters."""
        goal, outputs = self.goal, self.computation.outputs
        if not len(self.plaintexts):
            bits = MOST_PLAINTEXT_PRIMES * floor(FULL_BITS)
            return Infeasible(
                f"its results are too wide: {MOST_PLAINTEXT_PRIMES} plaintext primes hold about {bits} bits", outputs[0]
            )
        if goal.max_key_bytes is not None or goal.max_ciphertext_bytes is not None:
            free = replace(goal, max_key_bytes=None, max_ciphertext_bytes=None)
            if oversize := _Search(self.computation, free)._oversize(goal):
                return oversize
        return self._too_deep()

    def _oversize(self, goal: Goal) -> Infeasible | None:
        leaves = self._leaves(descend(self.outline, self._roots(self.plaintexts), partial(self._promising, cost=inf)))
        if not len(leaves.chain):
            return None
        ring, most = f"in a ring of {self.computation.ring_size}", goal.max_ciphertext_bytes
        small = leaves.ciphertext_bytes <= (inf if most is None else most)
        if most is not None and not small.any():
            least, limit = format_bytes(leaves.ciphertext_bytes.min(), up=True), format_bytes(most)
            return Infeasible(
                f"the smallest ciphertext {ring} takes {least}, over {setting('max_ciphertext_size', limit)}"
            )
        if goal.max_key_bytes is None or leaves.key_bytes[small].min() <= goal.max_key_bytes:
            return None
        least, limit = format_bytes(leaves.key_bytes[small].min(), up=True), format_bytes(goal.max_key_bytes)
        return Infeasible(f"the smallest keys {ring} take {least}, over {setting('max_key_size', limit)}")

    def _too_deep(self) -> Infeasible:
        """Builds the error that names the first step whose noise no secure modulus can hold. It assumes the smallest
        plaintext primes, and the key switch that gets farthest.
        """
        outline, roots = self.outline, self._roots(self.plaintexts.take(np.array([-1])))
        needs = np.zeros((len(outline.nodes), len(roots)))
        chains = descend(outline, roots, lambda chains: np.ones(len(chains), bool), needs)
        widest = np.minimum(np.maximum(chains.bits[0], needs.min(axis=0, initial=inf)), chains.prime_bits)
        needs += self._special(widest - chains.log2_spread)[1] * (self.computation.variant != "ss")
        alive = sorted(outline.alive)
        steps = np.array([outline.nodes[node].first_step for node in alive])
        last = max(self.computation.outputs, default=0)
        step = int(np.where(needs[alive] > self.limit, steps[:, None], last).min(axis=0, initial=last).max())
        whole = max(needs[alive].max(axis=0, initial=0).min(), self.limit + 1)
        need = f"about {whole:.0f}" if whole < inf else "far more"
        return Infeasible(
            f"a ring of size {self.computation.ring_size} allows a modulus of {self.limit} bits at "
            f"{self.goal.security:g} "
            f"bits of security, and the whole program needs {need}; it would fit with fewer products in a row",
            step,
        )
