"""Many lookups in one bootstrap of a ring of slots (Alexandru, Kim and Polyakov, ePrint 2024/1623)."""

import numpy as np

from lathe.errors import InputError
from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.demand import Check, Demand, Work, noise
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.slot_figures import shared_lookup


class Slots(Pattern):
    """A lookup that shares one bootstrap of a ring with many others.

    The messages fill the whole torus, with no padding bit, and the lookup has no key switch and no rotation.

    Its digits and its margin come from the search for a ring, so it has no variants to choose among.
    """

    name = "slots"
    options = ("digits", "margin", "batch")
    own_keys = True

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        if lookup.margin is None or [bits for bits, _ in lookup.digits] != [message_bits(lookup)]:
            raise InputError(f"the pattern slots needs a margin, and one digit of {message_bits(lookup)} bits")
        count = round(1 / share) if share < 1 else lookup.batch
        shared = shared_lookup(lookup.digits, (span_of(lookup),) * lookup.tables, count, lookup.margin)
        # The terms may come from any one table. All have the same bound, so the first stands for them.
        first = np.eye(lookup.tables)[0]
        heard = np.concatenate([noise(large_input=lookup.norm**2), first * lookup.norm**2, first * weight_of(lookup)])
        return Demand((Check("the lookup", lookup.margin, heard),), Work(), slots=(shared,), slots_share=1 / count)


def message_bits(lookup: Lookup) -> int:
    return (lookup.values - 1).bit_length()


def span_of(lookup: Lookup) -> float:
    """The share of the torus that the results of a table cover."""
    return (lookup.values - 1) / 2.0 ** message_bits(lookup)


def weight_of(lookup: Lookup) -> float:
    """Bounds the 1-norm of the dot product's weights by their squared 2-norm, since |w| ≤ w² for an integer."""
    return max(lookup.norm, lookup.norm**2)
