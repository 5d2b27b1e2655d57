"""The operators of models that are quantized already. Their layers lie on lattices, and so are computed exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.operators.call import Call, operator
from lathe.compiler.frontends.models.operators.linear import by_channel, convolution, matrix_product
from lathe.compiler.frontends.models.tensors import Tensor, Value
from lathe.errors import require


def _along(call: Call, place: int, x: Value, axis: int) -> NDArray[np.float64]:
    """Reads a scale or a zero point, which is one number, a vector along an axis, or an array that broadcasts."""
    values = np.asarray(call.constant(place, 0), np.float64)
    if block := call.get("block_size", 0) if values.ndim else 0:
        return np.repeat(values, block, axis).take(range(x.shape[axis]), axis)
    return values if values.ndim > 1 else by_channel(values, x, axis)


def _quantized(call: Call, x: Tensor, place: int, axis: int = 1) -> Tensor:
    """Rounds to the scale and the zero point that are the node's inputs from that place on."""
    scale, zero = (np.broadcast_to(_along(call, at, x, axis), x.shape).ravel() for at in (place, place + 1))
    require(bool((scale > 0).all() and np.isfinite(scale).all()), "its scale must be positive")
    dtype = call.dtype(call.node.output[0])
    require(dtype.kind in "iu", f"it quantizes to {dtype}")
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return Tensor(layers.Quantize((x.layer,), x.layer.size, scale, zero, low, high), x.shape)


@operator("QuantizeLinear")
def quantize(call: Call) -> Tensor:
    return _quantized(call, call.x, 1, call.get("axis", 1))


@operator("DequantizeLinear")
def dequantize(call: Call) -> Value:
    """Restates DequantizeLinear. It takes constants too, and notes their scales, so that a matrix product can use their
    integers.
    """
    x = call.inputs[0]
    scale, zero = (_along(call, place, x, call.get("axis", 1)) for place in (1, 2))
    if isinstance(x, Tensor):
        return (x - zero) * scale
    call.units[call.node.output[0]] = np.broadcast_to(np.where(scale == 0, 1, scale), x.shape)
    return np.asarray((x.astype(np.float64) - zero) * scale)


def _centred(call: Call, place: int, zero: int, axis: int) -> Any:
    x = call.inputs[place]
    return x - _along(call, zero, x, axis)


@operator("MatMulInteger")
def matmul_integer(call: Call) -> Tensor:
    return matrix_product(_centred(call, 0, 2, -2), _centred(call, 1, 3, -1))


@operator("ConvInteger")
def conv_integer(call: Call) -> Tensor:
    call.constant(1)
    return convolution(call, _centred(call, 0, 2, 1), _centred(call, 1, 3, 0))


@operator("QLinearMatMul")
def qlinear_matmul(call: Call) -> Tensor:
    sums = matrix_product(_centred(call, 0, 2, -2), _centred(call, 3, 5, -1))
    return _quantized(call, sums * _along(call, 1, sums, -2) * _along(call, 4, sums, -1), 6, -2)


@operator("QLinearConv")
def qlinear_conv(call: Call) -> Tensor:
    sums = convolution(call, call.x - _along(call, 2, call.x, 1), _centred(call, 3, 5, 0))
    return _quantized(call, (sums + _along(call, 8, sums, 1)) * _along(call, 1, sums, 1) * _along(call, 4, sums, 1), 6)
