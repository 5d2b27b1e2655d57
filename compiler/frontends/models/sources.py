"""Reads a model's file as ONNX. Nothing in it is run, and nothing is unpickled."""

from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message

from lathe.compiler.frontends.models.trees import read_xgboost
from lathe.errors import InputError, require


def read_onnx(content: bytes, format: str, folder: Path | None) -> onnx.ModelProto:
    """Parses a model's file. It reads external data only from within `folder`, and none if that is None."""
    if format == "xgboost":
        return read_xgboost(content)
    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError:
        proto = onnx.ModelProto()
    require(proto.HasField("graph") and _has_readable_names(proto), "it is not an ONNX model, or it is damaged")
    return prepared(proto, folder)


def _has_readable_names(message: Message) -> bool:
    """Whether every string in the message is UTF-8. Protocol Buffers gives one that is not as bytes."""
    for field, value in message.ListFields():
        items = [value] if isinstance(value, str | bytes | Message) else value
        if field.type == field.TYPE_STRING and not all(isinstance(each, str) for each in items):
            return False
        if field.type == field.TYPE_MESSAGE and not all(map(_has_readable_names, items)):
            return False
    return True


def prepared(proto: onnx.ModelProto, folder: Path | None = None) -> onnx.ModelProto:
    """Returns a model that holds all its constants, and calls no function of its own."""
    require(not proto.graph.sparse_initializer, "it has sparse constants, which are not supported")
    if proto.functions:
        try:
            proto = onnx.inliner.inline_local_functions(proto)
        except (onnx.checker.ValidationError, RuntimeError, ValueError) as error:
            raise InputError(f"its functions cannot be inlined: {error!s:.200}") from None
    for tensor in filter(onnx.external_data_helper.uses_external_data, _tensors(proto.graph)):
        if folder is None:
            raise InputError(f"its constant {tensor.name!r} is in another file; save the model as one file")
        _load(tensor, folder)
    return proto


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (each for node in graph.node for each in node.attribute):
        sparse = (attribute.sparse_tensor, *attribute.sparse_tensors)
        yield from (attribute.t, *attribute.tensors, *(part for each in sparse for part in (each.values, each.indices)))
        for inner in (*attribute.graphs, *[attribute.g] * attribute.HasField("g")):
            yield from _tensors(inner)


def _load(tensor: onnx.TensorProto, folder: Path) -> None:
    """Loads a tensor's external data. It refuses a location that leaves the folder, even by a link, which older
    releases of ONNX's loader follow.
    """
    try:
        for location in (each.value for each in tensor.external_data if each.key == "location"):
            require((folder / location).resolve().is_relative_to(folder.resolve()), "it is outside the model's folder")
        onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
    except (OSError, RuntimeError, ValueError, TypeError, onnx.checker.ValidationError) as error:
        raise InputError(f"cannot read the external data of {tensor.name!r}: {error!s:.300}") from None
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]
