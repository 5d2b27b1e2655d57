"""The model: a decision tree for each phenotype, as the model owner holds it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

DEPTH = 5

Tree = Any
"""A value, or [feature, threshold, the tree for values up to it, the tree for the rest]."""


def random_tree(random: np.random.Generator, features: list[int], highest: int, depth: int = DEPTH) -> Tree:
    if not depth:
        return int(random.integers(highest + 1))
    branches = (random_tree(random, features, highest, depth - 1) for _ in range(2))
    return [int(random.choice(features)), int(random.integers(2)), *branches]


def decide(tree: Tree, genotype: NDArray[np.integer]) -> int:
    """One person's phenotype, in the clear."""
    while isinstance(tree, list):
        feature, threshold, low, high = tree
        tree = low if genotype[feature] <= threshold else high
    return tree


def tabulate(tree: Tree, features: list[int]) -> NDArray[np.uint8]:
    """The decision for every value of those features, two bits each, with the first one lowest."""
    axes = dict(zip(reversed(features), np.indices((4,) * len(features), sparse=True), strict=True))

    def decisions(node: Tree) -> NDArray[np.uint8]:
        if not isinstance(node, list):
            return np.array(node, np.uint8)
        feature, threshold, low, high = node
        return np.where(axes[feature] <= threshold, decisions(low), decisions(high))

    return np.broadcast_to(decisions(tree), (4,) * len(features)).ravel()
