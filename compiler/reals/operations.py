"""Arithmetic on fixed-point values. Each function emits the integer nodes of an operation, and bounds its error.

`box` bounds the exact result, and `budget` is about the most error that approximating weights may add.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lathe.compiler.graph.building import Argument
from lathe.compiler.graph.limits import Shape
from lathe.compiler.reals import arrays
from lathe.compiler.reals.arrays import single
from lathe.compiler.reals.fixed import (
    Emitter,
    Fixed,
    aligned,
    candidate_units,
    coarsest_unit,
    doubt,
    errors_by,
    exact_units,
    ratio,
    snapped,
)
from lathe.compiler.reals.graph import RealNode
from lathe.compiler.reals.intervals import Box


def scaled(value: Fixed, factor: Fixed, divides: bool, box: Box) -> Fixed:
    """Multiplies or divides by a constant, which changes only the scale and the offset."""
    number, known = factor.offset, factor.errors.usual
    if divides:
        number, known = 1 / number, known / (np.abs(number) * np.minimum(*map(np.abs, factor.box)))
    scale, offset = (each / factor.offset if divides else each * number for each in (value.scale, value.offset))
    errors = errors_by(lambda e: np.abs(number) * (e + doubt() * value.size(e)) + known * value.size(0), value)
    return Fixed(value.q, value.shape, single(scale), single(offset), box, errors)


def negated(value: Fixed) -> Fixed:
    return replace(value, scale=-value.scale, offset=-value.offset, box=(-value.box[1], -value.box[0]))


def added(emit: Emitter, a: Fixed, b: Fixed, budget: float, box: Box) -> Fixed:
    if a.is_constant or b.is_constant:
        q, scale = (b.q, b.scale) if a.is_constant else (a.q, a.scale)
    else:
        a, b = aligned(emit, [a, b], budget)
        q, scale = emit.add("add", a.q, b.q), a.scale
    errors = errors_by(lambda e, f: e + f + doubt() * (a.size(e) + b.size(f)), a, b)
    return Fixed(q, (), scale, single(a.offset + b.offset), box, errors)


def multiplied(q: Argument, a: Fixed, b: Fixed, times: Callable[[Any, Any], Any], terms: int, box: Box) -> Fixed:
    """Returns the fixed-point value of `q`, which is a product, or sums of products, of two values whose offsets are 0.
    `times` does the same operation on doubles.
    """

    def error(e: Any, f: Any) -> Any:
        own = times(a.magnitude + e, f) + times(e, b.magnitude)
        return own + doubt(terms) * times(a.size(e), b.size(f))

    return Fixed(q, (), a.scale * b.scale, np.float64(0), box, errors_by(error, a, b))


def raised(emit: Emitter, a: Fixed, exponent: int, box: Box) -> Fixed:
    """Raises a value whose offset is 0 to a constant power. The error is bounded by the derivative at the largest value
    that can occur.
    """

    def error(e: Any) -> Any:
        return exponent * (a.magnitude + e) ** (exponent - 1) * (e + doubt() * a.size(e))

    return Fixed(emit.add("pow", a.q, exponent), (), a.scale**exponent, np.float64(0), box, errors_by(error, a))


def summed(emit: Emitter, node: RealNode, value: Fixed, budget: float, box: Box) -> Fixed:
    terms, total = arrays.terms_of(node, [value.shape]), arrays.total(node, value.shape)
    [value] = aligned(emit, [value], budget / terms)
    errors = errors_by(lambda e: total(e + doubt(terms) * value.size(e)), value)
    return Fixed(like(emit, node, value.q), (), value.scale, total(value.offset), box, errors)


def weighted(emit: Emitter, node: RealNode, values: Sequence[Fixed], is_left: bool, budget: float, box: Box) -> Fixed:
    """A matrix product or a correlation with constants, of a value that `is_left` of them or right. Its scales are
    folded into them.

    The integer weights stand for the constants less some remainders. The offset makes up for those at the middle of the
    value's range, so they cost only their product with its radius.
    """
    shapes = [each.shape for each in values]
    x, constants = values if is_left else values[::-1]
    contract, terms = arrays.contraction(node, shapes), arrays.terms_of(node, shapes)

    def times(value: Any, weights: Any) -> Any:
        return contract(value, weights) if is_left else contract(weights, value)

    if (scale := _along_terms(node, x, constants.shape, is_left)) is None:
        [x] = aligned(emit, [x], budget / float(np.max(times(1.0, np.abs(constants.offset))) or 1))
        scale = x.scale
    exact = np.broadcast_to(constants.offset, constants.shape)
    folded = exact * scale

    def remainders(unit: float) -> Any:
        return ratio(folded - np.rint(folded / unit) * unit, scale)

    def loss(unit: float) -> Any:
        return np.max(times(x.radius, np.abs(remainders(unit))))

    units = candidate_units([folded])
    unit = coarsest_unit(units, loss, budget, exact_units(units, folded))
    left = np.where(np.abs(left := remainders(unit)) <= doubt() / 8 * np.abs(exact), 0.0, left)

    def error(e: Any) -> Any:
        own = times(e, np.abs(exact)) + times(x.radius + e, np.abs(left)) + times(x.size(0), constants.errors.usual)
        return own + doubt(terms) * times(x.size(e), np.abs(exact) + np.abs(left))

    weights = emit.weights(np.rint(folded / unit))
    q = emit.add(node.op, *((x.q, weights) if is_left else (weights, x.q)))
    offset = single(times(x.offset, exact) + times(x.middle - x.offset, left))
    return Fixed(q, (), np.float64(unit), offset, box, errors_by(error, x))


def _along_terms(node: RealNode, x: Fixed, weights: Shape, is_left: bool) -> Any:
    """Returns the scales of one side of a product, shaped to multiply the other, if they vary only by term."""
    if not np.ndim(x.scale):
        return x.scale
    if node.op != "matmul":
        return None
    axis = -1 if is_left or len(x.shape) == 1 else -2
    rows = np.moveaxis(np.broadcast_to(x.scale, x.shape), axis, -1).reshape(-1, x.shape[axis])
    if not (rows == rows[0]).all():
        return None
    return rows[0][:, None] if is_left and len(weights) > 1 else rows[0]


def moved(emit: Emitter, node: RealNode, values: Sequence[Fixed], box: Box) -> Fixed:
    """Moves the elements of some values. Each element keeps its own scale and offset."""
    shapes = [each.shape for each in values]

    def move(*parts: Any) -> Any:
        return arrays.moved(node, parts, shapes)

    q = like(emit, node, *(emit.spread(each.q, each.shape) for each in values))
    scale, offset = move(*(each.scale for each in values)), move(*(each.offset for each in values))
    return Fixed(q, (), scale, offset, box, errors_by(move, *values))


def compared(emit: Emitter, op: str, difference: Fixed) -> Argument:
    """Compares a value that has one positive scale with 0. The offset only moves an integer threshold."""
    zero = snapped(-difference.offset / difference.scale)
    if op not in ("eq", "ne"):
        return emit.add(
            op, difference.q, emit.constant(single(np.floor(zero) if op in ("gt", "le") else np.ceil(zero)))
        )
    is_near = np.abs(zero - np.rint(zero)) * difference.scale <= difference.errors.usual
    equal = emit.add("eq", difference.q, emit.constant(single(np.rint(zero))))
    equal = equal if is_near.all() else emit.add("and", equal, emit.constant(single(is_near)))
    return equal if op == "eq" else emit.add("sub", 1, equal)


def to_integer(emit: Emitter, op: str, value: Fixed) -> Argument:
    """Rounds a value whose offset is 0, and whose scale is one over an integer. `rint` takes a tie upward."""
    if (divisor := round(1 / value.scale)) == 1:
        return value.q
    q = value.q
    if op == "trunc" and np.min(value.box[0]) < 0:
        q = emit.add("add", q, emit.add("mul", emit.add("lt", q, 0), divisor - 1))
    elif op in ("ceil", "rint"):
        q = emit.add("add", q, divisor - 1 if op == "ceil" else divisor // 2)
    return (
        emit.add("rshift", q, divisor.bit_length() - 1)
        if divisor.bit_count() == 1
        else emit.add("floordiv", q, divisor)
    )


def squares(emit: Emitter, node: RealNode, value: Fixed) -> tuple[Argument, float]:
    """Returns the integers and the scale of a spread's square. The value has one scale and one offset, 0 for a norm.

    n times the sum of squares about the mean is n * sum(q ** 2) - sum(q) ** 2, in which only one square is wide.
    """
    own, scale = (
        emit.add("sum", emit.add("mul", value.q, value.q), axes=node.axes),
        value.scale**2 / (node.divisor or 1),
    )
    if node.op == "norm":
        return own, scale
    terms, total = arrays.terms_of(node, [value.shape]), emit.add("sum", value.q, axes=node.axes)
    return emit.add("sub", emit.add("mul", own, terms), emit.add("mul", total, total)), scale / terms


def like(emit: Emitter, node: RealNode, *args: Argument) -> Argument:
    """Emits the same operation on integers."""
    if not emit.builder:
        return ""
    fields = {name: getattr(node.structure, name) for name in node.structure.model_fields_set - {"op", "args"}}
    return emit.add(node.op, *args, **fields)
