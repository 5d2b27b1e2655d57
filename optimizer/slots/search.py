"""The cheapest parameters for some lookups on slots.

The search is best first. For each depth of tables, each request gets its digits, and each step its share of the error.
A candidate adds a ring, its slots, the levels of the two transforms and the exponential's degree, from which the sizes
of the primes follow. A bound on its cost needs only their number. Candidates are finished in the order of their bounds,
with the cheapest digits for each key that the modulus has room for, and each winner is checked by the noise model
itself.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from heapq import heapify, heappop, heappush
from itertools import count, islice, product
from math import ceil, floor, inf, log2
from typing import NamedTuple

from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.goal import Goal
from lathe.optimizer.point import Gadget
from lathe.optimizer.security import largest_log2_modulus
from lathe.optimizer.slots import assessment, chains, costs
from lathe.optimizer.slots.chains import Structure
from lathe.optimizer.slots.circuits import Level, level_counts, levels, rotation_keys
from lathe.optimizer.slots.lookups import Lookup, Request
from lathe.optimizer.slots.noise import Errors, Layout, overflow_deviation, step_errors
from lathe.optimizer.slots.parameters import (
    MOST_SQUARINGS,
    NARROW_BITS,
    WIDEST_DIGIT,
    Glwe,
    Keyed,
    Shape,
    SlotsParameters,
)
from lathe.optimizer.slots.plans import USUAL_LAYOUT, splits, tolerances, usage
from lathe.optimizer.slots.series import exponential_error
from lathe.optimizer.slots.sizes import diagonal_words, expanded_bytes

RING_SIZES = (2**15, 2**16, 2**17)
DEGREES = (15, 23, 31, 63)
BABY_STEPS = (2, 4, 8, 16)
LEVELS = range(2, USUAL_LAYOUT.levels + 1)
MOST_USAGE = 0.8
"""Digits may take this share of a margin with exact arithmetic. The rest is for the errors of the steps."""
SETUP_WEIGHTS = (0.05, 1.0, 1e6)
"""Weights of key generation time against running time. The first is the usual one, so that a slight gain does not
double the keys. The others are tried if the keys exceed a limit, and the last serves a goal of small keys.
"""
LEAST_LOG2_ERRORS = Errors(
    phase=27, drift=15, point=17, approximation=15, power=16, entry=9, diagonals=10, constants=-5
)
LEAST_ERRORS = tuple(Errors(*(2.0 ** (log - bits) for log in LEAST_LOG2_ERRORS)) for bits in (NARROW_BITS, 59))
"""The least errors, approximately, that the widest narrow primes allow, and that the widest of all primes allow."""


Keys = tuple[Keyed, Keyed, Keyed, Keyed]


class Solution(NamedTuple):
    parameters: SlotsParameters
    lookups: tuple[Lookup, ...]
    """The lookup for each request. Its last digit may have more bits than were asked for."""
    seconds: float


class Plan(NamedTuple):
    """A lookup for each request, and the errors of the steps that they all tolerate."""

    depth: int
    lookups: tuple[Lookup, ...]
    allowed: Errors
    pack: Gadget
    conversions: float
    """The seconds to pack and to extract."""


class Candidate(NamedTuple):
    plan: Plan
    structure: Structure


class Finished(NamedTuple):
    cost: float
    shape: Shape
    sizes: list[float]
    lowering: Gadget


def search(
    requests: Sequence[Request],
    glwe: Glwe,
    goal: Goal,
    *,
    ring_size: int | None = None,
    parameters: SlotsParameters | None = None,
) -> Solution:
    """Finds one set of parameters for all requests, and their digits.

    With `parameters`, it only chooses the digits. With `ring_size`, it uses that ring and ignores security."""
    if not requests or not all(request.needs and request.count > 0 and request.bits > 0 for request in requests):
        raise InputError("a search for slots needs requests, each with a table and a value")
    space = Space(tuple(requests), glwe, goal, ring_size)
    return space.fitted(parameters) if parameters else space.best()


@dataclass(frozen=True)
class Space:
    requests: tuple[Request, ...]
    glwe: Glwe
    goal: Goal
    ring_size: int | None = None

    def best(self) -> Solution:
        numbers = count()
        queue = [(self.bound(each), next(numbers), each, False) for each in self.candidates()]
        heapify(queue)
        while queue:
            _, _, candidate, known = heappop(queue)
            if finished := self.finish(candidate):
                if not known:
                    heappush(queue, (finished.cost, next(numbers), candidate, True))
                elif solution := self.checked(candidate, finished):
                    return solution
        widest = max(self.requests, key=lambda request: request.bits + request.dropped)
        limit = "" if self.goal.max_key_bytes is None else f" with keys of {self.goal.max_key_bytes:,} bytes or less"
        raise NoSolutionError(
            f"no parameters for slots{limit} give the precision that is needed; the widest lookup reads "
            f"{widest.bits} of {widest.bits + widest.dropped} bits"
        )

    def fitted(self, parameters: SlotsParameters) -> Solution:
        errors, layout, lookups = step_errors(parameters, self.glwe, self.score), Layout.of(parameters), []
        for request in self.requests:
            found = splits(request, len(parameters.table.primes))
            if not (lookup := next((x for x in found if usage(request, x, errors, layout, self.score) <= 1), None)):
                bits = request.bits + request.dropped
                raise NoSolutionError(f"these parameters for slots cannot read {request.bits} of {bits} bits precisely")
            assessment.check_fits(parameters, self.glwe, lookup)
            lookups.append(lookup)
        return Solution(parameters, tuple(lookups), self.seconds(parameters.shape, lookups))

    @cached_property
    def score(self) -> float:
        """The deviations at which errors are bounded. It is at least what `assess` takes, for any candidate."""
        largest = RING_SIZES[-1]
        each = ((r.count + largest) * (r.bits + r.dropped) * (64 + len(r.needs)) for r in self.requests)
        least = 2.0**assessment.LOG2_EVENTS
        return assessment.inner_score((max(events, least) for events in each), self.goal.log2_p_fail)

    @cached_property
    def rooms(self) -> dict[int, float]:
        """The rings, and the whole bits of modulus that are secure in each."""
        if self.ring_size:
            return {self.ring_size: inf}
        return {n: floor(largest_log2_modulus(n, self.goal.security, "ternary", chains.NOISE_STD)) for n in RING_SIZES}

    @property
    def weights(self) -> tuple[float, ...]:
        return SETUP_WEIGHTS[-1:] if self.goal.cost_model == "key-size" else SETUP_WEIGHTS

    def plans(self) -> Iterator[Plan]:
        lowering = chains.return_gadgets(self.ring_size or RING_SIZES[1], self.glwe, self.score)
        packing = chains.pack_gadgets(self.glwe)
        outer = {"packing": min(x for _, x in packing), "lowering": min(x for _, x in lowering)}
        floors = [least._replace(**outer) for least in LEAST_ERRORS]
        score, seen = self.score, set()
        for least, depth in product(floors, range(max(request.bits for request in self.requests), WIDEST_DIGIT + 2)):
            pairs = [
                next(((r, x) for x in splits(r, depth) if usage(r, x, least, USUAL_LAYOUT, score) <= MOST_USAGE), None)
                for r in self.requests
            ]
            found = [pair for pair in pairs if pair]
            lookups = tuple(lookup for _, lookup in found)
            if len(found) == len(pairs) and lookups not in seen:
                seen.add(lookups)
                deepest = max(digit.depth for lookup in lookups for digit in lookup.digits)
                allowed = tolerances(found, floors[-1], score)
                if pack := _first_within(packing, allowed.packing):
                    conversions = sum(costs.conversion_seconds(self.glwe, pack, lookup) for lookup in lookups)
                    yield Plan(deepest, lookups, allowed, pack, conversions)

    def candidates(self) -> Iterator[Candidate]:
        most = max(request.count for request in self.requests)
        for plan, size in product(self.plans(), self.rooms):
            for slots in (1 << bits for bits in range(self.glwe.size.bit_length() - 1, size.bit_length())):
                # A ring that is half empty, or a larger ring than need be that is run many times, never wins.
                if (slots >= 2 * most and slots > self.glwe.size) or slots < min(most / 4, size / 4):
                    continue
                raised = sum(assessment.phases(slots, lookup) for lookup in plan.lookups)
                score = assessment.sub_gaussian_score(self.goal.log2_p_fail - assessment.SPARE_BITS - log2(raised))
                overflow = ceil(score * overflow_deviation(self.glwe) + 1 / 2)
                counts = [levels for levels in LEVELS if levels in level_counts(slots)]
                series = _series(overflow, plan.allowed, self.score)
                for exponential, up, down in product(series, counts, counts):
                    yield Candidate(plan, Structure(size, slots, down, plan.depth, *exponential, up, overflow))

    def bound(self, candidate: Candidate) -> float:
        """Returns a lower bound on a candidate's cost: what it would cost if each key had one digit and no special
        primes.
        """
        keys = [[Keyed(limbs, limbs, 0)] for limbs in candidate.structure.limbs]
        return self.cheapest(candidate, keys, self.weights[0])[0] + candidate.plan.conversions

    def keys(self, candidate: Candidate, sizes: list[float]) -> list[list[Keyed]]:
        """Returns the key shapes that each stage may have. A product's key switch is followed at once by its
        rescaling.
        """
        size, limbs = candidate.structure.ring_size, candidate.structure.limbs
        rescaled = 0, min(sizes[limbs[0] : limbs[1]]), min(sizes[limbs[1] : limbs[2]]), 0
        pairs = zip(limbs, rescaled, strict=True)
        return [chains.key_shapes(sizes[:count], size, self.score, bits, self.rooms[size]) for count, bits in pairs]

    def finish(self, candidate: Candidate) -> Finished | None:
        plan, structure = candidate
        size, sizes = structure.ring_size, chains.prime_sizes(structure, self.glwe, plan.allowed, self.score)
        lowering = _first_within(chains.return_gadgets(size, self.glwe, self.score), plan.allowed.lowering)
        if not (sizes and lowering):
            return None
        options = self.keys(candidate, sizes)
        if not all(options):
            return None
        for weight in self.weights:
            _, babies, keys = self.cheapest(candidate, options, weight)
            wide = sum(bits > NARROW_BITS for bits in sizes)
            shape = Shape(
                size,
                structure.slots,
                *keys,
                structure.degree,
                structure.normalized,
                babies,
                plan.pack,
                lowering.level,
                wide,
            )
            if expanded_bytes(shape, self.glwe) <= (self.goal.max_key_bytes or inf):
                return Finished(self.cost(shape, plan.lookups), shape, sizes, lowering)
        return None

    def cheapest(self, candidate: Candidate, options: list[list[Keyed]], weight: float) -> tuple[float, int, Keys]:
        """Chooses the baby steps and keys that minimize the running time plus `weight` times the time to make the keys.
        Returns that sum and the choices.
        """
        (size, slots, down, _, _, degree, normalized, up, _), limbs = candidate.structure, candidate.structure.limbs
        steps, load = costs.steps(size), _load(candidate.plan.lookups, slots)
        rings, halves = sum(n for _, _, n in load), 1 + (slots == size)
        price = weight * steps.key_limb

        def least(stage: int, matrices: tuple[Level, ...], seconds: Callable[[Keyed], float]) -> tuple[float, Keyed]:
            keys, diagonals = 1 + rotation_keys(matrices), sum(diagonal_words(size, each) for each in matrices) / size
            return min(
                (seconds(key) + price * (keys * key.limbs + diagonals / 2 * (key.primes + key.special_primes)), key)
                for key in options[stage]
            )

        def transforms(babies: int) -> tuple[float, int, Keyed, Keyed]:
            forth, back = levels(size, slots, up, babies), levels(size, slots, down, babies)
            results = sum(tables * n for _, tables, n in load)
            first = least(3, forth, lambda key: rings * steps.matrices(key, forth, True))
            last = least(0, back, lambda key: results * steps.matrices(key, back, False))
            return first[0] + last[0], babies, first[1], last[1]

        def tables(key: Keyed) -> float:
            return halves * sum(n * steps.polynomials(key, limbs[0] + d, 2**d - 1, t) for d, t, n in load)

        moves, babies, to_slots, to_coefficients = min(map(transforms, BABY_STEPS))
        table = least(1, (), tables)
        exponential = least(2, (), lambda key: halves * rings * steps.exponential(key, limbs[1], degree, normalized))
        return moves + table[0] + exponential[0], babies, (to_coefficients, table[1], exponential[1], to_slots)

    def seconds(self, shape: Shape, lookups: Sequence[Lookup]) -> float:
        return sum(costs.lookup_seconds(shape, self.glwe, lookup, self.goal.profile) for lookup in lookups)

    def cost(self, shape: Shape, lookups: Sequence[Lookup]) -> float:
        """Returns the cost that the search minimizes, in seconds on the machine of the shipped profile."""
        if self.goal.cost_model == "key-size":
            return self.weights[0] * costs.key_seconds(shape, self.glwe)
        running = sum(costs.lookup_seconds(shape, self.glwe, lookup) for lookup in lookups)
        return running + self.weights[0] * costs.setup_seconds(shape, self.glwe)

    def checked(self, candidate: Candidate, finished: Finished) -> Solution | None:
        """Chooses a candidate's primes and returns its solution, or None if the noise model finds that they
        fall short.
        """
        parameters = chains.realized(finished.shape, finished.sizes, candidate.structure.overflow, finished.lowering)
        errors, layout = step_errors(parameters, self.glwe, self.score), Layout.of(parameters)
        pairs = zip(self.requests, candidate.plan.lookups, strict=True)
        if any(usage(request, lookup, errors, layout, self.score) > 1 for request, lookup in pairs):
            return None
        return Solution(parameters, candidate.plan.lookups, self.seconds(finished.shape, candidate.plan.lookups))


@lru_cache(maxsize=256)
def _load(lookups: tuple[Lookup, ...], slots: int) -> list[tuple[int, int, int]]:
    """The depths of digits, their tables, and how many rings have each."""
    rings = Counter[tuple[int, int]]()
    for lookup in lookups:
        for number, digit in enumerate(lookup.digits):
            rings[digit.depth, lookup.tables(number)] += ceil(lookup.count / slots)
    return [(depth, tables, each) for (depth, tables), each in rings.items()]


@lru_cache(maxsize=256)
def _series(overflow: int, allowed: Errors, score: float) -> list[tuple[int, int, bool]]:
    """For each degree, normalized or not, the fewest squarings that keep its error to half of what is allowed."""
    found = []
    for degree, normalized in product(DEGREES, (False, True)):
        _, bias = chains.series_tolerances(allowed, normalized, score)
        enough = (r for r in range(1, MOST_SQUARINGS) if exponential_error(overflow, degree, r) <= bias / 2)
        found += [(squarings, degree, normalized) for squarings in islice(enough, 1)]
    return found


def _first_within(gadgets: list[tuple[Gadget, float]], allowed: float) -> Gadget | None:
    return next((gadget for gadget, deviation in gadgets if deviation <= allowed), None)
