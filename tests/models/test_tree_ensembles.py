"""The readers of tree ensembles, against onnxruntime and the libraries' own predictions."""

import json

import numpy as np
import pytest
from scipy.special import expit, softmax

import lathe
from lathe.compiler.frontends.models import ensembles
from lathe.compiler.frontends.models.trees import read_ensemble, read_xgboost
from lathe.compiler.graph import evaluate

onnx, runtime = map(pytest.importorskip, ("onnx", "onnxruntime"))

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=(300, 3)), RANDOM.integers(0, 6, 300)]).astype(np.float32)
SIGNAL = X[:, 0] - X[:, 1] * X[:, 2] + np.isin(X[:, 3], (1, 4))
TARGETS = {"two": np.int64(SIGNAL > 0.3), "three": np.digitize(SIGNAL, (-0.3, 0.8)), "real": SIGNAL}
TRANSFORMS = {"NONE": lambda scores: scores, "LOGISTIC": expit, "SOFTMAX": lambda scores: softmax(scores, axis=1)}


def decoded(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return (
        list(map(decoded, value)) if isinstance(value, list) else value.decode() if isinstance(value, bytes) else value
    )


def attributes_of(model):
    [node] = [each for each in model.graph.node if each.op_type.startswith("TreeEnsemble")]
    return node.op_type, {each.name: decoded(onnx.helper.get_attribute_value(each)) for each in node.attribute}


def predicted(ensemble, x):
    found = TRANSFORMS[ensemble.post_transform](ensemble.scores(x))
    return np.hstack([1 - found, found]) if ensemble.labels and found.shape[1] == 1 else found


def run(model, x):
    session = runtime.InferenceSession(model.SerializeToString())
    found = session.run(None, {session.get_inputs()[0].name: x})[-1]
    return np.array([list(each.values()) for each in found]) if isinstance(found, list) else found.reshape(len(x), -1)


def assert_agrees(model, x=X):
    """Its floats are onnxruntime's, its integers are near them, and what is traced gives those integers."""
    ensemble = read_ensemble(*attributes_of(model))
    assert np.allclose(predicted(ensemble, x), run(model, x), atol=1e-5)
    grid, unit = ensemble.grid(x, 20), np.full(len(ensemble.base), 2.0**-12)
    q = np.rint((x - grid.offset) / grid.step).astype(np.int64)
    integers = ensemble.integer_scores(q, grid, unit)
    assert abs(integers * unit + ensemble.base - ensemble.scores(x)).max() <= len(ensemble.roots) * unit[0] / 2
    graph = lathe.function(q=lathe.Int(0, 2**20 - 1, (1, x.shape[1])))(
        lambda q: ensemble.integer_scores(q, grid, unit)
    ).graph
    for case, expected in zip(q[:12], integers, strict=False):
        assert evaluate(graph, {"q": case[None]})["out"].tolist() == [expected.tolist()]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("DecisionTreeClassifier", "three"),
        ("RandomForestClassifier", "two"),
        ("ExtraTreesClassifier", "three"),
        ("GradientBoostingClassifier", "two"),
        ("GradientBoostingClassifier", "three"),
        ("RandomForestRegressor", "real"),
        ("GradientBoostingRegressor", "real"),
    ],
)
def test_scikit_learn(name, target):
    exporter, many, one = map(pytest.importorskip, ("skl2onnx", "sklearn.ensemble", "sklearn.tree"))
    model = getattr(many, name)(n_estimators=4, random_state=0) if hasattr(many, name) else getattr(one, name)()
    assert_agrees(exporter.to_onnx(model.fit(X, TARGETS[target]), X[:1]))


