"""Decides which staircases are computed by clearing: those for which that looks cheaper than one table."""

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from lathe.compiler.linear import LinearCombination, constant
from lathe.compiler.scalar.nodes import Element, ScalarGraph
from lathe.compiler.scalar.staircases import Steps, staircases
from lathe.compiler.tfhe.clearing.chain import Chain, TooManyStepsError, is_scaled_by_digits
from lathe.compiler.tfhe.clearing.divisors import Division, division_for
from lathe.compiler.tfhe.clearing.slot_chain import SlotChain

WIDEST_SUM = 2**34
"""No ciphertext holds more values than this with its lowest bit clear of the noise."""
WIDEST_IN_SLOTS = 2**8
"""Up to this many values, a lookup in slots reads the whole of a sum."""
MOST_AMPLIFIED = 2**46
"""With an odd radix, each term of a sum is rounded to a word, by up to 2^-65. This bounds the sum's weights times its
modulus, which keeps that error below 2^-14 of a box. Past it, the radix is a power of two."""


class Cleared(NamedTuple):
    """The value heights[division(sum)], with the index clamped."""

    sum: LinearCombination
    division: Division
    heights: Sequence[int]
    radix: int
    """The radix of the digits to clear, or 0 if lookups in slots clear them."""
    rotations: int
    """What it costs, in rotations that clear a digit."""


def cleared_nodes(
    nodes: ScalarGraph,
    roots: Iterable[LinearCombination],
    radix: int,
    sums: Container[str] = (),
    in_slots: bool = False,
) -> dict[int, Cleared]:
    """Plans the nodes that clearing digits of that radix suits. The inputs named in `sums` may be sums themselves."""
    found = {}
    for index, steps in staircases(nodes, roots).items():
        if max(steps.sum.span, nodes[index].span) > WIDEST_SUM:
            continue
        if in_slots and steps.sum.span <= WIDEST_IN_SLOTS:
            continue
        plan = (in_slots and _planned_in_slots(steps)) or _planned(steps, radix)
        if plan and plan.radix % 2:
            modulus = 2 * steps.sum.span * (1 if is_scaled_by_digits(steps.sum, plan.division) else plan.division.slope)
            if _weight(nodes, steps.sum, sums) * modulus > MOST_AMPLIFIED:
                plan = _planned(steps, 1 << radix.bit_length() + 1)
        if plan:
            found[index] = plan
    return found


def _planned(steps: Steps, radix: int) -> Cleared | None:
    x, staircase = steps
    if x.span <= 2 * radix or not staircase.steps or not (division := division_for(staircase, radix)):
        return None
    rotations, boxes = _cost(x.low, x.high, division, staircase.heights, radix)
    whole = x.span // 2 if staircase.steps == 1 else x.span
    return Cleared(x, division, staircase.heights, radix, rotations) if 1 < rotations < whole / boxes else None


def _planned_in_slots(steps: Steps) -> Cleared | None:
    x, staircase = steps
    if not staircase.steps or not (division := division_for(staircase, WIDEST_IN_SLOTS)):
        return None
    lookups = 0

    def count(argument: LinearCombination, table: Sequence[int], dropped: int) -> LinearCombination:
        nonlocal lookups
        lookups += 1
        return LinearCombination(((lookups, 1),), 0, min(table), max(table))

    try:
        SlotChain(count).value(LinearCombination(((0, 1),), 0, x.low, x.high), division, staircase.heights)
    except TooManyStepsError:
        return None
    return Cleared(x, division, staircase.heights, 0, lookups) if x.span * division.slope <= WIDEST_SUM else None


@lru_cache(maxsize=1024)
def _cost(low: int, high: int, division: Division, heights: Sequence[int], radix: int) -> tuple[int, int]:
    """Counts a chain's rotations, of which there are none if it cannot be made, and the boxes of each."""
    costs: list[int] = []

    def count(argument: LinearCombination, table: Sequence[int]) -> LinearCombination:
        if min(table) == max(table):
            return constant(table[0])
        costs.append(1 if argument.cyclic else max(2 * len(table) // (3 * chain.boxes), 1))
        return LinearCombination(((len(costs), 1),), 0, min(table), max(table))

    chain = Chain(count, radix)
    try:
        chain.value(LinearCombination(((0, 1),), 0, low, high), division, heights)
    except TooManyStepsError:
        return 0, chain.boxes
    return sum(costs), chain.boxes


def _weight(nodes: ScalarGraph, x: LinearCombination, sums: Container[str]) -> int:
    """Bounds the sum of the weights with which a value reads ciphertexts."""
    terms = ((nodes[index], abs(weight)) for index, weight in x.terms)
    return sum(weight * (node.span if isinstance(node, Element) and node.name in sums else 1) for node, weight in terms)
