"""Max pools and average pools."""

from math import prod

import numpy as np

from lathe.compiler.frontends.models import algebra
from lathe.compiler.frontends.models.layers import Positions
from lathe.compiler.frontends.models.operators.call import Call, operator
from lathe.compiler.frontends.models.operators.windows import OVERHANG, padded, windows
from lathe.compiler.frontends.models.tensors import Tensor
from lathe.errors import require


def _rows(call: Call, positions: Positions) -> Positions:
    """Returns the windows of padded positions, in the shape (N, C, outputs..., taps)."""
    covered = windows(call, positions, tuple(call.get("kernel_shape")))
    return covered.reshape(*covered.shape[: positions.ndim], -1)


@operator("MaxPool")
def max_pool(call: Call) -> Tensor:
    """Restates a max pool. In place of padding, it reads another element of the window."""
    rows = _rows(call, padded(call, call.x.positions, tuple(call.get("kernel_shape"))))
    taps = np.where(rows < 0, rows.max(axis=-1, keepdims=True), rows)
    require(taps.min() >= 0, "it has a window of nothing but padding")
    return Tensor(algebra.maximum(call.x.layer, taps.reshape(-1, taps.shape[-1])), taps.shape[:-1])


@operator("AveragePool")
def average_pool(call: Call) -> Tensor:
    positions = padded(call, call.x.positions, tuple(call.get("kernel_shape")))
    x = call.x.picked(positions.clip(-1))
    taps = _rows(call, x.positions)
    counts = (_rows(call, positions) > (OVERHANG if call.get("count_include_pad") else -1)).sum(axis=-1)
    return Tensor(algebra.total(x.layer, taps.reshape(-1, taps.shape[-1])), taps.shape[:-1]).affine(1 / counts)


@operator("GlobalMaxPool")
def global_max_pool(call: Call) -> Tensor:
    return call.x.reduced(algebra.maximum, range(2, call.x.ndim))


@operator("GlobalAveragePool")
def global_average_pool(call: Call) -> Tensor:
    return call.x.reduced(algebra.total, range(2, call.x.ndim)) / prod(call.x.shape[2:])
