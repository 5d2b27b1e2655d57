"""Converts a fitted model to ONNX, by the exporter that its library has."""

import warnings
from importlib import import_module
from typing import Any

import numpy as np
import onnx

from lathe.compiler.frontends.models.columns import with_features
from lathe.compiler.frontends.models.options import CalibrationTable
from lathe.compiler.frontends.models.sources import prepared
from lathe.compiler.frontends.models.trees import read_xgboost
from lathe.compiler.graph.features import Features, as_features, is_named
from lathe.errors import InputError, SettingError, require

INPUT = "X"
OPSETS = {"": 15, "ai.onnx.ml": 3}
_NAMES = {"output_label": "label", "output_probability": "probabilities"}
_SCALER_ERROR = 1e-5
"""The error of a float32 scaler, as a share of a feature's largest threshold."""
_BOOSTERS = {
    "xgboost": ("XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor"),
    "lightgbm": ("LGBMClassifier", "LGBMRegressor"),
}


def exported(model: Any, calibration: Any) -> onnx.ModelProto:
    if isinstance(model, onnx.ModelProto):
        return prepared(model)
    kind = type(model).__name__
    names = _feature_names(model)
    is_table = isinstance(calibration, CalibrationTable)
    if not is_table and len(np.shape(calibration)) != 2:
        raise SettingError("calibration", f"{kind} needs a matrix, with a row for each case")
    try:
        with warnings.catch_warnings(action="ignore"):
            by_name = is_table or (names and is_named(calibration))
            return with_features(_converted(model, _width(model) if by_name else np.shape(calibration)[1]), names)
    except ImportError:
        raise
    except InputError as error:
        raise InputError(f"{kind}: {error}") from None
    except Exception as error:
        raise InputError(f"{kind} cannot be converted to ONNX: {error!s:.400}") from error


def _feature_names(model: Any) -> Features | None:
    """The names of the columns that it was fitted on. LightGBM makes some up if there were none."""
    names = getattr(model, "feature_names_in_", getattr(model, "feature_names", None))
    features = as_features(model.feature_name() if hasattr(model, "feature_name") else names)
    return None if features and all(name == f"Column_{at}" for at, name in enumerate(features)) else features


def _width(model: Any) -> int:
    """The number of its features. Each library's booster has a method of its own for that."""
    counter = getattr(model, "num_features", getattr(model, "num_feature", None))
    require(counter or hasattr(model, "n_features_in_"), "it is not fitted, or does not say how many features it has")
    return int(counter() if counter else model.n_features_in_)


def _converted(model: Any, width: int) -> onnx.ModelProto:
    library = type(model).__module__.partition(".")[0]
    if (known := getattr(model, "n_features_in_", width)) != width:
        raise SettingError("calibration", f"it has {width} features, and the model takes {known}")
    if library == "xgboost":
        return read_xgboost(bytes(_booster(model).save_raw("json")))
    if library == "lightgbm" and not hasattr(model, "fit"):
        types = [(INPUT, import_module("onnxmltools.convert.common.data_types").FloatTensorType([None, width]))]
        converted: onnx.ModelProto = import_module("onnxmltools").convert_lightgbm(model, None, types, zipmap=False)
        return converted
    return _by_skl2onnx(model, width)


def _booster(model: Any) -> Any:
    """Returns the trees with which an XGBoost model predicts, which after early stopping are not all of them."""
    if not hasattr(model, "get_booster"):
        return model
    booster = model.get_booster()
    return booster[: model.best_iteration + 1] if hasattr(model, "best_iteration") else booster


def _by_skl2onnx(model: Any, width: int) -> onnx.ModelProto:
    import skl2onnx
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    parts = [model, *model.get_params().values()]
    for part in parts:
        if type(part).__name__ in _BOOSTERS.get(type(part).__module__.partition(".")[0], ()):
            _register(type(part))
    types = [(INPUT, FloatTensorType([None, width]))]
    converted: onnx.ModelProto = skl2onnx.convert_sklearn(_exportable(model), None, types, target_opset=OPSETS)
    for node in converted.graph.node:
        _lower_thresholds(node)
    return _renamed(converted)


def _lower_thresholds(node: onnx.NodeProto) -> None:
    """Lowers a tree ensemble's strict thresholds a little.

    XGBoost splits at values that the data has, and a scaler's float32 constants may put such a value just below.
    """
    given = {each.name: each for each in node.attribute}
    if "nodes_values" in given and (strict := np.array(given["nodes_modes"].strings) == b"BRANCH_LT").any():
        values, features = np.array(given["nodes_values"].floats), np.array(given["nodes_featureids"].ints)
        sizes = np.zeros(features.max() + 1)
        np.maximum.at(sizes, features[strict], abs(values[strict]))
        given["nodes_values"].floats[:] = values - strict * _SCALER_ERROR * sizes[features]


def _exportable(model: Any) -> Any:
    """Replaces a LinearSVC at the end of a pipeline, on which skl2onnx fails, by a classifier with the same scores."""
    from sklearn.linear_model import SGDClassifier
    from sklearn.pipeline import Pipeline
    from sklearn.svm import LinearSVC

    if not (isinstance(model, Pipeline) and isinstance(last := model[-1], LinearSVC)):
        return model
    same = SGDClassifier()
    same.coef_, same.classes_, same.n_features_in_ = last.coef_, last.classes_, last.n_features_in_
    same.intercept_ = last.intercept_ + np.zeros(len(last.coef_))
    return Pipeline([*model.steps[:-1], (model.steps[-1][0], same)])


def _renamed(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Gives the outputs of a classifier that ends in ZipMap the names that those of the others have."""
    names = {each.name: _NAMES[each.name] for each in proto.graph.output if each.name in _NAMES}
    names |= {new: f"{new}'" for new in names.values()}
    for node in proto.graph.node:
        node.input[:], node.output[:] = ([names.get(each, each) for each in own] for own in (node.input, node.output))
    for value in (*proto.graph.output, *proto.graph.value_info):
        value.name = names.get(value.name, value.name)
    return proto


def _register(kind: type) -> None:
    """Tells skl2onnx to use onnxmltools for a booster."""
    from skl2onnx import update_registered_converter
    from skl2onnx.common import shape_calculator

    library, classifies = kind.__module__.partition(".")[0], kind.__name__.endswith("Classifier")
    module = {"xgboost": "XGBoost", "lightgbm": "LightGbm"}[library]
    converter = getattr(
        import_module(f"onnxmltools.convert.{library}.operator_converters.{module}"), f"convert_{library}"
    )
    shapes = getattr(shape_calculator, f"calculate_linear_{'classifier' if classifies else 'regressor'}_output_shapes")
    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]} if classifies else {"split": None}
    update_registered_converter(kind, f"Lathe{kind.__name__}", shapes, converter, options=options)
