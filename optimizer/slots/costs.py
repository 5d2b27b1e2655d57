"""Seconds of the lookup on slots, on one thread. Work is counted in limbs: polynomials modulo one prime."""

from functools import cache, lru_cache
from math import ceil, log2
from typing import NamedTuple

from lathe.datasets.profiles import Profile
from lathe.datasets.profiles import profile as shipped
from lathe.optimizer.cost_models import MeasuredTime
from lathe.optimizer.point import Gadget, Point
from lathe.optimizer.slots.circuits import Level, Node, circuit
from lathe.optimizer.slots.lookups import Lookup
from lathe.optimizer.slots.parameters import Glwe, Keyed, Shape, SlotsParameters
from lathe.optimizer.slots.sizes import diagonal_words, expanded_bytes, transforms


class Prices(NamedTuple):
    """Seconds for each word of a limb, on the machine of the shipped profile."""

    transform: float = 0.165e-9
    """The price of an NTT, for each word and each of its log2 N stages."""
    product: float = 0.2e-9
    """The price of each term of a sum of products."""
    stream: float = 0.8e-9
    """The price of a term whose weights come from memory."""
    gather: float = 0.7e-9
    sampling: float = 18e-9
    """The price of sampling a mask, and of the fresh memory that holds it."""


PRICES = Prices()
EXTRACTION = 6
"""Extracting an LWE ciphertext into fresh memory takes as long as this many additions."""
WIDE_SLOWDOWN = 4.0
"""How many times slower the arithmetic of a wide prime is."""


def speed(profile: Profile | None) -> float:
    """How much longer a machine takes than that of the shipped profile, judged by its floating-point transform."""

    def transform(of: Profile) -> float:
        return of.transform[min(max(11 - of.least_log2_size, 0), len(of.transform) - 1)]

    return transform(profile) / transform(shipped("lathe")) if profile else 1.0


class Steps:
    """The seconds of each step, in one ring."""

    def __init__(self, ring_size: int, prices: Prices) -> None:
        self.size, self.transform = ring_size, ring_size * log2(ring_size) * prices.transform
        self.product, self.stream, self.gather = (ring_size * price for price in prices[1:4])
        self.key_limb = 4 * self.transform + 2 * ring_size * prices.sampling + 4 * self.stream
        """The time to make one limb of a key's body, and to expand it and its mask."""
        # A search asks for each many times.
        self.digits, self.switch, self.matrices = cache(self._digits), cache(self._switch), cache(self._matrices)
        self.polynomials, self.exponential = cache(self._polynomials), cache(self._exponential)

    def conversion(self, sources: int, targets: int) -> float:
        """Returns the time of a base conversion from `sources` primes to `targets` other primes."""
        return sources * (self.transform + 2 * self.product) + targets * (self.transform + (sources + 2) * self.product)

    def division(self, limbs: int, kept: int) -> float:
        return self.conversion(limbs - kept, kept) + 3 * kept * self.product

    def _digits(self, key: Keyed, limbs: int) -> float:
        widths = (min(key.digit_primes, limbs - start) for start in range(0, limbs, key.digit_primes))
        return sum(self.conversion(width, limbs + key.special_primes - width) for width in widths)

    def key_product(self, key: Keyed, limbs: int, rotated: bool) -> float:
        digits = ceil(limbs / key.digit_primes)
        each = 2 * digits * self.stream + 3 * self.product + rotated * (digits + 1) * self.gather
        return (limbs + key.special_primes) * each

    def _switch(self, key: Keyed, limbs: int, kept: int) -> float:
        divisions = 2 * self.division(limbs + key.special_primes, kept)
        return self.digits(key, limbs) + self.key_product(key, limbs, limbs == kept) + divisions

    def node(self, key: Keyed, limbs: int, node: Node) -> float:
        terms = limbs * (2 * (node.products + node.multiples) * self.stream + (4 * node.products + 3) * self.product)
        return terms + (self.switch(key, limbs, limbs - 1) if node.products else 2 * self.division(limbs, limbs - 1))

    def _polynomials(self, key: Keyed, limbs: int, degree: int, count: int) -> float:
        """Returns the time to evaluate `count` polynomials of one ciphertext that has `limbs` limbs."""
        powers, sums = (sum(self.node(key, limbs - n.spent, n) for n in nodes) for nodes in circuit(degree, count))
        return float(powers + count * sums)

    def _exponential(self, key: Keyed, kept: int, degree: int, normalized: bool) -> float:
        """Returns the time of the exponential's series and squarings. The two extra key switches of a normalized
        squaring are priced as products.
        """
        squarings = [*range(kept + 1, key.primes - degree.bit_length() + 1), *[kept + 2] * 2 * normalized]
        return self.polynomials(key, key.primes, degree, 1) + sum(self.node(key, n, Node(0, 1, 0)) for n in squarings)

    def _matrices(self, key: Keyed, levels: tuple[Level, ...], inverse: bool) -> float:
        """Returns the time of a linear transform, and of the conjugation that takes real parts."""
        limbs = key.primes - inverse * len(levels)
        total = self.switch(key, limbs, limbs) + 8 * limbs * self.stream
        for limbs, level in zip(range(key.primes, 0, -1), levels[:: -1 if inverse else 1], strict=False):
            extended, rotation = limbs + key.special_primes, self.key_product(key, limbs, True)
            giant = self.division(extended, limbs) + self.digits(key, limbs) + rotation + 2 * extended * self.stream
            products = 2 * level.diagonals * self.product + diagonal_words(self.size, level) / self.size * self.stream
            total += self.digits(key, limbs) + (level.babies - 1) * rotation + extended * products
            total += (level.giants - 1) * giant + 2 * self.division(extended, limbs - 1)
        return total

    def lowering(self, level: int, rank: int) -> float:
        return 2 * (level + rank + 2) * (self.transform + (rank + 1) * self.stream + 4 * self.gather)


