"""From a trained model and its calibration data to a graph of integers."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from lathe.compiler.frontends.models import search
from lathe.compiler.frontends.models.agreement import AGREEMENT, Judge
from lathe.compiler.frontends.models.calibration import Calibration, calibrate, float_values, in_parts
from lathe.compiler.frontends.models.columns import arranged
from lathe.compiler.frontends.models.costs import Costs, costs_for
from lathe.compiler.frontends.models.exporters import exported
from lathe.compiler.frontends.models.fidelity import check_export
from lathe.compiler.frontends.models.fixed_point import Fixed, scaling_of
from lathe.compiler.frontends.models.inputs import feeds_of
from lathe.compiler.frontends.models.integers import Integers, replayed
from lathe.compiler.frontends.models.layers import Affine, Layer, Model, Move, Output, in_order
from lathe.compiler.frontends.models.options import MOST_BITS, ModelOptions
from lathe.compiler.frontends.models.quantizer import Quantizer
from lathe.compiler.frontends.models.sources import read_onnx
from lathe.compiler.frontends.models.translation import translate
from lathe.compiler.frontends.python.decorator import Function
from lathe.compiler.frontends.python.locations import Location
from lathe.compiler.graph import Graph, Int, Scaling
from lathe.compiler.graph.features import Features
from lathe.compiler.graph.floats import Doubles
from lathe.compiler.graph.model_facts import LayerFacts, ModelFacts
from lathe.compiler.graph.scaling import Scaled
from lathe.errors import InputError, SettingError
from lathe.spelling import setting

LAST_RESORTS = (10, MOST_BITS)
"""The bits that every layer gets if the search finds none that agree."""


def import_file(name: str, content: bytes, format: str, options: ModelOptions, folder: Path | None = None) -> Graph:
    """Reads a model's file. External data is read only from within `folder`."""
    try:
        return _from_onnx(Path(name).stem, read_onnx(content, format, folder), _with_calibration(options))
    except SettingError:
        raise
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def import_object(model: Any, options: ModelOptions) -> Graph:
    """Reads a fitted model, or one of the package `onnx`."""
    proto = exported(model, _with_calibration(options).calibration)
    if isinstance(model, onnx.ModelProto):
        return _from_onnx("model", proto, options)
    return _from_onnx(type(model).__name__, proto, options, fitted=model)


def _with_calibration(options: ModelOptions) -> ModelOptions:
    if options.calibration is None:
        raise SettingError(
            "calibration",
            "a model needs some typical inputs, such as its training rows, from which Lathe chooses how to quantize it",
        )
    return options


def _from_onnx(name: str, proto: onnx.ModelProto, options: ModelOptions, fitted: Any = None) -> Graph:
    """`fitted` is the model that was exported to ONNX, which the export is checked against."""
    calibration, features = arranged(proto, options.calibration)
    feeds = feeds_of(proto.graph, calibration)
    model, cases = translate(name, proto, feeds, options.keep), {key: each.cases for key, each in feeds.items()}
    if fitted is not None:
        check_export(fitted, calibration, model, cases)
    return _graph(model, *_quantized(model, cases, options), features)


def _quantized(model: Model, cases: Mapping[str, Doubles], options: ModelOptions) -> tuple[Quantizer, float]:
    calibration, costs = calibrate(model, cases), costs_for(model, options.batch)
    judge = Judge(calibration)

    def agreement_of(quantizer: Quantizer) -> float:
        parts = (judge.agrees(float_values(model, each), _outputs(quantizer, each)) for each in in_parts(model, cases))
        return float(np.concatenate(list(parts)).mean())

    if options.bits:
        quantizer = search.forced(calibration, costs, options.bits)
        return quantizer, agreement_of(quantizer)
    return _agreeing(calibration, costs, judge, agreement_of)


