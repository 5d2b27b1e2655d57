"""Whole models: fitted ones against their own predictions, and files through the commands and the service."""

import io
import pickle
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("skl2onnx")

from sklearn import datasets, ensemble, linear_model, naive_bayes, neural_network, preprocessing, svm  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from support.commands import lathe_command  # noqa: E402
from support.models import Net, by_graph, by_onnxruntime, quantized  # noqa: E402
from support.servers import serving  # noqa: E402

import lathe  # noqa: E402
from lathe.errors import InputError, SaturationWarning  # noqa: E402

SHARED = Path(__file__).resolve().parents[3] / "shared" / "models"
pytestmark = pytest.mark.filterwarnings("ignore::lathe.errors.SaturationWarning", "ignore:.*onverg")


def scaled(model):
    return make_pipeline(preprocessing.StandardScaler(), model)


def booster(library, kind, **options):
    return lambda: getattr(pytest.importorskip(library), kind)(n_estimators=5, max_depth=3, n_jobs=1, **options)


CLASSIFIERS = {
    "logistic": (3, lambda: scaled(linear_model.LogisticRegression())),
    "linear svc": (2, lambda: scaled(svm.LinearSVC())),
    "svc": (3, lambda: scaled(svm.SVC(kernel="linear"))),
    "mlp": (2, lambda: scaled(neural_network.MLPClassifier((6,), "tanh", solver="lbfgs", alpha=1, random_state=0))),
    "forest": (2, lambda: scaled(ensemble.RandomForestClassifier(5, max_depth=3, random_state=0))),
    "xgboost": (2, booster("xgboost", "XGBClassifier")),
    "lightgbm": (3, booster("lightgbm", "LGBMClassifier", verbose=-1)),
}
REGRESSORS = {
    "ridge": lambda: linear_model.Ridge(0.1),
    "svr": lambda: svm.SVR(kernel="linear", C=100),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=10, random_state=0),
}


@cache
def blobs(classes):
    x, y = datasets.make_blobs(500, 6, centers=classes, cluster_std=5, random_state=0)
    return x * [1, 10, 100, 0.1, 1, 1] + 50, np.array(["low", "mid", "high"])[y], y


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_gives_its_own_labels_and_probabilities_on_new_cases(name):
    classes, make = CLASSIFIERS[name]
    x, names, numbers = blobs(classes)
    model = make().fit(x[:400], (numbers if name == "xgboost" else names)[:400])
    found = by_graph(graph := quantized(model, x[:400]), x[400:])
    assert graph.model.agreement >= 0.98 and np.mean(found["label"] == model.predict(x[400:])) >= 0.96
    if hasattr(model, "predict_proba"):
        assert np.mean(abs(found["probabilities"] - model.predict_proba(x[400:])).max(axis=1) <= 0.06) >= 0.9


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_keeps_its_score_on_new_cases(name):
    x, y = datasets.load_diabetes(return_X_y=True)
    model = REGRESSORS[name]().fit(x[:350], y[:350])
    [found] = by_graph(quantized(model, x[:350]), x[350:]).values()
    assert 1 - np.mean((found.ravel() - y[350:]) ** 2) / y[350:].var() >= model.score(x[350:], y[350:]) - 0.02


@pytest.mark.parametrize(
    "make",
    [
        lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=3),
        booster("xgboost", "XGBRegressor", missing=0),
        booster("lightgbm", "LGBMRegressor", reg_sqrt=True, verbose=-1),
    ],
    ids=["a loss", "a missing value", "a transformed target"],
)
def test_a_model_with_a_setting_that_its_exporter_drops_is_refused(make):
    x = np.random.default_rng(0).integers(-1, 2, (200, 2)).astype(float)
    with pytest.raises(InputError, match=r"differs from its predict\(\)"):
        quantized(make().fit(x, 5 + 20 * (x[:, 0] == 0) + x[:, 1]), x)


@pytest.fixture
def patients(tmp_path, monkeypatch):
    """Features and an outcome that weighs each differently, also saved with the columns reversed and two others."""
    monkeypatch.chdir(tmp_path)
    frame = pytest.importorskip("pandas").DataFrame(np.random.default_rng(0).random((60, 3)), columns=list("abc"))
    outcome = frame @ [1, 2, 4]
    frame[list("cba")].assign(outcome=outcome).to_csv("reversed.csv")
    return frame, outcome


