"""The noise of the lookup on slots: first what each step adds, and then what a lookup's digits make of that.

An error in a slot is a rounding error, or a digit, times a slot of a fixed key. Over keys, such a product has an
exponential tail. So every variance here is that of the worst slot of the worst key, given which the error is a sum of
thousands of bounded terms, and sub-Gaussian. The same variance bounds every direction of the errors' covariance, so
that variances add under any weights. As usual, rounding errors and masks are taken to be uniform and independent.

A table turns an error along the circle into its square, which is neither Gaussian nor centred. That part is bounded
outright, on the event that no sub-Gaussian error passes `score` deviations.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from math import log, log2, pi, prod, sqrt
from typing import NamedTuple

from lathe.optimizer.noise_models import LatheNoise
from lathe.optimizer.point import Gadget, Point
from lathe.optimizer.slots.circuits import Level, circuit, levels
from lathe.optimizer.slots.lookups import Digit, Lookup, OutputNoise
from lathe.optimizer.slots.parameters import Glwe, Keyed, SlotsParameters
from lathe.optimizer.slots.series import exponential_error, sensitivity, series_gain

LOST = OutputNoise(1.0, 1.0)
"""The noise that is reported when the input may lie nearer to another message than to its own."""


class Errors(NamedTuple):
    """The errors that the steps of the bootstrap add, as deviations or as bounds."""

    packing: float = 0.0
    phase: float = 0.0
    """The deviation of a phase once it is in a slot, as a fraction of the torus."""
    drift: float = 0.0
    """A bound on how far the series moves a phase."""
    point: float = 0.0
    """The deviation of exp(2πi phase), apart from what comes from the phase."""
    approximation: float = 0.0
    """A bound on the part of that which is not random."""
    power: float = 0.0
    """What each power of the exponential adds."""
    entry: float = 0.0
    """What each sum in a table's polynomial, and each later step on the slots, adds to an entry."""
    diagonals: float = 0.0
    """The error from rounding the matrices that go back to coefficients, for a table of span 1."""
    lowering: float = 0.0
    """The deviation that the switch back to the GLWE key adds."""
    constants: float = 0.0
    """A bound on what each rounded coefficient of a table adds."""


def key_peak(ring_size: int) -> float:
    """Bounds the square of any slot of the main key, as a multiple of the mean. A key that exceeds it is drawn
    again.
    """
    return log(ring_size / 2) + 3


def rounding(ring_size: int) -> float:
    """The variance of a slot, from rounding the body and the mask of a ciphertext to integers.

    >>> round(log2(rounding(65536)) / 2, 1)
    15.8
    """
    return ring_size / 12 * (1 + key_peak(ring_size) * 2 * ring_size / 3)


def switching(ring_size: int, noise_std: float, score: float) -> float:
    """The variance of a slot, from one digit of a key switch that is as large as the special primes.

    The square of a slot of the key's noise is exponential, and passes score²/2 times its mean as rarely as a Gaussian
    passes `score` deviations."""
    return ring_size**2 / 12 * (noise_std**2 + 1 / 12) * score**2 / 2


def overflow_deviation(glwe: Glwe) -> float:
    """Returns the deviation of a phase after its modulus is raised. That phase is at most 1/2, plus a uniform fraction
    times s - 1/2 for each bit s of the GLWE key.
    """
    return sqrt(glwe.dimension / 48)


def diagonal_gain(level: Level) -> float:
    """The variance in the worst row, from rounding the coefficients of a level's diagonals at scale 1, for slots of
    variance 1. The sum of that row's squared errors is bounded as the largest of `period` χ² variables."""
    return (sqrt(level.diagonals) + sqrt(log(2 * level.period))) ** 2 * level.period / 6


@cache
def packing_deviation(glwe: Glwe, gadget: Gadget) -> float:
    x = Point(k=glwe.rank, N=glwe.size, glwe_variance=4.0**glwe.log2_std, pack=gadget, boxes=glwe.size)
    return sqrt(LatheNoise().trace_packing(x))


def lowering_deviation(ring_size: int, glwe: Glwe, gadget: Gadget, score: float) -> float:
    """Returns the deviation that the switch back to the GLWE key adds. The digits multiply the noise of the key, and
    the bits that they drop multiply the main secret.

    That noise is never drawn again. Over l levels, the norm of one of its slots passes √l + score/√2 deviations as
    rarely as a Gaussian passes `score`.
    """
    peak = (1 + score / sqrt(2 * gadget.level)) ** 2
    key = peak * gadget.digits * (4.0**glwe.log2_std + 2.0**-128 / 12)
    return sqrt(ring_size * (key + key_peak(ring_size) * 2 / 3 * (gadget.dropped + 2.0**-128)))


