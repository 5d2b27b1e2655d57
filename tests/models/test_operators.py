"""Every operator agrees with onnxruntime, on seeded random shapes and attributes."""

from zlib import crc32

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from support.models import Net, by_graph, by_onnxruntime, each_case, quantized  # noqa: E402

import lathe  # noqa: E402
from lathe.compiler.frontends.models.operators import OPERATORS  # noqa: E402
from lathe.compiler.frontends.models.operators.elementwise import CURVES  # noqa: E402

BOUND = 0.02
"""With 8 bits, as a share of the output's range, or an input's step if that is more. See docs/reference/onnx.md."""
AMPLIFYING = {"ReduceProd": 2, "ReduceL2": 2.5}
"""The errors of a product's factors add up, and the root of half a step, 1/510, is 4.4%."""
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
APPROXIMATE, EXACT = {}, {}


def case(table, *names):
    """Registers a function that adds nodes to a net and returns the outputs. With names, it is given each in turn."""

    def register(build):
        table.update({name: lambda n, op=name: build(n, op) for name in names} or {build.__name__: build})

    return register


def lengths(n, count=None, most=4):
    return n.rng.integers(2, most + 1, count or n.rng.integers(1, 4)).tolist()


def pick(n, *choices):
    return choices[n.rng.integers(len(choices))]


def narrower(n, shape):
    """A shape that broadcasts to another."""
    return [pick(n, 1, each, each) for each in shape][n.rng.integers(len(shape)) :]


def window(n, rank, pool=False):
    kernel = n.rng.integers(1 + pool, 4, rank).tolist()
    found = {"kernel_shape": kernel, "strides": n.rng.integers(1, 3, rank).tolist()}
    if n.rng.random() < 0.3:
        return found | {"auto_pad": pick(n, "SAME_UPPER", "SAME_LOWER", "VALID")}
    found |= {"pads": [int(n.rng.integers(each)) for each in kernel * 2], "dilations": [pick(n, 1, 1, 2)] * rank}
    return found | ({"ceil_mode": pick(n, 0, 1)} if pool else {})


def image(n, channels, **kind):
    rank = pick(n, 1, 2, 2)
    return n.input(channels, *n.rng.integers(5, 8, rank).tolist(), **kind), rank


DOMAINS = {"Acos": (-0.9, 0.9), "Asin": (-0.9, 0.9), "Atanh": (-0.9, 0.9), "Tan": (-1, 1), "Acosh": (1.2, 3)}
DOMAINS |= dict.fromkeys(("Log", "Sqrt", "Reciprocal"), (0.4, 3))
JUMPING = ("Ceil", "Floor", "Round", "Shrink", "Sign", "ThresholdedRelu")
WITH_ALPHA = ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "Swish", "ThresholdedRelu")


@case(APPROXIMATE, *CURVES, "Relu", "Neg", "Identity", "Dropout")
def unary(n, op):
    n.opset = {"Gelu": 20, "Swish": 24}.get(op, n.opset)
    low, high = DOMAINS.get(op, (-2, 2))
    attributes = {"alpha": n.rng.uniform(0.2, 1.2)} if op in WITH_ALPHA else {}
    attributes |= {"approximate": pick(n, "none", "tanh")} if op == "Gelu" else {}
    x = n.input(*lengths(n), low=low, high=high)
    if op in JUMPING:  # Beside a jump, any rounding may change the result by all of it.
        n.cases[x] = pick(n, 1, -1) * np.floor(n.cases[x]) + np.float32(0.3)
        attributes = {"alpha": 0.7} if attributes else {}
    return getattr(n, op)(x, **attributes)


@case(APPROXIMATE, "Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean")
def binary(n, op):
    shape, add = lengths(n), getattr(n, op)
    x, y = n.input(*shape), n.input(*[pick(n, 1, each) for each in shape], low=1, high=3)
    constant = abs(n.weights(*narrower(n, shape))) + 0.5
    return [add(x, y), add(x, constant), add(constant, y)]


@case(APPROXIMATE)
def clip(n):
    x = n.input(*lengths(n))
    return [n.Clip(x, -0.7, 1.1), n.Clip(x, "", 0.4), n.Clip(n.Tanh(x), 0.1), n.Add(n.Clip(x, 0.5, 0.5), x)]


@case(APPROXIMATE)
def prelu(n):
    x = n.input(*(shape := lengths(n)))
    return [n.PRelu(x, n.weights(*narrower(n, shape))), n.PRelu(x, 0.25)]


@case(APPROXIMATE)
def power(n):
    x = n.input(*lengths(n), low=0.5)
    return [n.Pow(x, pick(n, 2.0, 0.5, 3.0)), n.Pow(1.5, x)]


