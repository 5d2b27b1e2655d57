"""The bootstrap without padding of Bergerat §4.2.1: bit extraction, circuit bootstraps and vertical packing."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from lathe.errors import InputError
from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant, even_radices
from lathe.optimizer.demand import Check, Demand, Work
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.operators import (
    CMUX,
    KEY_SWITCH,
    ROTATION,
    Rounding,
    circuit_bootstrap_work,
    key_switch_work,
    selector_check,
)
from lathe.optimizer.point import Floats


class Wop(Pattern):
    """Each block fills the torus. Its bits are read from the lowest up, and each is subtracted before the next. The
    bits become GGSW ciphertexts, which all the tables and all the blocks of the result share."""

    name = "wop"
    own_keys = True
    options = ("radices", "circuit_bootstrap")

    def variants(self, lookup: Lookup) -> Iterator[Variant]:
        bits = (lookup.values - 1).bit_length()
        for radices in [lookup.radices] if lookup.radices else (even_radices(lookup, b) for b in range(bits, 0, -1)):
            shaped = lookup.model_copy(update={"radices": radices})
            yield from (Variant(shaped, "refined"), Variant(shaped, "classic"))

    def result_noise(self, variant: Variant) -> Floats:
        return (variant.lookup.values - 1).bit_length() * CMUX

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup = variant.lookup
        if variant.circuit_bootstrap is None:
            raise InputError("the pattern wop needs circuit_bootstrap, cbs_base_log and cbs_level")
        widths = tuple((radix - 1).bit_length() for radix in lookup.blocks)
        return Demand(*_checks_and_work(widths, lookup.norm, lookup.tables, share), variant.circuit_bootstrap)


@lru_cache(maxsize=1)  # The two circuit bootstraps ask in turn.
def _checks_and_work(widths: tuple[int, ...], norm: float, tables: int, share: float) -> tuple[tuple[Check, ...], Work]:
    bits, sign, checks = sum(widths), Rounding(1), []
    work = [circuit_bootstrap_work(bits, share), Work(selections={bits: tables * len(widths)})]
    dot_product = norm**2 * bits * CMUX
    for width in sorted(set(widths)):
        count = widths.count(width)
        # The generalized bootstrap: a product with a power of two brings each bit to the top.
        places = np.arange(width)[:, None]
        for place, incoming in enumerate(4.0 ** (width - 1 - places) * (dot_product + places * ROTATION) + KEY_SWITCH):
            checks.append(selector_check(f"the circuit bootstrap of bit {place}", incoming, count))
            if place + 1 < width:
                checks.append(sign.check(f"the extraction of bit {place}", incoming, count))
    start = 0
    for stop in sorted(set(widths)):  # Each bit from `start` to `stop` is a batch, of as many blocks as have it.
        count = sum(width >= stop for width in widths)
        work += [key_switch_work(count, share)] * (stop - start)
        work += [sign.work(count, share)] * (stop - max(start, 1))
        start = stop
    return tuple(checks), Work.total(work)
