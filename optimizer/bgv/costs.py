"""What the steps of a computation cost, and the sizes of its keys and ciphertexts."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from math import log2
from typing import NamedTuple

import numpy as np

from lathe.datasets.profiles import BgvPrices, profile
from lathe.optimizer.bgv.outline import Outline
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.refresh import Layer, Stage
from lathe.optimizer.goal import Goal
from lathe.optimizer.point import Floats, Number

Work = Counter[tuple[str, int]]
"""Counts of operations, by name and level."""

OPERATION_COUNT = BgvPrices.model_construct(None, **dict.fromkeys(BgvPrices.model_fields, 1.0) | {"step": 0.0})


class Shape(NamedTuple):
    """The numbers of primes, which are all that costs depend on. The last axis runs over candidates."""

    plaintext_primes: Number
    levels: Floats
    digit_primes: Number
    special_primes: Number

    @classmethod
    def of(cls, parameters: BgvParameters) -> "Shape":
        levels = np.array(parameters.levels, float)[:, None]
        return cls(
            len(parameters.plaintext_primes), levels, max(parameters.digit_primes, 1), len(parameters.special_primes)
        )


def time_prices(goal: Goal) -> BgvPrices:
    """Returns the BGV prices of the goal's profile, or the shipped ones if it has none."""
    prices = (goal.profile and goal.profile.bgv) or profile("lathe").bgv
    assert prices
    return prices


