"""Tree ensembles, compiled whole. The libraries' own predictions are the oracle."""

from pathlib import Path

import numpy as np
import pytest

import lathe

MODELS = Path(__file__).resolve().parents[3] / "shared" / "models"

pytestmark = pytest.mark.filterwarnings("ignore::lathe.SaturationWarning")
pytest.importorskip("onnx")


@pytest.mark.slow
@pytest.mark.skipif(not MODELS.exists(), reason="../shared is absent")
def test_boosted_trees_take_few_bootstraps_and_a_small_request():
    data = np.load(MODELS / "cancer.npz")
    program = lathe.compile(MODELS / "cancer_xgboost.json", calibration=data["calibration"], p_fail=2**-40)
    report, sent = program.report, program.report.packed_inputs["features"]
    assert sent.form == "packed-ggsw" and sent.seeded_bytes < 100_000 and report.blind_rotations <= 12
    simulated = [program.simulate(features=case) for case in data["features"]]
    found, expected = np.array([each["label"] for each in simulated]), data["predictions"]
    assert (found == data["labels"]).mean() >= (expected == data["labels"]).mean() - 0.01
    keys = program.keygen()
    results = program.evaluate(keys.evaluation, program.encrypt(keys, features=data["features"][0]))
    assert all(np.array_equal(value, simulated[0][name]) for name, value in program.decrypt(keys, results).items())


@pytest.mark.slow
def test_a_random_forest_of_three_classes():
    datasets, forests = map(pytest.importorskip, ("sklearn.datasets", "sklearn.ensemble"))
    x, y = datasets.load_wine(return_X_y=True)
    model = forests.RandomForestClassifier(30, random_state=0).fit(x[::2], y[::2])
    program = lathe.compile(model, calibration=x[::2], p_fail=2**-40)
    labels, probabilities = zip(*(program.simulate(X=case).values() for case in x[1::2]), strict=True)
    assert program.report.diagram_nodes and not program.report.circuit_bootstraps
    assert (labels == model.predict(x[1::2])).mean() >= 0.97
    assert abs(probabilities - model.predict_proba(x[1::2])).mean() < 0.02
