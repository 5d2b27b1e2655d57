"""The digits of each request, and how much error its needs leave for each step of the bootstrap."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import ceil, sqrt

from lathe.optimizer.slots.lookups import ORDERS, WIDEST_VALUE, Digit, Lookup, Request
from lathe.optimizer.slots.noise import Errors, Layout, output_noises
from lathe.optimizer.slots.parameters import WIDEST_DIGIT

USUAL_LAYOUT = Layout(levels=4)
"""The layout that plans assume. None that the search tries is noisier."""
SPARE_DIGITS = 2
"""A value may have so many more digits than it must, to lose its noise on the way."""
SHARES = Errors(0.5, 0.7, 0.25, 1, 0.25, 0.35, 0.25, 0.1, 0.25, 0.02)
"""The share of a margin that each step gets. The steps whose precision costs the most get the most."""
POWERS_IN_BOOTSTRAP = 60
"""A digit's bootstrap costs about as much as so many products in its tables."""


def splits(request: Request, depth: int) -> list[Lookup]:
    """The ways to cut a value into digits whose tables use up at most `depth` primes, the likely cheapest first."""
    total, spans = request.bits + request.dropped, tuple(need.span for need in request.needs)

    def cuts() -> Iterator[tuple[Digit, ...]]:
        for order, last in product(ORDERS, range(request.bits, min(total, WIDEST_DIGIT) + 1)):
            top, rest = Digit(last, order, spans), total - last
            if top.depth <= depth and not rest:
                yield (top,)
            for lower in ORDERS if top.depth <= depth and rest else ():
                if (widest := min(depth - lower // 2, WIDEST_DIGIT)) > 0:
                    for count in range(ceil(rest / widest), min(ceil(rest / widest) + SPARE_DIGITS, rest) + 1):
                        yield (*(Digit((rest + number) // count, lower) for number in range(count)), top)

    def products(digits: tuple[Digit, ...]) -> float:
        return sum(POWERS_IN_BOOTSTRAP + sqrt(digit.degree + 1) * (1 + max(len(digit.spans), 1)) for digit in digits)

    found = sorted(cuts(), key=products) if total <= WIDEST_VALUE else []
    return [Lookup(digits, request.count, request.margin) for digits in found]


def usage(request: Request, lookup: Lookup, errors: Errors, layout: Layout, score: float) -> float:
    """The largest share of a need's margin that the results take."""
    pairs = zip(request.needs, output_noises(errors, layout, lookup, score), strict=True)
    return max(
        (need.norm1 * bias + score * need.norm2 * sqrt(variance)) / need.margin for need, (bias, variance) in pairs
    )


def tolerances(pairs: Sequence[tuple[Request, Lookup]], floor: Errors, score: float) -> Errors:
    """Returns the errors that each step may add while all requests are met, given that they are met at `floor`.

    Each step is first given what it could have alone. Then all are cut by their `SHARES`, and by one factor.
    """

    def bearable(errors: Errors) -> bool:
        return all(usage(request, lookup, errors, USUAL_LAYOUT, score) <= 1 for request, lookup in pairs)

    def raised(errors: Sequence[float], factor: float) -> Errors:
        return Errors(*(max(error * factor, least) for error, least in zip(errors, floor, strict=True)))

    def alone(step: int) -> float:
        only = [float(step == other) for other in range(len(floor))]
        return _largest(lambda error: bearable(raised(only, error)), -64, 7)

    errors = [alone(step) * share for step, share in enumerate(SHARES)]
    factor = _largest(lambda factor: bearable(raised(errors, factor)), -4, 5)
    return raised(errors, factor)


def _largest(holds: Callable[[float], bool], least_log2: float, halvings: int) -> float:
    """About the largest number up to 1 that passes, by bisecting its logarithm. It is 0 if none was found."""
    low, high = least_log2, 0.0
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(2**middle) else (low, middle)
    return 2**low if low > least_log2 else 0.0