@pytest.mark.parametrize(
    "make",
    [linear_model.Ridge, booster("xgboost", "XGBRegressor"), booster("lightgbm", "LGBMRegressor", verbose=-1)],
    ids=["ridge", "xgboost", "lightgbm"],
)
def test_calibration_data_is_matched_with_the_features_by_name(patients, make):
    frame, model = patients[0], make().fit(*patients)
    graph = lathe.trace(model, calibration=frame.to_numpy(), bits=4).graph
    assert [each.features for each in graph.input_scalings.values()] == [("a", "b", "c")]
    for calibration in frame[list("cba")].assign(note="text"), "reversed.csv":
        assert lathe.trace(model, calibration=calibration, bits=4).graph == graph
    with pytest.raises(InputError, match="calibration: it lacks the model's feature 'b'"):
        lathe.trace(model, calibration=frame[["a", "c"]])


def test_a_model_without_names_takes_those_of_its_calibration_data_to_its_clients(patients):
    frame, outcome = patients
    model = linear_model.LinearRegression().fit(frame.to_numpy(), outcome)
    with pytest.raises(InputError, match="keep only the 3 columns"):
        lathe.trace(model, calibration="reversed.csv")
    with pytest.raises(InputError, match="Ridge: it is not fitted"):
        lathe.trace(linear_model.Ridge(), calibration="reversed.csv")
    frame.to_csv("features.csv", index=False)
    with pytest.warns(UserWarning, match=r"in the order given \('a', 'b', 'c'\)"):
        program = lathe.compile(model, calibration="features.csv", bits=8, scheme="tfhe")
    assert np.allclose(np.ravel(program.simulate(X=frame[list("bca")])), outcome, atol=0.1)
    program.client.save("client")
    program.keygen().save("keys")
    assert not lathe_command("encrypt", "client", "--key-path", "keys", "--inputs", "reversed.csv", "-o", "runs").err
    keys = lathe.load("keys")
    assert abs(program.decrypt(keys, program.evaluate(keys.evaluation, lathe.load("runs/02.ct"))) - outcome[1]) < 0.1


def test_xgboost_after_a_scaler_keeps_the_values_that_it_splits_at():
    x = np.random.default_rng(0).integers(0, 3, (200, 8)) + 7.0
    model = scaled(booster("xgboost", "XGBClassifier")()).fit(x, x[:, :4].sum(axis=1) > 32)
    assert np.array_equal(by_graph(quantized(model, x, bits=8), x)["label"], model.predict(x))


def test_a_tied_vote_goes_to_the_first_class():
    x, labels = np.random.default_rng(0).integers(0, 4, (2, 200, 3))
    model = ensemble.RandomForestClassifier(10, random_state=0).fit(x[:20], labels[:20, 0] % 2)
    assert (model.predict_proba(x) == 0.5).any()
    assert np.array_equal(by_graph(quantized(model, x, bits=6), x)["label"], model.predict(x))


def test_a_model_that_no_bits_bring_to_agree_is_refused_unless_they_are_given():
    x, _, labels = blobs(2)
    model = naive_bayes.GaussianNB().fit(x := np.c_[x[:100, :2], 1e6 * np.sin(np.arange(100))], labels[:100])
    with pytest.raises(InputError, match="98% is needed; most of the error comes from Pow"):
        quantized(model, x)
    assert quantized(model, x, bits=6).model.agreement < 0.98


@pytest.mark.parametrize("use", ["arithmetic", "join", "index", "truth", "negative"])
def test_integers_read_at_a_computed_index_stand_for_themselves(use):
    n = Net(np.random.default_rng(3))
    found = n.Gather(np.array([3, 0, 1]), n.input(2, low=-3 * (use == "negative"), high=2, dtype=np.int64))
    uses = {
        "arithmetic": lambda: n.Mul(n.Cast(found, to=onnx.TensorProto.FLOAT), 2.0),
        "join": lambda: n.Concat(found, found, axis=1),
        "index": lambda: n.Gather(np.array([5, 6, 7, 9]), found),
        "truth": lambda: n.Cast(found, to=onnx.TensorProto.BOOL),
        "negative": lambda: found,
    }
    model = n.model(name := uses[use]())
    expected = by_onnxruntime(model, n.cases)[name][:, 0]
    assert np.array_equal(by_graph(quantized(model, n.cases), n.cases)[name], expected)


def small_integers(n, dtype=np.int64, high=5):
    return n.input(3, low=0, high=high, dtype=dtype)