class Costs:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.size = outline, outline.computation.ring_size

    def of(self, shape: Shape, goal: Goal, at_least: bool = False) -> Floats:
        """Returns each candidate's cost in the goal's unit. With `at_least`, returns a lower bound for every shape that
        has as many primes or more at each level.
        """
        if goal.cost_model == "key-size":
            return self.key_bytes(shape._replace(digit_primes=shape.levels[0]) if at_least else shape)
        return self.priced(shape, time_prices(goal) if goal.cost_model == "time" else OPERATION_COUNT, at_least)

    def priced(self, shape: Shape, prices: BgvPrices, at_least: bool = False) -> Floats:
        each = self.operations(shape, prices, at_least)
        total = sum((counts @ each[name] for name, counts in self._totals.items()), np.zeros(shape.levels.shape[1:]))
        return np.asarray(total * shape.plaintext_primes)

    def by_node(self, shape: Shape, prices: BgvPrices) -> list[float]:
        """Returns the cost of one step of each node, for a single candidate."""
        each = {name: costs[:, 0] * shape.plaintext_primes for name, costs in self.operations(shape, prices).items()}
        works = map(self.work, range(len(self.outline.nodes)))
        return [float(sum(count * each[name][level] for (name, level), count in work.items())) for work in works]

    def key_bytes(self, shape: Shape) -> Floats:
        primes = shape.levels[0]
        key = np.ceil(primes / shape.digit_primes) * (primes + shape.special_primes)
        hint = primes * (self.outline.computation.variant == "qe")
        limbs = self.outline.switching_keys * key + hint
        if plan := self.outline.computation.refresh:
            low = np.minimum(primes, plan.low_primes)
            low_key = np.ceil(low / shape.digit_primes) * (low + shape.special_primes)
            limbs = limbs + len(plan.distances_down) * low_key + plan.subring_digits
        return np.asarray(16 * self.size * limbs)

    def ciphertext_bytes(self, shape: Shape) -> Floats:
        """Returns the size of a ciphertext at level 0, counting one copy for each plaintext prime."""
        return np.asarray(16 * self.size * shape.plaintext_primes * shape.levels[0])

    def operations(self, shape: Shape, prices: BgvPrices, at_least: bool = False) -> Mapping[str, Floats]:
        """Returns the cost of each operation, by level and candidate. Sums, scalings and products are priced for one
        polynomial.
        """
        kept, digit, special = shape.levels, shape.digit_primes, shape.special_primes
        transform = prices.transform * log2(self.size)

        def divide(left: Floats, dropped: Number) -> Floats:
            moves = transform * (left + dropped) + prices.conversion * left * dropped + prices.scaling * left
            return np.asarray(2 * (moves + prices.lifting * (left + dropped)) * (dropped > 0))

        digits, extended = np.ceil(kept / digit), kept + special
        whole, rest = np.divmod(kept, digit)
        conversions = kept * extended - whole * digit**2 - rest**2
        key_switch = digits * extended * (transform + prices.lifting + 2 * prices.key_product)
        key_switch += prices.conversion * conversions + divide(kept, special)
        division = divide(np.roll(kept, -1, axis=0), kept - np.roll(kept, -1, axis=0))
        baby_step = (2 * kept if at_least else digits * extended) * (prices.permutation + 2 * prices.key_product)
        if at_least:
            # One digit with no special prime would drown the plaintext.
            key_switch, division = 2 * kept * (transform + prices.lifting + prices.key_product), 0 * kept
        costs = {
            "input": kept * (2 * transform + prices.sampling),
            "output": kept * 2 * transform,
            "sum": kept * prices.addition,
            "scaling": kept * prices.scaling,
            "product": kept * prices.product,
            "encoding": (kept + 1) * (transform + prices.lifting) + prices.encoding,
            "permutation": kept * 2 * prices.permutation,
            "key_switch": key_switch,
            "division": division,
            "baby_step": baby_step,
            "diagonal": extended * 2 * prices.scaling,
            "limb": np.full(kept.shape, transform + prices.lifting + 2 * prices.key_product),
        }
        return {name: self.size * cost for name, cost in costs.items()} | {"step": np.full(kept.shape, prices.step)}

    def work(self, node: int) -> Work:
        form, (level, _, quadratic), _ = self.outline.nodes[node]
        counts, polynomials = Counter(step=1), 2 + quadratic
        if form.kind == "input":
            counts.update(input=1)
        elif form.kind == "reuse":
            return Counter({("step", level): 1, ("input", 0): 1, ("scaling", level - 1): 2, ("division", level - 1): 1})
        elif isinstance(stage := form.part, Stage):
            counts.update(key_switch=stage.giant_steps, baby_step=stage.baby_steps - 1, diagonal=stage.diagonals)
        elif isinstance(layer := form.part, Layer):
            counts.update(product=4 * layer.products, key_switch=layer.relinearizations, sum=2 * layer.products)
            # A key switch divides in the same rounding.
            counts.update(scaling=2 * layer.scalings, division=layer.switches - layer.relinearizations)
        elif form.kind == "round" and (plan := self.outline.computation.refresh):
            counts.update(output=1, limb=plan.subring_digits + 2)
        elif form.kind == "lift":
            counts.update(encoding=2, key_switch=1)
        elif form.kind == "combine":
            for terms, count in form.groups:
                for (source, size), repeats in terms:
                    each = count * repeats * (2 + self.outline.nodes[source].state.quadratic)
                    counts.update(sum=each, scaling=each * (size > 1))
        elif form.kind == "add_plain":
            counts.update(sum=polynomials, encoding=not form.scalar)
        elif form.kind == "multiply_plain":
            counts.update({"scaling": 2} if form.scalar else {"product": 2, "encoding": 1})
        elif form.kind == "multiply":
            counts.update(product=6 if self.outline.computation.variant == "qe" else 4)
        elif form.kind in ("rotate", "relinearize"):
            counts.update(key_switch=1, sum=2, permutation=form.kind == "rotate")
        elif not self.outline.nodes[form.sources[0]].form.part:
            counts.update(scaling=2 * self.outline.constant_factor(node), division=form.kind == "switch")
        return Counter({(name, level - (form.kind == "switch")): count for name, count in counts.items() if count})

    @cached_property
    def _totals(self) -> dict[str, Floats]:
        """How often each operation runs at each level."""
        outline, totals = self.outline, dict[str, Floats]()
        entries = [(self.work(node), steps) for node, steps in outline.counts.items()]
        entries += [
            (Counter({("output", outline.nodes[n].state.level): 1}), steps) for n, steps in outline.outputs.items()
        ]
        for work, steps in entries:
            for (name, level), count in work.items():
                if name not in totals:
                    totals[name] = np.zeros(len(outline.levels))
                totals[name][level] += count * steps
        return totals
