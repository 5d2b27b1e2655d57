"""The three full-domain bootstraps of Guimarães §4.1.4.

The message fills the torus, so sums wrap. Each first reads the sign: which half of the torus the message lies in.
"""

import numpy as np

from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.atomic_patterns.shared import worst_table_noise
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.operators import (
    KEY_SWITCH,
    PACKING,
    ROTATION,
    Rounding,
    addition_work,
    factor_noise,
    key_switch_work,
    multi_value_noise,
    packing_work,
    tensor_work,
)


class FullDomainChain(Pattern):
    """A first bootstrap reads the sign. Adding its result moves the messages of the upper half of the torus between
    those of the lower half, where a second bootstrap reads them all.
    """

    name = "fdfb-chain"

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup, half = variant.lookup, -(-variant.lookup.values // 2)
        sign, whole, incoming = Rounding(half), Rounding(2 * half), lookup.norm**2 * ROTATION + KEY_SWITCH
        checks = sign.check("the sign", incoming), whole.check("the table", incoming + ROTATION, lookup.tables)
        work = [sign.work(1, share), whole.work(lookup.tables, share), key_switch_work(2, 2 * share)]
        return Demand(checks, Work.total(work), least_size=whole.least_size)


class FullDomainPubMux(Pattern):
    """The encrypted sign selects one half of the table, entry by entry. That half is packed into a GLWE ciphertext,
    which a second blind rotation reads at the same input.
    """

    name = "fdfb-pubmux"
    own_keys = multi_value = True

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup, tables = variant.lookup, variant.lookup.tables
        half, square = 1 << (lookup.values - 1).bit_length() - 1, (lookup.values // 2 * 2) ** 2
        rounding, result = Rounding(half), multi_value_noise(square, square) + PACKING + ROTATION
        check = rounding.check("the blind rotations", lookup.norm**2 * result + KEY_SWITCH, 1 + tables)
        work = [key_switch_work(1, share), rounding.work(1, share), addition_work(tables * (half + 1))]
        work += [packing_work(tables, share), rounding.work(tables, share)]
        return Demand((check,), Work.total(work), "trace", half, half)


class FullDomainTensor(Pattern):
    """One multi-value bootstrap gives the sign, the lower half's entry, and what the upper half must add to that.
    A tensor product multiplies the last by the sign."""

    name = "fdfb-tensor"
    own_keys = multi_value = True

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup, tables, half = variant.lookup, variant.lookup.tables, -(-variant.lookup.values // 2)
        factors = factor_noise(np.array([worst_table_noise(half, 2 * lookup.values - 1), ROTATION]), 2 * half)
        rounding, result = Rounding(half), worst_table_noise(half, lookup.values) + np.sqrt(factors).sum(axis=0) ** 2
        check = rounding.check("the blind rotation", lookup.norm**2 * result + KEY_SWITCH)
        work = [key_switch_work(1, share), rounding.work(1, share), addition_work(2 * tables * (half + 1))]
        return Demand((check,), Work.total([*work, tensor_work(tables, tables + 1)]), "tensor", least_size=half)
