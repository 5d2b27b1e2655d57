"""One node of an ONNX graph with the values of its inputs, and the table of the operators that Lathe reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from lathe.compiler.frontends.models.tensors import Tensor, Value
from lathe.errors import InputError


@dataclass
class Call:
    node: onnx.NodeProto
    inputs: list[Any]
    """Tensors and constants, with None for an input that is left out."""
    opsets: dict[str, int]
    units: dict[str, NDArray[Any]]
    """The scale of each element of the constants that were dequantized, by name."""
    types: dict[str, int]
    """The element type of each value whose type is known."""

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {each.name: _decoded(onnx.helper.get_attribute_value(each)) for each in self.node.attribute}

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    @property
    def x(self) -> Tensor:
        """The first input. It raises if any other input depends on the model's inputs."""
        for place in range(1, len(self.inputs)):
            self.constant(place)
        assert isinstance(self.inputs[0], Tensor)
        return self.inputs[0]

    def constant(self, place: int, default: Any = None) -> Any:
        value = self.inputs[place] if place < len(self.inputs) else None
        if isinstance(value, Tensor):
            raise InputError(f"its input {self.node.input[place]!r} must be a constant")
        return default if value is None else value

    def units_of(self, place: int) -> NDArray[Any] | None:
        return self.units.get(self.node.input[place])

    def dtype(self, name: str) -> np.dtype[Any]:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(self.types.get(name) or onnx.TensorProto.FLOAT))

    def truncated(self, result: Tensor) -> Tensor:
        """Drops the fraction of a result whose type is an integer. A value that is whole but for rounding stays."""
        if self.dtype(self.node.output[0]).kind == "f":
            return result
        return result.mapped(lambda x: np.trunc(x * (1 + 1e-12)))

    def evaluated(self, inputs: Sequence[Any]) -> list[NDArray[Any]]:
        """Runs the node on constants, by ONNX's own reference implementation."""
        node = onnx.NodeProto()
        node.CopyFrom(self.node)
        node.input[:] = ["" if each is None else f"input{place}" for place, each in enumerate(inputs)]
        feeds = {name: each for name, each in zip(node.input, inputs, strict=True) if name}
        given, made = (list(map(onnx.helper.make_empty_tensor_value_info, names)) for names in (feeds, node.output))
        graph = onnx.helper.make_graph([node], "node", given, made)
        return list(map(np.asarray, ReferenceEvaluator(graph, opsets=self.opsets).run(None, feeds)))


Operator = Callable[[Call], Value | Sequence[Value]]
F = TypeVar("F", bound=Operator)

OPERATORS: dict[str, Operator] = {}


def operator(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


def _decoded(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return [each.decode() for each in value]
    return value.decode() if isinstance(value, bytes) else value