EXACT = {
    "mean": lambda n: n.ReduceMean(small_integers(n), np.array([1])),
    "norm": lambda n: n.ReduceL2(small_integers(n), np.array([1])),
    "root": lambda n: n.Pow(small_integers(n), 0.5),
    "overflow": lambda n: n.Add(small_integers(n, np.uint8, 255), small_integers(n, np.uint8, 255)),
    "lengths": lambda n: n.FeatureVectorizer(small_integers(n), small_integers(n), inputdimensions=[2, 4]),
    "categories": lambda n: n.OneHotEncoder(n.Mul(n.Cast(small_integers(n), to=1), 0.375), cats_int64s=[0, 1]),
}


@pytest.mark.parametrize("name", EXACT)
def test_an_operator_truncates_wraps_and_pads_as_onnxruntime_does(name):
    n = Net(np.random.default_rng(4))
    model = n.model(output := n.Cast(EXACT[name](n), to=onnx.TensorProto.FLOAT))
    expected = by_onnxruntime(model, n.cases)[output][:, 0]
    assert np.array_equal(by_graph(quantized(model, n.cases), n.cases)[output], expected)


@pytest.mark.filterwarnings("ignore:no bits")
def test_a_model_gets_more_bits_than_the_search_tries_if_it_needs_them():
    x, y = datasets.make_blobs(200, 3, centers=2, cluster_std=4, random_state=0)
    x[:, 2] = 100 * np.sin(np.arange(200))
    graph = quantized(model := naive_bayes.GaussianNB().fit(x, y), x, keep=["label"])
    assert graph.model.layers[1].bits >= 10 and np.mean(by_graph(graph, x)["label"] == model.predict(x)) >= 0.98


@pytest.fixture(scope="module")
def net():
    """Returns a small network and its calibration data."""
    n = Net(np.random.default_rng(1), 200)
    scores = n.Gemm(n.Relu(n.Gemm(n.input(4), n.weights(4, 3), n.weights(3))), n.weights(3, 2))
    return n.model(scores), n.cases["x"]


