"""The NumPy and SciPy functions that give floats, each in terms of the operations of the real-valued graph."""

from collections.abc import Callable
from functools import partial
from math import log, pi, prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lathe.compiler.frontends.python.dtypes import BOOLEAN, INTEGER, REAL, WHOLE, constant_kind
from lathe.compiler.frontends.python.exact_tables import integer_table, listing_of, real_table
from lathe.compiler.frontends.python.promotion import computed_on_reals, formula_of
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import HANDLERS, Handler, Tracer, find_recording, holding, lift
from lathe.compiler.reals.functions import FUNCTIONS, implementation
from lathe.errors import InputError

_MOST_EXPONENTS = 16


def _is_real(recording: Recording, value: Any) -> bool:
    return (lift(recording, value).kind if find_recording(value) else constant_kind(value)).is_real


def _on_reals(real: Handler, other: Handler, count: int, recording: Recording, *args: Any, **options: Any) -> Any:
    """Chooses a handler by whether any of the first arguments is real."""
    return (real if any(_is_real(recording, each) for each in args[:count]) else other)(recording, *args, **options)


def _shape(recording: Recording, operands: tuple[Any, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(lift(recording, each).shape for each in operands))


def _composite(function: Handler, steps: Handler, recording: Recording, *operands: Any) -> Tracer:
    """Records a function as `steps` that equal it on real numbers. An exact table still runs the function itself."""
    formula = formula_of(function, recording, operands)
    result = steps(
        *(each if np.isscalar(each) and not isinstance(each, Tracer) else lift(recording, each) for each in operands)
    )
    name = recording.add_real("float", [lift(recording, result).node], formula)
    return holding(recording, name, REAL._replace(dtype=formula.dtype))


def _whole(function: Handler, steps: Handler, recording: Recording, *operands: Any) -> Tracer:
    """Does as `_composite` does, for a function whose floats are all whole."""
    if listing := listing_of(recording, formula_of(function, recording, operands)):
        return holding(recording, integer_table(recording, listing, _shape(recording, operands)), WHOLE)
    return lift(recording, steps(*(lift(recording, each) for each in operands))).converted(WHOLE)


def _ufunc(recording: Recording, function: Any, *operands: Any) -> Tracer | None:
    """Handles any ufunc that gives floats, and returns None for another. One with no known bounds can only be a table
    on integers.
    """
    name, formula = function.__name__, formula_of(function, recording, operands)
    if formula.dtype.kind != "f":
        return None
    if name in FUNCTIONS and (function is implementation(name) or function is _special(name)):
        if name == "sqrt" and (root := _root_of_squares(recording, formula.names[0])):
            return _composite(function, lambda _: holding(recording, root, REAL), recording, *operands)
        return computed_on_reals(name, function, recording, *operands)
    if listing := listing_of(recording, formula):
        node = real_table(recording, listing, _shape(recording, operands))
        return holding(recording, node, REAL._replace(dtype=formula.dtype))
    raise InputError(
        f"Lathe has no proven bounds for {name}, so it takes it only on narrow integers\n"
        f"On real values it takes {', '.join(sorted(FUNCTIONS))}."
    )


def _root_of_squares(recording: Recording, name: str, divisor: int = 1) -> str | None:
    """Records the root of a variance, or of a sum or a mean of squares, as a spread, which needs half the bits."""
    nodes = recording.real_nodes

    def squared(each: str | float) -> str | None:
        node = nodes.get(str(each))
        is_square = node and node.args[1:] == {"mul": node.args[:1], "pow": (2,)}.get(node.op)
        return node.names[0] if node and is_square and node.names else None

    if (node := nodes.get(name)) is None:
        return None
    if (
        node.op == "div"
        and isinstance(count := node.args[1], float)
        and count.is_integer()
        and 0 < count * divisor < 2**53
    ):
        return _root_of_squares(recording, str(node.args[0]), divisor * int(count))
    if node.op == "var":
        return recording.add_real("std", node.args, axes=node.axes, divisor=divisor * (node.divisor or 1))
    if node.op == "sum" and (value := squared(node.args[0])):
        return recording.add_real("norm", [value], axes=node.axes, divisor=divisor)
    if node.op == "add" and divisor == 1 and (a := squared(node.args[0])) and (b := squared(node.args[1])):
        return str(_hypotenuse(holding(recording, a, REAL), holding(recording, b, REAL)).node)
    return None


def _special(name: str) -> Any:
    from scipy import special  # Whoever calls one of its functions has loaded it.

    return getattr(special, name, None)


def _divide(recording: Recording, a: Any, b: Any) -> Tracer:
    if find_recording(b) is None and not np.all(np.asarray(b) != 0):
        raise InputError("division by zero")
    if find_recording(b) is None or (find_recording(a) is None and not np.ndim(a)):
        return computed_on_reals("div", np.true_divide, recording, a, b)
    return _composite(np.true_divide, lambda a, b: a * (1 / b), recording, a, b)


def _reciprocal(recording: Recording, x: Any) -> Tracer:
    if formula_of(np.reciprocal, recording, (x,)).dtype.kind != "f":
        raise InputError("np.reciprocal of an integer is an integer in NumPy\nWrite 1 / x.")
    return _composite(np.reciprocal, lambda x: 1 / x, recording, x)


def _power(function: Handler, recording: Recording, base: Any, exponent: Any) -> Tracer:
    if any(find_recording(each) is None and not np.ndim(each) for each in (base, exponent)):
        return computed_on_reals("pow", function, recording, base, exponent)
    if find_recording(exponent) is None and len(powers := np.unique(exponent)) <= _MOST_EXPONENTS:

        def steps(x: Any, _: Any) -> Any:
            return sum(np.float_power(x, power) * np.equal(exponent, power) for power in powers)

        return _composite(function, steps, recording, base, exponent)
    return _composite(function, lambda x, y: np.exp(y * np.log(x)), recording, base, exponent)


def _any_power(on_integers: Handler, recording: Recording, base: Any, exponent: Any) -> Any:
    """Handles `np.power`. A whole float is read as an integer, unless its power can be a fraction."""
    kinds = [lift(recording, each).kind if find_recording(each) else constant_kind(each) for each in (base, exponent)]
    if any(kind.is_real for kind in kinds) or (
        WHOLE in kinds and recording.proven_range(lift(recording, exponent).node, needed=(0, 2**64))[0] < 0
    ):
        return _power(np.power, recording, base, exponent)
    return on_integers(recording, base, exponent)


def _rounding(op: str, recording: Recording, x: Any) -> Any:
    if (x := lift(recording, x)).kind.is_real:
        return computed_on_reals(op, getattr(np, op), recording, x)
    is_float = getattr(np, op)(np.zeros(1, x.kind.dtype)).dtype.kind == "f"
    return x.converted(WHOLE if is_float else x.kind)


def _round(recording: Recording, x: Any, decimals: int = 0) -> Any:
    """Rounds as NumPy does: it scales by a power of ten, rounds a tie to even, and scales back."""
    x = lift(recording, x)
    if not x.kind.is_real and decimals >= 0:
        return x.copy("K") if x.ndim else x[()]
    if not x.kind.is_real:
        exact, unit = x.converted(INTEGER), 10 ** -int(decimals)
        return ((exact + unit // 2 - 1 + (exact // unit & 1)) // unit * unit).converted(x.kind)
    if decimals > 0:
        return _composite(
            partial(np.round, decimals=decimals), lambda x: np.rint(x * 10.0**decimals) / 10.0**decimals, recording, x
        )
    return np.rint(x / 10.0**-decimals) * 10**-decimals if decimals else np.rint(x)


def _axes(x: Tracer, axis: Any) -> tuple[int, ...]:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if not x.size:
        raise InputError("this array has no elements to average")
    return axes


def _kept(result: Any, x: Tracer, axes: tuple[int, ...], keepdims: bool) -> Any:
    return (
        result.reshape([1 if axis in axes else length for axis, length in enumerate(x.shape)]) if keepdims else result
    )


def _mean(recording: Recording, x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    x = lift(recording, x)
    count = prod(x.shape[each] for each in _axes(x, axis))
    if dtype is not None:
        return (np.sum(x, axis, dtype, keepdims=keepdims) / count).astype(dtype)
    return np.sum(x if x.kind.is_real else x.converted(INTEGER), axis, keepdims=keepdims) / count


def _average(recording: Recording, x: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(recording, x, axis, keepdims=keepdims)
    x, weights = lift(recording, x), weights if find_recording(weights) else np.asarray(weights)
    if np.shape(weights) != x.shape:
        if axis is None or np.shape(weights) != (x.shape[normalize_axis_index(axis, x.ndim)],):
            raise InputError("the weights of np.average must have the array's shape, or lie along its axis")
        weights = np.moveaxis(np.reshape(weights, (-1, *[1] * (x.ndim - 1))), 0, axis)
    return np.sum(x * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


def _spread(op: str, recording: Recording, x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    x = lift(recording, x)
    axes = _axes(x, axis)
    divisor = 1 if op == "norm" else prod(x.shape[each] for each in axes) - ddof
    if divisor < 1 or divisor % 1:
        raise InputError(f"ddof must be an integer below the number of elements, and is {ddof}")
    result = holding(recording, recording.add_real(op, [x.node], axes=axes, divisor=int(divisor)), REAL)
    return _kept(result, x, axes, keepdims)


def _norm(recording: Recording, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = lift(recording, x)
    is_vector = len(_axes(x, axis)) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        if (
            axis is None and not x.kind.is_real
        ):  # NumPy takes the root of an exact sum, which an exact table can follow.
            return _kept(np.sqrt(np.sum(x.converted(INTEGER) ** 2)), x, _axes(x, axis), keepdims)
        return _spread("norm", recording, x, axis, keepdims=keepdims)
    if not is_vector or ord not in (1, np.inf):
        raise InputError("np.linalg.norm takes the orders 1, 2 and inf of vectors, and the Frobenius norm of matrices")
    return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)


def _rows(x: Any, axes: tuple[int, ...]) -> Any:
    """Joins those axes into the first."""
    moved = np.moveaxis(x, axes, range(len(axes)))
    return moved.reshape(-1, *moved.shape[len(axes) :])


def _median(recording: Recording, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = lift(recording, x)
    rows = np.sort(_rows(x if x.kind.is_real else x.converted(WHOLE), axes := _axes(x, axis)), axis=0)
    middle = len(rows) // 2
    return _kept(rows[middle].copy() if len(rows) % 2 else (rows[middle - 1] + rows[middle]) / 2, x, axes, keepdims)


def _product(recording: Recording, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Multiplies in a tree, so that each level is rounded as it needs."""
    x = lift(recording, x)
    rows = _rows(x, axes := _axes(x, axis))
    while (half := len(rows) // 2) > 0:
        products = rows[:half] * rows[half : 2 * half]
        rows = np.concatenate([products, rows[-1:]]) if len(rows) % 2 else products
    return _kept(rows[0].copy(), x, axes, keepdims)


def _running_product(recording: Recording, x: Any, axis: Any = None) -> Any:
    x = lift(recording, x)
    rows = list(x.ravel() if axis is None else np.moveaxis(x, axis, 0))
    for place in range(1, len(rows)):
        rows[place] = rows[place - 1] * rows[place]
    return np.stack(rows, axis or 0)


def _of_truths(function: Handler, recording: Recording, x: Any, *args: Any, **options: Any) -> Any:
    return function(lift(recording, x).converted(BOOLEAN), *args, **options)


def _polyval(recording: Recording, coefficients: Any, x: Any) -> Any:
    x = lift(recording, x)
    result = np.zeros_like(x)
    for coefficient in coefficients if find_recording(coefficients) else np.asarray(coefficients):
        result = result * x + coefficient
    return result


def _interp(recording: Recording, x: Any, xp: Any, fp: Any) -> Any:
    if find_recording([xp, fp]) is not None or not (np.diff(xp) > 0).all():
        raise InputError("np.interp takes constant points, in increasing order")
    places, values = np.asarray(xp, float), np.asarray(fp, float)

    def steps(x: Any) -> Any:
        pieces = zip(places, places[1:], values, values[1:], strict=False)
        return sum(((np.clip(x, a, b) - a) * (v - u) / (b - a) for a, b, u, v in pieces), x * 0 + values[0])

    return _composite(partial(np.interp, xp=places, fp=values), steps, recording, x)


def _hypotenuse(a: Any, b: Any) -> Any:
    shape = np.broadcast_shapes(np.shape(a), np.shape(b))
    return np.linalg.norm(np.stack([np.broadcast_to(each, shape) for each in (a, b)]), axis=0)


def _log_of_sum(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


_COMPOSITES: dict[Any, Callable[..., Any]] = {
    np.fabs: abs,
    np.hypot: _hypotenuse,
    np.logaddexp: _log_of_sum,
    np.logaddexp2: lambda a, b: _log_of_sum(a * log(2), b * log(2)) / log(2),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / pi)),
}
_ON_REALS_ALONE: dict[Any, tuple[Handler, int]] = {
    np.floor_divide: (partial(_whole, np.floor_divide, lambda a, b: np.floor(a / b)), 2),
    np.remainder: (partial(_composite, np.remainder, lambda a, b: a - b * np.floor(a / b)), 2),
    np.fmod: (partial(_composite, np.fmod, lambda a, b: a - b * np.trunc(a / b)), 2),
    np.sign: (partial(_whole, np.sign, lambda x: (x > 0).astype(int) - (x < 0)), 1),
    np.fmin: (partial(_composite, np.fmin, np.minimum), 2),
    np.fmax: (partial(_composite, np.fmax, np.maximum), 2),
    np.prod: (_product, 1),
    np.cumprod: (_running_product, 1),
    np.any: (partial(_of_truths, np.any), 1),
    np.all: (partial(_of_truths, np.all), 1),
}
"""The handlers that replace those of integers, each with how many of the first arguments decide whether it is used."""


def register() -> None:
    """Adds to the tracer's table of handlers, after those of integers are in it."""
    for function, (handler, count) in _ON_REALS_ALONE.items():
        HANDLERS[function] = partial(_on_reals, handler, HANDLERS[function], count)
    HANDLERS.update({function: partial(_composite, function, steps) for function, steps in _COMPOSITES.items()})
    HANDLERS.update({getattr(np, op): partial(_rounding, op) for op in ("floor", "ceil", "rint", "trunc")})
    HANDLERS.update(
        {function: partial(computed_on_reals, function.__name__, function) for function in (np.sinc, np.i0)}
    )
    HANDLERS.update(
        {
            "any ufunc": _ufunc,
            "narrower float": lambda recording, x, dtype: computed_on_reals("float", dtype.type, recording, x),
            np.true_divide: _divide,
            np.power: partial(_any_power, HANDLERS[np.power]),
            np.float_power: partial(_power, np.float_power),
            np.reciprocal: _reciprocal,
            np.fix: partial(_rounding, "trunc"),
            np.round: _round,
            np.around: _round,
            np.mean: _mean,
            np.average: _average,
            np.var: partial(_spread, "var"),
            np.std: partial(_spread, "std"),
            np.linalg.norm: _norm,
            np.median: _median,
            np.polyval: _polyval,
            np.interp: _interp,
        }
    )
