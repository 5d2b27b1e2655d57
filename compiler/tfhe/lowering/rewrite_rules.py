"""Other ways to compute an operation on two secrets than one lookup on both. The cover keeps the cheapest.

A rule restates a node with narrower or simpler ones, or returns None if it does not apply.
"""

from collections.abc import Callable

from lathe.compiler.graph.intervals import width
from lathe.compiler.linear import LinearCombination, constant
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.nodes import Call
from lathe.compiler.scalar.operations import add, bitwise, floor_divide, multiply, subtract
from lathe.compiler.tfhe.lowering.costs import LARGEST_TABLE

RewriteRule = Callable[[Expressions, Call], LinearCombination | None]


def two_squares(e: Expressions, product: Call) -> LinearCombination:
    """Multiplies by uv = ⌊(u + v)² / 4⌋ - ⌊(u - v)² / 4⌋, which is exact since u + v and u - v have one parity."""
    (s, p, u), (t, q, v) = map(_near_zero, product.operands)
    plus, minus = e.call("quarter_square", add(e, u, v)), e.call("quarter_square", subtract(e, u, v))
    return e.nodes.combine([(s * t, plus), (-s * t, minus), (s * q, u), (t * p, v)], p * q)


def _near_zero(value: LinearCombination) -> tuple[int, int, LinearCombination]:
    """Returns (scale, offset, u) with value = scale * u + offset, where u has stride 1 and can be 0."""
    return (1, 0, value) if value.stride == 1 and value.low <= 0 <= value.high else value.normalised()


def split_factor(e: Expressions, product: Call) -> LinearCombination | None:
    """Multiplies the high and the low half of the wider factor separately."""
    narrow, wide = sorted(product.operands, key=lambda value: value.normalised()[2].span)
    scale, offset, leaf = wide.normalised()
    if not 4 < leaf.span <= LARGEST_TABLE:
        return None
    bits = leaf.high.bit_length() // 2
    high, low = (multiply(e, half, narrow) for half in _halves(e, leaf, bits))
    return e.nodes.combine([(scale << bits, high), (scale, low), (offset, narrow)])


def split_bits(e: Expressions, call: Call) -> LinearCombination | None:
    """Splits a bitwise operation in the middle, or where the narrower operand ends. The sign goes with the top."""
    narrow, wide = sorted(width((operand.low, operand.high)) for operand in call.operands)
    bits = max(1, min(narrow, (wide + 1) // 2))
    if bits >= wide or 2**wide > LARGEST_TABLE:
        return None
    (a_high, a_low), (b_high, b_low) = (_halves(e, operand, bits) for operand in call.operands)
    op = str(call.operation)
    return e.nodes.combine([(1 << bits, bitwise(op, e, a_high, b_high)), (1, bitwise(op, e, a_low, b_low))])


def _halves(e: Expressions, value: LinearCombination, bits: int) -> tuple[LinearCombination, LinearCombination]:
    """Splits a value into its high part, by a lookup, and its low `bits`, by subtracting that."""
    high = floor_divide(e, value, constant(1 << bits))
    return high, e.nodes.combine([(1, value), (-(1 << bits), high)]).narrowed(0, (1 << bits) - 1)


REWRITE_RULES: dict[object, tuple[RewriteRule, ...]] = {
    "mul": (two_squares, split_factor),
    "and": (split_bits,),
    "or": (split_bits,),
    "xor": (split_bits,),
}
