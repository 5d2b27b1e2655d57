"""Restates each ONNX operator with layers. Importing this package fills `OPERATORS`."""

from lathe.compiler.frontends.models.operators import (  # noqa: F401
    classical,
    elementwise,
    linear,
    moves,
    pooling,
    quantized,
    reductions,
)
from lathe.compiler.frontends.models.operators.call import OPERATORS, Call

__all__ = ["OPERATORS", "Call"]