@lru_cache(maxsize=16)
def steps(ring_size: int, prices: Prices = PRICES) -> Steps:
    return Steps(ring_size, prices)


def bootstrap_seconds(shape: Shape, glwe: Glwe, depth: int, tables: int, prices: Prices = PRICES) -> float:
    """Returns the time of one bootstrap of a ring, through `tables` tables that use up `depth` primes."""
    each, ((_, up), (_, down)) = steps(shape.ring_size, prices), transforms(shape)
    top, kept, halves = shape.to_slots.primes, shape.to_coefficients.primes, 1 + (shape.slots == shape.ring_size)
    raising = (glwe.rank + 1) * top * each.transform + glwe.rank * each.switch(shape.raising, top, top)
    exponential = each.exponential(shape.exponential, shape.table.primes, shape.degree, shape.normalized)
    upper = raising + each.matrices(shape.to_slots, up, True) + halves * exponential
    back = each.matrices(shape.to_coefficients, down, False) + each.lowering(shape.return_level, glwe.rank)
    lower = halves * each.polynomials(shape.table, kept + depth, (1 << depth) - 1, tables) + tables * back
    return upper * (1 + (WIDE_SLOWDOWN - 1) * min(shape.wide_primes / top, 1)) + lower


@cache
def row_seconds(glwe: Glwe, gadget: Gadget, profile: Profile | None) -> tuple[float, float]:
    """Returns the time to pack one LWE ciphertext, and the time to extract one."""
    x = Point(k=glwe.rank, N=glwe.size, pbs=gadget, pack=gadget, conversion="trace", boxes=glwe.size)
    prices = MeasuredTime(profile or shipped("lathe")).ring_prices(x)
    return float(prices["pack"]) / glwe.size, EXTRACTION * float(prices["addition"])


def conversion_seconds(glwe: Glwe, gadget: Gadget, lookup: Lookup, profile: Profile | None = None) -> float:
    """Returns the time to pack a lookup's inputs and to extract its results."""
    pack, extract = row_seconds(glwe, gadget, profile)
    results = lookup.count * sum(len(digit.spans) for digit in lookup.digits)
    return ceil(lookup.count / glwe.size) * glwe.size * pack + results * extract


def lookup_seconds(shape: Shape, glwe: Glwe, lookup: Lookup, profile: Profile | None = None) -> float:
    digits = (bootstrap_seconds(shape, glwe, d.depth, lookup.tables(i)) for i, d in enumerate(lookup.digits))
    bootstraps = ceil(lookup.count / shape.slots) * sum(digits) * speed(profile)
    return bootstraps + conversion_seconds(glwe, shape.pack, lookup, profile)


def key_seconds(shape: Shape, glwe: Glwe) -> float:
    """Returns the part of the time to make and expand the keys that is proportional to their size."""
    return expanded_bytes(shape, glwe) / (16 * shape.ring_size) * steps(shape.ring_size).key_limb


def setup_seconds(shape: Shape, glwe: Glwe, profile: Profile | None = None) -> float:
    each = steps(shape.ring_size)
    diagonals = sum(
        level.diagonals * (key.primes + key.special_primes) for key, levels in transforms(shape) for level in levels
    )
    return (key_seconds(shape, glwe) + diagonals * (each.transform + 3 * each.gather)) * speed(profile)


def keygen_seconds(parameters: SlotsParameters, glwe: Glwe, profile: Profile | None = None) -> float:
    """Returns the time to make the keys, and to expand them and the matrices."""
    return setup_seconds(parameters.shape, glwe, profile)