@case(APPROXIMATE)
def where(n):
    x, y = n.input(*(shape := lengths(n))), n.input(*shape)
    n.cases[x] += np.sign(n.cases[x]) / 8
    positive = n.Greater(x, 0.0)
    return [n.Where(positive, x, n.Mul(x, 0.1)), n.Where(positive, y, 1.0), n.Where(n.weights(*shape) > 0, x, y)]


@case(APPROXIMATE)
def gemm(n):
    (inner, width), flipped = lengths(n, 2, 9), pick(n, 0, 1)
    x, weights = n.input(inner), n.weights(inner, width)
    first = n.Gemm(x, weights.T if flipped else weights, n.weights(width), transB=flipped, alpha=0.5, beta=2.0)
    return [first, n.Gemm(n.Transpose(x), weights, transA=1), n.Gemm(weights, x, transA=1, transB=1)]


@case(APPROXIMATE)
def matmul(n):
    stack, height, inner, width = lengths(n, 4)
    x, y = n.input(stack, height, inner), n.input(1, inner, width)
    rights = (n.weights(inner, width), n.weights(stack, inner, width), n.weights(inner), y)
    return [*(n.MatMul(x, each) for each in rights), n.MatMul(n.weights(width, height), x)]


@case(APPROXIMATE)
def conv(n):
    groups, inner, width = n.rng.integers(1, 4, 3).tolist()
    x, rank = image(n, groups * inner)
    attributes = window(n, rank)
    kernel = n.weights(groups * width, inner, *attributes["kernel_shape"])
    return n.Conv(x, kernel, n.weights(groups * width), group=groups, **attributes)


@case(APPROXIMATE, "MaxPool", "AveragePool")
def pool(n, op):
    x, rank = image(n, 2)
    counted = {"count_include_pad": pick(n, 0, 1)} if op == "AveragePool" else {}
    return getattr(n, op)(x, **window(n, rank, pool=True), **counted)


@case(APPROXIMATE, "GlobalMaxPool", "GlobalAveragePool")
def global_pool(n, op):
    return getattr(n, op)(n.input(*lengths(n, 3, 3)))


@case(APPROXIMATE)
def batch_normalization(n):
    x = n.input(*(shape := lengths(n)))
    gain, bias, mean, deviation = n.weights(4, shape[0])
    return n.BatchNormalization(x, gain, bias, mean, deviation**2, epsilon=0.1)


@case(APPROXIMATE, "LayerNormalization", "InstanceNormalization")
def normalization(n, op):
    return getattr(n, op)(n.input(2, 16), *n.weights(2, 16 if op.startswith("Layer") else 2))


@case(APPROXIMATE, *(name for name in OPERATORS if name.startswith("Reduce")))
def reduction(n, op):
    x = n.input(*(shape := lengths(n)), low=0.5 if op == "ReduceLogSum" else -2)
    axes = n.rng.choice(len(shape), n.rng.integers(1, len(shape) + 1), replace=False) - len(shape)
    return getattr(n, op)(x, axes[:1] if op == "ReduceProd" else axes, keepdims=pick(n, 0, 1))


@case(APPROXIMATE, "Softmax", "LogSoftmax")
def softmax(n, op):
    x = n.input(*(shape := lengths(n, 2)))
    return getattr(n, op)(x, axis=pick(n, -1, 1, len(shape)))


@case(APPROXIMATE)
def moves(n):
    x, y = n.input(4, 2, 6), n.input(4, 2, 1, low=5, high=9)
    return [
        n.Transpose(x, perm=[0, *(1 + n.rng.permutation(3)).tolist()]),
        n.Flatten(x, axis=pick(n, 1, 2, -1)),
        n.Reshape(x, np.array([0, -1, 3])),
        n.Unsqueeze(n.Squeeze(y, np.array([3])), np.array([1])),
        n.Slice(x, np.array([-1, 1]), np.array([0, 9]), np.array([3, 1]), np.array([-2, 1])),
        n.Gather(x, n.rng.integers(-4, 4, (2, 2)), axis=1),
        n.GatherElements(x, n.rng.integers(6, size=(1, 4, 2, 3)), axis=3),
        n.GatherND(x, np.array([[[0, 3], [0, 1]]])),
        n.Concat(x, n.weights(1, 4, 2, 2), y, axis=-1),
        *n.Split(x, np.array([1, 5]), axis=3, outputs=2),
        n.Pad(x, np.array([0, 0, 1, -1, 0, 1, 0, 2]), 0.5),
        n.Pad(x, np.array([2, 1]), "", np.array([3]), mode=pick(n, "reflect", "edge", "wrap")),
        n.Expand(y, np.array([1, 1, 2, 3])),
        n.Tile(y, np.array([1, 2, 1, 2])),
        n.DepthToSpace(x, blocksize=2, mode=pick(n, "DCR", "CRD")),
        n.SpaceToDepth(x, blocksize=2),
        n.Resize(x, "", np.float32([1, 1, 2, 1.5]), nearest_mode="floor", coordinate_transformation_mode="asymmetric"),
    ]


