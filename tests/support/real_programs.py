"""Random programs on real numbers. Each runs on traced values, and in mpmath at 40 digits."""

import operator
import random
from functools import reduce
from typing import NamedTuple

import mpmath
import numpy as np
from scipy import special

import lathe
from lathe.compiler.graph import evaluate, present
from lathe.compiler.graph.values import read_inputs

mp = mpmath.mp.clone()
mp.dps = 40
LENGTH = 3


def exactly(values):
    return np.array([mp.mpf(float(each)) for each in np.ravel(values)], object).reshape(np.shape(values))


class Traced:
    """The operations, as users write them."""

    constant = staticmethod(lambda values: values)
    above, floor, ceil, rint, trunc, argmax = map(
        staticmethod, (operator.gt, np.floor, np.ceil, np.rint, lambda x: x.astype(int), np.argmax)
    )
    var, std, norm, scan = map(staticmethod, (np.var, np.std, np.linalg.norm, lathe.scan))

    @staticmethod
    def function(name, x):
        return (getattr(np, name, None) or getattr(special, name))(x)


_EXACT = {
    **{name: getattr(mp, name) for name in ("sin", "cos", "exp", "tanh", "erf", "sqrt", "log", "cosh", "expm1")},
    "arctan": mp.atan,
    "arcsin": mp.asin,
    "expit": mp.sigmoid,
    "gammaln": mp.loggamma,
    "j0": mp.j0,
}


class Exact:
    """The same in mpmath. It notes how near any decision came to a step."""

    constant = staticmethod(exactly)

    def __init__(self):
        self.nearest = mp.inf

    def _note(self, distances):
        self.nearest = min(self.nearest, *np.ravel(distances))

    def function(self, name, x):
        return np.frompyfunc(_EXACT[name], 1, 1)(x)

    def above(self, a, b):
        self._note(abs(a - b))
        return a > b

    def _rounded(self, rounding, x, shift=0):
        self._note(np.frompyfunc(lambda each: abs(each - mp.nint(each)), 1, 1)(x + shift))
        return np.frompyfunc(rounding, 1, 1)(x)

    def floor(self, x):
        return self._rounded(mp.floor, x)

    def ceil(self, x):
        return self._rounded(mp.ceil, x)

    def rint(self, x):
        return self._rounded(mp.nint, x, 0.5)

    def trunc(self, x):
        return self._rounded(lambda each: mp.mpf(int(each)), x)

    def argmax(self, x):
        self._note(sorted(x)[-1] - sorted(x)[-2])
        return int(np.argmax(x))

    def var(self, x):
        return ((x - x.sum() / len(x)) ** 2).sum() / len(x)

    def std(self, x):
        return mp.sqrt(self.var(x))

    def norm(self, x):
        return mp.sqrt((x * x).sum())

    def scan(self, step, state, xs):
        ys = []
        for x in xs:
            state, y = step(state, x)
            ys.append(y)
        return state, np.array(ys, object)


def _number(rng):
    return rng.choice([round(rng.uniform(-2, 2), 1) or 0.5, rng.uniform(-2, 2), rng.choice([0.25, -0.5, 3.0])])


def _step(rng):
    """Returns a random operation on three vectors, which gives a vector."""
    c, d, positive = _number(rng), _number(rng), rng.uniform(0.3, 2)
    vector = np.array([_number(rng) for _ in range(LENGTH)])
    matrix = np.array([[_number(rng) for _ in range(LENGTH)] for _ in range(LENGTH)])
    smooth = rng.choice(["sin", "cos", "tanh", "erf", "arctan", "expit", "j0"])
    growing, rounding = rng.choice(["exp", "cosh", "expm1"]), rng.choice(["floor", "ceil", "rint", "trunc"])
    power, order = rng.choice([2, 3]), rng.sample(range(LENGTH), LENGTH)
    return rng.choice(
        [
            lambda m, x, y, z: x + y,
            lambda m, x, y, z: c * x - d * y + positive,
            lambda m, x, y, z: x * m.constant(vector) + m.constant(vector[::-1]),
            lambda m, x, y, z: x * y,
            lambda m, x, y, z: x / (y * y + positive),
            lambda m, x, y, z: x / c,
            lambda m, x, y, z: x**power,
            lambda m, x, y, z: x @ m.constant(matrix),
            lambda m, x, y, z: m.constant(matrix) @ x + (y @ z) * 0.25,
            lambda m, x, y, z: x - y.sum() / LENGTH,
            lambda m, x, y, z: np.cumsum(x)[order],
            lambda m, x, y, z: np.concatenate([x[:1], m.constant(vector[:1]), y[2:]]),
            lambda m, x, y, z: y * c + m.var(x),
            lambda m, x, y, z: y / (m.std(x) + positive),
            lambda m, x, y, z: y - m.norm(x),
            lambda m, x, y, z: abs(x - c),
            lambda m, x, y, z: np.maximum(x, y) - np.minimum(z, m.constant(c)),
            lambda m, x, y, z: np.clip(x, m.constant(-positive), m.constant(positive)),
            lambda m, x, y, z: np.sort(x) + y.max(),
            lambda m, x, y, z: m.function(smooth, x * c + d),
            lambda m, x, y, z: x * m.function(smooth, x),
            lambda m, x, y, z: m.function(growing, np.clip(x, m.constant(-2.0), m.constant(1.5))),
            lambda m, x, y, z: m.function("sqrt", abs(x)),
            lambda m, x, y, z: m.function("log", x * x + positive),
            lambda m, x, y, z: m.function("gammaln", abs(x) + positive),
            lambda m, x, y, z: m.function("arcsin", m.function("sin", x) * 0.9),
            lambda m, x, y, z: np.where(m.above(x, y), x, y),
            lambda m, x, y, z: np.where(m.above(x, c), y, z * d),
            lambda m, x, y, z: np.where(m.above(x, 0), x, m.function("tanh", x) * c),
            lambda m, x, y, z: np.where(m.above(x, c), m.function(smooth, x), x * d),
            lambda m, x, y, z: y * 0.5 + (m.above(x, c) & m.above(z, y)).sum(),
            lambda m, x, y, z: getattr(m, rounding)(x * c) * 0.3 + y,
            lambda m, x, y, z: m.function(smooth, getattr(m, rounding)(x) + 0.5),
            lambda m, x, y, z: y + z[m.argmax(x)],
            lambda m, x, y, z: m.scan(lambda mean, each: (mean * 0.7 + each * 0.3, mean + each), y[0], x)[1],
        ]
    )


