"""Finds connected components. Importing SciPy's function would load all of its linear algebra, which takes a tenth of a
small compilation's time.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def components(size: int, links: ArrayLike) -> NDArray[np.intp]:
    """For each of `size` nodes, its component's number, in order of first appearance. `links` are pairs of nodes.

    >>> components(5, [(4, 1), (2, 0)]).tolist()
    [0, 1, 0, 2, 1]
    """
    roots, ends = np.arange(size), np.asarray(links, dtype=np.intp).reshape(-1, 2)
    while len(ends := ends[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        ends = roots[ends]
    return np.asarray((np.cumsum(roots == np.arange(size)) - 1)[roots])
