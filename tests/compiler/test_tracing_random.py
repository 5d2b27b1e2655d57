"""Random NumPy programs, traced and held to the same code on NumPy's own arrays.

`python tests/compiler/test_tracing_random.py FIRST LAST` tries those seeds, and prints each program that differs.
"""

import copy
import random
import sys
import warnings

import numpy as np
import pytest

import lathe
from lathe.errors import InputError

SHAPES = {"a": (2, 3), "b": (3,), "c": (), "d": (2, 3, 2)}
CONSTANTS = [
    *("0", "1", "2", "3", "-2", "100", "True", "False", "np.True_", "np.uint8(200)", "np.int8(-3)", "np.array(2)"),
    *("[1, 0, 2]", "[True, False, True]", "np.array([9, 250, 0], np.uint8)", "np.array([True, True, False])"),
    *("np.arange(6).reshape(3, 2).T", "np.broadcast_to(np.int16(7), (2, 3))"),
]
KEYS = [
    *("0", "-1", "1:", "::-1", "::2", "...", "()", "None", "..., 0", ":, 1", "0, 1", ":, ::-1", "..., None", "1, ..."),
    *("[1, 0]", "[0, 0]", ":, [2, 0]", "[0, 1], [1, 1]", "np.array(1)", "[True, False]", "True", "..., [1, 0]"),
]
TRACED_KEYS = [
    *("{x} > 1", "{y} > 1", "{y}", "{y} % 2", ":, {y} > 0", "{y} != 2, 0", ":, {y} % 2", "{y} % 2, {z} % 2"),
    *("c % 2", "c % 2 - 2", "..., c % 2", "c % 2, ::2", "c % 2, b > 1", "0, :, a[:, 0] > 1", "[0, 0], {y} % 2"),
    *(":c", "c::2", "c % 2 : c % 2 + 1", "..., c % 2 : c % 2 + 2"),
]
CHOICES = {
    "t": ["bool", "bool", "int", "np.int64", "np.uint8", "np.int8", "np.int32", "np.uint16"],
    "o": ["'C'", "'F'", "'A'", "'K'"],
    "n": ["0", "-1", "1", "None"],
    "op": ["+", "-", "*", "&", "|", "^", "&", "|"],
    "cmp": ["<", "<=", ">", "==", "!="],
    "r": ["sum", "max", "min", "any", "all", "argmax", "argmin", "cumsum"],
    "u": ["add", "multiply", "subtract", "maximum", "bitwise_xor", "bitwise_and", "logical_or", "logical_xor", "gcd"],
    "b": ["True", "False"],
    "k": KEYS,
}
EXPRESSIONS = """
{x} {cmp} {v}; {x} {cmp} {v}; {x} {cmp} 2; {x} {op} {v}; {v} {op} {x}; {x} {op} {y}; ~{x}; ~{x}; -{x}; +{x}; abs({x})
{x} // 2; {x} % 3; {x} >> 1; {x} << 2; {x} ** 2; np.square({x}); np.sign({x}); {x} @ {v}; {x} @ {y}.T; np.dot({x}, {v})
np.minimum({x}, {v}); np.maximum({v}, {x}); np.where({x}, {v}, {w}); np.where({x} > 1, {y}, {z})
np.clip({x}, {v}, {w}); np.clip({x}, None, None); {x}.clip({v}); np.logical_and({x}, {v}); np.logical_not({x})
np.logical_xor({v}, {x}); {x}.{r}({n}); np.{r}({x}, axis={n}); np.max({x}, {n}, keepdims=True)
np.sum({x}, {n}, keepdims=True); sum({x}); np.count_nonzero({x}, axis={n}); np.add.reduce({x})
np.maximum.accumulate({x}); np.add.accumulate({x}); np.sort({x}, {n}); np.prod({x} % 2, {n}); np.cumprod({x} > 0)
np.diff({x}); np.diff({x}, 2, 0); np.diff({x}, 0); np.trace({x}); np.outer({x}, {v}); np.multiply.outer({x}, {v})
np.convolve({x}, {v}); np.correlate({x}, {v}, 'same'); np.tensordot({x}, {v}, 1); {x}[{k}]; {x}[{k}]; {x}[{k}]
{x}[{k}]; {x}[{s}]; {x}[{s}].sum(); {x}[{s}].all(); ({x}[{s}] * 2).sum(); {x}; {x}.T; {x}.T; {x}.reshape(-1)
{x}.reshape(3, -1); {x}.reshape(-1, 2, order={o}); {x}.ravel({o}); {x}.flatten({o}); np.ravel({x}); {x}.copy()
{x}.copy({o}); np.copy({x}); copy.copy({x}); {x}.astype({t}); {x}.astype({t}); {x}.astype({t}, {o}, copy=False)
np.asarray({x}); np.asarray({x}, {t}); np.array({x}); np.array({x}, order={o}, ndmin=2); np.ascontiguousarray({x})
np.asarray({x}, order={o}); np.asfortranarray({x}); np.array([{x}, {v}]); np.array([{x}, {y}], {t}); np.sum([{x}, {y}])
np.zeros_like({x}); np.zeros_like({x}, dtype={t}); np.ones_like({x}, {t}, {o}); np.full_like({x}, {v})
np.zeros_like({x}, shape=(3, 2)); np.stack([{x}, {v}]); np.stack([{x}, {x}], -1); np.concatenate([{x}, {v}], {n})
np.concatenate([{x}, {x}]); np.hstack([{x}, {v}]); np.vstack([{v}, {x}]); np.append({x}, {v})
np.column_stack([{x}, {y}]); np.pad({x}, 1); np.pad({x}, 1, constant_values=5); np.pad({x}, 1, 'edge'); np.triu({x})
np.tril({x}); np.diag({x}); np.diagonal({x}); np.flip({x}); np.roll({x}, 1, {n}); np.rot90({x}); np.tile({x}, 1)
np.tile({x}, 2); np.repeat({x}, 2, {n}); np.delete({x}, 0, {n}); np.squeeze({x}); np.expand_dims({x}, 0)
np.swapaxes({x}, 0, -1); np.moveaxis({x}, 0, -1); np.broadcast_to({x}, (2, 3)); np.atleast_2d({x})
np.array_split({x}, 2)[0]; sliding_window_view({x}, 2, -1); np.take({x}, [1, 0], {n})
np.take({x}, {y}, {n}, mode='wrap'); np.take_along_axis({x}, {y} % 2, -1); {x} * ({y}.dtype == bool)
{x} + isinstance({y}, np.ndarray); {x} + np.isscalar({y}); {x} + np.iterable({y}); divmod({x}, 2)[1]
np.max([{x}, {v}], 0); np.diff([{x}, {y}], axis=0); np.full((2, 3), {x}); np.copy([{x}]); np.dot({v}, [{x}, {y}])
np.{u}.reduce({x}, {n}); np.{u}.reduce([{x}, {y}]); np.{u}.accumulate({x}, -1); np.{u}.outer({x}, {v})
np.{u}.reduce({x}, {n}, {t}, keepdims=True); np.{u}.reduceat({x}, [0, 1]); np.{u}({x}, {v}, dtype={t})
np.sum({x}, {n}, {t}); {x}.cumsum({n}, dtype={t}); np.max({x}, {n}, initial=1); {x}.sum(where={y} > 1); np.ptp({x}, {n})
np.stack([{x}, {y}], dtype={t}, casting='unsafe'); np.round({x}, -1); np.round({x}); np.gcd({x}, {v}); np.lcm({v}, {x})
np.fmod({x}, {v}); np.fmax({x}, {v}); np.bitwise_count({x}); np.einsum('...i,...i', {x}, {v}); np.einsum('i...', {x})
np.einsum('iji->ji', {x}); np.einsum('iji', {x}); np.einsum('i...,j,...j->ji...', {x}, b, {v}); np.inner({x}, {v})
np.vdot({x}, {v}); np.vecdot({x}, {v}); np.kron({x}, {v}); np.select([{x} > 1, {y} < 0], [{v}, {z}], {w})
np.choose({x}, [{v}, {y}], mode='clip'); np.isin({x}, {v}); np.isin({v}, {x}, invert=True)
np.where(np.array_equal({x}, {v}), {x}, 0); np.digitize({x}, [0, 2, 2], {b}); np.searchsorted(np.sort(b), {x})
np.bincount({x} % 3, minlength=4); np.histogram({x}, 3, (-1, 4))[0]; np.argsort({x}, {n}, 'stable'); np.lexsort({x})
np.partition({x}, 1, None)[1]; np.take({x}, np.argpartition({x}, 0, None)[0]); np.median({x}, {n}).astype(int)
np.zeros((2, 3), {t}); np.ones(3, {t}); np.full((3, 2), 2, order={o}); np.linalg.matrix_power({x}[..., :2], 2)
"""
STATEMENTS = """
{x}[{k}] = {v}; {x}[{k}] = {y}[{k}]; {x}[{k}] = 5; {x}[...] = {v}; {x}[{s}] = {v}; {x}[{s}] = 3; {x}[{s}] {op}= 2
{x} {op}= {v}; {x} {op}= {y}; {x} {op}= 3; {x}[{k}] {op}= {v}; {x}.sort(); np.maximum({y}, {v}, out={x})
np.less({y}, {v}, {x}); {x} //= 2; {x}.shape = (-1, 2); {x}[{s}] {op}= {v}; {x}[{s}] = {y}[{s}]; {x}[{s}][{k}] = {v}
np.{u}.at({x}, {y} % 2, {v}); np.put({x}, {y}, {v}, 'wrap'); np.put_along_axis({x}, {y} % 2, {v}, 0); {x}.fill(c)
np.copyto({x}, {v}, where={y} > 1); np.putmask({x}, {x} > 1, {v}); np.add({y}, 1, out={x}, where={z} > 0)
"""


