"""How each lookup of a graph is read: by which pattern, and with what noise and work."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from lathe.errors import InputError
from lathe.optimizer.atomic_patterns import PATTERNS, Pattern, Variant, offered_for
from lathe.optimizer.demand import Demand
from lathe.optimizer.extensions import extenders
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.operators import Rounding
from lathe.optimizer.point import Floats
from lathe.optimizer.query import Query
from lathe.optimizer.search import cheapest

CLASSIC, EXTENDED, WOP = (PATTERNS[name] for name in ("ks-pbs", "extended", "wop"))
LEAST_WOP_BITS = 7
"""Below this precision `wop` is not tried, since one blind rotation always beats a circuit bootstrap for each bit."""


@dataclass(frozen=True, eq=False)
class Reading:
    """The noise and the work of one lookup that runs by one variant of a pattern."""

    variant: Variant
    demand: Demand
    """The demand of the lookup at norm 1."""
    result: Floats
    """The noise of its result."""
    own_noise: Floats
    """The noise that the lookup adds itself, by check and source."""
    gains: Floats
    """For each check, the factor on the variance of the dot product."""

    @property
    def margin(self) -> float:
        """How far its result may be off and still decrypt."""
        heard = zip(self.demand.checks, self.gains, strict=True)
        return float(min(check.margin / np.sqrt(gain) for check, gain in heard if gain))


@lru_cache(maxsize=4096)
def reading(pattern: Pattern, variant: Variant, batch: int = 1) -> Reading:
    """Splits the noise of a pattern's checks into what the lookup adds and what comes from its input. The noise is
    affine in the square of the norm, so the demands at two norms determine both.
    """
    doubled = replace(variant, lookup=variant.lookup.model_copy(update={"norm": 2}))
    demand, result = pattern.demand(variant, batch), pattern.result_noise(variant)
    assert result is not None
    once, twice = (
        np.array([check.noise for check in each.checks]) for each in (demand, pattern.demand(doubled, batch))
    )
    heard = (twice - once) / 3
    gains = heard @ result / (result @ result)
    if not (gains.any() and np.allclose(heard, np.outer(gains, result), rtol=1e-9, atol=0) and demand.switches):
        raise InputError(
            f"the pattern {pattern.name} cannot be in a graph: it must switch keys after the dot product, whose "
            "noise is the square of the norm times its result_noise"
        )
    return Reading(variant, demand, result, (once - heard).clip(min=0), gains)


class Readings:
    """Chooses one pattern for each precision: the forced one, or the cheapest for its noisiest lookup alone."""

    def __init__(self, norms: dict[int, float], pattern: str | None, goal: Goal) -> None:
        """`norms` maps each precision to the largest norm of its lookups."""
        self._goal, offered = goal, offered_for(goal)
        Query(1, pattern=pattern).variants(goal)  # It refuses a pattern that the target lacks.
        fitting = [each for each in offered.values() if each.result_noise(_plain(each, 1)) is not None]
        if not (candidates := [each for each in fitting if pattern in (None, each.name)]):
            names = ", ".join(each.name for each in fitting) or "none of this target"
            raise InputError(
                "a graph can use only the patterns that switch keys first and keep each value in one ciphertext: "
                f"{names}"
            )
        self._extends, self._always_extends = EXTENDED in candidates, CLASSIC not in candidates
        candidates = [*dict.fromkeys(CLASSIC if each is EXTENDED else each for each in candidates)]
        self.patterns = {bits: self._cheapest(candidates, bits, norm) for bits, norm in norms.items()}

    def variants(self, counts: Counter[int]) -> list[dict[int, tuple[Pattern, Variant]]]:
        """Returns the ways to run lookups of those precisions on one parameter set. In each, all extended rotations
        have the same reach, and all `wop` lookups the same kind of circuit bootstrap.
        """
        return self._variants({bits: self.patterns[bits] for bits in counts}, counts)

    def _variants(self, patterns: dict[int, Pattern], counts: Counter[int]) -> list[dict[int, tuple[Pattern, Variant]]]:
        boxes = Counter({2**bits: counts[bits] for bits, pattern in patterns.items() if pattern is CLASSIC})
        extends = extenders(boxes if self._extends else Counter(), self._goal, self._always_extends)
        kinds: Iterable[Literal["refined", "classic"] | None] = (
            ("refined", "classic") if WOP in patterns.values() else (None,)
        )

        def read(
            bits: int, rounding: Rounding | None, kind: Literal["refined", "classic"] | None
        ) -> tuple[Pattern, Variant]:
            if rounding and rounding.extension > 1:
                shape = {"extension": rounding.extension, "companion": rounding.companion}
                return EXTENDED, Variant(Lookup(pattern=EXTENDED.name, precision=bits, norm=1, **shape))
            plain = _plain(patterns[bits], bits)
            return patterns[bits], replace(plain, circuit_bootstrap=kind) if patterns[bits] is WOP else plain

        return [
            {bits: read(bits, extend(Rounding(2**bits)) if 2**bits in boxes else None, kind) for bits in patterns}
            for kind in kinds
            for extend in extends
        ]

    def _cheapest(self, candidates: Sequence[Pattern], bits: int, norm: float) -> Pattern:
        candidates = [each for each in candidates if each is not WOP or bits >= LEAST_WOP_BITS] or candidates
        if len(candidates) == 1:
            return candidates[0]
        options = [(each, ways[bits]) for each in candidates for ways in self._variants({bits: each}, Counter([bits]))]
        demands = [
            pattern.demand(replace(variant, lookup=variant.lookup.model_copy(update={"norm": norm})))
            for _, (pattern, variant) in options
        ]
        found = cheapest(demands, self._goal)
        return options[found.index][0] if found else candidates[-1]


@lru_cache(maxsize=256)
def _plain(pattern: Pattern, bits: int) -> Variant:
    """Returns the variant of a pattern that holds a value of that many bits in one ciphertext, at norm 1."""
    radices = (2**bits,) if "radices" in pattern.options else ()
    return Variant(Lookup(pattern=pattern.name, precision=bits, norm=1, radices=radices))
