"""Random programs for Hypothesis, each with its meaning in pure Python.

    @given(programs(), st.data())
    def test(program, data):
        values = data.draw(program.values())
        assert evaluate(program.graph, values)["out0"].tolist() == program.reference(values)["out0"]

Every input and every step is a vector of one length, so any step can read any earlier one.
"""

import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import lathe
from lathe.compiler.network import Strategy
from lathe.compiler.tfhe.codegen import Plan


def _each(function):
    return lambda *vectors: [int(function(*items)) for items in zip(*vectors, strict=True)]


def _same(function):
    return function, _each(function)


def _scramble(value):
    return (value * value * 7 + value * 3) % 11 - 4


_TABLE = [3, -1, 4, 1, -5, 9, 2, 6]
_OPERATORS = ("add", "sub", "mul", "and_", "or_", "xor", "lt", "le", "gt", "ge", "eq", "ne")

# By name: the number of vectors it reads, how it is traced, and what it means on lists of Python integers.
OPERATIONS = {
    **{name: (2, *_same(getattr(operator, name))) for name in _OPERATORS},
    "neg": (1, *_same(operator.neg)),
    "abs": (1, *_same(abs)),
    "invert": (1, *_same(lambda a: ~(a + 0))),
    "square": (1, *_same(lambda a: a**2)),
    "floordiv": (2, operator.floordiv, _each(lambda a, b: a // b if b else 0)),
    "mod": (2, operator.mod, _each(lambda a, b: a % b if b else a)),
    "lshift": (2, *_same(lambda a, b: a << (b % 3))),
    "rshift": (2, *_same(lambda a, b: a >> abs(b))),
    "pow": (2, *_same(lambda a, b: (a % 5 - 2) ** (b & 3))),
    "half": (1, *_same(lambda a: a >> 1)),
    "low_bits": (1, *_same(lambda a: a & 3)),
    "pack": (2, *_same(lambda a, b: 8 * a + b)),
    "minimum": (2, np.minimum, _each(min)),
    "maximum": (2, np.maximum, _each(max)),
    "where": (3, np.where, _each(lambda c, a, b: a if c else b)),
    "apply": (1, lambda a: lathe.apply(_scramble, a), _each(_scramble)),
    "table": (1, lambda a: lathe.table(_TABLE)[a % 16 - 8], _each(lambda a: _TABLE[a % 16 - 8])),
    "index": (2, lambda a, i: a[i % len(a)], lambda a, indices: [a[i % len(a)] for i in indices]),
    "roll": (1, lambda a: np.roll(a, 1), lambda a: a[-1:] + a[:-1]),
    "splice": (2, lambda a, b: np.concatenate([a[1:], b[:1]]), lambda a, b: a[1:] + b[:1]),
    "sum": (1, lambda a: np.broadcast_to(a.sum(), a.shape), lambda a: [sum(a)] * len(a)),
    "max": (1, lambda a: np.broadcast_to(a.max(), a.shape), lambda a: [max(a)] * len(a)),
    "dot": (
        2,
        lambda a, b: np.broadcast_to((a + 0) @ b, a.shape),
        lambda a, b: [sum(map(operator.mul, a, b))] * len(a),
    ),
}


@dataclass(frozen=True)
class Program:
    """A step is (operation, operands, wrap). An operand is the number of an input or earlier step, or `[constant]`.

    A step with a `wrap` is reduced to that many values, which keeps long programs narrow.
    """

    inputs: dict
    length: int
    steps: list
    outputs: list

    @cached_property
    def function(self):
        def body(**inputs):
            vectors = [inputs[name] for name in self.inputs]
            for name, operands, wrap in self.steps:
                arguments = [vectors[o] if isinstance(o, int) else np.full_like(vectors[0], o[0]) for o in operands]
                result = OPERATIONS[name][1](*arguments)
                vectors.append(result % wrap - wrap // 3 if wrap else result)
            return tuple(vectors[output] for output in self.outputs)

        return lathe.function(**self.inputs)(body)

    @property
    def graph(self):
        return self.function.graph

    def reference(self, values):
        """The outputs by name, as lists, from Python's own arithmetic."""
        vectors = [list(values[name]) for name in self.inputs]
        for name, operands, wrap in self.steps:
            arguments = [vectors[o] if isinstance(o, int) else o * self.length for o in operands]
            result = OPERATIONS[name][2](*arguments)
            vectors.append([item % wrap - wrap // 3 for item in result] if wrap else result)
        return {f"out{number}": vectors[output] for number, output in enumerate(self.outputs)}

    def values(self):
        """A Hypothesis strategy for input values."""
        lists = {"min_size": self.length, "max_size": self.length}
        return st.fixed_dictionaries({k: st.lists(st.integers(d.low, d.high), **lists) for k, d in self.inputs.items()})

    def samples(self, count, seed=0):
        """Seeded input values, half of them at an end of their range."""
        random = np.random.default_rng(seed)

        def sample(declared):
            inside = random.integers(declared.low, declared.high + 1, self.length)
            ends = random.choice([declared.low, declared.high], self.length)
            return np.where(random.random(self.length) < 0.5, inside, ends).tolist()

        return [{name: sample(declared) for name, declared in self.inputs.items()} for _ in range(count)]


@st.composite
def programs(draw, max_span=16, max_steps=6, max_length=3, max_value_span=256, public=True, operations=OPERATIONS):
    """Programs whose inputs take at most `max_span` values each, and whose steps take about `max_value_span`."""
    length, inputs = draw(st.integers(1, max_length)), {}
    for number in range(draw(st.integers(1, 3))):
        span = draw(st.sampled_from([2, max_span]) | st.integers(1, max_span))
        low = draw(st.sampled_from([0, 0, -(span // 2), -span, 3]))
        secret = not (public and number and draw(st.booleans()))
        inputs[f"x{number}"] = lathe.Int(low, low + span - 1, shape=length, secret=secret)
    steps, sizes = [], [max(-declared.low, declared.high) for declared in inputs.values()]
    for _ in range(draw(st.integers(1, max_steps))):
        name = draw(st.sampled_from(sorted(operations)))
        earlier = st.sampled_from(range(len(sizes))[::-1])
        others = st.one_of(earlier, earlier, st.integers(-9, 9).map(lambda constant: [constant]))
        operands = [draw(earlier), *(draw(others) for _ in range(OPERATIONS[name][0] - 1))]
        size = _magnitude(name, [sizes[o] if isinstance(o, int) else abs(o[0]) for o in operands], length)
        wrap = draw(st.integers(2, max_span)) if 2 * size > max_value_span else None
        steps.append((name, operands, wrap))
        sizes.append(wrap or size)
    outputs = [len(sizes) - 1, *draw(st.lists(st.integers(0, len(sizes) - 1), max_size=2))]
    return Program(inputs, length, steps, outputs)


def _magnitude(name, sizes, length):
    """A rough bound on the magnitude of a step's result."""
    a, b = sizes[0], sizes[-1]
    bounds = {
        "mul": a * b,
        "square": a * a,
        "dot": length * a * b,
        "sum": length * a,
        "lshift": 4 * a,
        "pack": 8 * a + b,
    }
    bounds |= {"pow": 8, "apply": 6, "table": 9} | dict.fromkeys(("lt", "le", "gt", "ge", "eq", "ne"), 1)
    return bounds.get(name, 2 * max(sizes) if name in ("add", "sub", "and_", "or_", "xor") else max(sizes) + 1)


def strategies():
    """A Hypothesis strategy for lowering strategies."""
    return st.builds(
        Strategy,
        capacity=st.sampled_from([16, 4, 64, 256]),
        widest=st.sampled_from([256, 4, 16, 64, 1024]),
        index_radix=st.sampled_from([2, 3, 4, 16, 256]),
        result_radix=st.sampled_from([16, 2, 4, 5]),
        split_terms=st.booleans(),
        tensor=st.booleans(),
    )


FULL_DOMAIN = ("fdfb-chain", "fdfb-pubmux", "fdfb-tensor")


def plans():
    """A Hypothesis strategy for code generation plans."""
    rotations = st.builds(Plan, st.sampled_from(["pbs-ks", "ks-free", "lmp", *FULL_DOMAIN]), blocks=st.none())
    return rotations | st.builds(
        Plan,
        sharing=st.sampled_from([None, "multi-value", "many-lut"]),
        widest_shared=st.sampled_from([2**16, 16]),
        blocks=st.sampled_from(["wop", "tree"]),
        widest=st.sampled_from([2**16, 2**16, 8, 0]),
        shorten=st.booleans(),
        extract=st.booleans(),
        packing=st.sampled_from(["packing", "trace", "rgsw"]),
    )


def quick(examples):
    return settings(
        max_examples=examples, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )


def as_lists(outputs):
    return {name: array.tolist() for name, array in outputs.items()}
