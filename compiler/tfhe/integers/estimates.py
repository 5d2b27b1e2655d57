"""Rough counts of lookups, to choose between digits and residues for one part of a program."""

from collections.abc import Sequence

from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.nodes import Call, Element, ScalarGraph
from lathe.compiler.tfhe.integers.choices import Representation
from lathe.compiler.tfhe.integers.number import digit_count
from lathe.compiler.tfhe.integers.residues import Basis, Ring


def residues_are_cheaper(
    nodes: ScalarGraph, choices: Representation, products: Sequence[Call], basis: Basis, recombined: bool
) -> bool:
    """Says whether a sum of products takes fewer lookups on residues than on digits, conversions included."""

    def digits(value: LinearCombination) -> int:
        return digit_count(value.span, choices.base)

    def lookup(ring: Ring) -> float:
        """Estimates the cost of one lookup in a ring, in lookups of the usual size."""
        return max(1, ring.base * (1 if choices.kind == "native-crt" else 2) / choices.capacity)

    factors = [(call.operands[0], call.operands[call.operation == "mul"]) for call in products]
    in_digits = sum(2 * digits(a) * digits(b) for a, b in factors)
    each_product = sum(
        (2 if choices.kind == "native-crt" else 3) * len(ring.radices) ** 2 * lookup(ring) for ring in basis
    )
    computed = {x for pair in factors for x in pair if not all(isinstance(nodes[i], Element) for i, _ in x.terms)}
    way_in = sum(digits(x) / 2 for x in computed) * sum(map(lookup, basis))
    places = [ring for ring in basis for _ in ring.radices]
    way_out = sum((at + 1) * (lookup(ring) + digit_count(ring.base, choices.base)) for at, ring in enumerate(places))
    return len(products) * each_product + way_in + recombined * way_out < in_digits
