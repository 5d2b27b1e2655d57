"""Replaces lookups on inputs by tensor products, where their tables are polynomials of degree two.

For bits, x ^ y is (x - y)², and every other table of three entries is such a polynomial too. So is a product of two
digits. An input has so little noise that its tensor product can stand in for the result of a bootstrap.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lathe.compiler.linear import LinearCombination, total
from lathe.compiler.network import InputDigit, Lookup, Network, Product, Region, Wire
from lathe.compiler.network.rewiring import Substitution
from lathe.compiler.program.port import IN_BITS

LONGEST = 1024


class _Polynomial(NamedTuple):
    """The value (weight * the product of the factors + rest) / 2."""

    factors: tuple[LinearCombination, LinearCombination]
    weight: int
    rest: LinearCombination


def with_products(network: Network) -> Network | None:
    """Returns the network with a product for each lookup that can be one, or None if none can.

    The noise of a product is known only in a program that has no lanes, and takes no GGSW bits.
    """
    if network.regions != (Region(),) or network.links or any(form in IN_BITS for form in network.sent.values()):
        return None
    squares, pairs = dict[int, _Polynomial](), dict[int, _Polynomial]()
    for index, wire in enumerate(network.wires):
        if isinstance(wire, Lookup) and _reads_inputs(network, wire):
            for found, fit in ((squares, _as_square), (pairs, _as_pair)):
                if polynomial := fit(network, wire):
                    found[index] = polynomial
    # Most of the time goes to the trace of each distinct factor.
    chosen = min(pairs | squares, squares | pairs, key=lambda all_: len({f for p in all_.values() for f in p.factors}))
    return _Products(network, chosen).network() if chosen else None


def _reads_inputs(network: Network, lookup: Lookup) -> bool:
    form, *others = lookup.arguments
    if others or lookup.selector is not None or form.cyclic or form.divisor > 1 or not 3 <= form.span <= LONGEST:
        return False
    wires = (network.wires[wire] for wire, _ in form.terms)
    return all(isinstance(wire, InputDigit) and wire.name not in network.sent for wire in wires)


def _as_square(network: Network, lookup: Lookup) -> _Polynomial | None:
    """Fits a table by the square of its argument."""
    (form,), table = lookup.arguments, network.tables[lookup.table].astype(object)
    curvature, *others = set(np.diff(table, 2))
    if others or not curvature:
        return None
    index = form.shifted(-form.low)
    rest = total([(2 * (table[1] - table[0]) - curvature, index)], 2 * table[0], 0, 0)
    return _Polynomial((index, index), curvature, rest)


def _as_pair(network: Network, lookup: Lookup) -> _Polynomial | None:
    """Fits a table by the product of the two digits in its argument."""
    (form,), table = lookup.arguments, network.tables[lookup.table]
    if len(form.terms) != 2:
        return None
    (x, x_weight), (y, y_weight) = ((_digit(network, wire), weight) for wire, weight in form.terms)
    if x.span * y.span > LONGEST:
        return None
    places = np.add.outer(
        *(weight * np.arange(each.span, dtype=object) for each, weight in ((x, x_weight), (y, y_weight)))
    )
    places += form.constant - form.low
    if places.min() < 0 or places.max() >= form.span:
        return None
    grid = table[places.astype(np.intp)].astype(object)
    first, x_slope, y_slope = grid[0, 0], grid[1, 0] - grid[0, 0], grid[0, 1] - grid[0, 0]
    twist, (xs, ys) = grid[1, 1] - grid[1, 0] - y_slope, np.indices(grid.shape).astype(object)
    if not twist or (grid != first + x_slope * xs + y_slope * ys + twist * xs * ys).any():
        return None
    return _Polynomial((x, y), 2 * twist, total([(2 * x_slope, x), (2 * y_slope, y)], 2 * first, 0, 0))


def _digit(network: Network, number: int) -> LinearCombination:
    wire = network.wires[number]
    assert isinstance(wire, InputDigit)
    return LinearCombination(((number, 1),), 0, 0, network.layouts[wire.name].radices[wire.place] - 1)


class _Products(Substitution):
    """Makes a product in the place of each lookup, and restates every sum that read the lookup."""

    def __init__(self, network: Network, polynomials: Mapping[int, _Polynomial]) -> None:
        values = {
            wire: total([(weight, LinearCombination(((wire, 1),), 0, 0, 0)), (1, rest)], 0, 0, 0, 2)
            for wire, (_, weight, rest) in polynomials.items()
        }
        super().__init__(network, values)
        self._polynomials = polynomials

    def _copied(self, wire: Wire) -> Wire:
        if isinstance(wire, Lookup) and (polynomial := self._polynomials.get(len(self.numbers))):
            wire = Product(polynomial.factors, wire.source)
        return super()._copied(wire)
