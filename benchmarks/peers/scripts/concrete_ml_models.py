"""Times Concrete ML on a trained model, as `python concrete_ml_models.py FOLDER NAME [--no-run]`.

NAME is cancer_xgboost, fashion_mlp or fashion_lenet. Each bootstrap fails with probability 2^-40. Times are CPU time.
"""

import json
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import xgboost
from concrete.ml.sklearn import XGBClassifier
from concrete.ml.torch.compile import compile_onnx_model

MODELS, FAILURE = Path(sys.argv[1]), 2**-40
name = sys.argv[2]
bits = 8 if name == "cancer_xgboost" else 5

if name == "cancer_xgboost":
    data, trained = np.load(MODELS / "cancer.npz"), xgboost.XGBClassifier()
    trained.load_model(MODELS / f"{name}.json")
    cases, calibration = data["features"], data["calibration"]
    model = XGBClassifier.from_sklearn_model(trained, calibration, n_bits=bits)
    circuit = model.compile(calibration, p_error=FAILURE)
    predicted = model.predict(cases)
else:
    data = np.load(MODELS / "fashion.npz")
    cases, calibration = (np.float32(data[key] / 255) for key in ("images", "calibration"))
    source = onnx.load(MODELS / f"{name}.onnx")
    source.opset_import[0].version = 14  # The only one that it takes. These operators are the same there.
    model = compile_onnx_model(source, calibration, n_bits=bits, rounding_threshold_bits=6, p_error=FAILURE)
    circuit, predicted = model.fhe_circuit, model.forward(cases, fhe="disable").argmax(1)

found = {
    "peer": f"Concrete ML {version('concrete-ml')}",
    "bits": bits,
    "accuracy": round(float((predicted == data["labels"]).mean()), 4),
    "bootstraps": circuit.programmable_bootstrap_count,
    "complexity": circuit.complexity,
}
if "--no-run" not in sys.argv:
    circuit.keygen()
    encrypted = circuit.encrypt(model.quantize_input(cases[:1]))
    start = time.process_time()
    circuit.run(encrypted)
    found["seconds"] = round(time.process_time() - start, 2)
print(json.dumps(found), flush=True)
os._exit(0)