def _declaration(rng):
    low = np.array([rng.choice([0.0, -1.0, rng.uniform(-3, 2)]) for _ in range(rng.choice([1, 1, LENGTH]))])
    return lathe.Real(low, low + [rng.choice([1.0, rng.uniform(0.1, 4)]) for _ in low], LENGTH, rng.random() < 0.9)


class Checked(NamedTuple):
    cases: int
    failures: list[str]
    closest: float
    """The largest share of its bound that an error took, outside the bands."""


def check_program(seed, cases=12):
    """Lowers one random program, and holds its errors to what was proven. It raises InputError if it is refused."""
    rng = random.Random(seed)
    steps = [(_step(rng), [rng.random() ** 2 for _ in range(3)]) for _ in range(rng.randint(1, 4))]
    inputs = {"x": _declaration(rng), "y": _declaration(rng), "k": lathe.Int(-2, 3, LENGTH)}
    threshold, tolerance = _number(rng), rng.choice([0.3, 0.1, 0.03, 0.01])

    def run(m, x, y, k):
        values = [k * 0.5, y, x]
        for step, picks in steps:
            values.append(step(m, *(values[-1 - int(pick * len(values))] for pick in picks)))
        return {"real": values[-1], "count": m.above(values[-2], threshold).sum()}

    graph = lathe.function(**inputs, tolerance=tolerance)(lambda x, y, k: run(Traced, x, y, k)).graph
    accuracy, scaling = graph.accuracy, graph.output_scalings["real"]
    band = max((each.width for each in accuracy.bands), default=0)
    always = {"real": scaling.error_bound, "count": accuracy.integer_bounds.get("count", 0)}
    usually = {"real": accuracy.outside_bands.get("real", scaling.error_bound), "count": 0}
    failures, closest = [f"seed {seed} misses its tolerance"] * (max(band, usually["real"]) > tolerance), 0.0
    for _ in range(cases):
        values = {name: _hard_values(rng, inputs[name], graph.input_scalings[name]) for name in "xy"}
        values["k"] = [rng.randint(-2, 3) for _ in range(LENGTH)]
        found = present("dict", evaluate(graph, read_inputs(graph.declared, values)), graph.output_scalings)
        wanted = run(exact := Exact(), **{name: exactly(each) for name, each in values.items()})
        for name, bound in (usually if exact.nearest > band else always).items():
            error = reduce(max, np.ravel(abs(exactly(found[name]) - wanted[name])))
            failures += [f"seed {seed}: {name} is off by {error}, over {bound}, at {values}"] * bool(error > bound)
            closest = max(closest, float(error / bound)) if name == "real" and exact.nearest > band else closest
    return Checked(cases, failures, closest)


def _hard_values(rng, declared, scaling):
    """Each element is an end of its range, a random value, or one that is almost half a step from the grid."""
    values = []
    for low, high, scale, _ in np.broadcast(
        declared.low.values, declared.high.values, scaling.scale.values, [0] * LENGTH
    ):
        inside = rng.uniform(low, high)
        far = (round(inside / scale) + rng.choice([-0.4999, 0.4999])) * scale
        values.append(min(max(rng.choice([low, high, inside, far, far, far, far]), low), high))
    return values
