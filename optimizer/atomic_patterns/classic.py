"""One classic bootstrap, with the key switch before it, after it, or nowhere (Bergerat §3.2 and §5.4)."""

from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.operators import KEY_SWITCH, ROTATION, Rounding, key_switch_work
from lathe.optimizer.point import Floats


def rotations(lookup: Lookup, incoming: Floats, count: int, switches: int, share: float, **sharing: int) -> Demand:
    """Returns the demand of `count` blind rotations that share one input and one modulus switch, and of `switches` key
    switches. `sharing` holds further fields of their `Rounding`.
    """
    rounding = Rounding(lookup.values, lookup.extension, lookup.companion, **sharing)
    work = [rounding.work(count, share, count - 1), *([key_switch_work(switches, share)] if switches else [])]
    return Demand(
        (rounding.check("the blind rotation", incoming, count),), Work.total(work), least_size=rounding.least_size
    )


class KsPbs(Pattern):
    """Dot product, key switch, bootstrap (CJP21). Tables on one input share the key switch."""

    name = "ks-pbs"

    def result_noise(self, variant: Variant) -> Floats:
        return ROTATION

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        return rotations(lookup, lookup.norm**2 * ROTATION + KEY_SWITCH, lookup.tables, 1, share)


class PbsKs(Pattern):
    """Dot product, bootstrap, key switch (CGGI20). The dot product amplifies the key switch's noise too."""

    name = "pbs-ks"
    own_keys = True

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        return rotations(lookup, lookup.norm**2 * (ROTATION + KEY_SWITCH), lookup.tables, lookup.tables, share)


class KsFree(Pattern):
    """Dot product and bootstrap, under one key of dimension kN."""

    name = "ks-free"
    own_keys = True

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        return rotations(lookup, lookup.norm**2 * ROTATION, lookup.tables, 0, share)
