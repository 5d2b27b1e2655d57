"""Matches calibration data with the inputs that an ONNX graph declares."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx

from lathe.compiler.frontends.models.layers import Input
from lathe.compiler.graph.floats import Doubles, floats
from lathe.compiler.graph.limits import Shape
from lathe.errors import InputError, SettingError, blaming, require

WIDEST_COUNT = 256
"""An input of wide integers that takes more values than this is quantized as a float is."""


class Feed(NamedTuple):
    layer: Input
    has_batch: bool
    cases: Doubles
    """A flat row for each case."""

    @property
    def shape(self) -> Shape:
        """The shape that the graph sees."""
        return (1,) * self.has_batch + self.layer.shape


def declared_inputs(graph: onnx.GraphProto) -> dict[str, onnx.ValueInfoProto]:
    constants = {each.name for each in graph.initializer}
    declared = {each.name: each for each in graph.input if each.name not in constants}
    require(declared and all(declared), "the model has no input, or one with no name")
    return declared


def feeds_of(graph: onnx.GraphProto, calibration: Any) -> dict[str, Feed]:
    """Pairs each input of the graph with its calibration data. The data of several inputs comes by name."""
    declared = declared_inputs(graph)
    if hasattr(calibration, "columns") and len(declared) > 1:
        calibration = {str(name): calibration[name] for name in calibration.columns if str(name) in declared}
    if not isinstance(calibration, Mapping):
        calibration = {next(iter(declared)): calibration}
    if calibration.keys() != declared.keys():
        raise SettingError("calibration", f"it must have an array for each of the inputs {', '.join(declared)}")
    feeds = {name: _feed(each, calibration[name]) for name, each in declared.items()}
    if len(counts := {len(each.cases) for each in feeds.values()}) > 1:
        raise SettingError(
            "calibration", f"its arrays have different numbers of cases: {min(counts)} and {max(counts)}"
        )
    return feeds


def _feed(declared: onnx.ValueInfoProto, data: Any) -> Feed:
    name, tensor = declared.name, declared.type.tensor_type
    try:
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    except KeyError:
        dtype = np.dtype(object)
    require(dtype.kind in "biuf", f"input {name} is not an array of numbers")
    lengths = [each.dim_value if each.dim_value > 0 else None for each in tensor.shape.dim]
    with blaming("calibration"):
        cases = floats(data.toarray() if hasattr(data, "toarray") else data, name)
        require(cases.size and cases.ndim, f"it has no case of {name}")
        has_batch, shape = _case_shape(name, lengths if tensor.HasField("shape") else [None] * cases.ndim, cases.shape)
        layer = Input((), prod(shape), name, shape, *_ends(name, dtype, cases))
    layer.node = f"Input {name!r}"
    return Feed(layer, has_batch, cases.reshape(len(cases), -1))


def _case_shape(name: str, lengths: list[int | None], given: Shape) -> tuple[bool, Shape]:
    """Says whether the first axis counts cases, and returns the shape of one. The data sets any open length."""
    has_batch = bool(lengths) and (len(given) == len(lengths) or lengths[0] in (None, 1))
    own, case = lengths[has_batch:], given[1:]
    if len(own) == len(case) and all(a in (None, b) for a, b in zip(own, case, strict=True)):
        return has_batch, case
    if [each for each in own if each != 1] == [each for each in case if each != 1]:
        return has_batch, tuple(filter(None, own))
    wanted = ", ".join(["cases", *(str(each or "any") for each in own)])
    raise InputError(f"it has the shape {given}, and input {name} needs ({wanted})")


def _ends(name: str, dtype: np.dtype[Any], cases: Doubles) -> tuple[tuple[int, int] | None, bool]:
    """Returns the range of an input of integers, and whether a value outside the input's range saturates."""
    if dtype.kind == "f":
        return None, True
    low, high = (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    fits = (cases == np.rint(cases)).all() and low <= cases.min() and cases.max() <= high
    require(fits, f"input {name} is of the type {dtype}, which some of its values are not")
    if dtype.itemsize == 1:
        return (low, high), False
    least, most = int(cases.min()), int(cases.max())
    return (least, most) if most - least < WIDEST_COUNT else None, True
