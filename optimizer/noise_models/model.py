"""The noise formulas that every implementation shares, on the unit torus."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from lathe.optimizer.method import SPARE_HOPS
from lathe.optimizer.point import MAKING_GGSWS, TRACING, Gadget, Number, Point


@dataclass(frozen=True)
class NoiseModel(ABC):
    """Gives the variance of each noise source at a point.

    The search relies on two shapes: `key_switch` is `Point.switched` times what does not grow with n, and the other
    sources, `small_input` aside, are affine in n and do not fall with it.
    """

    heavy_tails = True
    """Whether to allow for the tails of noise that is a product of Gaussians (see failure.py)."""

    @abstractmethod
    def fft(self, x: Point, gadget: Gadget, polynomials: Number, filled: Number = 1.0) -> Number:
        """The error in one coefficient of a product on `polynomials` inputs, a share `filled` of them not zero."""

    def variances(self, x: Point) -> dict[str, Number]:
        key, rounding, fft = self.rotation(x)
        found = {
            "large_input": x.glwe_variance,
            "small_input": x.lwe_variance,
            "public_input": public_key_factor(x.k * x.N) * x.glwe_variance,
            "conversion": 1.0,
            "large_compression": compression(x.k * x.N),
            "small_compression": compression(x.n, x.method.key_distribution == "ternary"),
            "key_switch": self.key_switch(x),
            "modulus_switch": self.modulus_switch(x),
            "bootstrap_key": key,
            "bootstrap_rounding": rounding,
            "bootstrap_fft": fft,
        }
        if x.conversion in ("packing", "trace", "rgsw"):
            found["packing"] = self.conversion(x)
        if x.conversion in TRACING:
            found["trace_compression"] = self.trace_packing(replace(x, boxes=x.N))
        if x.conversion in ("tensor", "refined"):
            # The noise of one factor meets the multiples of 1 in the other's phase: a uniform mask times the key.
            found["tensor"] = self.refined_rows(x) / 12
            found["tensor_rotation"] = weight(x) / 12 * (key + rounding + fft)
        if x.conversion in MAKING_GGSWS:
            refined = x.conversion == "refined"
            found["selector_switch"] = self.modulus_switch(x) * (4.0 ** np.ceil(np.log2(x.cbs.level)) if refined else 1)
            found["selector"] = x.cbs.digits * self.ggsw(x)
            found["cmux"] = self.cmux(x)
        return found

    def modulus_switch(self, x: Point) -> Number:
        """Rounding to multiples of 1/2N. Each of the n errors has variance 1/12, and meets a key bit s, whose square
        has mean 1/2, or in the centred switch s - 1/2, whose square is 1/4 (tfhe-rs, noise_formulas/).
        Other keys have other moments, and automorphisms take only even multiples. Their weight varies from key to
        key, which lifts the tail by less than the errors' being bounded lowers it.

        >>> from lathe.optimizer.noise_models import LatheNoise
        >>> round(float(np.log2(LatheNoise().modulus_switch(Point(n=918, N=2048)))), 2)
        -19.74
        """
        square, variance = x.method.moments
        errors = x.n * (4 if x.method.key_distribution == "ternary" else 1) / 12
        return (errors * variance if x.centered else errors * square + 1 / 12) / (2 * x.N) ** 2

    def key_switch(self, x: Point) -> Number:
        """Returns the variance that a key switch adds.

        Each coefficient brings its digits times the key's noise, and what they drop times a key bit. The key's noise
        was rounded to an integer, which adds 1/12 of a step squared. Ring products change none of this. Only the masks
        of the key's rows are related there: each digit still meets a noise term of its own, and the same one in every
        key switch.
        """
        key_noise = x.lwe_variance + np.where(x.narrow, 2.0**-64, 2.0**-128) / 12
        return x.switched * (x.ks.digits * key_noise + x.ks.dropped / 2)

    def rotation(self, x: Point) -> tuple[Number, Number, Number]:
        """Returns the variances of a blind rotation: from the key's noise, from rounding, and from the FFT. A GLWE key
        that starts with blocks counts as uniform, which is heavier.

        A step on several bits multiplies each of its GGSWs by X^e - 1, which doubles a variance. Automorphisms undo
        the correlation that the key's mean puts between coefficients, so all their noise adds up as the key's does.

        An unfolded step rounds the accumulator once, whatever its bits are, so n/2 roundings bound every unfolding.
        The figure for a sum of GGSWs bounds it too, and stored programs were held to that one, so the lesser is taken.
        """
        method = x.method
        if method.key_distribution == "ternary":
            digits, fft = x.k * x.N * x.pbs.digits, weight(x) * self.fft(x, x.pbs, x.k)
            switch = digits * x.glwe_variance + x.k * x.N / 2 * x.pbs.dropped + fft
            return (x.n + 1) * sum(self.external_product(x, x.pbs, selected=1)) + (x.n + SPARE_HOPS) * switch, 0, 0
        key, rounding, fft = self.external_product(x, x.pbs, selected=1 / (method.terms + 1))
        products = x.n / method.width * method.terms * (1 if method.classic else 2)
        first = self.smooth(x, x.pbs) if x.exact else 0  # Other rotations start by masking their table.
        rounding = products * rounding
        if method.unfolding > 1:
            rounding = np.minimum(rounding, x.n / 2 * weight(x) * x.pbs.dropped)
        return products * key, rounding, first + products * fft * (1 if method.classic else self.summing(x))

    def summing(self, x: Point) -> Number:
        """What a step on several bits multiplies the FFT's error by."""
        return 1.0

    def external_product(self, x: Point, gadget: Gadget, selected: float) -> tuple[Number, Number, Number]:
        """Returns the variances of an external product: from the key's noise, from rounding, and from the FFT. Rounding
        counts only when the GGSW holds 1, as a share `selected` do.
        """
        key = (x.k + 1) * x.N * gadget.digits * x.glwe_variance
        return key, selected * weight(x) * gadget.dropped, weight(x) * self.fft(x, gadget, x.k + 1)

    def ggsw(self, x: Point) -> Number:
        """The squared norm of the noise in the k + 1 rows of one level of a circuit bootstrap's result."""
        if x.conversion in ("sent", "sent-packed"):
            return self.conversion(x)
        rotation = sum(self.rotation(x))
        if x.conversion == "rgsw":  # Each row is a rotated accumulator, with that noise in every coefficient.
            return (x.k + 1) * x.N * rotation
        return weight(x) * rotation + self.conversion(x)

    def conversion(self, x: Point) -> Number:
        """Returns the noise that is added by the key which takes LWE ciphertexts back into the ring."""
        if x.conversion == "packing":
            return self.packing(x)
        if x.conversion == "sent":  # There is no such key, and each row is an encryption of its own.
            return (x.k + 1) * x.N * x.glwe_variance
        if x.conversion == "sent-packed":  # The trace keeps one coefficient's noise, and the mask rows multiply it.
            return weight(x) * x.glwe_variance + self.refined_rows(x)
        if x.conversion in ("trace", "rgsw"):
            return self.trace_packing(x)
        return self.classic_rows(x) if x.conversion == "classic" else self.refined_rows(x)

    def cmux(self, x: Point) -> Number:
        """Returns the variance that a CMux adds, apart from its selector's noise.

        A lookup is not random, so this is for the worst index, whose bits are all 1, and the worst table. If its
        polynomials differ by constants, two branches have the same mask, and every CMux of the tree is `smooth`.
        """
        _, rounding, fft = self.external_product(x, x.cbs, selected=1.0)
        return rounding + fft + self.smooth(x, x.cbs)

    def smooth(self, x: Point, gadget: Gadget) -> Number:
        """The FFT's error in a product with a clear polynomial that is 1/2 everywhere. Its digits have thrice the usual
        energy, 8/π² of it at the lowest frequency. The error lies there too, where the key's mean has a gain of N²/π².
        """
        return x.k * x.N**2 / 4 * self.fft(x, gadget, x.k + 1) / (x.k + 1)

    def packing(self, x: Point) -> Number:
        """Returns the variance of the base-aware packing key switch. Every box's digits add noise to each coefficient,
        but only once.
        """
        key = x.boxes * x.k * x.N * x.pack.digits * x.glwe_variance
        return key + x.k * x.N / 2 * x.pack.dropped + weight(x) * self.fft(x, x.pack, x.k * x.N, x.boxes / x.N)

    def trace_packing(self, x: Point) -> Number:
        """Returns the variance of packing by traces.

        Automorphism t leaves noise in 2^t coefficients, and filling a box of w coefficients adds up 2w - 2 + log(boxes)
        such terms. Half of a key's energy is in its mean. For what the digits drop, the automorphism moves that half to
        where the sum cancels it. For the FFT's error, it adds up as deviations.
        """
        width, fft = x.N / x.boxes, self.fft(x, x.pack, x.k)
        step = x.k * x.N * (x.pack.digits * x.glwe_variance + (x.pack.dropped + fft) / 4) + fft
        means = x.k * x.N / 4 * (4 / 3 * width**2 * fft + np.log2(2 * x.boxes) * (x.pack.dropped + fft))
        return (2 * width - 2 + np.log2(x.boxes)) * step + means

    def classic_rows(self, x: Point) -> Number:
        """The squared norm of the noise that private functional key switches put in the k + 1 rows of one level."""
        key = (x.k + 1) * x.N * (x.k * x.N + 1) * x.pack.digits * x.glwe_variance
        return key + weight(x) ** 2 * x.pack.dropped

    def refined_rows(self, x: Point) -> Number:
        """Returns the squared norm of the noise that a trace and scheme switches put in the k + 1 rows of one level.

        The automorphisms leave noise in N + N/2 + ... = 2N coefficients, and the k mask rows multiply it by a key
        polynomial. An error that meets two key polynomials meets their means too, and |S_i S_j|² is then N³/48
        rather than N²/4. That befalls what a scheme switch drops, and the FFT error of each automorphism (4/3 in all).
        """
        fft = self.fft(x, x.pack, x.k)
        product = x.k * x.N * x.pack.digits * x.glwe_variance + weight(x) * (x.pack.dropped + fft)
        means = x.k**2 * x.N**4 / 48 * (x.pack.dropped + 4 / 3 * fft)
        return (2 * weight(x) + x.k) * x.N * product + means + x.k**2 * x.N**3 / 4 * x.pack.dropped


def public_key_factor(dimension: Number) -> Number:
    """The variance of an encryption under a public key, over that of the key's own noise.

    Given the secret s and the ephemeral secret r, the noise is Gaussian, with the factor |r|² + |s|² + 1. This is its
    largest value, and twice its mean.
    """
    return 2 * dimension + 1


def compression(dimension: Number, ternary: bool = False) -> Number:
    """Returns the variance of a centred rounding to integers. Each error has variance 1/12, and meets s - 1/2, or in
    the body 1.
    """
    return (dimension * (11 / 12 if ternary else 1 / 4) + 1) / 12


def weight(x: Point) -> Number:
    """What independent errors in every word of a GLWE ciphertext are multiplied by in its phase: 1 + kN/2."""
    return 1 + x.k * x.N / 2
