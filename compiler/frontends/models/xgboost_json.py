"""Restates a model that XGBoost saved as JSON in the operators of ONNX. XGBoost itself is not needed."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError
from scipy.special import logit

from lathe.errors import InputError

if TYPE_CHECKING:
    import onnx

MOST_TARGETS = 2**12
_LINKS = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logit"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), "log"),
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror", "binary:logitraw"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), "identity"),
}
"""The link function of each objective, which takes its predictions, and so its base score, to the sum of the trees."""


class _TreeSizes(BaseModel):
    size_leaf_vector: int = 0


class _Tree(BaseModel):
    left_children: list[int] = Field(min_length=1)
    right_children: list[int]
    split_indices: list[NonNegativeInt]
    split_conditions: list[float]
    """Each is a threshold, or the value of a leaf."""
    categories: list[int] = []
    categories_nodes: list[int] = []
    categories_segments: list[NonNegativeInt] = []
    categories_sizes: list[PositiveInt] = []
    tree_param: _TreeSizes = _TreeSizes()


class _ForestSizes(BaseModel):
    num_parallel_tree: PositiveInt = 1


class _Forest(BaseModel):
    trees: list[_Tree]
    tree_info: list[NonNegativeInt]
    """The target of each tree."""
    gbtree_model_param: _ForestSizes = _ForestSizes()


class _Booster(BaseModel):
    name: Literal["gbtree", "dart"]
    model: _Forest | None = None
    gbtree: "_Booster | None" = None
    weight_drop: list[float] | None = None


class _Sizes(BaseModel):
    base_score: str
    num_feature: int = Field(gt=0, lt=2**31)
    num_class: int = Field(default=0, le=MOST_TARGETS)
    num_target: int = Field(default=1, gt=0, le=MOST_TARGETS)


class _Objective(BaseModel):
    name: str


class _Notes(BaseModel):
    best_iteration: NonNegativeInt | None = None


class _Learner(BaseModel):
    gradient_booster: _Booster
    learner_model_param: _Sizes
    objective: _Objective
    attributes: _Notes = _Notes()
    feature_names: list[str] = []


class _File(BaseModel):
    learner: _Learner


def read_xgboost(content: bytes) -> "onnx.ModelProto":
    """Returns a model from `features` to `label` and `probabilities`, or to `prediction`.

    As in XGBoost's estimators, the trees after the best iteration of early stopping are left out.
    """
    try:
        return _model(_File.model_validate(json.loads(content)).learner)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"not a model of XGBoost's trees: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a model of XGBoost's trees: {error}") from None


def _model(learner: _Learner) -> "onnx.ModelProto":
    from onnx import TensorProto, helper

    from lathe.compiler.frontends.models.columns import with_features

    sizes, objective = learner.learner_model_param, learner.objective.name
    if (link := _LINKS.get(objective)) is None:
        raise InputError(f"XGBoost's objective {objective} is not supported; these are: {', '.join(sorted(_LINKS))}")
    targets = max(sizes.num_class, sizes.num_target)
    classes = targets if link == "softmax" else 2 if objective == "binary:logistic" and targets == 1 else 0
    attributes: dict[str, Any] = dict(_trees(learner, targets, "class" if classes else "target"))
    attributes["base_values"] = _base_values(sizes.base_score, link, targets)
    port = helper.make_tensor_value_info
    if classes:
        outputs = [port("label", TensorProto.INT64, [None]), port("probabilities", TensorProto.FLOAT, [None, classes])]
        kind, attributes["classlabels_int64s"] = "TreeEnsembleClassifier", list(range(classes))
        attributes["post_transform"] = "SOFTMAX" if link == "softmax" else "LOGISTIC"
    else:
        outputs = [port("prediction", TensorProto.FLOAT, [None, targets])]
        kind, attributes["n_targets"] = "TreeEnsembleRegressor", targets
    inverse = None if classes else {"logit": "Sigmoid", "log": "Exp"}.get(link)
    results = ["margin"] if inverse else [each.name for each in outputs]
    nodes = [helper.make_node(kind, ["features"], results, "trees", domain="ai.onnx.ml", **attributes)]
    nodes += [helper.make_node(inverse, results, ["prediction"], "link")] if inverse else []
    graph = helper.make_graph(
        nodes, "xgboost", [port("features", TensorProto.FLOAT, [None, sizes.num_feature])], outputs
    )
    versions = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", 1)]
    return with_features(helper.make_model(graph, opset_imports=versions, ir_version=8), learner.feature_names)


def _base_values(text: str, link: str, targets: int) -> list[float]:
    scores = np.array(text.strip("[]").split(","), float)
    if len(scores) not in (1, targets):
        raise InputError(f"the model has {len(scores)} base scores for {targets} targets")
    with np.errstate(divide="ignore", invalid="ignore"):
        margins = logit(scores) if link == "logit" else np.log(scores) if link == "log" else scores
    return [float(each) for each in np.broadcast_to(margins, targets)]


def _trees(learner: _Learner, targets: int, prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """Yields the attributes that list the nodes and the leaves."""
    booster, best = learner.gradient_booster, learner.attributes.best_iteration
    if not (forest := (booster.gbtree or booster).model) or not forest.trees:
        raise InputError("the model has no trees")
    weights = booster.weight_drop or [1.0] * len(forest.trees)
    if not len(forest.trees) == len(forest.tree_info) == len(weights):
        raise InputError("the model does not have a target and a weight for each tree")
    kept = None if best is None else (best + 1) * targets * forest.gbtree_model_param.num_parallel_tree
    nodes, leaves = [], []
    for number, tree in enumerate(forest.trees[:kept]):
        for node in _nodes(tree):
            nodes.append((number, *node))
            if node[1] == "LEAF":
                leaves.append((number, node[0], forest.tree_info[number], node[3] * weights[number]))
    names = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    yield from ((f"nodes_{name}", list(column)) for name, column in zip(names, zip(*nodes, strict=True), strict=True))
    for name, column in zip(("treeids", "nodeids", "ids", "weights"), zip(*leaves, strict=True), strict=True):
        yield f"{prefix}_{name}", list(column)


def _nodes(tree: _Tree) -> Iterator[tuple[int, str, int, float, int, int]]:
    """Yields the number, mode, feature, value and two choices of each node that the root reaches, the root first.

    A split on categories becomes a chain of equalities, any of which leads to the right.
    """
    if tree.tree_param.size_leaf_vector > 1:
        raise InputError(
            "trees with vectors as leaves are not supported: train with multi_strategy='one_output_per_tree'"
        )
    columns: tuple[list[Any], ...] = tree.left_children, tree.right_children, tree.split_indices, tree.split_conditions
    lists = tree.categories_nodes, tree.categories_segments, tree.categories_sizes
    if len(set(map(len, columns))) > 1 or len(set(map(len, lists))) > 1:
        raise InputError("the lists of a tree differ in length")
    sets = defaultdict(list, {at: tree.categories[start:][:size] for at, start, size in zip(*lists, strict=True)})
    pending, seen, spare = [0], set(), len(tree.left_children)
    while pending:
        if (at := pending.pop()) in seen or not 0 <= at < len(tree.left_children):
            raise InputError(f"a tree reaches its node {at} twice, or does not have it")
        seen.add(at)
        left, right, feature, value = (column[at] for column in columns)
        if left == -1:
            yield at, "LEAF", 0, value, 0, 0
            continue
        pending += right, left
        if not sets[at]:
            yield at, "BRANCH_LT", feature, value, left, right
            continue
        chain, spare = [at, *range(spare, spare + len(sets[at]) - 1), left], spare + len(sets[at]) - 1
        for category, own, following in zip(sets[at], chain, chain[1:], strict=False):
            yield own, "BRANCH_EQ", feature, float(category), right, following
