"""The operators of `ai.onnx.ml`, in which scikit-learn, XGBoost and LightGBM are exported."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtri

from lathe.compiler.frontends.models import algebra, layers, tensors
from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.layers import Labels
from lathe.compiler.frontends.models.operators.call import Call, operator
from lathe.compiler.frontends.models.operators.linear import matrix_product
from lathe.compiler.frontends.models.operators.moves import chosen
from lathe.compiler.frontends.models.tensors import Tensor, both_classes, concatenated
from lathe.compiler.frontends.models.trees import read_ensemble
from lathe.compiler.graph.limits import MAX_ADDRESSED
from lathe.errors import InputError, require

MAJORITY = 0.5 + 1e-6
"""The share of votes that the second class must exceed. A tie goes to the first, even if its float32 shares add up to a
little over a half.
"""
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "PROBIT")


def _as_rows(x: Tensor) -> Tensor:
    return Tensor(x.layer, (1, x.layer.size)) if x.ndim < 2 else x


def _transformed(scores: Tensor, transform: str) -> Tensor:
    require(transform in _TRANSFORMS, f"its post_transform is {transform}, which is not supported")
    if transform == "SOFTMAX":
        return tensors.softmax(scores, -1)
    if transform == "NONE":
        return scores
    result = scores.mapped({"LOGISTIC": expit, "PROBIT": ndtri}[transform])
    return replace(result, ranking=(scores, scores.ndim - 1))


def _labels(call: Call) -> Labels:
    return tuple(call.get("classlabels_strings") or call.get("classlabels_ints"))


def _classified(scores: Tensor, labels: Labels, transform: str) -> list[Tensor]:
    """Returns the label and the probabilities."""
    return [replace(tensors.argmax(scores, -1, keepdims=False), labels=labels), _transformed(scores, transform)]


def _linear(call: Call, intercepts: str) -> Tensor:
    x = _as_rows(call.x)
    weights = np.reshape(call.get("coefficients"), (-1, x.shape[-1]))
    bias = np.array(call.get(intercepts) or [0.0])
    if len(weights) == 2 and np.array_equal(weights[0], -weights[1]) and bias[0] == -bias[-1]:
        return _both_signs(matrix_product(x, weights[1:].T) + bias[-1])
    return matrix_product(x, weights.T) + bias


def _both_signs(score: Tensor) -> Tensor:
    return concatenated([-score, score], -1)


@operator("LinearRegressor")
def linear_regressor(call: Call) -> Tensor:
    require(call.get("post_transform", "NONE") == "NONE", "it has a post_transform, on which runtimes disagree")
    return replace(_linear(call, "intercepts"), is_regression=True)


@operator("LinearClassifier")
def linear_classifier(call: Call) -> list[Tensor]:
    scores, transform = _linear(call, "intercepts"), call.get("post_transform", "NONE")
    if scores.shape[-1] == 1:
        require(transform != "SOFTMAX", "its post_transform is SOFTMAX on a single score, on which runtimes disagree")
        return _binary(scores, _labels(call), transform, 0)
    first, second = (scores.picked(scores.positions[..., place : place + 1]) for place in range(2))
    if scores.shape[-1] == 2 and transform == "LOGISTIC" and _cancel(first, second):
        return _binary(second, _labels(call), transform, 0)
    return _classified(scores, _labels(call), transform)


def _cancel(a: Tensor, b: Tensor) -> bool:
    total = (a + b).layer
    return isinstance(total, layers.Affine) and not total.factor.any() and not total.offset.any()


def _binary(score: Tensor, labels: Labels, transform: str, threshold: float) -> list[Tensor]:
    """Returns the label and both probabilities, from the score of the second class."""
    label = Tensor((score - threshold).is_positive().layer, score.shape[:-1], labels)
    if transform == "SOFTMAX":
        return [label, tensors.softmax(_both_signs(score), -1)]
    return [label, both_classes(_transformed(score, transform), -1)]


def _require_linear_kernel(call: Call) -> None:
    kernel = call.get("kernel_type", "LINEAR")
    require(kernel == "LINEAR", f"its kernel is {kernel}, and only linear ones are supported")


@operator("SVMRegressor")
def svm_regressor(call: Call) -> Tensor:
    _require_linear_kernel(call)
    x, weights = _as_rows(call.x), np.array(call.get("coefficients"))
    if call.get("n_supports"):
        weights = weights @ np.reshape(call.get("support_vectors"), (len(weights), -1))
    score = matrix_product(x, weights[:, None]).affine(offset=call.get("rho")[0])
    return score.is_positive().affine(2, -1) if call.get("one_class") else replace(score, is_regression=True)


@operator("SVMClassifier")
def svm_classifier(call: Call) -> list[Tensor]:
    """Restates a linear SVM. Each pair of classes has a score, whose sign is a vote for one of the two."""
    _require_linear_kernel(call)
    require(not call.get("prob_a"), "its probabilities are not supported; fit it with probability=False")
    require(bool(call.get("vectors_per_class")), "it has no support vectors")
    x, labels = _as_rows(call.x), _labels(call)
    owners = np.repeat(np.arange(len(labels)), call.get("vectors_per_class"))
    duals, vectors = np.reshape(call.get("coefficients"), (-1, owners.size)), call.get("support_vectors")
    first, second = np.triu_indices(len(labels), 1)
    shares = duals[second - 1] * (owners == first[:, None]) + duals[first] * (owners == second[:, None])
    scores = matrix_product(x, (shares @ np.reshape(vectors, (owners.size, -1))).T) + np.array(call.get("rho"))
    ballots = np.eye(len(labels))
    votes = matrix_product(scores.is_positive(), ballots[first] - ballots[second]) + ballots[second].sum(axis=0)
    label = replace(tensors.argmax(votes, -1, keepdims=False), labels=labels)
    return [
        label,
        _transformed(_both_signs(scores) if len(labels) == 2 else scores, call.get("post_transform", "NONE")),
    ]


@operator("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")
def tree_ensemble(call: Call) -> Tensor | list[Tensor]:
    x, ensemble = _as_rows(call.x), read_ensemble(call.node.op_type, call.attributes)
    require(x.shape[0] == 1, f"its input has the shape {x.shape}, and not one row for each case")
    scores = Tensor(layers.Trees((x.layer,), ensemble.base.size, ensemble), (1, ensemble.base.size))
    transform = ensemble.post_transform
    if ensemble.labels is None:
        return replace(_transformed(scores, transform), is_regression=True)
    if ensemble.base.size == 1:
        return _binary(scores, ensemble.labels, transform, MAJORITY if transform == "NONE" else 0)
    return _classified(scores, ensemble.labels, transform)


@operator("Scaler")
def scaler(call: Call) -> Tensor:
    return (call.x - np.array(call.get("offset", [0.0]))) * np.array(call.get("scale", [1.0]))


@operator("Binarizer")
def binarizer(call: Call) -> Tensor:
    return call.x.affine(offset=-call.get("threshold", 0.0)).is_positive()


@operator("Imputer")
def imputer(call: Call) -> Tensor:
    """Returns its input unchanged. An input is never NaN, so nothing is missing."""
    require(bool(np.isnan(call.get("replaced_value_float", 0.0))), "it replaces a value other than NaN")
    return call.x


@operator("Normalizer")
def normalizer(call: Call) -> Tensor:
    x, norm = call.x, call.get("norm", "MAX")
    if norm == "L1" and x.is_distribution:
        return x
    if norm == "L2":
        size = (x * x).reduced(algebra.total, -1).mapped(np.sqrt)
    else:
        size = x.reduced(algebra.maximum, -1) if norm == "MAX" else x.mapped(np.abs).reduced(algebra.total, -1)
    return x * size.mapped(lambda each: np.where(each == 0, 1, 1 / each))


@operator("OneHotEncoder")
def one_hot_encoder(call: Call) -> Tensor:
    if not (categories := call.get("cats_int64s")):
        raise InputError("its categories are strings")
    x = Tensor(call.x.layer, (*call.x.shape, 1))
    if not ((lattice := lattice_of(x.layer)) and lattice.is_whole):
        x = x.mapped(np.trunc)
    return (x - np.array(categories)).mapped(lambda each: (abs(each) < 0.5).astype(np.float64))


@operator("ArrayFeatureExtractor")
def array_feature_extractor(call: Call) -> Tensor:
    indices = call.inputs[1]
    if isinstance(indices, Tensor):
        return chosen(call.constant(0).ravel(), Tensor(indices.layer, (1, indices.layer.size)))
    return _as_rows(call.x).moved(lambda positions: positions[..., indices.ravel()])


@operator("FeatureVectorizer")
def feature_vectorizer(call: Call) -> Tensor:
    """Cuts each input to its stated length, or pads it with zeros."""
    require(max(call.get("inputdimensions")) <= MAX_ADDRESSED, "its inputdimensions are too large")
    parts = zip(call.inputs, call.get("inputdimensions"), strict=True)
    rows = [x.picked(np.where(np.arange(n) < x.layer.size, np.arange(n), -1)[None]) for x, n in parts]
    return concatenated(rows, 1)


@operator("ZipMap")
def zip_map(call: Call) -> Tensor:
    """Returns its input unchanged: the probabilities stay an array, in the order of the classes."""
    return call.x
