"""The bootstrap without a padding bit of Liu, Micciancio and Polyakov (Bergerat §4.2.4)."""

from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.operators import KEY_SWITCH, ROTATION, Rounding, key_switch_work


class Lmp(Pattern):
    """The message fills the torus, so sums wrap. Halving the ciphertext makes room for a padding bit, but a random
    one. A first bootstrap reads that bit, it is subtracted, and a second bootstrap reads the table."""

    name = "lmp"

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        rounding, halved = Rounding(lookup.values), lookup.norm**2 * ROTATION / 4 + KEY_SWITCH
        checks = (
            rounding.check("the padding bit", halved),
            rounding.check("the table", halved + ROTATION, lookup.tables),
        )
        work = [rounding.work(1, share), rounding.work(lookup.tables, share), key_switch_work(2, 2 * share)]
        return Demand(checks, Work.total(work), least_size=rounding.least_size)
