"""The functions of one real value that Lathe can bound on an interval, and what is known of each.

A function is monotone between its turning points, so its values there and at the ends of an interval bound it. One that
turns without end has a period, or a bound on its derivative. The library's value at a point is trusted to `ACCURACY`.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from math import inf, pi
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.reals.intervals import Box, unless_outside

ACCURACY = 2.0**-40
"""The relative error that a library function is trusted to. It is 4,096 units in the last place, where the libraries
state a few.
"""
_TINY = 2.0**-1000
"""An upper bound on a result that underflows to 0."""


class Facts(NamedTuple):
    low: float = -inf
    high: float = inf
    """The domain. The function is infinite at an end that is a pole."""
    turns: tuple[float, ...] = ()
    period: float = 0.0
    """The period of the turning points, or of the poles."""
    pole: float | None = None
    slope: float = 0.0
    """A bound on the derivative, in place of turning points."""
    absolute: bool = False
    """Whether it is accurate only absolutely, because it crosses zero at an irrational point or by cancellation."""


_GAMMA_MINIMUM = 1.4616321449683623
_DAWSON_MAXIMUM = 0.9241388730045918
_NUMPY = {
    **dict.fromkeys(("exp", "exp2", "expm1", "cbrt", "sinh", "tanh", "arctan", "arcsinh"), Facts()),
    **dict.fromkeys(("sqrt", "log", "log2", "log10"), Facts(0)),
    **dict.fromkeys(("arcsin", "arccos", "arctanh"), Facts(-1, 1)),
    **dict.fromkeys(("cosh", "i0"), Facts(turns=(0,))),
    "log1p": Facts(-1),
    "arccosh": Facts(1),
    "sin": Facts(turns=(pi / 2, -pi / 2), period=2 * pi),
    "cos": Facts(turns=(0, pi), period=2 * pi),
    "tan": Facts(period=pi, pole=pi / 2),
    "sinc": Facts(slope=1.38, absolute=True),  # pi times the maximum of the spherical Bessel function j1, 0.4362.
}
_SCIPY = {
    **dict.fromkeys(("expit", "log_expit", "erf", "erfc", "erfcx", "erfi", "ndtr", "log_ndtr"), Facts()),
    **dict.fromkeys(("exp10", "exprel", "i1", "wrightomega"), Facts()),
    **dict.fromkeys(("logit", "ndtri"), Facts(0, 1, absolute=True)),
    **dict.fromkeys(("exp1", "k0", "k1", "k0e", "k1e"), Facts(0)),
    **dict.fromkeys(("gamma", "rgamma"), Facts(0, turns=(_GAMMA_MINIMUM,))),
    **dict.fromkeys(("gammaln", "loggamma"), Facts(0, turns=(_GAMMA_MINIMUM,), absolute=True)),
    **dict.fromkeys(("psi", "expi", "spence"), Facts(0, absolute=True)),
    **dict.fromkeys(("ellipk", "ellipe"), Facts(high=1)),
    "erfinv": Facts(-1, 1),
    "erfcinv": Facts(0, 2, absolute=True),
    "entr": Facts(0, turns=(1 / np.e,)),
    "i0e": Facts(turns=(0,)),
    "dawsn": Facts(turns=(-_DAWSON_MAXIMUM, _DAWSON_MAXIMUM)),
    "cosm1": Facts(turns=(0, pi), period=2 * pi, absolute=True),
    "sindg": Facts(turns=(90, -90), period=360, absolute=True),
    "cosdg": Facts(turns=(0, 180), period=360, absolute=True),
    "j0": Facts(slope=0.582, absolute=True),  # Its derivative is -j1.
    "j1": Facts(slope=0.5, absolute=True),
}
FUNCTIONS = _NUMPY | _SCIPY
_LARGEST_PHASE = 2.0**24
"""The largest argument, in periods, at which a turning point is placed so closely that the value there is within
`ACCURACY`.
"""


@cache
def implementation(name: str) -> Callable[..., Any]:
    return getattr(np if name in _NUMPY else import_module("scipy.special"), name)  # type: ignore[no-any-return]


def enclose(name: str, box: Box, strict: bool) -> Box:
    """Bounds a function on each interval.

    >>> [round(float(end), 3) for end in enclose("sin", (np.array(1.0), np.array(3.0)), True)]
    [0.141, 1.0]
    """
    facts, function = FUNCTIONS[name], implementation(name)
    low, high = unless_outside(box, facts.low, facts.high, strict)
    first, last = function(low), function(high)
    if facts.slope:
        centre, reach = (first + last) / 2, facts.slope * (high - low) / 2
        first, last = centre - reach, centre + reach
    least, most = np.minimum(first, last), np.maximum(first, last)
    for turn in facts.turns:
        inside, value = _holds(low, high, turn, facts.period), function(np.float64(turn))
        least, most = np.where(inside, np.minimum(least, value), least), np.where(inside, np.maximum(most, value), most)
    if facts.pole is not None:
        margin = ACCURACY * np.maximum(np.abs(low), np.abs(high))
        least = np.where(_holds(low - margin, high + margin, facts.pole, facts.period), np.nan, least)
    floor = ACCURACY * facts.absolute
    return least - ACCURACY * np.abs(least) - floor, most + ACCURACY * np.abs(most) + floor + _TINY * (most == 0)


def _holds(low: Any, high: Any, point: float, period: float) -> Any:
    if not period:
        return (low <= point) & (point <= high)
    far = np.maximum(-low, high) > _LARGEST_PHASE * period
    return far | (np.ceil((low - point) / period) <= np.floor((high - point) / period))
