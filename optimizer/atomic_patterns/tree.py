"""The tree of bootstraps of Guimarães, Borin and Aranha (Guimarães §3.1.1; Bergerat §3.3)."""

from collections.abc import Iterator
from math import prod
from typing import ClassVar, Literal

from lathe.errors import InputError
from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant, even_radices
from lathe.optimizer.atomic_patterns.shared import worst_table_noise
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.operators import (
    CMUX,
    KEY_SWITCH,
    PACKING,
    ROTATION,
    Rounding,
    addition_work,
    key_switch_work,
    packing_work,
    rgsw_work,
)


class Tree(Pattern):
    """The first block reads every slice of the table in one multi-value bootstrap. The results are packed into
    encrypted tables, which the next block reads, and so on. The result comes in the same blocks as the input."""

    name = "tree"
    own_keys = multi_value = True
    options = ("radices",)
    least_blocks = 2
    conversion: ClassVar[Literal["packing", "trace", "rgsw"]] = "packing"

    def variants(self, lookup: Lookup) -> Iterator[Variant]:
        if lookup.radices:
            yield Variant(lookup)
            return
        for blocks in (2, 3):
            if lookup.values > 2 ** (blocks - 1):
                yield Variant(lookup.model_copy(update={"radices": even_radices(lookup, blocks)}))

    def _demand(self, variant: Variant, share: float) -> Demand:
        lookup, radices = variant.lookup, variant.lookup.radices
        if len(radices) < self.least_blocks:
            raise InputError(f"the pattern {self.name} needs the radices of two digits or more")
        # A packing key has boxes of one width, so later blocks are read as if their radices were powers of two.
        boxes = [radices[0], *(1 << (radix - 1).bit_length() for radix in radices[1:])]
        first, trees = Rounding(boxes[0]), lookup.tables * len(radices)
        by_ggsw = self.conversion == "rgsw"
        layer = PACKING + (CMUX if by_ggsw else ROTATION)
        result = worst_table_noise(boxes[0], max(radices)) + (len(radices) - 1) * layer
        incoming = lookup.norm**2 * result + KEY_SWITCH
        checks = [first.check("digit 1", incoming)]
        work = [key_switch_work(len(radices), share), first.work(1, share), addition_work(trees * prod(radices))]
        for place in range(1, len(radices)):
            rounding, count = Rounding(boxes[place]), trees * prod(radices[place + 1 :])
            # Every rotation of one layer rounds the same ciphertext, so they fail together.
            checks.append(rounding.check(f"digit {place + 1}", incoming))
            work += [packing_work(count, share), rgsw_work(1, count, share) if by_ggsw else rounding.work(count, share)]
        return Demand(tuple(checks), Work.total(work), self.conversion, max(boxes[1:]), max(boxes))


class TreeTrace(Tree):
    """`tree`, with its results packed by traces (Guimarães §4.1.7): log N small keys in place of one large one."""

    name = "tree-trace"
    conversion = "trace"


class Rgsw(Tree):
    """`tree-trace`, where each block after the first has a full RGSW bootstrap (Guimarães §4.1.6). That is a rotation
    for each row of a GGSW ciphertext, which then serves all of that block's tables."""

    name = "rgsw"
    conversion = "rgsw"
