"""Checks the ONNX export of a fitted model against the model's own predictions.

Exporters drop some settings without a word, such as a Poisson loss or a value that stands for a missing one.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from lathe.compiler.frontends.models.agreement import AGREEMENT
from lathe.compiler.frontends.models.calibration import float_values, in_parts
from lathe.compiler.frontends.models.layers import Model, Output
from lathe.compiler.graph.floats import Doubles
from lathe.errors import InputError, SettingError

DEVIATIONS, SINGLE_PRECISION = 0.02, 1e-5
"""How far an export may be off, as shares of an output's standard deviation and of its size. It holds float32."""


def check_export(fitted: Any, calibration: Any, model: Model, cases: Mapping[str, Doubles]) -> None:
    values = float_values(model, next(in_parts(model, cases)))
    for output in model.outputs:
        if method := _method_for(fitted, output):
            found = values[output]
            same = _same(output, found, _predicted(fitted, method, calibration)[: len(found)])
            if same.mean() < AGREEMENT:
                raise InputError(
                    f"{model.name}: its export to ONNX differs from its {method}() on {1 - same.mean():.0%} of the "
                    "calibration data, so it has a setting that the exporter drops\n"
                    "Look at its loss or objective, its value for missing features, and the steps of its pipeline."
                )


def _method_for(fitted: Any, output: Output) -> str | None:
    """Names the method that gives an output, if there is one. A booster has one for all that is not a label."""
    methods: tuple[str, ...]
    if not hasattr(fitted, "fit"):
        methods = ("predict",) if output.name in ("probabilities", "variable") else ()
    else:
        methods = {
            "label": ("predict",),
            "probabilities": ("predict_proba",),
            "prediction": ("predict_proba", "predict"),
            "variable": ("predict", "transform"),
        }.get(output.name, ())
    is_bare_xgboost = hasattr(fitted, "inplace_predict")  # It predicts only from a DMatrix, which has the settings.
    return next((each for each in methods if hasattr(fitted, each) and not is_bare_xgboost), None)


def _predicted(fitted: Any, method: str, calibration: Any) -> Any:
    """Returns the model's own predictions, with a row for each case. A data frame is passed on whole, so that the model
    checks its columns.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            own = getattr(fitted, method)(calibration if hasattr(calibration, "shape") else np.array(calibration))
    except Exception as error:
        raise SettingError("calibration", f"the model's {method}() fails on it: {error!s:.300}") from error
    rows = np.asarray(own.toarray() if hasattr(own, "toarray") else own)
    return rows.reshape(len(rows), -1)


def _same(output: Output, found: Doubles, own: Any) -> Any:
    """Says for each case whether the results are the same. Of two classes, one side may give only the second."""
    if output.labels:
        return (np.array(output.labels, object)[found.astype(np.intp)] == own).all(axis=1)
    columns = min(found.shape[1], own.shape[1])
    found, own = found[:, -columns:], own[:, -columns:].astype(np.float64)
    return (abs(found - own) <= DEVIATIONS * own.std(axis=0) + SINGLE_PRECISION * abs(own).max()).all(axis=1)