@case(APPROXIMATE)
def shape_arithmetic(n):
    x = n.input(*lengths(n, 3))
    batch = n.Unsqueeze(n.Gather(n.Shape(x), np.array(0)), np.array([0]))
    rest = n.Unsqueeze(n.Div(n.Size(x), n.ReduceProd(batch, keepdims=0)), np.array([0]))
    flat = n.Reshape(x, n.Concat(batch, rest, axis=0))
    return n.Add(flat, n.CastLike(n.Range(np.array(0), n.Squeeze(rest), np.array(1)), x))


@case(APPROXIMATE)
def classical(n):
    x = n.input(width := pick(n, 3, 5), low=0.5)
    weights, bias = n.weights(2, width).ravel().tolist(), n.weights(2).tolist()
    return [
        n.Scaler(x, offset=n.weights(width).tolist(), scale=n.weights(width).tolist()),
        n.Normalizer(x, norm=pick(n, "L1", "L2", "MAX")),
        n.ArrayFeatureExtractor(x, np.array([2, 0])),
        n.LinearRegressor(x, coefficients=weights, intercepts=bias, targets=2),
    ]


@case(EXACT, "Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Equal")
def comparison(n, op):
    x, y = (n.input(3, dtype=np.int32) for _ in range(2))
    return [getattr(n, op)(x, y), getattr(n, op)(x, np.int32([-1, 0, 2]))]


@case(EXACT)
def logic(n):
    x, y = (n.input(3, low=0, high=1, dtype=bool) for _ in range(2))
    return [n.And(x, y), n.Or(x, n.Not(y)), n.Xor(x, y)]


@case(EXACT)
def integers(n):
    x = n.input(4, low=-20, high=20, dtype=np.int64)
    real = n.Cast(x, to=FLOAT)
    return [
        n.Div(x, np.array(3)),
        n.Cast(n.Mul(real, 0.75), to=INT64),
        n.Cast(n.Mul(x, np.array(9)), to=onnx.TensorProto.UINT8),
        n.Cast(x, to=onnx.TensorProto.BOOL),
        n.Gather(np.float32(n.rng.integers(-9, 9, (21, 2))), x),
        n.Binarizer(real, threshold=2.0),
        n.OneHotEncoder(x, cats_int64s=[-3, 0, 7], zeros=1),
    ]


@case(EXACT, "ArgMax", "ArgMin")
def place(n, op):
    x = n.input(*(shape := lengths(n, 2)), low=0, high=4, dtype=np.int32)
    y = n.input(pick(n, 2, 5, 18))
    n.cases[y] = np.float32([n.rng.permutation(n.cases[y].shape[1]) * 0.7 for _ in range(n.count)])
    attributes = {"axis": pick(n, 1, -1, len(shape)), "keepdims": pick(n, 0, 1), "select_last_index": pick(n, 0, 1)}
    return [getattr(n, op)(x, **attributes), getattr(n, op)(y, axis=1)]


def encoding(n, dtype, size=(), around=0.05):
    """A scale and a zero point. Round scales make ties, which must go to the even neighbour."""
    scale = pick(n, n.rng.uniform(0.5, 2, size) * around, np.full(size, 2.0 ** round(np.log2(around))))
    scale = pick(n, scale, scale, np.full(size, around))
    return np.float32(scale), np.full(size, np.iinfo(dtype).min + n.rng.integers(100, 156), dtype)


def bytes_like(n, dtype, *shape):
    return n.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def byte_input(n, *shape):
    return n.input(*shape, low=0, high=255, dtype=np.uint8)


@case(EXACT)
def quantize_linear(n):
    x, dtype = n.input(3, 4), pick(n, np.uint8, np.int8)
    own = encoding(n, dtype, pick(n, (), (3,)))
    if own[0].flat[0] == 1 / 16:
        n.cases[x] = np.rint(n.cases[x] * 32) / 32
    return [q := n.QuantizeLinear(x, *own), n.DequantizeLinear(q, *own)]


@case(EXACT, "MatMulInteger", "QLinearMatMul")
def integer_product(n, op):
    (inner, width), dtype = lengths(n, 2, 9), pick(n, np.uint8, np.int8)
    x, weights = byte_input(n, 2, inner), bytes_like(n, dtype, inner, width) // 2
    left, right = encoding(n, np.uint8), encoding(n, dtype, pick(n, (), (width,)))
    if op == "MatMulInteger":
        return n.MatMulInteger(x, weights, left[1], right[1])
    return n.QLinearMatMul(x, *left, weights, *right, *encoding(n, np.uint8, around=0.5))