@pytest.mark.parametrize("target", TARGETS)
def test_lightgbm_with_categories(target):
    lightgbm, exporter = map(pytest.importorskip, ("lightgbm", "onnxmltools"))
    kind = lightgbm.LGBMRegressor if target == "real" else lightgbm.LGBMClassifier
    model = kind(n_estimators=4, verbose=-1, n_jobs=1, min_data_per_group=5, cat_smooth=1)
    model.fit(X, TARGETS[target], categorical_feature=[3])
    ports = [("x", exporter.convert.common.data_types.FloatTensorType([None, 4]))]
    exported = exporter.convert_lightgbm(model, initial_types=ports)
    assert "BRANCH_EQ" in attributes_of(exported)[1]["nodes_modes"]
    assert_agrees(exported)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("two", {"objective": "binary:logistic"}),
        ("two", {"objective": "binary:logistic", "booster": "dart", "rate_drop": 0.5}),
        ("two", {"objective": "binary:logitraw"}),
        ("two", {"objective": "reg:logistic", "num_parallel_tree": 2, "subsample": 0.5}),
        ("three", {"objective": "multi:softprob", "num_class": 3}),
        ("three", {"objective": "count:poisson"}),
        ("real", {"objective": "reg:squarederror", "max_cat_to_onehot": 1}),
        ("real", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]}),
    ],
    ids=lambda each: each if isinstance(each, str) else "-".join(map(str, each.values())),
)
def test_xgboost(target, options):
    xgboost = pytest.importorskip("xgboost")
    data = xgboost.DMatrix(X, TARGETS[target], feature_types=["q", "q", "q", "c"], enable_categorical=True, nthread=1)
    booster = xgboost.train({"max_depth": 4, "nthread": 1} | options, data, 4)
    model, expected = read_xgboost(bytes(booster.save_raw("json"))), booster.predict(data).reshape(len(X), -1)
    assert np.allclose(run(model, X)[:, -expected.shape[1] :], expected, atol=1e-5)
    if len(model.graph.node) == 1:
        assert_agrees(model)