def series_sums(degree: int) -> float:
    """The variance that the sums of the exponential's series add, in roundings at the scale of its result. A quotient
    has half the scale of the sum that it is in."""
    return sum(4.0 ** (degree.bit_length() - 1 - node.spent) for node in circuit(degree).sums)


def step_errors(parameters: SlotsParameters, glwe: Glwe, score: float) -> Errors:
    size, slots, table = parameters.ring_size, parameters.slots, parameters.table.primes
    in_coefficients, in_table, in_exponential, in_slots = (_switched(parameters, key, score) for key in parameters.keys)
    rounded = rounding(size)
    product = rounded + in_exponential / min(parameters.exponential.primes) ** 2
    phase = _phase_variance(parameters, glwe, rounded + in_slots, score)
    errors = _exponential_errors(parameters, phase, product, rounded + in_slots, score)
    in_tables = rounded + in_table / min(table) ** 2
    entry = (
        parameters.base_prime * sqrt(slots / 2) * (1 if slots == size else 2) * (_least_scale(table) / min(table)) ** 2
    )
    return errors._replace(
        packing=packing_deviation(glwe, Gadget(parameters.pack_base_log, parameters.pack_level)),
        power=sqrt(in_tables) / _least_scale(table),
        entry=sqrt(max(in_tables, rounded + in_coefficients)) / entry,
        diagonals=sqrt(_diagonals(parameters, parameters.to_coefficients.primes) / 2),
        lowering=lowering_deviation(size, glwe, Gadget(parameters.return_base_log, parameters.return_level), score),
        constants=sqrt(2) / entry,
    )


def _switched(parameters: SlotsParameters, key: Keyed, score: float) -> float:
    """The variance that a key switch adds to a slot, before any rescaling and besides its rounding."""
    sizes = [log2(prime) for prime in parameters.chain[: key.primes]]
    special = sum(map(log2, parameters.special_primes[: key.special_primes]))
    excess = (sum(sizes[at : at + key.digit_primes]) - special for at in range(0, key.primes, key.digit_primes))
    return switching(parameters.ring_size, parameters.noise_std, score) * sum(4.0 ** min(bits, 100) for bits in excess)


def _diagonals(parameters: SlotsParameters, primes: Sequence[int]) -> float:
    return sum(map(diagonal_gain, levels(parameters.ring_size, parameters.slots, len(primes), 1))) / min(primes) ** 2


def _series_primes(parameters: SlotsParameters) -> tuple[int, ...]:
    return parameters.exponential.primes[-parameters.degree.bit_length() :]


def _phase_variance(parameters: SlotsParameters, glwe: Glwe, rotation: float, score: float) -> float:
    """Returns the variance of a phase in its slot, of which it is twice the real part. `rotation` is the variance that
    a level or a conjugation adds to a slot.
    """
    size, series, transform = parameters.ring_size, _series_primes(parameters), parameters.to_slots.primes
    in_slots = 2 * min(series) / parameters.overflow
    in_coefficients = in_slots / sqrt(2 * parameters.slots)
    mask = in_coefficients * max(series) / min(series)
    special = prod(parameters.special_primes[: parameters.shape.raising.special_primes])
    raising = glwe.rank * (rounding(size) + switching(size, parameters.noise_std, score) * (mask / special) ** 2)
    return (
        (1 + glwe.dimension) / 12 / in_coefficients**2
        + (2 * raising + (2 * len(transform) + 1 / 2) * rotation) / in_slots**2
        + _diagonals(parameters, transform) * (overflow_deviation(glwe) ** 2 + 1 / 4)
    )


