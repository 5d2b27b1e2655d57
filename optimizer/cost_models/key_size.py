"""The bytes that the evaluation keys take in memory, once expanded. A seeded key keeps only its bodies."""

from dataclasses import dataclass

import numpy as np

from lathe.optimizer.cost_models.model import (
    CostModel,
    bootstrap_words,
    functional_words,
    matrix_words,
    ring_switch_words,
    trace_products,
)
from lathe.optimizer.point import Number, Point


@dataclass(frozen=True)
class KeySize(CostModel):
    def ring_prices(self, x: Point) -> dict[str, Number]:
        words = x.n * (x.k + 1) * x.pbs.level * x.N if x.method.seeded_keys > 1 else bootstrap_words(x)
        if x.conversion == "packing":
            words = words + matrix_words(x, x.pack, x.k * x.N)
        elif x.conversion == "classic":
            words = words + functional_words(x)
        elif x.conversion not in (None, "sent"):
            words = words + trace_products(x) * matrix_words(x, x.pack, x.k)
        return {"keys": 8 * words}

    def slots_price(self, seconds: float, key_bytes: int) -> float:
        return key_bytes

    def switch_prices(self, x: Point) -> dict[str, Number]:
        row = 8 * (ring_switch_words(x) + 1) if x.ks_degree > 1 else (x.n + 1) * np.where(x.narrow, 4, 8)
        return {"keys": x.ks.level * (8 if x.method.seeded_keys else row)}
