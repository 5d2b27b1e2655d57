"""Several tables on one input, for one blind rotation."""

from dataclasses import replace

from lathe.optimizer.atomic_patterns.classic import rotations
from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.operators import KEY_SWITCH, ROTATION, addition_work, multi_value_noise
from lathe.optimizer.point import Floats


class ManyLut(Pattern):
    """The tables are interleaved, and the generalized modulus switch lands only on the first (ePrint 2021/729)."""

    name = "many-lut"
    least_tables = 2

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        stride = 1 << (lookup.tables - 1).bit_length()
        return rotations(lookup, lookup.norm**2 * ROTATION + KEY_SWITCH, 1, 1, share, stride=stride)


class MultiValue(Pattern):
    """The multi-value bootstrap: one blind rotation of a square wave is multiplied, for each table, by the differences
    between its neighbouring entries (Guimarães §2.5.3).
    """

    name = "multi-value"
    multi_value = True
    least_tables = 2

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        result = worst_table_noise(lookup.values, lookup.values)
        demand = rotations(lookup, lookup.norm**2 * result + KEY_SWITCH, 1, 1, share)
        return replace(demand, work=Work.total([demand.work, addition_work(lookup.tables * lookup.values)]))


class MultiValueExtract(Pattern):
    """A quieter `multi-value`: to multiply by a difference z, it adds z neighbouring coefficients rather than scaling
    one (Guimarães §3.3.2).
    """

    name = "multi-value-extract"
    multi_value = True
    least_tables = 2

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup, highest = variant.lookup, variant.lookup.values - 1
        result = multi_value_noise(lookup.values * highest, highest**2)
        demand = rotations(lookup, lookup.norm**2 * result + KEY_SWITCH, 1, 1, share, spread=highest)
        return replace(demand, work=Work.total([demand.work, addition_work(lookup.tables * lookup.values * highest)]))


def worst_table_noise(boxes: int, results: int) -> Floats:
    """Returns the noise of a multi-value bootstrap on the worst table, which swings between 0 and `results` - 1 at
    every entry. A parameter set must serve any table.
    """
    return multi_value_noise(boxes * (results - 1) ** 2, (results - 1) ** 2)