def _exponential_errors(
    parameters: SlotsParameters, phase: float, product: float, conjugation: float, score: float
) -> Errors:
    """Returns the errors of the exponential, given the variance of the phase and the variances that a product and a
    conjugation add to a slot.
    """
    overflow, degree, squarings = parameters.overflow, parameters.degree, parameters.squarings
    series = _series_primes(parameters)
    # The scales after each product, from the last, and then that of the series.
    later = parameters.exponential.primes[: -len(series)]
    scales = list(
        accumulate(later, lambda scale, prime: sqrt(scale * prime), initial=float(min(parameters.table.primes)))
    )
    x, result = 2 * _least_scale(series), scales[-1] * (_least_scale(series) / min(series)) ** 2
    gains = series_gain(overflow, squarings) ** 2 / x**2 + series_sums(degree) / result**2
    squares = sum(4**n / scale**2 for n, scale in enumerate(scales[parameters.normalized : -1]))
    point = (2 * pi * overflow / x) ** 2 * conjugation / 2 + product * (4**squarings * gains + squares)
    constants = (degree + 1) * 2 ** (len(series) + squarings) / result
    missed = exponential_error(overflow, degree, squarings) + constants
    errors = Errors(phase=sqrt(phase), drift=missed / (2 * pi), point=sqrt(point), approximation=missed)
    if not parameters.normalized:
        return errors
    # What lay along the circle joins the phase, and what lay across it is squared.
    return errors._replace(
        phase=sqrt(phase + point / (2 * pi) ** 2),
        point=sqrt(product / scales[0] ** 2 + 2 * product / scales[1] ** 2 + conjugation / scales[2] ** 2),
        approximation=min(2 * (score * sqrt(point) + missed) ** 2, 1.0) + 1 / scales[1],
    )


def _least_scale(primes: Sequence[int]) -> float:
    """Returns the least scale of the powers that use up these primes. Each product can move the scale by the ratio
    between two of them.
    """
    return float(min(primes) * (min(primes) / max(primes)) ** (len(primes) - 1))


class Layout(NamedTuple):
    """The levels of the transform back, and the copies of each value in the slots, whose errors it averages. In a full
    ring, the two halves of the values share each error of that transform."""

    levels: int
    copies: int = 1
    halves: int = 1

    @staticmethod
    def of(parameters: SlotsParameters) -> "Layout":
        ratio = parameters.ring_size // parameters.slots
        return Layout(len(parameters.to_coefficients.primes), max(ratio // 2, 1), 1 + (ratio == 1))


def entry_variance(errors: Errors, digit: Digit, tables: int, span: float, offset: float) -> float:
    """Returns the variance of a table's entry in its slot, when the input is `offset` messages from its true value.

    An error in z^g meets about 1/g of the slope that one in z does. By Parseval's theorem, what that leaves out adds at
    most p/4 times the square of the span for each level.
    """
    slope = sensitivity(digit.bits, digit.order).slope(offset)
    powers = errors.power**2 * (2 / 3 * slope**2 + digit.depth * (digit.degree + 1) / 4)
    sums = len(circuit(digit.degree, tables).sums)
    return span**2 * ((slope * errors.point) ** 2 + powers) / 2 + 2 * sums * errors.entry**2


def output_noises(errors: Errors, layout: Layout, lookup: Lookup, score: float) -> list[OutputNoise]:
    """Returns the noise of each table of each digit. Subtracting a digit adds its error to the input of the next."""
    outputs, unread = list[OutputNoise](), lookup.bits
    bound, variance = lookup.margin, errors.packing**2
    in_slots = errors.phase**2 + (errors.point**2 + errors.power**2) / (2 * pi) ** 2
    for number, digit in enumerate(lookup.digits):
        own = 2.0 ** (digit.bits - unread)
        unread -= digit.bits
        turns = bound * 2**unread + score * sqrt(variance * 4**unread + in_slots) + errors.drift
        offset, tables, gains = turns * 2**digit.bits, lookup.tables(number), sensitivity(digit.bits, digit.order)
        if not offset <= 1 / 2:
            return outputs + [LOST] * sum(len(later.spans) for later in lookup.digits[number:])
        relative = (
            gains.curvature * offset ** (digit.order + 1)
            + gains.slope(offset) * errors.approximation
            + score * errors.diagonals
        )
        later = (layout.levels + 1) * errors.entry**2 / layout.halves
        noises = [
            OutputNoise(
                span * relative + (digit.degree + 1) * errors.constants + span * 2.0**-48,
                (entry_variance(errors, digit, tables, span, offset) + later) / layout.copies + errors.lowering**2,
            )
            for span in (*digit.spans, own)[:tables]
        ]
        outputs += noises[: len(digit.spans)]
        bound, variance = bound + noises[-1].bias, variance + noises[-1].variance
    return outputs