@pytest.fixture
def files(net, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(net[0], "net.onnx")
    np.save("cases.npy", net[1])


def test_the_program_computes_the_quantized_graph_and_saturates(net, tmp_path):
    model, x = net
    lathe.compile(model, calibration=x, bits=3, p_fail=2**-40, scheme="tfhe", max_keys=1).save(tmp_path / "p")
    program, graph = lathe.load(tmp_path / "p"), quantized(model, x, bits=3)
    cases = np.concatenate([x[:20], 1000 * x[:5]])
    with pytest.warns(SaturationWarning):
        found = program.simulate([{"x": each} for each in cases])
    assert np.array_equal(found, by_graph(graph, cases)["gemm2"])
    expected = by_onnxruntime(model, {"x": x})["gemm2"][:, 0]
    report = program.report
    assert report.agreement == np.mean(by_graph(graph, x)["gemm2"].argmax(axis=1) == expected.argmax(axis=1))
    assert [(each.name, each.bits) for each in report.layers[:2]] == [("Input 'x'", 3), ("Relu 'relu1'", 3)]
    assert report.layers[1].blind_rotations == report.blind_rotations > 0 and report.request_bytes == 4 * 8


def test_an_explanation_names_the_nodes_of_a_model_and_no_line_of_lathe(tmp_path):
    rows, labels = datasets.load_iris(return_X_y=True)
    program = lathe.compile(linear_model.LogisticRegression().fit(rows, labels), calibration=rows, bits=2)
    program.save(tmp_path / "stored")
    lines = lathe.explain(tmp_path / "stored").lines
    assert {line.source.partition(":")[0] for line in lines} <= {"LogisticRegression", "input 'X'"}
    assert lines[0].text.startswith("LinearClassifier")


def test_external_data_is_read_only_from_beside_the_model(net, files):
    model, arguments = onnx.load("net.onnx"), ("--calibration", "cases.npy", "--bits", "4")
    Path("inner").mkdir()
    onnx.save(model, "inner/net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    whole = lathe_command("trace", "net.onnx", *arguments).json
    assert lathe_command("trace", "inner/net.onnx", *arguments).json == whole
    Path("inner/weights").rename("weights")
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = "../weights" if entry.key == "location" else entry.value
    Path("inner/net.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in lathe_command("trace", "inner/net.onnx", *arguments).err
    Path("inner/link").symlink_to("..")
    Path("inner/net.onnx").write_bytes(model.SerializeToString().replace(b"../weights", b"link/weigh"))
    Path("weights").rename("weigh")
    assert "outside the model's folder" in lathe_command("trace", "inner/net.onnx", *arguments).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.onnx", "--calibration: a model needs some typical inputs"),
        ("net.onnx --calibration wide.npy", "it has the shape (3, 5), and input x needs (cases, 4)"),
        ("net.onnx --calibration holes.npy", "x[0, 0] is nan"),
        ("net.onnx --calibration objects.npy", "pickled objects, which Lathe never loads"),
        ("net.onnx --calibration other.npz", "an array for each of the inputs x"),
        ("net.onnx --calibration cases.npy --keep y", "the model has no output 'y'; it has gemm2"),
        ("net.onnx --calibration cases.npy --bits 1", "--bits: must be an integer from 2 to 12"),
        ("cut.onnx --calibration cases.npy", "cut.onnx: it is not an ONNX model, or it is damaged"),
        ("garbled.onnx --calibration cases.npy", "garbled.onnx: it is not an ONNX model, or it is damaged"),
        ("odd.onnx --calibration cases.npy", "does not support the operator Hardmax (node 'odd one')"),
        ("net.pkl --calibration cases.npy", "a pickle, which Lathe never loads"),
        ("f.py --calibration cases.npy", "--calibration: it applies only to a trained model"),
    ],
)
def test_bad_input_is_named(files, arguments, message):
    np.save("wide.npy", np.ones((3, 5)))
    np.save("holes.npy", np.full((3, 4), np.nan))
    np.save("objects.npy", np.array([None]))
    np.savez("other.npz", y=np.ones((3, 4)))
    Path("cut.onnx").write_bytes(Path("net.onnx").read_bytes()[:-40])
    Path("garbled.onnx").write_bytes(Path("net.onnx").read_bytes().replace(b"Relu", b"Re\xffu"))
    Path("net.pkl").write_bytes(pickle.dumps({}))
    Path("f.py").touch()
    odd = onnx.load("net.onnx")
    odd.graph.node[1].op_type, odd.graph.node[1].name = "Hardmax", "odd one"
    onnx.save(odd, "odd.onnx")
    status, _, error = lathe_command("compile", *arguments.split())
    assert status == 2 and message in error


def test_the_service_takes_calibration_data_and_a_model_but_no_other_file(net, files):
    n = Net(np.random.default_rng(2))
    linear = n.model(n.MatMul(n.input(4), n.weights(4, 1)))
    np.save(data := io.BytesIO(), net[1])
    whole = linear.SerializeToString()
    onnx.save(linear, "apart.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    np.savez(archive := io.BytesIO(), x=net[1])
    np.savez_compressed(huge := io.BytesIO(), x=np.zeros((10**5, 4)))
    refused = {
        "is in another file": {"model": Path("apart.onnx").read_bytes(), "calibration": data.getvalue()},
        "the form has no field calibration": {"model": whole},
        "save the cases as CSV or with numpy.save": {"model": whole, "calibration": whole},
        "it is not an ONNX model": {"model": data.getvalue(), "calibration": data.getvalue()},
        "it unpacks to 3,200,128 bytes": {"model": whole, "calibration": huge.getvalue()},
    }
    with serving("--limit", "source_size=1MB") as server:
        post = partial(server.http.post, "/v1/compile?bits=6&scheme=tfhe&keep=matmul0")
        assert post(files={"model": whole, "calibration": archive.getvalue()}).json()["agreement"] >= 0.98
        table = "\n".join(",".join(map(str, row)) for row in net[1]).encode()
        assert post(files={"model": whole, "calibration": table}).json()["agreement"] >= 0.98
        for message, form in refused.items():
            assert message in (answer := post(files=form)).text and answer.status_code == 422
        assert "send a model in a multipart form" in post(content=whole).text
        for kind in ("multipart/form-data; boundary=x", "multipart/form-data", "multipart/mixed"):
            assert post(content=whole, headers={"content-type": kind}).status_code == 422


@pytest.mark.skipif(not SHARED.exists(), reason="the trained models are absent")
@pytest.mark.parametrize("name", ["fashion_mlp", pytest.param("fashion_lenet", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_trained_network_keeps_its_accuracy(name):
    data = np.load(SHARED / "fashion.npz")
    graph = quantized(SHARED / f"{name}.onnx", data["calibration"] / 255)
    count = 200 if name == "fashion_mlp" else 1000
    images, labels = np.float32(data["images"][:count] / 255), data["labels"][:count]
    own = by_onnxruntime(onnx.load(SHARED / f"{name}.onnx"), {"image": images})["scores"][:, 0].argmax(axis=1)
    found = by_graph(graph, images)["scores"].argmax(axis=1)
    assert np.mean(found == own) >= 0.97 and np.sum(found == labels) >= np.sum(own == labels) - max(count // 100, 3)
