"""Reductions along axes, the place of a maximum, and softmax."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from lathe.compiler.frontends.models import algebra, tensors
from lathe.compiler.frontends.models.layers import Layer, Positions
from lathe.compiler.frontends.models.operators.call import Call, operator
from lathe.compiler.frontends.models.tensors import Tensor

Reduce = Callable[..., Tensor]


def _mean(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    sums = x.reduced(algebra.total, axes, keepdims)
    return sums * (sums.layer.size / x.layer.size)


def _product(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    def multiplied(source: Layer, taps: Positions) -> Layer:
        return reduce(algebra.multiply, (algebra.move([source], column) for column in taps.T))

    return x.reduced(multiplied, axes, keepdims)


_REDUCTIONS: dict[str, Reduce] = {
    "ReduceSum": lambda x, *along: x.reduced(algebra.total, *along),
    "ReduceProd": _product,
    "ReduceMean": _mean,
    "ReduceMax": lambda x, *along: x.reduced(algebra.maximum, *along),
    "ReduceMin": lambda x, *along: -(-x).reduced(algebra.maximum, *along),
    "ReduceL1": lambda x, *along: x.mapped(np.abs).reduced(algebra.total, *along),
    "ReduceL2": lambda x, *along: (x * x).reduced(algebra.total, *along).mapped(np.sqrt),
    "ReduceSumSquare": lambda x, *along: (x * x).reduced(algebra.total, *along),
    "ReduceLogSum": lambda x, *along: x.reduced(algebra.total, *along).mapped(np.log),
    "ReduceLogSumExp": lambda x, *along: x.reduced(algebra.log_sum_exp, *along),
}
_FRACTIONAL = ("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")


@operator(*_REDUCTIONS)
def reduction(call: Call) -> Tensor:
    axes = np.ravel(call.constant(1, call.get("axes", []))).tolist()
    if not axes and not call.get("noop_with_empty_axes"):
        axes = list(range(call.x.ndim))
    result = _REDUCTIONS[call.node.op_type](call.x, axes, bool(call.get("keepdims", 1)))
    return call.truncated(result) if call.node.op_type in _FRACTIONAL else result


@operator("ArgMax", "ArgMin")
def place_of_extreme(call: Call) -> Tensor:
    x, axis, keepdims = call.x, call.get("axis", 0), bool(call.get("keepdims", 1))
    x = x if call.node.op_type == "ArgMax" else -x
    if call.get("select_last_index"):
        return tensors.argmax(x.moved(partial(np.flip, axis=axis)), axis, keepdims).affine(-1, x.shape[axis] - 1)
    return tensors.argmax(x, axis, keepdims)


@operator("Softmax", "LogSoftmax")
def softmax(call: Call) -> Tensor:
    x, axis = call.x, call.get("axis", -1)
    if call.opsets[""] < 13:  # It then works on all axes from `axis` on.
        x, axis = x.moved(lambda each: each.reshape(*each.shape[: call.get("axis", 1)], -1)), -1
    result = (tensors.softmax if call.node.op_type == "Softmax" else tensors.log_softmax)(x, axis)
    return Tensor(result.layer, call.x.shape, ranking=(x, axis % x.ndim) if x.shape == call.x.shape else None)
