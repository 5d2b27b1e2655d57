"""The windows of a convolution or a pool, from the node's strides, dilations and padding."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lathe.compiler.frontends.models.layers import Positions
from lathe.compiler.frontends.models.operators.call import Call
from lathe.compiler.graph.limits import MAX_ADDRESSED, Shape
from lathe.errors import require

PADDING, OVERHANG = -1, -2
"""The positions that stand for padding, and for what a pool's last window covers beyond that."""


def padded(call: Call, positions: Positions, kernel: Shape) -> Positions:
    """Pads an array of shape (N, C, ...) as far as the windows reach."""
    strides, reaches = _steps(call, kernel)
    lengths, automatic = np.array(positions.shape[2:]), call.get("auto_pad", "NOTSET")
    before, after = np.reshape(call.get("pads", [0] * 2 * len(kernel)), (2, -1))
    if automatic.startswith("SAME"):
        missing = ((-(-lengths // strides) - 1) * strides + reaches - lengths).clip(0)
        before = (missing + (automatic == "SAME_LOWER")) // 2
        after = missing - before
    overhang = -(lengths + before + after - reaches) % strides * call.get("ceil_mode", 0)
    overhang *= after + overhang < reaches  # No window may start after the array's end.
    size = np.prod(lengths + before + after + overhang, dtype=float) * np.prod(positions.shape[:2])
    require(size <= MAX_ADDRESSED, "its padding is too large")
    inner = np.pad(positions, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=PADDING)
    return np.pad(inner, [(0, 0), (0, 0), *((0, each) for each in overhang)], constant_values=OVERHANG)


def windows(call: Call, positions: Positions, kernel: Shape) -> Positions:
    """Returns the windows of padded positions, in the shape (N, C, outputs..., kernel...)."""
    strides, reaches = _steps(call, kernel)
    every = sliding_window_view(positions, tuple(reaches), tuple(range(2, positions.ndim)))
    steps = (1, 1, *strides, *call.get("dilations", [1] * len(kernel)))
    found = every[tuple(slice(None, None, step) for step in steps)]
    require(found.size <= MAX_ADDRESSED, f"its windows have {found.size:,} elements, over {MAX_ADDRESSED:,}")
    return found


def _steps(call: Call, kernel: Shape) -> tuple[Positions, Positions]:
    """Returns the strides, and how far a window reaches along each axis."""
    strides, dilations = (np.array(call.get(name, [1] * len(kernel))) for name in ("strides", "dilations"))
    require(min(*strides, *dilations, *kernel) > 0, "its strides, dilations and kernel must be positive")
    return strides, (np.array(kernel) - 1) * dilations + 1