def test_xgboost_stops_at_its_best_iteration():
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBClassifier(n_estimators=30, learning_rate=1, early_stopping_rounds=3, n_jobs=1)
    model.fit(X[:150], TARGETS["three"][:150], eval_set=[(X[150:], TARGETS["three"][150:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert np.allclose(
        run(read_xgboost(bytes(model.get_booster().save_raw("json"))), X), model.predict_proba(X), atol=1e-5
    )


def one_node(op_type, version, dtype, targets, **attributes):
    helper, kind = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    tensors = {
        name: onnx.numpy_helper.from_array(each) for name, each in attributes.items() if isinstance(each, np.ndarray)
    }
    node = helper.make_node(op_type, ["x"], ["y"], domain="ai.onnx.ml", n_targets=targets, **attributes | tensors)
    ports = [helper.make_tensor_value_info("x", kind, [None, 3])], [helper.make_tensor_value_info("y", kind, None)]
    versions = [helper.make_opsetid("ai.onnx.ml", version), helper.make_opsetid("", 17)]
    return helper.make_model(helper.make_graph([node], "trees", *ports), opset_imports=versions, ir_version=10)


WHOLE = RANDOM.integers(0, 6, (200, 3))
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def regressor(aggregate="SUM", **changes):
    """Three full trees of depth 3, in which each leaf has a weight for both targets."""
    random, numbers = np.random.default_rng(1), np.tile(np.arange(15), 3)
    splits, trees = numbers < 7, np.arange(3).repeat(15)
    attributes = {
        "nodes_treeids": trees,
        "nodes_nodeids": numbers,
        "nodes_featureids": random.integers(0, 3, 45),
        "nodes_values": random.integers(1, 5, 45).astype(float),
        "nodes_modes": np.where(splits, np.resize(MODES, 45), "LEAF"),
        "nodes_truenodeids": splits * (2 * numbers + 1),
        "nodes_falsenodeids": splits * (2 * numbers + 2),
        "target_treeids": trees[~splits].repeat(2),
        "target_nodeids": numbers[~splits].repeat(2),
        "target_ids": np.tile([0, 1], 24),
        "target_weights": random.normal(size=48),
    }
    listed = {name: each.tolist() for name, each in attributes.items()} | {"base_values": [0.5, -2.0]}
    return one_node("TreeEnsembleRegressor", 3, np.float32, 2, aggregate_function=aggregate, **listed | changes)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_every_mode_and_aggregate_on_values_that_equal_the_thresholds(aggregate):
    assert_agrees(regressor(aggregate), np.float32(WHOLE))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("aggregate", [0, 1])
def test_the_operator_of_version_5_with_sets(dtype, aggregate):
    model = one_node(
        *("TreeEnsemble", 5, dtype, 2),
        aggregate_function=aggregate,
        tree_roots=[0, 3],
        nodes_featureids=[0, 1, 2, 2, 0],
        nodes_modes=np.array([6, 1, 6, 3, 5], np.uint8),
        nodes_splits=np.array([0, 3, 0, 2, 4], dtype),
        membership_values=np.array([1, 4, 5, np.nan, 2, np.nan], dtype),
        nodes_truenodeids=[1, 0, 2, 4, 5],
        nodes_trueleafs=[0, 1, 1, 0, 1],
        nodes_falsenodeids=[2, 1, 3, 4, 6],
        nodes_falseleafs=[0, 1, 1, 1, 1],
        leaf_targetids=[0, 1, 1, 0, 1, 1, 1],
        leaf_weights=np.array([1, 2, 3, 4, 5, 6, 7], dtype) / 4,
    )
    assert_agrees(model, WHOLE.astype(dtype))


def test_the_grid_says_nothing_of_the_trees():
    grids = [read_ensemble(*attributes_of(regressor(nodes_values=[value] * 45))).grid(WHOLE, 4) for value in (1.5, 3.5)]
    assert all(np.array_equal(*(getattr(grid, name) for grid in grids)) for name in ("offset", "step", "top"))


def test_a_feature_of_two_values_is_read_by_one_bit():
    ensemble = read_ensemble(
        *attributes_of(regressor(nodes_values=[0.49] * 45, nodes_modes=(["BRANCH_LT"] * 7 + ["LEAF"] * 8) * 3))
    )
    assert set(ensemble.grid(WHOLE % 2, 8).thresholds) == {128}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0] * 45}, "has a cycle"),
        ({"nodes_truenodeids": [99] * 45}, "tree 0 has no node 99"),
        ({"nodes_nodeids": [0] * 45}, "the same number"),
        ({"nodes_values": [1.0]}, "differ in length"),
        ({"nodes_values": [np.nan] * 45}, "not a finite number"),
        ({"nodes_modes": (["BRANCH_ODD"] * 7 + ["LEAF"] * 8) * 3}, "mode BRANCH_ODD"),
        ({"target_ids": [2] * 48}, "the target 2"),
        ({"target_nodeids": [0] * 48}, "not a leaf"),
        ({"post_transform": "TANH"}, "asks for TANH"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_damaged_ensemble_is_refused(changes, message):
    with pytest.raises(lathe.InputError, match=message):
        read_ensemble(*attributes_of(regressor(**changes)))


def test_too_large_an_ensemble_is_refused(monkeypatch):
    monkeypatch.setattr(ensembles, "MOST_VALUES", 40)
    with pytest.raises(lathe.InputError, match="2 values in a leaf, and the limit on their product is 40"):
        read_ensemble(*attributes_of(regressor()))


def stump(booster="gbtree", objective="binary:logistic", **changes):
    tree = {"left_children": [1, -1, -1], "right_children": [2, -1, -1], "split_indices": [0] * 3}
    forest = {"trees": [tree | {"split_conditions": [0.5, -1, 1]} | changes], "tree_info": [0]}
    learner = {"gradient_booster": {"name": booster, "model": forest}, "objective": {"name": objective}}
    return json.dumps(
        {"learner": learner | {"learner_model_param": {"base_score": "5E-1", "num_feature": "1"}}}
    ).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{", "not a model of XGBoost"),
        (stump("gblinear"), "gbtree"),
        (stump(objective="binary:hinge"), "objective binary:hinge"),
        (stump(left_children=[0, -1, -1]), "node 0 twice"),
        (stump(split_indices=[0]), "differ in length"),
        (stump(tree_param={"size_leaf_vector": "3"}), "one_output_per_tree"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_not_xgboosts_trees_is_refused(content, message):
    with pytest.raises(lathe.InputError, match=message):
        read_xgboost(content)