@case(EXACT, "ConvInteger", "QLinearConv")
def integer_convolution(n, op):
    x, rank = image(n, 2, low=0, high=255, dtype=np.uint8)
    attributes = window(n, rank) | {"group": (groups := pick(n, 1, 2))}
    kernel = bytes_like(n, np.uint8, 4, 2 // groups, *attributes["kernel_shape"])
    left, right = encoding(n, np.uint8), encoding(n, np.uint8, pick(n, (), (4,)) if op == "QLinearConv" else ())
    if op == "ConvInteger":
        return n.ConvInteger(x, kernel, left[1], right[1], **attributes)
    bias = n.rng.integers(-5000, 5000, 4, np.int32)
    return n.QLinearConv(x, *left, kernel, *right, *encoding(n, np.uint8, around=0.5), bias, **attributes)


@case(EXACT)
def qdq_network(n):
    def rounded(x, own):
        return n.DequantizeLinear(n.QuantizeLinear(x, *own), *own)

    def layer(op, x, scale, *shape, **attributes):
        unit = encoding(n, np.int8, shape[:1], 0.01)[0]
        weights = n.DequantizeLinear(bytes_like(n, np.int8, *shape) // 2, unit, np.zeros(shape[0], np.int8), axis=0)
        bias = n.DequantizeLinear(n.rng.integers(-999, 999, shape[0], np.int32), unit * scale, axis=0)
        return getattr(n, op)(x, weights, bias, **attributes)

    first, second, third, last = (encoding(n, np.uint8) for _ in range(4))
    x = rounded(n.input(2, 4, 4), first)
    y = rounded(n.Relu(layer("Conv", x, first[0], 2, 2, 3, 3, pads=[1] * 4)), second)
    y = rounded(n.MaxPool(rounded(n.Add(x, y), third), kernel_shape=[2, 2], strides=[2, 2]), third)
    y = rounded(layer("Gemm", rounded(n.Flatten(y), third), third[0], 3, 8, transB=1), last)
    return rounded(n.Sigmoid(y), (np.float32(1 / 256), np.uint8(0)))


def compared(name, seed, run=None):
    net = Net(np.random.default_rng([crc32(name.encode()), seed]), 24)
    model = net.model((APPROXIMATE | EXACT)[name](net))
    expected = by_onnxruntime(model, net.cases)
    found = (run or by_graph)(quantized(model, net.cases, bits=8), net.cases)
    step = max(map(np.ptp, net.cases.values())) / 255 if name in APPROXIMATE else 0
    for output, values in expected.items():
        shape = values.shape[2:] if values.shape[1] == 1 else values.shape[1:]
        assert found[output].shape[1:] == shape, output
        bound = max(BOUND * AMPLIFYING.get(name, 1) * np.ptp(values), step) if step else 0
        np.testing.assert_allclose(found[output].ravel(), values.ravel(), 2e-7, bound, err_msg=output)


@pytest.mark.parametrize("name", APPROXIMATE | EXACT)
def test_an_operator_agrees_with_onnxruntime(name):
    for seed in range(1 if name in CURVES else 2):
        compared(name, seed)


@pytest.mark.slow
@pytest.mark.parametrize("name", APPROXIMATE | EXACT)
def test_it_agrees_on_many_seeds(name):
    for seed in range(2, 40):
        if (name, seed) != ("qdq_network", 33):  # One of its sums is within float32's error of a tie.
            compared(name, seed)


@pytest.mark.slow
@pytest.mark.parametrize("name", APPROXIMATE | EXACT)
def test_its_compiled_program_agrees_too(name):
    def simulated(graph, cases):
        program = lathe.Program(lathe.building.build(graph, None, None, {"p_fail": 2**-40}))
        runs = [
            each if isinstance(each, dict) else dict.fromkeys(graph.outputs, each)
            for each in program.simulate(each_case(cases))
        ]
        return {output: np.array([run[output] for run in runs]) for output in graph.outputs}

    compared(name, 0, simulated)


@pytest.mark.parametrize("transform", ["LOGISTIC", "SOFTMAX_ZERO"])
def test_a_transform_that_would_differ_from_onnxruntime_is_refused(transform):
    net = Net(np.random.default_rng(0), 24)
    scores = net.LinearRegressor(net.input(2), coefficients=[1.0, 2.0], intercepts=[0.5], post_transform=transform)
    with pytest.raises(lathe.InputError, match="post_transform"):
        quantized(net.model(scores), net.cases)


def test_every_operator_has_a_case():
    """The classifiers and the trees are tested on fitted models."""
    used = set()
    for build in (APPROXIMATE | EXACT).values():
        build(net := Net(np.random.default_rng(0)))
        used.update(node.op_type for node in net.nodes)
    fitted = {"LinearClassifier", "SVMClassifier", "SVMRegressor", "Imputer", "ZipMap", "FeatureVectorizer"}
    assert {op for op in OPERATORS if not op.startswith("Tree")} - used <= fitted
