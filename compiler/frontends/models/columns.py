"""Puts the columns of calibration data in the order of a model's features, and finds the names of those."""

from collections.abc import Iterable
from typing import Any

import onnx
from pydantic import TypeAdapter, ValidationError

from lathe.compiler.frontends.models.inputs import declared_inputs
from lathe.compiler.frontends.models.options import CalibrationTable
from lathe.compiler.graph import Int, Scaled, Scaling
from lathe.compiler.graph.features import Features, as_features, in_order_of, is_named, names_in, warn_of_order
from lathe.errors import InputError, blaming, require

_KEY, _NAMES = "lathe.features", TypeAdapter(list[str])
"""ONNX has no place for the names of features, so a converted model carries them in its metadata."""


def with_features(proto: onnx.ModelProto, names: Iterable[object] | None) -> onnx.ModelProto:
    if features := as_features(names):
        onnx.helper.set_model_props(proto, {_KEY: _NAMES.dump_json(list(features)).decode()})
    return proto


def arranged(proto: onnx.ModelProto, calibration: Any) -> tuple[Any, Features | None]:
    """Returns the calibration data with its columns in the model's order, and the names of the features.

    A model that has no names takes those of the columns, in the order given.
    """
    inputs = declared_inputs(proto.graph)
    first, *others = inputs
    features = None if others else _own_features(proto)
    with blaming("calibration"):
        if isinstance(calibration, CalibrationTable):
            arrays, columns = calibration.read({name: _one_case(each, features) for name, each in inputs.items()})
            return arrays if others else arrays[first], features or columns
        if others or not hasattr(calibration, "columns") or not is_named(calibration):
            return calibration, features
        if features:
            in_order_of(features, calibration, "it")
            return calibration[list(features)], features
    if len(columns_given := names_in(calibration)) > 1:
        warn_of_order(first, columns_given)
    return calibration, as_features(columns_given)


def _own_features(proto: onnx.ModelProto) -> Features | None:
    try:
        return next(
            (as_features(_NAMES.validate_json(each.value)) for each in proto.metadata_props if each.key == _KEY), None
        )
    except ValidationError:
        raise InputError(f"its metadata {_KEY} is not a JSON list of names") from None


def _one_case(declared: onnx.ValueInfoProto, features: Features | None) -> Scaled:
    """Declares an input as a table holds it, with any real values."""
    tensor = declared.type.tensor_type
    lengths = [max(each.dim_value, 0) for each in tensor.shape.dim]
    shape = lengths[1:] if lengths[:1] in ([0], [1]) else lengths
    advice = "so a table cannot give it; save the cases with numpy.save"
    require(tensor.HasField("shape") and all(shape), f"the model leaves the shape of {declared.name} open, {advice}")
    return Scaled(Int(0, 0, shape), Scaling(features=features if shape == [len(features or ())] else None))
