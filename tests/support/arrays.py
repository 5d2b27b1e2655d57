"""Seeded random array programs. Each is one Python function, which runs on NumPy's arrays as well as on traced ones."""

from functools import partial
from random import Random

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import lathe

SHAPES = [(70,), (6, 35), (40, 3), (3, 4, 9), (37, 2)]
TABLE = np.array([3, -1, 4, 1, -5, 9, 2, 6])


def _scan(step, state, xs):
    """`lathe.scan` on traced values, and a plain loop on NumPy's."""
    if type(xs) is not np.ndarray:
        return lathe.scan(step, state, xs)
    ys = []
    for x in xs:
        state, y = step(state, x)
        ys.append(y)
    return state, np.array(ys)


def _like(other, shape):
    """Any array, repeated or cut to a shape."""
    size = int(np.prod(shape))
    return np.tile(other.ravel(), -(-size // other.size))[:size].reshape(shape)


def _weights(r, *shape, top=3):
    found = np.random.default_rng(r.getrandbits(32)).integers(-top, top + 1, shape)
    if r.random() < 0.5 and len(shape) > 1:  # Equal and opposite filters make equal masks.
        found[..., -1] = found[..., 0] * r.choice([1, -1])
    return found


def _machine(r, a, b):
    def step(state, x):
        count, total = state
        return (count + 1, (total * 3 + x + count % 2) % 5), total - x

    (_, total), ys = _scan(step, (0, a[0] % 3), a)
    return ys if r.random() < 0.5 else total + ys[0]


def _running(r, a, b):
    return _scan(lambda s, x: (np.clip(s + x, -9, 40), s), np.zeros(a.shape[1:], int), a)[1]


def _axis(r, a):
    return r.randrange(a.ndim)


STEPS = [
    lambda r, a, b: a + _like(b, a.shape),
    lambda r, a, b: a * (_like(b, a.shape) % 3),
    lambda r, a, b: np.maximum(a, _like(b, a.shape[-1:])),
    lambda r, a, b: np.where(_like(b, (len(a), *[1] * (a.ndim - 1))) > 1, a, 2 - a),
    lambda r, a, b: a * _weights(r, a.shape[-1]),
    lambda r, a, b: a - _weights(r, *a.shape),
    lambda r, a, b: a > _weights(r, *a.shape),
    lambda r, a, b: (a[..., None] == np.arange(3)).astype(int),
    lambda r, a, b: lathe.table(TABLE)[a % 8],
    lambda r, a, b: a.T,
    lambda r, a, b: a[::-1][::2],
    lambda r, a, b: np.roll(a, 2, axis=_axis(r, a)) + a,
    lambda r, a, b: np.pad(a, 1, constant_values=r.choice([0, 0, 5])),
    lambda r, a, b: np.concatenate([a, _like(b, a.shape) + 1], axis=_axis(r, a)),
    lambda r, a, b: a.ravel()[_weights(r, 50, top=a.size - 1)],
    lambda r, a, b: a.sum(axis=_axis(r, a), keepdims=True),
    lambda r, a, b: a.sum(keepdims=True) + a,
    lambda r, a, b: r.choice([np.max, np.min, np.argmax, np.argmin])(a, axis=_axis(r, a), keepdims=True),
    lambda r, a, b: r.choice([np.any, np.all])(a > -2, axis=_axis(r, a), keepdims=True),
    lambda r, a, b: r.choice([np.cumsum, np.maximum.accumulate])(a, axis=_axis(r, a)),
    lambda r, a, b: np.sort(_like(a, (12, 3)), axis=1),
    lambda r, a, b: a @ _weights(r, a.shape[-1], r.choice([2, 5]), top=r.choice([3, 3, 5000])),
    lambda r, a, b: _weights(r, 4, len(a)) @ a.reshape(len(a), -1),
    lambda r, a, b: _like(a, (2, 5, 7)) @ _weights(r, 2, 7, 3),
    lambda r, a, b: (_like(a, (3, 34)) % 3) @ (_like(b, (34, 2)) % 2),
    lambda r, a, b: sliding_window_view(np.pad(_like(a, (6, 6)), 1), (3, 3)).reshape(36, 9) @ _weights(r, 9, 3),
    lambda r, a, b: np.correlate(_like(a, (45,)), _weights(r, 4)),
    lambda r, a, b: _like(a, (3, 2))[_like(b, (40,)) % 3],
    _machine,
    _running,
    lambda r, a, b: r.choice([np.cumprod, partial(np.prod, keepdims=True)])(a % 2 * 2 - 1, axis=_axis(r, a)),
]


def random_program(seed, steps=4):
    """Returns the function, and the declarations of its inputs."""
    chance = Random(seed)
    lows = [chance.choice([0, 0, -3, 2]) for _ in range(3)]
    inputs = {
        name: lathe.Int(low, low + chance.choice([1, 3, 7, 40]), chance.choice(SHAPES), secret=name != "p")
        for name, low in zip("xyp", lows, strict=True)
    }

    def function(x, y, p):
        r, values = Random(seed), [p, y, x]
        for _ in range(steps):
            first = values[-1] if r.random() < 0.7 else r.choice(values)
            result = r.choice(STEPS)(r, first, r.choice(values)) + 0
            result = result.ravel()[:300] if result.size > 600 else result.reshape(result.shape or (1,))
            values.append(result % r.choice([5, 8, 50]) - 2 if r.random() < 0.6 else np.clip(result >> 1, -100, 100))
        return values[-1], r.choice(values[1:])

    return function, inputs


def sample(inputs, seed):
    random = np.random.default_rng(seed)
    return {name: random.integers(each.low, each.high + 1, each.shape) for name, each in inputs.items()}
