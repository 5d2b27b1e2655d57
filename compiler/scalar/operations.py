"""Applies each elementwise operation of the graph to scalar values, with the fewest and narrowest nonlinear nodes."""

from collections.abc import Callable
from functools import partial
from math import gcd

import numpy as np

from lathe.compiler.graph.arithmetic import check_count
from lathe.compiler.graph.intervals import BOUNDS
from lathe.compiler.graph.limits import MAX_BITS, MAX_TABLE_BITS, check_bits
from lathe.compiler.linear import ZERO, LinearCombination, constant
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.nodes import Call

WIDE_POWER = 2**64
"""A power that spans more than this is reduced at each step, if only its remainder is needed."""
LISTED_POWERS = 2**16


def add(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    if not b.terms:
        return a.shifted(b.constant)
    return e.tightened(e.nodes.combine(((1, a), (1, b))))


def subtract(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    if not b.terms:
        return a.shifted(-b.constant)
    return e.tightened(e.nodes.combine(((1, a), (-1, b))))


def multiply(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    if not a.terms or not b.terms:
        return e.nodes.scaled(b.constant, a) if a.terms else e.nodes.scaled(a.constant, b)
    (s, p), (t, q) = _common_factor(a), _common_factor(b)
    product = e.nodes.scaled(s * t, e.call("pow", p, constant(2)) if p == q else e.call("mul", *sorted((p, q))))
    return e.guards.note_connective(product, a, b, decisive=0)


def _common_factor(a: LinearCombination) -> tuple[int, LinearCombination]:
    stride = a.stride
    factor = gcd(stride, a.constant) * (1 if stride > 0 else -1)
    return factor, a.divided(factor)


def floor_divide(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    if b.terms:
        return e.call("floordiv", a, b)
    if b == ZERO:
        return ZERO
    quotient, rest = _take_multiples(e, a, b.constant)
    return add(e, e.call("floordiv", rest, b), quotient).narrowed(*sorted(end // b.low for end in (a.low, a.high)))


def remainder(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    if b.terms:
        return e.call("mod", a, b)
    if b == ZERO:
        return a
    modulus = b.constant
    if a.span > max(WIDE_POWER, modulus**2) and (call := _as_power(e, a)):
        return _modular_power(e, call.operands[0], call.operands[1], modulus)
    for value in (a, rest := _take_multiples(e, a, modulus)[1]):
        if value.low // modulus == value.high // modulus:
            return value.shifted(-(value.low // modulus) * modulus)
    return e.call("mod", rest, b)


def _as_power(e: Expressions, a: LinearCombination) -> Call | None:
    """Returns the node if the value is a secret power other than a square."""
    index = a.terms[0][0]
    if (a.terms, a.constant) != (((index, 1),), 0) or not isinstance(node := e.nodes[index], Call):
        return None
    return node if node.secret and node.operation == "pow" and node.operands[1] != constant(2) else None


def _modular_power(e: Expressions, a: LinearCombination, b: LinearCombination, modulus: int) -> LinearCombination:
    """Computes a ** b % modulus without the power itself: by one table, or by reducing each square and product."""
    if a.span * b.span <= LISTED_POWERS:
        entries = [pow(x, y, modulus) for x in range(a.low, a.high + 1) for y in range(b.low, b.high + 1)]
        index = e.nodes.combine([(b.span, a.shifted(-a.low)), (1, b.shifted(-b.low))])
        return e.call(e.tables.intern(np.array(entries, dtype=object)), index)
    result, square = constant(1), remainder(e, a, constant(modulus))
    for place in range(b.high.bit_length()):
        square = remainder(e, multiply(e, square, square), constant(modulus)) if place else square
        bit = remainder(e, floor_divide(e, b, constant(1 << place)), constant(2))
        result = remainder(e, multiply(e, result, where(e, bit, square, constant(1))), constant(modulus))
    return result


def _take_multiples(e: Expressions, a: LinearCombination, divisor: int) -> tuple[LinearCombination, LinearCombination]:
    """Returns (q, r) with a = divisor * q + r. The terms that the divisor divides go to q, if that narrows r."""
    multiples = tuple((index, weight // divisor) for index, weight in a.terms if weight % divisor == 0)
    if not multiples:
        return ZERO, a
    rest = e.nodes.sum_of(tuple(term for term in a.terms if term[1] % divisor), a.constant)
    return (e.nodes.sum_of(multiples), rest) if rest.span < a.span else (ZERO, a)


def power(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    check_count(b.low, "exponent")
    if b == constant(1):
        return a
    if b == constant(2) or a.span * b.span <= 2**MAX_TABLE_BITS:
        return e.call("pow", a, b)
    return power_by_squaring(e, a, b)


def power_by_squaring(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    """Computes a ** b by products alone: a ** b.low, times a square of a for each bit set in the rest of b."""
    low, high = BOUNDS["pow"]((a.low, a.high), (b.low, b.high))
    result = one = constant(1)
    for exponent in (constant(b.low), b.shifted(-b.low)):
        square = a
        for place in range(exponent.high.bit_length()):
            square = multiply(e, square, square) if place else a
            bit = remainder(e, floor_divide(e, exponent, constant(1 << place)), constant(2))
            result = multiply(e, result, where(e, bit, square, one))
    return result.narrowed(low, high)


def shift_left(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    check_count(b.low, "shift count")
    check_bits(b.high)
    if not b.terms:
        return e.nodes.scaled(1 << b.constant, a)
    if not e.nodes.is_secret(b):
        return multiply(e, a, e.call("lshift", constant(1), b))
    return e.call("lshift", a, b)


def shift_right(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    check_count(b.low, "shift count")
    return e.call("rshift", a, b) if b.terms else floor_divide(e, a, constant(1 << min(b.constant, MAX_BITS)))


def bitwise(op: str, e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    a, b = sorted((a, b))  # A constant comes first.
    if a == b:
        return ZERO if op == "xor" else a
    if a == ZERO:
        return ZERO if op == "and" else b
    if a == constant(-1):
        return {"and": b, "or": a, "xor": invert(e, b)}[op]
    if op == "and" and not a.terms and a.constant & (a.constant + 1) == 0:
        return remainder(e, b, a.shifted(1))
    result = e.call(op, a, b)
    return result if op == "xor" else e.guards.note_connective(result, a, b, decisive=int(op == "or"))


def invert(e: Expressions, a: LinearCombination) -> LinearCombination:
    return e.nodes.scaled(-1, a, -1)


def absolute(e: Expressions, a: LinearCombination) -> LinearCombination:
    if a.low >= 0:
        return a
    return e.nodes.scaled(-1, a) if a.high <= 0 else e.call("abs", a)


def less(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    return e.guards.note_less(e.call("lt", subtract(e, a, b), ZERO), a, b)


def equal(e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    return e.guards.note_equal(e.call("eq", subtract(e, a, b), ZERO), a, b)


def negation(e: Expressions, bit: LinearCombination) -> LinearCombination:
    return e.nodes.scaled(-1, bit, 1)


def extreme(op: str, e: Expressions, a: LinearCombination, b: LinearCombination) -> LinearCombination:
    """Computes a minimum or a maximum. Both come from one lookup: with r = max(b - a, 0), they are b - r and a + r."""
    a, b = sorted((a, b), key=lambda value: (len(value.terms), value))
    difference = subtract(e, b, a)
    if difference.low >= 0 or difference.high <= 0:
        return a if (difference.low >= 0) == (op == "min") else b
    if not a.terms:
        return e.call(op, b, a)
    return _from_excess(op, e, a, b, e.call("max", difference, ZERO))


def ordered(e: Expressions, a: LinearCombination, b: LinearCombination) -> tuple[LinearCombination, LinearCombination]:
    """Computes both the minimum and the maximum, in half the compile time of two calls to `extreme`."""
    a, b = sorted((a, b), key=lambda value: (len(value.terms), value))
    difference = subtract(e, b, a)
    if not a.terms or not difference.low < 0 < difference.high:
        return extreme("min", e, a, b), extreme("max", e, a, b)
    excess = e.call("max", difference, ZERO)
    return _from_excess("min", e, a, b, excess), _from_excess("max", e, a, b, excess)


def _from_excess(
    op: str, e: Expressions, a: LinearCombination, b: LinearCombination, excess: LinearCombination
) -> LinearCombination:
    if op == "min":
        return subtract(e, b, excess).narrowed(min(a.low, b.low), min(a.high, b.high))
    return add(e, a, excess).narrowed(max(a.low, b.low), max(a.high, b.high))


def where(
    e: Expressions, condition: LinearCombination, a: LinearCombination, b: LinearCombination
) -> LinearCombination:
    if condition.low < 0 or condition.high > 1:
        condition = negation(e, equal(e, condition, ZERO))
    if not condition.terms:
        return a if condition.constant else b
    return add(e, b, multiply(e, condition, subtract(e, a, b))).narrowed(*e.guards.sides(condition, a, b))


OPERATIONS: dict[str, Callable[..., LinearCombination]] = {
    "neg": lambda e, a: e.nodes.scaled(-1, a),
    "abs": absolute,
    "invert": invert,
    "add": add,
    "sub": subtract,
    "mul": multiply,
    "floordiv": floor_divide,
    "mod": remainder,
    "pow": power,
    "lshift": shift_left,
    "rshift": shift_right,
    **{op: partial(bitwise, op) for op in ("and", "or", "xor")},
    **{op: partial(extreme, op) for op in ("min", "max")},
    "lt": less,
    "gt": lambda e, a, b: less(e, b, a),
    "le": lambda e, a, b: negation(e, less(e, b, a)),
    "ge": lambda e, a, b: negation(e, less(e, a, b)),
    "eq": equal,
    "ne": lambda e, a, b: negation(e, equal(e, a, b)),
    "where": where,
}
