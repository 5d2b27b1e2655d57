"""Restates an ONNX graph as layers, for one case. All that does not depend on the inputs is computed here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import onnx

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.inputs import Feed
from lathe.compiler.frontends.models.layers import Model, in_order
from lathe.compiler.frontends.models.operators import OPERATORS, Call
from lathe.compiler.frontends.models.operators.moves import MOVES, entries
from lathe.compiler.frontends.models.tensors import Tensor, Value
from lathe.compiler.graph.limits import MAX_ADDRESSED
from lathe.errors import InputError, SettingError, require

OLDEST_OPSET = 9
"""The oldest opset that is read. Operators are read as they are from opset 13 on, but scikit-learn's exporter declares
older ones where they are equal.
"""
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_ON_CONSTANTS = (
    *(
        "Constant",
        "ConstantOfShape",
        "CumSum",
        "Einsum",
        "EyeLike",
        "Mod",
        "NonZero",
        "OneHot",
        "Range",
    ),
    *("ScatterElements", "ScatterND", "Trilu"),
)
"""The operators that are supported only where no input of the model reaches them, as in arithmetic on shapes."""
_KEEPING_LABELS = (*MOVES, "ArrayFeatureExtractor", "Cast", "Gather", "Identity", "Shape", "Size")
"""The operators whose first input may go on holding the places of labels, rather than the labels."""
_NAMED = 5
"""An error lists at most this many unsupported operators."""


def translate(name: str, proto: onnx.ModelProto, feeds: Mapping[str, Feed], wanted: Sequence[str] | None) -> Model:
    graph, opsets = proto.graph, _opsets(proto)
    names = _output_names(graph, wanted)
    nodes = _needed(graph, names)
    _refuse_unknown(nodes)
    values: dict[str, Value] = {each.name: _array(each) for each in graph.initializer}
    values |= {key: Tensor(feed.layer, feed.shape) for key, feed in feeds.items()}
    types, units = _types(proto), dict[str, Any]()
    for title, node in nodes:
        try:
            if missing := [each for each in node.input if each and each not in values]:
                raise InputError(f"it reads {missing[0]!r}, which nothing before it makes")
            results = _results(
                Call(node, [values[each] if each else None for each in node.input], opsets, units, types)
            )
        except InputError as error:
            raise InputError(f"{title}: {error}") from None
        except (
            ArithmeticError,
            AssertionError,
            AttributeError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            shapes = ", ".join(str(values[each].shape) for each in node.input if each) or "no input"
            raise InputError(f"{title}: its attributes and inputs do not fit, on {shapes}: {error!s:.200}") from error
        if used := [each for each in node.output[len(results) :] if each in names or _is_read(each, nodes)]:
            raise InputError(f"{title}: its output {used[0]!r} is not supported")
        values |= dict(zip(node.output, results, strict=False))
        made = (each.layer for each in results if isinstance(each, Tensor))
        for layer in in_order(made, lambda each: not each.node):
            layer.node = layer.node or title
    has_batch = any(feed.has_batch for feed in feeds.values())
    is_regression = proto.producer_name == "skl2onnx" and [each.name for each in graph.output] == ["variable"]
    outputs = [_output(key, values, types, has_batch, is_regression) for key in names]
    inputs = [feed.layer for feed in feeds.values()]
    return Model(name, inputs, outputs, in_order([*inputs, *outputs]))


def _opsets(proto: onnx.ModelProto) -> dict[str, int]:
    opsets = {"": 13} | {each.domain if each.domain != "ai.onnx" else "": each.version for each in proto.opset_import}
    has_plain = any(each.domain != "ai.onnx.ml" and each.op_type != "Identity" for each in proto.graph.node)
    if opsets[""] < OLDEST_OPSET and has_plain:
        raise InputError(f"it has opset {opsets['']}; export it with opset 13 or later")
    return opsets


def _output_names(graph: onnx.GraphProto, wanted: Sequence[str] | None) -> list[str]:
    names = [each.name for each in graph.output]
    require(names and all(names), "the model has no output, or one with no name")
    if unknown := [each for each in wanted or () if each not in names]:
        raise SettingError("keep", f"the model has no output {unknown[0]!r}; it has {', '.join(names)}")
    return list(dict.fromkeys(each for each in names if not wanted or each in wanted))


def _needed(graph: onnx.GraphProto, outputs: Sequence[str]) -> list[tuple[str, onnx.NodeProto]]:
    """Returns the nodes that those outputs need, each with its operator and its name."""
    names, found = set(outputs), []
    for node in reversed(graph.node):
        if names.intersection(filter(None, node.output)):
            names.update(node.input)
            found.append((f"{node.op_type} {node.name or node.output[0]!r}", node))
    return found[::-1]


def _is_read(name: str, nodes: Sequence[tuple[str, onnx.NodeProto]]) -> bool:
    return bool(name) and any(name in node.input for _, node in nodes)


def _refuse_unknown(nodes: Sequence[tuple[str, onnx.NodeProto]]) -> None:
    unknown: dict[str, str] = {}
    for _, node in nodes:
        if node.domain not in _DOMAINS or node.op_type not in (*OPERATORS, *_ON_CONSTANTS):
            unknown.setdefault(".".join(filter(None, (node.domain, node.op_type))), node.name or node.output[0])
    if unknown:
        listed = ", ".join(f"{op} (node {name!r})" for op, name in list(unknown.items())[:_NAMED])
        advice = "docs/reference/onnx.md lists the supported operators."
        raise InputError(f"Lathe does not support the operator{'s' * (len(unknown) > 1)} {listed}\n{advice}")


def _array(tensor: onnx.TensorProto) -> Any:
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the constant {tensor.name!r} is damaged: {error!s:.200}") from None


def _types(proto: onnx.ModelProto) -> dict[str, int]:
    """Infers the element types, on a copy that leaves the large constants out."""
    graph = proto.graph
    typed = [onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in graph.initializer]
    bare = onnx.helper.make_graph(graph.node, "types", [*graph.input, *typed], graph.output)
    try:
        bare = onnx.shape_inference.infer_shapes(onnx.helper.make_model(bare, opset_imports=proto.opset_import)).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"it is not a valid model: {error!s:.200}") from None
    return {each.name: each.type.tensor_type.elem_type for each in (*bare.input, *bare.value_info, *bare.output)}


def _results(call: Call) -> Sequence[Value]:
    node = call.node
    if node.op_type == "DequantizeLinear" or any(isinstance(each, Tensor) for each in call.inputs):
        require(node.op_type in OPERATORS, "Lathe supports this operator only on constants")
        kept = node.op_type in _KEEPING_LABELS
        call.inputs[kept:] = map(_unlabelled, call.inputs[kept:])
        found = OPERATORS[node.op_type](call)
        return [found] if isinstance(found, Tensor | np.ndarray) else found
    _check_size(call)
    if node.op_type in (*MOVES, "Identity") and (units := call.units_of(0)) is not None:
        call.units.update(zip(node.output, call.evaluated([units, *call.inputs[1:]]), strict=True))
    return call.evaluated(call.inputs)


def _unlabelled(value: Any) -> Any:
    """Returns the labels themselves, for a tensor that holds their places."""
    if not (isinstance(value, Tensor) and value.labels):
        return value
    require(not isinstance(value.labels[0], str), "it computes on labels that are strings")
    return (
        entries(np.array(value.labels), value)
        if value.labels != tuple(range(len(value.labels)))
        else replace(value, labels=None)
    )


def _check_size(call: Call) -> None:
    """Refuses a constant that a few bytes of the file would make huge."""
    size: float = 0
    if call.node.op_type in ("ConstantOfShape", "Expand"):
        size = prod(call.inputs[-1].tolist())
    elif call.node.op_type == "Tile":
        size = call.inputs[0].size * prod(call.inputs[1].tolist())
    elif call.node.op_type == "Range":
        start, limit, delta = (each.item() for each in call.inputs)
        size = (limit - start) / delta
    require(size <= MAX_ADDRESSED, f"it would make {size:,.0f} elements, and the limit is {MAX_ADDRESSED:,}")


def _output(
    name: str, values: Mapping[str, Value], types: Mapping[str, int], has_batch: bool, is_regression: bool
) -> layers.Output:
    require(name in values, f"no node makes the output {name!r}")
    if not isinstance(x := values[name], Tensor):
        raise InputError(f"the output {name!r} does not depend on the inputs")
    shape = x.shape[1:] if has_batch and x.shape[:1] == (1,) else x.shape
    dtype = onnx.helper.tensor_dtype_to_np_dtype(types.get(name) or onnx.TensorProto.FLOAT)
    is_integer = bool(x.labels) or dtype.kind in "biu"
    output = layers.Output(
        (x.layer,), x.layer.size, name, shape, x.labels, is_integer, x.is_regression or is_regression
    )
    output.node = f"Output {name!r}"
    return output
