"""Bounds on the noise of BGV ciphertexts. docs/reference/bgv.md gives the argument.

A noise polynomial is described by its values at the primitive 2N-th roots of unity, over √N: there, a product of
polynomials is a product of numbers. An array of noise has a column for each candidate, and these rows:

- the 2nd, 4th, ... 64th moments of a value's size, as norms. The first is the deviation of a coefficient;
- the *peak*, which a value passes with probability e^-depth;
- the *fixed* part of the peak, which does not average out.

The runtime has the same model for one set of parameters, in packed_noise.rs, since it floods and checks results
without Python. This one prices many candidates at once. tests/bgv/test_refresh.py holds the two together.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from math import factorial, log, pi, sqrt

import numpy as np

from lathe.optimizer.bgv.outline import Outline, Terms
from lathe.optimizer.bgv.refresh import Layer, Stage
from lathe.optimizer.point import Floats, Number

DEVIATION, PEAK, FIXED = 0, 6, 7
NOISE_STD = 4.0
"""The deviation of fresh noise, which is also the least that Lathe's TFHE keys have."""
FLOOD = 1 / 8
"""The deviation of the flooding noise that is added to a result, as a fraction of the result's own."""

_GAUSSIAN = np.array([factorial(2**row) ** (1 / 2 ** (row + 1)) for row in range(PEAK)])
_HOLDER = np.array([1, 2, 3, 4, 5, PEAK, PEAK, FIXED])
"""For each row of a product's noise, the row of its factors' noise that bounds it by Hölder's inequality."""


def log_events(outline: Outline, plaintext_primes: Number) -> Number:
    """Returns the natural logarithm of the number of events in the union bound on a run's failure.

    A run goes wrong only if a value of some step passes its peak, or a coefficient of an output its bound.

    The same goes for the values within each refresh, and for each coefficient that it rounds.
    """
    computation = outline.computation
    within = len(outline.inner) * computation.refresh.values if computation.refresh else 0
    values = len(computation.steps) + len(computation.outputs) + 1 + within
    return np.log(2.0 * computation.ring_size * values) + np.log(plaintext_primes)


def depth_for(log2_p_fail: float, outline: Outline, plaintext_primes: Number) -> Number:
    return log_events(outline, plaintext_primes) - log(2) * log2_p_fail


def log2_of(sizes: Floats) -> Floats:
    """Returns log2 of noise sizes, clamped to 0 from below. Noise beyond the range of a float gives inf."""
    return np.asarray(np.nan_to_num(np.log2(np.maximum(sizes, 1)), nan=np.inf, posinf=np.inf))


def log2_spreads(sizes: Floats, digit_primes: int) -> Floats:
    """log2 of the 2-norm of the digits' moduli. Each row of `sizes` has the bits of some primes, then zeros."""
    digits = np.add.reduceat(sizes, np.arange(0, sizes.shape[1], digit_primes), axis=1)
    largest = digits.max(axis=1)
    return np.asarray(largest + np.log2(np.exp2(2 * (digits - largest[:, None])).sum(axis=1)) / 2)


def independent_sum(one: Floats, other: Floats) -> Floats:
    total = np.hypot(one, other)
    total[FIXED] = one[FIXED] + other[FIXED]
    total[PEAK] = np.hypot(one[PEAK] - one[FIXED], other[PEAK] - other[FIXED]) + total[FIXED]
    return total


def independent_copies(noise: Floats, count: int) -> Floats:
    total = sqrt(count) * noise
    total[PEAK:] += (count - sqrt(count)) * noise[FIXED]
    return total


