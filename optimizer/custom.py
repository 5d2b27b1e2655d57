"""The classes by which users bring targets, costs and patterns, and their translation into the optimizer's own.

The search is exact only for formulas of certain shapes, so each model is first tried at a few points.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, cast

import numpy as np

from lathe.errors import InputError, check_choice, require
from lathe.optimizer import atomic_patterns, cost_models, targets
from lathe.optimizer.atomic_patterns import PATTERNS, Variant, pattern_named
from lathe.optimizer.demand import Demand
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.noise_models import NoiseModel
from lathe.optimizer.point import Floats, Gadget, Number, Point
from lathe.optimizer.security import Noise
from lathe.optimizer.security.lwe import NOISES

_DIGITS = Gadget(8.0, 2.0)
_PROBE = Point(np.array([500.0, 1000.0, 1500.0]), 1.0, 2048.0, 2.0**-40, 2.0**-100, _DIGITS, _DIGITS, _DIGITS, _DIGITS)


class CostModel(ABC):
    """What operations cost, in any unit. No price depends on a base, or falls as n, k or a level grows."""

    @abstractmethod
    def bootstrap(self, x: Point) -> Number:
        """The price of one blind rotation. It is affine in `x.n`."""

    @abstractmethod
    def key_switch(self, x: Point) -> Number:
        """The price of switching one coefficient, from `x.n` and `x.ks` alone. A ciphertext has kN of them."""

    def others(self, x: Point) -> dict[str, Number]:
        """More prices, by the names that `Work` counts, such as "addition", "circuit_bootstrap" and "cmux"."""
        return {}


class Pattern(atomic_patterns.Pattern):
    """A way to run a lookup. A subclass has a `name`."""

    result: ClassVar[Floats | None] = None
    """The noise of its result. With this it may be in a graph of lookups, if it switches keys after the dot product."""

    @abstractmethod
    def asks(self, lookup: Lookup, share: float) -> Demand:
        """The roundings that may fail in one lookup, and its work. `share` is its part of each pass over a key."""

    def result_noise(self, variant: Variant) -> Floats | None:
        return self.result

    def _demand(self, variant: Variant, share: float) -> Demand:
        demand = self.asks(variant.lookup, share)
        require(
            isinstance(demand, Demand) and demand.checks, f"the pattern {self.name} must ask for a Demand with a check"
        )
        return demand


@dataclass(frozen=True)
class Target:
    """A library that runs TFHE modulo 2^64, with binary keys."""

    name: str
    noise: NoiseModel
    _: KW_ONLY
    patterns: Sequence[str | Pattern] = ("ks-pbs", "pbs-ks")
    """The patterns that the library can run: names of Lathe's, or instances of `Pattern`."""
    distribution: Noise = "gaussian"
    modulus_switch: Literal["centered", "plain"] = "plain"
    timings: Literal["lathe", "tfhe-rs"] = "tfhe-rs"
    """Whose measured times stand for its own."""


class _Borrowed:
    """Wraps a user's object for one call. A wrapper equals nothing else, so no cached table outlives a change to the
    object.
    """

    def __init__(self, own: object) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)


@dataclass(frozen=True)
class _Prices(cost_models.CostModel):
    own: CostModel

    def ring_prices(self, x: Point) -> dict[str, Number]:
        return {**self.own.others(x), "rotation": self.own.bootstrap(x)}

    def switch_prices(self, x: Point) -> dict[str, Number]:
        return {"key_switch": self.own.key_switch(x) + np.zeros(np.broadcast(x.n, x.ks.level).shape)}


def target_of(own: Target) -> targets.Target:
    require(isinstance(own.name, str) and own.name not in ("", *targets.TARGETS), "it needs a name of its own")
    require(isinstance(own.noise, NoiseModel), f"its noise must be an instance of a NoiseModel, not {own.noise!r}")
    check_choice("distribution", own.distribution, NOISES)
    check_choice("modulus_switch", own.modulus_switch, ("centered", "plain"))
    check_choice("timings", own.timings, ("lathe", "tfhe-rs"))
    require(isinstance(own.patterns, tuple | list) and own.patterns, "its patterns must be a list of one or more")
    names, brought = [], dict[str, Any]()
    for each in own.patterns:
        if isinstance(each, str):
            names.append(pattern_named(each).name)
            continue
        require(isinstance(each, Pattern), f"a pattern must be a name or an instance of a Pattern, not {each!r}")
        name = getattr(each, "name", "")
        require(
            isinstance(name, str) and name not in ("", *PATTERNS, *brought),
            f"{type(each).__name__} needs a name of its own",
        )
        brought[name] = _Borrowed(each)
    _check_noise(own.noise, replace(_PROBE, centered=own.modulus_switch == "centered"))
    return targets.Target(
        own.name,
        cast(NoiseModel, _Borrowed(own.noise)),
        own.timings,
        own.distribution,
        own.modulus_switch,
        narrow_switch=False,
        patterns=tuple(names),
        own_patterns=tuple(brought.values()),
    )


def costs_of(own: CostModel) -> cost_models.CostModel:
    costs = _Prices(cast(CostModel, _Borrowed(own)))
    dearer = replace(_PROBE, k=2.0, pbs=Gadget(8.0, 3.0), ks=Gadget(8.0, 3.0))
    prices, later = ({**costs.ring_prices(x), **costs.switch_prices(x)} for x in (_PROBE, dearer))
    for name, price in prices.items():
        _check_growth(f"the price of {name}", price, affine=name != "key_switch")
        require(np.all(later[name] >= price), f"the price of {name} must not fall as k or a level grows")
    other = replace(_PROBE, pbs=Gadget(9.0, 2.0), ks=Gadget(9.0, 2.0))
    require(np.allclose(own.bootstrap(other), own.bootstrap(_PROBE), atol=0), "no price may depend on a base")
    same = np.allclose(own.key_switch(replace(other, k=2.0, N=512.0)), own.key_switch(_PROBE), atol=0)
    require(same, "a key switch is priced for one coefficient, by n and its levels alone")
    require(np.all(np.greater(own.bootstrap(_PROBE), 0)), "a bootstrap must cost something")
    return costs


def _check_noise(model: NoiseModel, x: Point) -> None:
    for source, variance in model.variances(x).items():
        if source != "key_switch":
            _check_growth(f"the variance of {source}", variance, affine=True)
    switch = _values("the variance of key_switch", model.key_switch(x))
    proportional = np.allclose(model.key_switch(replace(x, k=2.0)), 2 * switch, atol=0)
    require(
        proportional and (np.diff(switch) <= 0).all(),
        "a key switch's variance must be proportional to kN, and not grow with n",
    )


def _check_growth(subject: str, given: Number, affine: bool) -> None:
    values = _values(subject, given)
    first, second = np.diff(values)
    require(min(first, second) >= 0, f"{subject} must not fall as n grows")
    require(not affine or abs(first - second) <= 1e-9 * values.max(), f"{subject} must be affine in n")


def _values(subject: str, given: Number) -> Floats:
    values = np.broadcast_to(np.asarray(given, float), _PROBE.n.shape)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{subject} must be a finite number that is not negative")
    return values
