"""A lookup with a tensor product after it (Guimarães §4.1.3)."""

from dataclasses import replace

from lathe.optimizer.atomic_patterns.classic import rotations
from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.operators import KEY_SWITCH, ROTATION, factor_noise, tensor_work


class Tensor(Pattern):
    """`ks-pbs`, where each term of the dot product is a product of two results. It does more than a lookup, so it
    is never the cheapest one: it is in programs that a product saves bootstraps."""

    name = "tensor"
    competes = False

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        product = 2 * factor_noise(ROTATION, 2 * lookup.values)
        demand = rotations(lookup, lookup.norm**2 * product + KEY_SWITCH, lookup.tables, 1, share)
        work = Work.total([demand.work, tensor_work(lookup.tables, lookup.tables + 1)])
        return replace(demand, work=work, conversion="tensor")
