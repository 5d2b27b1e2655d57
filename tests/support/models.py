"""Builds small ONNX models, and runs them both in onnxruntime and as Lathe's quantized graphs."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from lathe.building import read_source
from lathe.compiler.frontends.models import ModelOptions
from lathe.compiler.graph import present
from lathe.compiler.graph.evaluation import evaluate_narrow
from lathe.compiler.graph.values import read_inputs

ML = {"Scaler", "Normalizer", "Binarizer", "LinearClassifier", "LinearRegressor", "SVMRegressor", "OneHotEncoder"}
ML |= {"ArrayFeatureExtractor", "FeatureVectorizer"}


class Net:
    """`net.Relu(x)` adds a node and returns its output's name. An array among its inputs becomes a constant."""

    def __init__(self, rng, cases=40, opset=19):
        self.rng, self.count, self.opset = rng, cases, opset
        self.nodes, self.constants, self.cases = [], [], {}

    def input(self, *shape, low=-2, high=2, dtype=np.float32):
        draw = self.rng.uniform if np.dtype(dtype).kind == "f" else lambda a, b, size: self.rng.integers(a, b + 1, size)
        self.cases[name := "xyzw"[len(self.cases)]] = draw(low, high, (self.count, *shape)).astype(dtype)
        return name

    def weights(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def _named(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{op.lower()}{len(self.nodes)}" + "'" * at for at in range(outputs)]
            domain = "ai.onnx.ml" if op in ML else ""
            self.nodes.append(helper.make_node(op, list(map(self._named, inputs)), names, domain=domain, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def model(self, outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), ["batch", *x.shape[1:]])
            for name, x in self.cases.items()
        ]
        results = list(map(helper.make_empty_tensor_value_info, [outputs] if isinstance(outputs, str) else outputs))
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 3)]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.constants)
        return onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=9))


def by_onnxruntime(model, cases):
    """Returns each output, with a flat row for each case."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Its fused quantized operators round ties otherwise than the operators of the model do.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # On AVX2 its sums of uint8 times int8 saturate unless it is told to be precise.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    runs = [session.run(None, {name: x[None] for name, x in case.items()}) for case in each_case(cases)]
    return {each.name: np.array([run[at] for run in runs]) for at, each in enumerate(session.get_outputs())}


def each_case(cases):
    return [dict(zip(cases, values, strict=True)) for values in zip(*cases.values(), strict=True)]


def quantized(model, calibration, **options):
    return read_source(model, model=ModelOptions(calibration, **options))


def by_graph(graph, cases):
    """Returns each output of the integer graph, as floats or labels, with the cases along the first axis."""
    runs = [
        present("dict", evaluate_narrow(graph, read_inputs(graph.declared, case)), graph.output_scalings)
        for case in each_case(cases if isinstance(cases, dict) else dict.fromkeys(graph.inputs, cases))
    ]
    return {name: np.array([run[name] for run in runs]) for name in graph.outputs}