@dataclass(frozen=True)
class NoiseModel:
    """Bounds the noise of each node of an outline. `t` is the largest plaintext prime, and each bound fails with
    probability e^-`depth`. Both have an entry for each candidate.
    """

    outline: Outline
    t: Floats
    depth: Floats
    noise_std: float = NOISE_STD

    @property
    def size(self) -> int:
        return self.outline.computation.ring_size

    def bound(self, noise: Floats) -> Floats:
        """Bounds a coefficient of the noise: the Gaussian tail of all its values, plus the peak of one
        conjugate pair.
        """
        return np.asarray(self._score * noise[DEVIATION] + 2 / sqrt(self.size) * noise[PEAK])

    def needed_bits(self, noise: Floats) -> Floats:
        """Returns log2 of the least modulus under which a ciphertext with this noise decrypts correctly."""
        return log2_of(2 * self.bound(noise))

    def needed_by(self, node: int, noise: Floats) -> Floats:
        """Returns log2 of the least modulus that a node needs. Where a refresh rounds, the noise is scaled by t over
        the modulus, and must then fit the plan's slack.
        """
        if self.outline.nodes[node].form.kind != "round" or not (plan := self.outline.computation.refresh):
            return self.needed_bits(noise)
        slack = plan.slack(self.t, self.depth, self.noise_std)
        return np.where(slack > 0, log2_of(self.t * self.bound(noise) / np.maximum(slack, 1e-9)), np.inf)

    @cached_property
    def _score(self) -> Floats:
        """The number of deviations at which a coefficient is bounded.

        A Gaussian exceeds √(2d) deviations √(4πd) times more rarely than e^-d. Down to 2^-350, that margin pays for the
        flooding of a result.
        """
        flooded = (1 + FLOOD**2) * (self.depth - np.log(4 * pi * self.depth) / 2)
        return np.asarray(np.sqrt(2 * np.maximum(self.depth, flooded)))

    @cached_property
    def single(self) -> Floats:
        """The noise of t times a polynomial whose coefficients are independent, with deviation 1."""
        return self._rows(_GAUSSIAN, np.sqrt(self.depth), 0.0)

    @cached_property
    def double(self) -> Floats:
        """The noise of a product of two independent polynomials, scaled to the deviation of `single`. Its values exceed
        x with probability near √(πx) e^(-2x).
        """
        return self._rows(_GAUSSIAN**2, (self.depth + np.log(2 * self.depth + 2) / 2 + 0.25) / 2, 0.0)

    @cached_property
    def plaintext(self) -> Floats:
        return self.in_subring(self.outline.computation.slots)

    def in_subring(self, dimension: int) -> Floats:
        """Bounds any polynomial of a subring of that dimension with coefficients up to t/2. Its whole energy may lie in
        one conjugate pair of the subring's values.
        """
        peak = dimension / sqrt(8 * self.size)
        return self._rows(_GAUSSIAN / 2 * sqrt(dimension / self.size), peak, peak)

    @cached_property
    def rounding(self) -> Floats:
        """The rounding noise of a modulus switch: t (r0 + r1 s), for r uniform in ±1/2."""
        return sqrt((1 + 2 * self.size / 3) / 12) * self.double

    def product(self, one: Floats, other: Floats) -> Floats:
        """Bounds the noise of a product by Hölder's inequality, which holds however the factors depend on each
        other.
        """
        return np.asarray(sqrt(self.size) * one[_HOLDER] * other[_HOLDER])

    def key_switch(self, log2_spread: Number) -> Floats:
        """Returns the noise that a key switch adds: t Σ d e / P, and the rounding of that division. The spread is the
        2-norm of the digits' moduli, over the special modulus P.
        """
        digits = self._error_std * sqrt(self.size / 12) * np.exp2(log2_spread) * self.double
        return np.asarray(np.hypot(digits, self.rounding))

    def unswitched(self, node: int, known: Mapping[int, Floats]) -> Floats:
        """Returns the noise of a node's source after any constant factor, and before a modulus switch divides it."""
        source = known[self.outline.nodes[node].form.sources[0]]
        return source * (self.t / 2) if self.outline.constant_factor(node) else source

    def fill(self, nodes: Iterable[int], known: dict[int, Floats], dropped_bits: Floats, switching: Floats) -> None:
        """Computes the noise of one level's nodes into `known`. Its modulus has `dropped_bits` fewer than the level
        before, and `switching` is the noise of its key switches.
        """
        for node in nodes:
            form = self.outline.nodes[node].form
            if form.kind == "switch":
                divided = self.unswitched(node, known) * np.exp2(-dropped_bits)
                known[node] = independent_sum(divided, self.rounding * (dropped_bits > 0))
                if form.sources[1:]:
                    known[node] = np.maximum(known[node], known[form.sources[1]])
            elif isinstance(form.part, Stage):
                known[node] = self._stage(form.part, known[form.sources[0]], switching)
            elif isinstance(form.part, Layer):
                known[node] = independent_sum(self._layer(form.part, known[form.sources[0]]), switching)
            elif form.kind == "lift":
                known[node] = independent_sum(self._lifted, switching)
            elif form.kind == "round":
                known[node] = known[form.sources[0]]
            elif form.kind == "reuse":
                # It is a flooded result, or a fresh ciphertext that is scaled and switched down.
                fresh = self._fresh * (self.t / 2) * np.exp2(-dropped_bits)
                known[node] = independent_sum(known[form.sources[0]] * (1 + FLOOD), fresh)
            elif form.kind in ("rotate", "relinearize"):
                known[node] = independent_sum(known[form.sources[0]], switching)
            else:
                known[node] = self._arithmetic(node, known)

    @property
    def _fresh(self) -> Floats:
        under_public_key = sqrt(1 + 4 * self.size / 3) * self.double
        error = under_public_key if self.outline.computation.public_key else self.single
        return independent_sum(self._error_std * error, self.plaintext)

    @property
    def _lifted(self) -> Floats:
        """The noise of the ciphertext with which a refresh starts again at level 0.

        c0 + c1 s, for coefficients up to t²/2 and the subring's key, no value of which passes its dimension.

        This and the noise of all that is modulo t² are divided by t, as the refresh divides them in the end.
        """
        plan = self.outline.computation.refresh
        assert plan
        key = np.full((FIXED + 1, 1), plan.subring_size + 1.0)
        key[DEVIATION] = sqrt(plan.subring_size + 1)
        return np.asarray(sqrt(plan.slots / self.size / 12) * key * self.single)

    def _stage(self, stage: Stage, source: Floats, switching: Floats) -> Floats:
        """Returns the noise after one stage of a refresh's linear transform. Each diagonal multiplies the source's
        value at a different root, and does not depend on it.
        """
        rotated = independent_sum(source, switching)
        diagonal = sqrt(self.size) * self.in_subring(stage.dimension) * (self.t if stage.wide else 1)
        products = independent_copies(diagonal * rotated, stage.diagonals)
        return independent_sum(products, independent_copies(switching, stage.giant_steps))

    def _layer(self, layer: Layer, powers: Floats) -> Floats:
        """Returns the noise after one layer of a refresh's polynomial. Its noisiest sum has some products and one more
        term, which may all depend on each other.
        """
        factor = powers * (layer.leaf_terms * self.t**2 / 2) if layer.leaf_terms else powers
        return np.asarray(layer.terms * self.t * self.product(factor, powers) + factor)

    def _arithmetic(self, node: int, known: Mapping[int, Floats]) -> Floats:
        form = self.outline.nodes[node].form
        if form.kind == "input":
            return self._fresh
        if form.kind == "combine":
            return reduce(independent_sum, (self._group(terms, count, known) for terms, count in form.groups))
        source = known[form.sources[0]]
        if form.kind == "raise":
            return self.unswitched(node, known)
        if form.kind == "add_plain":
            return independent_sum(source, self.plaintext)
        if form.scalar:
            return source * (self.t / 2)
        other = known[form.sources[1]] if form.kind == "multiply" else self.plaintext
        product = self.product(source, other)
        if form.mirrored:
            # Swapping rows conjugates the values, and |v|² does not average out.
            product[PEAK:] += self.size**1.5 / 2 * source[DEVIATION] * other[DEVIATION]
        return product

    def _group(self, terms: Terms, count: int, known: Mapping[int, Floats]) -> Floats:
        weights: dict[int, Number] = {}
        for (source, size), repeats in terms:
            weight = size if size <= self.size else np.minimum(float(size), self.t / 2)
            weights[source] = weights.get(source, 0) + repeats * weight
        total = reduce(np.add, (known[source] * weight for source, weight in weights.items()))
        return independent_copies(total, count) if count > 1 else total

    @property
    def _error_std(self) -> float:
        """The deviation of fresh noise, including the variance 1/12 of rounding a Gaussian to integers."""
        return sqrt(self.noise_std**2 + 1 / 12)

    def _rows(self, moments: Floats, peak: Number, fixed: float) -> Floats:
        rows = np.empty((FIXED + 1, len(self.t)))
        rows[:PEAK], rows[PEAK], rows[FIXED] = moments[:, None], peak, fixed
        return rows * self.t
