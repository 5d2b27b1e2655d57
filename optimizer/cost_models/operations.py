"""The paper's cost: a count of additions, multiplications and FFT butterflies (Bergerat §3.2)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lathe.optimizer.cost_models.model import (
    CostModel,
    bootstrap_words,
    functional_words,
    matrix_words,
    mixed_words,
    packing_steps,
    rotation_prices,
    trace_products,
    transform_count,
)
from lathe.optimizer.point import MAKING_GGSWS, Gadget, Number, Point

GENERATED_WORD = 122
"""The operations that generate one word of a mask. ChaCha20 takes 976 for eight words."""


@dataclass(frozen=True)
class OperationCount(CostModel):
    def ring_prices(self, x: Point) -> dict[str, Number]:
        prices = rotation_prices(x, partial(product, x), (x.k + 1) * x.N, 1) | {"addition": 2 * (x.k * x.N + 1)}
        rotation = prices["rotation"]
        if x.method.unfolding > 1:
            prices["mixed_slot"] = mixed_words(x)
        if x.method.seeded_keys > 1:
            expansion = bootstrap_words(x) * (GENERATED_WORD + transform(x) / x.N)
            prices |= {"rotation_pass": expansion, "circuit_bootstrap_pass": expansion}
        if x.conversion == "packing":
            prices["pack"] = product(x, x.pack, x.k * x.N)
        elif x.conversion in ("trace", "rgsw"):
            prices["pack"] = packing_steps(x) * product(x, x.pack, x.k)
        elif x.conversion in ("tensor", "refined"):
            prices["trace"] = np.log2(x.N) * product(x, x.pack, x.k)
            prices["tensor"] = (x.k + 1) * (x.pack.level * transform(x) + product(x, x.pack, 1))
            prices["tensor"] += x.k * product(x, x.pack, x.k)
        if x.conversion in MAKING_GGSWS:
            if x.conversion == "rgsw":
                rows = (x.k + 1) * x.cbs.level * rotation
            elif x.conversion == "classic":
                rows = x.cbs.level * (rotation + 2 * functional_words(x))
            else:
                rows = rotation + x.cbs.level * trace_products(x) * product(x, x.pack, x.k)
            prices["circuit_bootstrap"] = rows + matrix_words(x, x.cbs, x.k + 1) / x.N * transform(x)
            prices["sent_bit"] = matrix_words(x, x.cbs, x.k + 1) / x.N * transform(x)
            prices["traced_bit"] = x.cbs.level * trace_products(x) * product(x, x.pack, x.k)
            prices["cmux"] = prices["diagram_node"] = product(x, x.cbs, x.k + 1)
        return prices

    def switch_prices(self, x: Point) -> dict[str, Number]:
        """Each digit is cut out, multiplied by n + 1 words, and added. In a ring, it is transformed first, and
        `ks_degree` digits share the n words of a mask."""
        words, transformed = x.n / x.ks_degree, np.log2(x.ks_degree) + 1 if x.ks_degree > 1 else 0
        expansion = {"key_switch_pass": x.ks.level * words * (GENERATED_WORD + transformed)}
        return {"key_switch": x.ks.level * (2 * words + 3 + transformed), **(expansion if x.method.seeded_keys else {})}


def transform(x: Point) -> Number:
    return x.N * (np.log2(x.N) + 1)


def product(x: Point, gadget: Gadget, polynomials: Number) -> Number:
    """Counts the operations of a gadget product: a transform of each digit polynomial and of each result, and the
    pointwise products between.
    """
    return transform_count(x, gadget, polynomials) * transform(x) + matrix_words(x, gadget, polynomials)