def _agreeing(
    calibration: Calibration, costs: Costs, judge: Judge, agreement_of: Callable[[Quantizer], float]
) -> tuple[Quantizer, float]:
    """Returns a quantization that agrees with the float model, and its agreement.

    It takes what the search finds, or else more bits than that tries, and refuses a model that needs still more.
    """
    found, roughest = search.cheapest(calibration, costs, judge)
    best = 0.0
    for quantizer in chain([found], (search.forced(calibration, costs, bits) for bits in LAST_RESORTS)):
        if (agreement := agreement_of(quantizer)) >= AGREEMENT:
            if roughest and not judge.accepts(search.found_by(quantizer)):
                warnings.warn(
                    "the quantized model agrees with the float one, but no bit width that was tried keeps its scores "
                    "close",
                    stacklevel=2,
                )
            return quantizer, agreement
        best = max(best, agreement)
    cause = f"; most of the error comes from {roughest.node}" if roughest else ""
    raise InputError(
        f"with up to {MOST_BITS} bits, the model agrees with the float one on only {best:.1%} of the calibration data, "
        f"and {AGREEMENT:.0%} is needed{cause}\n"
        f"Standardize its features if their sizes differ widely, or give {setting('bits')} to accept a lower agreement."
    )


def _outputs(quantizer: Quantizer, cases: Mapping[str, Doubles]) -> dict[Layer, Doubles]:
    """Runs the quantized model on cases that it may not have been calibrated on."""
    inputs = {quantizer.fixed(each).integers: quantizer.sent(each, cases[each.name]) for each in quantizer.inputs}
    values = replayed((each.integers for each in quantizer.outputs.values()), inputs)
    return {layer: each.offset + each.scale * values[each.integers] for layer, each in quantizer.outputs.items()}


def _graph(model: Model, quantizer: Quantizer, agreement: float, features: Features | None) -> Graph:
    """Traces the quantized model to a graph. Each ONNX node counts as a line of the source."""
    lines = {node: Location(model.name, at) for at, node in enumerate(dict.fromkeys(x.node for x in model.layers), 1)}

    def body(**traced: Any) -> dict[str, Any]:
        recording = traced[model.inputs[0].name].recording

        def begin(each: Integers) -> None:
            recording.fixed_location = lines[each.owner.node]

        inputs = {}
        for each in model.inputs:
            begin(integers := quantizer.fixed(each).integers)
            inputs[integers] = traced[each.name].reshape(-1)
        values = replayed((each.integers for each in quantizer.outputs.values()), inputs, begin)
        results = {}
        for output, fixed in quantizer.outputs.items():
            recording.fixed_location = lines[output.node]
            result = values[fixed.integers].reshape(output.shape).copy()  # A view would be recorded later.
            results[output.name] = np.clip(result, 0, len(output.labels) - 1) if output.labels else result
        return results

    declared = {each.name: own for each, own in quantizer.inputs.items()}
    traced = Function(body, {name: Int(*each.bounds, each.shape) for name, each in declared.items()}).graph
    scalings = {output.name: _output_scaling(output, each) for output, each in quantizer.outputs.items()}
    changes = {
        "name": model.name,
        "returns": "dict" if model.outputs[1:] else "single",
        "lines": {line.source: node for node, line in lines.items()},
        "input_scalings": {
            name: _input_scaling(each, features) for name, each in declared.items() if isinstance(each, Scaled)
        },
        "output_scalings": {name: each for name, each in scalings.items() if each},
        "model": ModelFacts(agreement=agreement, layers=list(_layer_facts(quantizer, lines))),
    }
    return Graph(**{name: getattr(traced, name) for name in Graph.model_fields} | changes)


def _layer_facts(quantizer: Quantizer, lines: Mapping[str, Location]) -> Iterator[LayerFacts]:
    """Describes each node that rounds or does other work. One that rounds several times states its most bits."""
    working = (each.owner for each in in_order(fixed.integers for fixed in quantizer.outputs.values()))
    nodes = {each.node for each in working if not isinstance(each, Move | Affine | Output)}
    roundings = quantizer.roundings
    for node, line in lines.items():
        own = [each for layer, each in roundings.items() if layer.node == node]
        top, weight = (max((getattr(each, name) for each in own), default=0) for name in ("top", "largest_weight"))
        if node in nodes or weight:
            weight_bits = weight.bit_length() + 1 if weight else None
            yield LayerFacts(name=node, source=line.source, bits=top.bit_length() or None, weight_bits=weight_bits)


def _input_scaling(declared: Scaled, features: Features | None) -> Scaling:
    is_named = features and declared.shape == (len(features),)
    return declared.scaling.model_copy(update={"features": features}) if is_named else declared.scaling


def _output_scaling(output: Output, x: Fixed) -> Scaling | None:
    if output.labels:
        return Scaling(labels=output.labels)
    return None if output.is_integer else scaling_of(x.scale, x.offset, output.shape)
