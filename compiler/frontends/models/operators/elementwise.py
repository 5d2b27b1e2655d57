"""Arithmetic, comparisons and activations."""

from collections.abc import Callable
from functools import partial, reduce
from math import pi, sqrt
from operator import add
from typing import Any

import numpy as np
from scipy.special import erf, expit, ndtr

from lathe.compiler.frontends.models import algebra
from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.operators.call import Call, operator
from lathe.compiler.frontends.models.operators.moves import entries
from lathe.compiler.frontends.models.tensors import Tensor, Value, largest
from lathe.compiler.graph.floats import Doubles
from lathe.errors import InputError, require


def _softplus(x: Doubles) -> Doubles:
    return np.logaddexp(x, 0)


def _gelu(x: Doubles, approximate: str = "none") -> Doubles:
    share = (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2 if approximate == "tanh" else ndtr(x)
    return np.asarray(x * share)


def _elu(x: Doubles, alpha: float = 1) -> Doubles:
    return np.where(x > 0, x, alpha * np.expm1(x))


CURVES: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Celu": lambda x, alpha=1: alpha * _elu(x / alpha),
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Elu": _elu,
    "Erf": erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Gelu": _gelu,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha=0.01: np.where(x > 0, x, alpha * x),
    "Log": np.log,
    "Mish": lambda x: x * np.tanh(_softplus(x)),
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: gamma * _elu(x, alpha),
    "Shrink": lambda x, bias=0, lambd=0.5: np.where(abs(x) > lambd, x - bias * np.sign(x), 0),
    "Sigmoid": expit,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sqrt": np.sqrt,
    "Swish": lambda x, alpha=1: x * expit(alpha * x),
    "Tan": np.tan,
    "Tanh": np.tanh,
    "ThresholdedRelu": lambda x, alpha=1: np.where(x > alpha, x, 0),
}
"""The functions of one value. Their keywords are the operators' attributes."""
_INCREASING = ("Exp", "Log", "Sigmoid", "Softplus", "Tanh")


@operator(*CURVES)
def curve(call: Call) -> Tensor:
    x = call.x
    result = x.mapped(partial(CURVES[call.node.op_type], **call.attributes))
    return Tensor(result.layer, x.shape, ranking=(x, x.ndim - 1) if call.node.op_type in _INCREASING else None)


@operator("Relu")
def relu(call: Call) -> Tensor:
    return call.x.clipped(0)


@operator("Clip")
def clip(call: Call) -> Tensor:
    low, high = call.constant(1, call.get("min", -np.inf)), call.constant(2, call.get("max", np.inf))
    return call.x.clipped(float(np.asarray(low).item()), float(np.asarray(high).item()))


@operator("PRelu")
def prelu(call: Call) -> Tensor:
    x, slope = call.x, call.constant(1)
    if not np.ptp(slope):
        return x.mapped(partial(CURVES["LeakyRelu"], alpha=slope.flat[0]))
    return x.affine(slope) + x.clipped(0).affine(1 - slope)


def _is_zero(x: Tensor) -> Tensor:
    return 1 - x.is_positive() - (-x).is_positive()


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": add,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Neg": lambda a: -a,
    "Sum": lambda *terms: reduce(add, terms),
    "Mean": lambda *terms: reduce(add, terms) / len(terms),
    "Max": lambda *terms: largest(terms),
    "Min": lambda *terms: -largest([-each for each in terms]),
    "Greater": lambda a, b: (a - b).is_positive(),
    "Less": lambda a, b: (b - a).is_positive(),
    "GreaterOrEqual": lambda a, b: 1 - (b - a).is_positive(),
    "LessOrEqual": lambda a, b: 1 - (a - b).is_positive(),
    "Equal": lambda a, b: _is_zero(a - b),
    "Not": lambda a: 1 - a,
    "And": lambda a, b: a * b,
    "Or": lambda a, b: 1 - (1 - a) * (1 - b),
    "Xor": lambda a, b: (a - b).mapped(np.abs),
}


def _operands(call: Call) -> list[Any]:
    return [each if isinstance(each, Tensor) else each.astype(np.float64) for each in call.inputs]


@operator(*_ARITHMETIC)
def arithmetic(call: Call) -> Any:
    result, dtype = _ARITHMETIC[call.node.op_type](*_operands(call)), call.dtype(call.node.output[0])
    lattice = lattice_of(result.layer) if dtype.kind in "iu" and dtype.itemsize < 4 else None
    if lattice and not lattice.lies_within(np.iinfo(dtype).min, np.iinfo(dtype).max):
        return result.mapped(partial(_wrapped, dtype))
    return result


@operator("Div")
def divide(call: Call) -> Any:
    a, b = _operands(call)
    if call.dtype(call.node.output[0]).kind == "f":
        return a / b
    divisor = _single(call, 1)
    return a.mapped(lambda x: np.trunc(x / divisor))


@operator("Pow")
def power(call: Call) -> Any:
    if isinstance(call.inputs[0], Tensor):
        exponent = _single(call, 1)
        return call.truncated(call.x.mapped(lambda x: x**exponent)) + np.zeros(call.inputs[1].shape)
    require(bool((call.inputs[0] > 0).all()), "a constant base must be positive")
    return (call.inputs[1] * np.log(call.inputs[0].astype(np.float64))).mapped(np.exp)


@operator("Where")
def where(call: Call) -> Value:
    condition, a, b = _operands(call)
    tensors = [each for each in (condition, a, b) if isinstance(each, Tensor)]
    if len(tensors) == 3 and (whole := algebra.fused(np.where, *(each.layer for each in tensors))):
        return Tensor(whole, np.broadcast_shapes(*(each.shape for each in tensors)))
    result: Value = condition * a + (1 - condition) * b
    return result


@operator("Cast", "CastLike")
def cast(call: Call) -> Value:
    x: Value = call.inputs[0]
    dtype = call.dtype(call.node.output[0])
    if not isinstance(x, Tensor):
        return x.astype(dtype)
    if dtype.kind == "f" or (x.labels and dtype.kind != "b"):
        return x
    if x.labels:
        return entries(np.array(x.labels) != 0, x)
    if dtype.kind not in "biu":
        raise InputError(f"it casts to {dtype}")
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if (lattice := lattice_of(x.layer)) and lattice.is_whole and lattice.lies_within(low, high):
        return x
    if dtype.kind == "b":
        return 1 - _is_zero(x)
    return x.mapped(partial(_wrapped, dtype))


def _wrapped(dtype: np.dtype[Any], x: Doubles) -> Doubles:
    return x.astype(np.int64).astype(dtype).astype(np.float64)


def _single(call: Call, place: int) -> float:
    values = call.constant(place)
    require(not np.ptp(values), f"its input {call.node.input[place]!r} must be one number")
    return float(values.flat[0])
