"""Matrix products, convolutions and normalizations."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.frontends.models import algebra
from lathe.compiler.frontends.models.operators.call import Call, operator
from lathe.compiler.frontends.models.operators.windows import padded, windows
from lathe.compiler.frontends.models.tensors import Tensor, Value, contracted
from lathe.errors import require

Units = NDArray[Any] | None


def _moved(value: Any, move: Callable[[Any], Any]) -> Any:
    return value.moved(move) if isinstance(value, Tensor) else None if value is None else move(value)


def matrix_product(a: Value, b: Value, a_units: Units = None, b_units: Units = None) -> Tensor:
    """NumPy's `a @ b`."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    require(a.shape[-1] == b.shape[-2:][0], f"it cannot multiply the shapes {a.shape} and {b.shape}")
    a, a_units = (_moved(each, np.atleast_2d) for each in (a, a_units))
    b, b_units = (_moved(each, lambda x: x if x.ndim > 1 else x[:, None]) for each in (b, b_units))
    if not isinstance(a, Tensor):
        flipped = (_moved(each, np.matrix_transpose) for each in (b, a, None, a_units))
        return Tensor(matrix_product(*flipped).moved(np.matrix_transpose).layer, shape)
    if isinstance(b, Tensor):
        terms = a.moved(lambda x: x[..., None]) * b.moved(lambda x: x[..., None, :, :])
        return Tensor(terms.reduced(algebra.total, -2).layer, shape)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if prod(b.shape[:-2]) > 1 else None

    def stacked(x: NDArray[Any]) -> NDArray[Any]:
        if stack is None:
            return x.reshape(1, -1, x.shape[-1])
        return np.broadcast_to(x, stack + x.shape[-2:]).reshape(-1, *x.shape[-2:])

    return Tensor(contracted(a, stacked(a.positions), stacked(b), _moved(b_units, stacked)).layer, shape)


@operator("MatMul")
def matmul(call: Call) -> Tensor:
    return matrix_product(call.inputs[0], call.inputs[1], call.units_of(0), call.units_of(1))


@operator("Gemm")
def gemm(call: Call) -> Tensor:
    def operand(place: int, flipped: str) -> list[Any]:
        own = (call.inputs[place], call.units_of(place))
        return [_moved(each, np.transpose) if call.get(flipped) else each for each in own]

    (a, a_units), (b, b_units), bias = operand(0, "transA"), operand(1, "transB"), [*call.inputs, None][2]
    product = matrix_product(a, b, a_units, b_units) if Tensor in (type(a), type(b)) else a @ b
    result: Tensor = product * call.get("alpha", 1.0) + (0 if bias is None else bias * call.get("beta", 1.0))
    return result


def convolution(call: Call, x: Tensor, kernel: NDArray[Any], units: Units = None) -> Tensor:
    groups, rank = call.get("group", 1), kernel.ndim - 2
    require(x.shape[1] == groups * kernel.shape[1], f"it cannot take the shapes {x.shape} and {kernel.shape}")
    x = x.picked(padded(call, x.positions, kernel.shape[2:]))
    covered = windows(call, x.positions, kernel.shape[2:])
    count, outputs = len(covered), covered.shape[2 : 2 + rank]
    by_group = covered.reshape(count, groups, kernel.shape[1], prod(outputs), -1).transpose(1, 0, 3, 2, 4)

    def columns(array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(groups, len(kernel) // groups, -1).swapaxes(1, 2)

    sums = contracted(x, by_group.reshape(groups, count * prod(outputs), -1), columns(kernel), _moved(units, columns))
    ordered = sums.positions.reshape(groups, count, prod(outputs), -1).transpose(1, 0, 3, 2)
    return sums.picked(ordered.reshape(count, len(kernel), *outputs))


def by_channel(values: Any, x: Value, axis: int = 1) -> NDArray[np.float64]:
    """Shapes a number, or a vector with a number for each channel, so that it broadcasts along an axis."""
    array = np.asarray(values, np.float64)
    return array.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if array.size > 1 else array.reshape(())


@operator("Conv")
def conv(call: Call) -> Tensor:
    result = convolution(call, call.x, call.constant(1), call.units_of(1))
    return result + by_channel(call.constant(2, 0), result)


@operator("BatchNormalization")
def batch_normalization(call: Call) -> Tensor:
    require(not call.get("training_mode"), "it is in training mode")
    gain, bias, mean, variance = (by_channel(call.constant(place), call.x) for place in range(1, 5))
    return (call.x - mean).affine(gain / np.sqrt(variance + call.get("epsilon", 1e-5)), bias)


def _standardized(call: Call, first_axis: int) -> Tensor:
    x = call.x
    axes = range(first_axis % x.ndim, x.ndim)
    count, epsilon = prod(x.shape[first_axis:]), call.get("epsilon", 1e-5)
    centred = x - x.reduced(algebra.total, axes) / count
    variance = (centred * centred).reduced(algebra.total, axes) / count
    return centred * variance.mapped(lambda each: (each + epsilon) ** -0.5)


@operator("LayerNormalization")
def layer_normalization(call: Call) -> Tensor:
    return _standardized(call, call.get("axis", -1)).affine(call.constant(1), call.constant(2, 0))


@operator("InstanceNormalization")
def instance_normalization(call: Call) -> Tensor:
    return _standardized(call, 2).affine(by_channel(call.constant(1), call.x), by_channel(call.constant(2), call.x))
