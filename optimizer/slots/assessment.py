"""The noise, failure probability and time of a lookup on slots with given parameters."""

from collections.abc import Iterable
from math import ceil, log, log2, sqrt
from typing import NamedTuple

from lathe.datasets.profiles import Profile
from lathe.errors import InputError
from lathe.optimizer.slots.costs import lookup_seconds
from lathe.optimizer.slots.lookups import Lookup, OutputNoise
from lathe.optimizer.slots.noise import Layout, output_noises, overflow_deviation, step_errors
from lathe.optimizer.slots.parameters import Glwe, SlotsParameters

SPARE_BITS = 5
"""Inner errors, and overflows, may each fail with a probability this many bits below the target."""
LOG2_EVENTS = 40
"""The bounds allow for at least so many events. A lookup then has the same noise alone as among others."""
KEYS = 1024
"""An upper bound on the number of keys that any parameters have."""


class Assessment(NamedTuple):
    outputs: tuple[OutputNoise, ...]
    """The noise of each table of each digit."""
    log2_p_fail: float
    """log2 of the probability that a phase overflows, or an inner error exceeds the bound that `outputs` assumes."""
    seconds: float


def log2_sub_gaussian_tail(score: float) -> float:
    return 1 - score**2 / (2 * log(2))


def sub_gaussian_score(log2_probability: float) -> float:
    """The inverse of `log2_sub_gaussian_tail`.

    >>> round(sub_gaussian_score(-144), 1)
    14.2
    """
    return sqrt(2 * log(2) * (1 - log2_probability))


def phases(slots: int, lookup: Lookup) -> float:
    """Counts the phases whose modulus is raised. One that overflows spoils its whole ring, even in an unused slot."""
    return ceil(lookup.count / slots) * slots * len(lookup.digits)


def events(ring_size: int, slots: int, lookup: Lookup) -> float:
    """Counts the errors that are bounded outright: an offset in each copy of each value, the error of the matrices in
    each result, and each slot of each key's noise."""
    tables = max(map(lookup.tables, range(len(lookup.digits))))
    return phases(slots, lookup) * (ring_size / slots + tables) + KEYS * ring_size


def inner_score(counts: Iterable[float], log2_p_fail: float) -> float:
    """Returns the number of deviations at which inner errors are bounded, given each lookup's count of events."""
    return sub_gaussian_score(log2_p_fail - SPARE_BITS - max(log2(sum(counts)), LOG2_EVENTS))


def check_fits(parameters: SlotsParameters, glwe: Glwe, lookup: Lookup) -> None:
    if glwe.size > parameters.slots:
        raise InputError(f"there are {parameters.slots} slots, fewer than the polynomial size, {glwe.size}")
    for digit in lookup.digits:
        if digit.depth > (held := len(parameters.table.primes)):
            raise InputError(
                f"{digit.bits} bits at order {digit.order} need {digit.depth} primes for tables, not {held}"
            )


def assess(
    parameters: SlotsParameters, glwe: Glwe, lookup: Lookup, log2_p_fail: float, profile: Profile | None = None
) -> Assessment:
    """Returns a lookup's output noise, failure probability and time. Inner errors are bounded so that they take a small
    share of the target `log2_p_fail`.
    """
    check_fits(parameters, glwe, lookup)
    count = events(parameters.ring_size, parameters.slots, lookup)
    score = inner_score([count], log2_p_fail)
    outputs = output_noises(step_errors(parameters, glwe, score), Layout.of(parameters), lookup, score)
    overflow = log2_sub_gaussian_tail((parameters.overflow - 1 / 2) / overflow_deviation(glwe))
    least, most = sorted(
        [log2(max(phases(parameters.slots, lookup), 1)) + overflow, log2(count) + log2_sub_gaussian_tail(score)]
    )
    failure = min(most + log2(1 + 2 ** (least - most)), 0.0)
    return Assessment(tuple(outputs), failure, lookup_seconds(parameters.shape, glwe, lookup, profile))
