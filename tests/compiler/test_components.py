"""Connected components, against SciPy's."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lathe.compiler.components import components


@pytest.mark.parametrize(("size", "count"), [(1, 0), (5, 0), (6, 9), (40, 25), (3000, 1500), (3000, 4000)])
def test_they_are_numbered_as_scipy_does(size, count):
    for seed in range(10):
        links = np.random.default_rng(seed).integers(0, size, (count, 2))
        matrix = coo_array((np.ones(count), tuple(links.T)), shape=(size, size))
        assert components(size, links).tolist() == connected_components(matrix, directed=False)[1].tolist()


def test_a_long_path_in_any_order_is_one():
    for path in (np.arange(10**5), np.random.default_rng(0).permutation(10**5)):
        assert not components(len(path), np.column_stack([path[:-1], path[1:]])).any()
