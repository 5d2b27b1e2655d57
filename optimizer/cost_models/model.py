"""A cost is the amount of each operation times its price."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lathe.errors import InputError
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.limbs import limb_count
from lathe.optimizer.method import SPARE_HOPS
from lathe.optimizer.operators import KEPT_SLOTS
from lathe.optimizer.point import Gadget, Number, Point


@dataclass(frozen=True)
class CostModel(ABC):
    """Gives each operation a price at a point.

    No price may fall as n, k or a level grows, and only the limbs of an exact product depend on a base. Operations
    without a price are free, and those of `repeated_input` and `hidden_pass` are rebates on a rotation and a pass.
    """

    @abstractmethod
    def ring_prices(self, x: Point) -> dict[str, Number]:
        """The prices of all but the key switch. They are affine in n, and that of a CMux is constant in it."""

    @abstractmethod
    def switch_prices(self, x: Point) -> dict[str, Number]:
        """The prices of the key switch, for each coefficient that it decomposes."""

    def slots_price(self, seconds: float, key_bytes: int) -> float:
        """The price of lookups in slots that take so long, with keys of that size."""
        raise InputError("the pattern slots cannot be measured in operations; use the cost model time or key-size")


def cmux_count(work: Work, size: Number) -> Number:
    """Counts the CMuxes of the work's vertical packings. Each is a CMux tree over the polynomials of its table, then a
    CMux for each bit left.

    >>> float(cmux_count(Work(selections={14: 1}), 2048))
    18.0
    """
    counts = (
        count * (np.minimum(bits, np.log2(size)) + np.maximum(2.0**bits / size, 1) - 1)
        for bits, count in work.selections.items()
    )
    return sum(counts, 0.0 * size)


def priced(prices: dict[str, Number], counts: dict[str, Number]) -> Number:
    return sum(price * counts[name] for name, price in prices.items() if name in counts)


def total_cost(model: CostModel, demand: Demand, x: Point) -> Number:
    counts = {"keys": 1, "cmux": cmux_count(demand.work, x.N), **demand.work.operations}
    switch = priced(model.switch_prices(x), counts) if demand.work["key_switch"] else 0
    return priced(model.ring_prices(x), counts) + x.switched * switch


def prices_all(model: CostModel, demand: Demand) -> bool:
    """Whether the model has a price for each of the demand's major operations."""
    digits = Gadget(8.0, 2.0)
    x = Point(
        1000.0, 1.0, 2048.0, 0.0, 0.0, digits, digits, digits, digits, conversion=demand.conversion, boxes=demand.boxes
    )
    major = {name for name in ("rotation", "circuit_bootstrap", "pack", "tensor", "trace") if demand.work[name]}
    return major | ({"cmux"} if demand.work.selections else set()) <= model.ring_prices(x).keys()


def matrix_words(x: Point, gadget: Gadget, polynomials: Number) -> Number:
    """The words of a gadget matrix that takes that many polynomials to a GLWE ciphertext."""
    return polynomials * gadget.level * (x.k + 1) * x.N * limb_count(x, gadget, polynomials)


def ring_switch_words(x: Point) -> Number:
    """Counts the words that one digit meets in a key switch by ring products. Each stands for 32 bits of a mask."""
    return x.n / x.ks_degree * np.where(x.narrow, 1, 2)


def transform_count(x: Point, gadget: Gadget, polynomials: Number) -> Number:
    """Counts the transforms in a product with a gadget matrix: one for each digit polynomial, and
    one for each result.
    """
    return polynomials * gadget.level + (x.k + 1) * limb_count(x, gadget, polynomials)


def bootstrap_words(x: Point) -> Number:
    """Counts the words of the expanded bootstrap key."""
    ggsw, method = matrix_words(x, x.pbs, x.k + 1), x.method
    if method.key_distribution == "ternary":
        return (x.n + 1) * ggsw + (2 * np.maximum(x.N / 128, 1) + 1) * matrix_words(x, x.pbs, x.k)
    return x.n / method.width * method.terms * ggsw


def rotation_prices(
    x: Point, product: Callable[[Gadget, Number], Number], permutation: Number, summed_word: Number
) -> dict[str, Number]:
    """Returns the prices of a blind rotation.

    They follow from those of a gadget product, of permuting a GLWE ciphertext, and of adding a multiple of a key word.
    A step on several bits first sums its GGSWs, once for all the tables on one input. On blocks it drops no
    slots, and unfolded it drops fewer than a classic step.
    """
    step = product(x.pbs, x.k + 1)
    if x.method.key_distribution == "ternary":
        return {"rotation": (x.n + 1) * step + (x.n + SPARE_HOPS) * (product(x.pbs, x.k) + permutation)}
    if x.method.classic:
        return {"rotation": x.n * step}
    sums = bootstrap_words(x) * summed_word
    rotation = x.n / x.method.width * step + sums
    slots = KEPT_SLOTS.get(x.method.unfolding, "dropped_slot")
    return {"rotation": rotation, slots: rotation, "repeated_input": -sums}


def mixed_words(x: Point) -> Number:
    """Counts the words of one slot that an unfolded rotation transforms across slots, on the way in and out."""
    return x.n / x.method.width * transform_count(x, x.pbs, x.k + 1) * x.N


def trace_products(x: Point) -> Number:
    """Counts the products of a refined conversion: log N automorphisms and k scheme switches, each on k polynomials."""
    return np.log2(x.N) + x.k


def packing_steps(x: Point) -> Number:
    """Counts the automorphisms that pack one table: a tree that merges its boxes, and the rest of a trace."""
    return x.boxes - 1 + np.log2(x.N / x.boxes)


def functional_words(x: Point) -> Number:
    """Counts the words of the k + 1 private functional key-switch keys. They are integers, and need no limbs."""
    return (x.k + 1) ** 2 * x.N * (x.k * x.N + 1) * x.pack.level
