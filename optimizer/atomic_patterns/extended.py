"""The extended bootstrap (ePrint 2023/402), with sorted rotation and the companion switch (ePrint 2025/2214)."""

from collections.abc import Iterator

from lathe.optimizer.atomic_patterns.classic import KsPbs
from lathe.optimizer.atomic_patterns.pattern import Variant
from lathe.optimizer.lookup import Lookup

LARGEST_EXTENSION = 4096


class Extended(KsPbs):
    """`ks-pbs` on a table several times longer than N: a finer modulus switch, on the same small keys."""

    name = "extended"
    options = ("extension", "companion")

    def variants(self, lookup: Lookup) -> Iterator[Variant]:
        for power in range(1, LARGEST_EXTENSION.bit_length()):
            for companion in range(4):
                yield Variant(lookup.model_copy(update={"extension": 2**power, "companion": companion}))
