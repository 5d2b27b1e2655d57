"""Seeded random programs on signed integers of mixed widths."""

import operator
import random
from dataclasses import dataclass

import numpy as np

import lathe
from lathe.compiler.tfhe.integers import KINDS, Representation


def _floordiv(a, b):
    return a // b if b else 0


def _mod(a, b):
    return a % b if b else a


TABLE = [5, -3, 2**40, 0, 7, 7, -(2**20), 1]
OPERATIONS = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "floordiv": (operator.floordiv, _floordiv),
    "mod": (operator.mod, _mod),
    **{name: (getattr(operator, name),) * 2 for name in ("and_", "or_", "xor")},
    **{name: (f := getattr(operator, name), lambda a, b, f=f: int(f(a, b))) for name in ("lt", "ge", "eq", "ne")},
    "min": (np.minimum, min),
    "max": (np.maximum, max),
    "abs": (lambda a, b: abs(a - b),) * 2,
    "square": (lambda a, b: a * a + b,) * 2,
    "where": (lambda a, b: np.where(a % 3, a, b), lambda a, b: a if a % 3 else b),
    "lshift": (lambda a, b: a << b % 11,) * 2,
    "rshift": (lambda a, b: a >> b % 40,) * 2,
    "pow": (lambda a, b: (a % 19 - 9) ** (b % 6),) * 2,
    "wrap": (lambda a, b: (a * b + a) % 2**13,) * 2,
    "table": (lambda a, b: lathe.table(TABLE * 9)[a % 72] + b, lambda a, b: TABLE[a % 8] + b),
}
"""Each as it is traced, and as Python computes it."""
MODULI = (1055, 7 * 8 * 9 * 11 * 13, 2**5 * 3**5, 2**16, 10, -24, 256, 3)


@dataclass(frozen=True)
class WideProgram:
    inputs: dict
    steps: tuple
    """Each is an operation, and two operands: the numbers of earlier values, or a constant in a list."""
    outputs: tuple

    def _run(self, values, side):
        values = list(values)
        for name, *operands in self.steps:
            values.append(OPERATIONS[name][side](*(values[o] if isinstance(o, int) else o[0] for o in operands)))
        return tuple(values[output] for output in self.outputs)

    @property
    def function(self):
        names = ", ".join(self.inputs)
        return lathe.function(**self.inputs)(eval(f"lambda {names}: run([{names}], 0)", {"run": self._run}))

    def reference(self, values):
        return self._run(values.values(), 1)

    def samples(self, count, seed=0):
        """Half of the values are at an end of their range, or next to 0."""
        chance = random.Random(seed)

        def sample(each):
            special = [value for value in (each.low, each.high, -1, 0, 1) if each.low <= value <= each.high]
            return chance.choice(special) if chance.random() < 0.5 else chance.randint(each.low, each.high)

        return [{name: sample(each) for name, each in self.inputs.items()} for _ in range(count)]


def wide_program(seed, widths=(1, 3, 5, 8, 12, 16, 24), most_steps=4):
    chance, inputs, steps = random.Random(seed), {}, []
    for number in range(chance.randint(1, 3)):
        span = 2 ** chance.choice(widths)
        span = chance.choice([span, span, chance.randint(span // 2 + 1, span)])
        low = chance.choice([0, 0, -(span // 2), -(span // 2), -span, chance.randint(-3 * span, 3 * span)])
        inputs[f"x{number}"] = lathe.Int(low, low + span - 1, secret=not number or chance.random() < 0.8)
    for count in range(len(inputs), len(inputs) + chance.randint(1, most_steps)):
        constant = chance.choice([chance.choice(MODULI), chance.randint(1, 2 ** chance.choice(widths)), -7])
        second = [constant] if chance.random() < 0.3 else chance.randrange(count)
        steps.append((chance.choice(sorted(OPERATIONS)), chance.choice([count - 1, chance.randrange(count)]), second))
    total = len(inputs) + len(steps)
    return WideProgram(inputs, tuple(steps), (total - 1, *chance.sample(range(total), chance.randint(0, 1))))


def representation(seed, kind=None):
    chance = random.Random(f"representation {seed}")
    base, capacity = chance.choice([(2, 4), (2, 8), (4, 16), (4, 16), (4, 32), (8, 16), (8, 64), (16, 32)])
    return Representation(
        kind=kind or chance.choice(KINDS),
        base=base,
        capacity=capacity,
        whole=chance.choice([base, capacity, 64]),
        limb=chance.choice([1, 1, 2]),
        halves=chance.random() < 0.3,
        prefix=chance.random() < 0.3,
        by_cost=chance.random() < 0.3,
    )