class Templates(dict):
    def __init__(self, rng, names):
        self.rng, self.names = rng, names

    def __missing__(self, field):
        rng = self.rng
        if field in "xyz":
            return self.setdefault(field, rng.choice(self.names + self.names[-2:] * 2))
        if field in "vw":
            return rng.choice(CONSTANTS if rng.random() < 0.5 else self.names)
        return rng.choice(TRACED_KEYS).format_map(self) if field == "s" else rng.choice(CHOICES[field])


def run(lines, inputs):
    namespace = {"np": np, "copy": copy, "sliding_window_view": np.lib.stride_tricks.sliding_window_view}
    namespace.update(inputs)
    exec("\n".join(lines), namespace)
    return {name: value for name, value in namespace.items() if name in SHAPES or name[0] == "v"}


def on_numpy(lines, inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return run(lines, {name: value.copy() for name, value in inputs.items()})


def observed(values):
    """Each value, and what shows its dtype, whether it is a scalar, and its order in memory."""
    return {
        f"{name}.{aspect}": seen
        for name, value in values.items()
        for aspect, seen in {
            "values": value,
            "dtype": ord(value.dtype.kind) * 10 + value.dtype.itemsize,
            "array": isinstance(value, np.ndarray),
            "order": value.ravel("K"),
        }.items()
    }


def adds_booleans(line, before):
    """`+` on two Booleans counts, which is the one difference from NumPy that these programs can reach."""
    operands = line.partition(" = ")[2].split(" + ") if " + " in line else line.split(" += ")
    return len(operands) == 2 and all(np.asarray(eval(each, {"np": np} | before)).dtype == bool for each in operands)


def traced(lines, inputs):
    declared = {name: lathe.Int(-2, 5, shape) for name, shape in SHAPES.items()}
    return lathe.function(**declared)(lambda **values: observed(run(lines, values)))(**inputs)


def differences(seed):
    """Grows a program by lines that NumPy runs and Lathe accepts. Also gives the share of lines that it accepted."""
    rng = random.Random(seed)
    inputs = {
        name: np.random.default_rng([seed, len(shape)]).integers(-2, 6, shape)[()] for name, shape in SHAPES.items()
    }
    lines, values, tried = [], dict(inputs), 0
    while len(lines) < 8:
        forms = STATEMENTS if rng.random() < 0.3 else EXPRESSIONS
        line = rng.choice(forms.strip().replace("\n", "; ").split("; ")).format_map(Templates(rng, list(values)))
        line = line if forms is STATEMENTS else f"v{len(lines)} = {line}"
        try:
            after = on_numpy([*lines, line], inputs)
            usable = all(0 < each.size < 99 and abs(each.astype(float)).max() < 2**20 for each in after.values())
            if not usable or any(each.dtype.kind not in "biu" for each in after.values()):
                continue
            if adds_booleans(line, values) and (" += " not in line or np.isscalar(values.get(line.split()[0]))):
                continue
        except Exception:
            continue
        tried += 1
        try:
            found = traced([*lines, line], inputs)
        except InputError:
            continue
        lines, values = [*lines, line], after
        if wrong := [name for name, seen in observed(after).items() if not np.array_equal(found[name], seen)]:
            return (wrong, lines), 0
    return None, len(lines) / tried


@pytest.mark.parametrize("first", range(0, 90, 30))
def test_random_programs_give_what_numpy_gives(first):
    faults, accepted = zip(*map(differences, range(first, first + 30)), strict=True)
    assert not any(faults)
    assert np.mean(accepted) > 0.9


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        if fault := differences(seed)[0]:
            print(seed, *fault, flush=True)
