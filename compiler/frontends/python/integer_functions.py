"""Divisors, roots, counts of bits and modular powers. Each is one table on narrow values, and a loop on wide ones."""

import math
from collections import Counter
from functools import partial, reduce
from typing import Any

import numpy as np

from lathe.compiler.frontends.python.dtypes import INTEGER
from lathe.compiler.frontends.python.lookups import AT_ANY_WIDTH, apply
from lathe.compiler.frontends.python.promotion import shaped_like
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import Handler, Tracer, find_recording, lift
from lathe.compiler.graph.intervals import width
from lathe.compiler.graph.limits import MAX_BITS
from lathe.compiler.scalar.operations import LISTED_POWERS
from lathe.errors import InputError
from lathe.optimizer.bgv.primes import is_prime

MOST_LISTED = 2**20
"""The most combinations of the operands' values for which one table is used."""
DIGIT_BITS = 4
"""Bits are counted this many at a time, which the cheapest lookup holds."""
ROOT_BITS = 16
"""A table gives the root of this many leading bits."""
_LARGEST_TRIAL = 2**16
_WITNESSES = tuple(range(2, 200))


def _integer(recording: Recording, value: Any) -> Any:
    return lift(recording, value).converted(INTEGER)


def _range(x: Tracer) -> tuple[int, int]:
    return x.recording.proven_range(x.node) if x.size else (0, 0)


def _cases(*operands: Tracer) -> int:
    return math.prod(high - low + 1 for low, high in map(_range, operands))


def _digits(x: Any) -> list[Any]:
    """Returns the digits of the absolute value, the most significant first."""
    size = abs(x)
    shifts = range(0, max(_range(size)[1].bit_length(), 1), DIGIT_BITS)
    return [(size >> shift) % 2**DIGIT_BITS for shift in reversed(shifts)]


def bit_count(x: Any) -> Any:
    if _cases(x) <= 2**DIGIT_BITS:
        return apply(int.bit_count, x)
    return sum(apply(int.bit_count, digit) for digit in _digits(x))


def bit_length(x: Any) -> Any:
    """Sums the lengths of the digits, where one below a digit that is not 0 counts in full."""
    if _cases(x) <= 4**DIGIT_BITS:
        return apply(int.bit_length, x)
    lengths: list[Any] = []
    for digit in _digits(x):
        own = apply(int.bit_length, digit)
        lengths.append(np.maximum(own, DIGIT_BITS * (lengths[-1] > 0)) if lengths else own)
    return sum(lengths)


def square_root(x: Any) -> Any:
    """Takes the leading bits of the root from a table, and each of the others by a trial subtraction."""
    low, high = x.recording.proven_range(x.node, needed=(0, 2**MAX_BITS))
    if low < 0:
        raise InputError(f"the argument of isqrt can be {low}, and must not be negative\nBound it: np.maximum(x, 0).")
    if high - low < MOST_LISTED:
        return apply(math.isqrt, x)
    steps = (high.bit_length() - ROOT_BITS + 1) // 2
    leading = x >> 2 * steps
    root, rest = apply(math.isqrt, leading), apply(lambda value: value - math.isqrt(value) ** 2, leading)
    for place in reversed(range(steps)):
        rest, trial = 4 * rest + (x >> 2 * place) % 4, 4 * root + 1
        fits = rest >= trial
        # The rest is at most twice the root. A remainder by a power of two says so, and only drops digits.
        rest = (rest - fits * trial) % 2 ** (2 * math.isqrt(high >> 2 * place)).bit_length()
        root = 2 * root + fits
    return root


def _gcd(a: Any, b: Any) -> Any:
    """Returns the greatest common divisor. On wide values it uses Stein's algorithm, each step of which takes a bit off
    one of them.
    """
    if _cases(a, b) <= MOST_LISTED:
        return apply(math.gcd, a, b)
    b, a = sorted((abs(a), abs(b)), key=lambda each: _range(each)[1])
    (least, smaller), (_, larger) = _range(b), _range(a)
    if least > 0 and (least == smaller or 2 * smaller.bit_length() <= larger.bit_length()):
        return _gcd(a % b, b)
    widths, either = [smaller.bit_length(), larger.bit_length()], a | b
    twos = bit_count(~either & (either - 1) % 2 ** max(widths))
    a, b = a >> twos, b >> twos
    a, b = np.where(b & 1, a, b), np.where(b & 1, b, a)  # From here on b is odd, unless both are 0.
    for _ in range(sum(widths) - 1):
        taken = (a & 1) * b
        a, b = abs(a - taken) >> 1, np.where(a < taken, a, b)
    return (b << twos) % 2 ** max(widths)


def _lcm(a: Any, b: Any) -> Any:
    return apply(math.lcm, a, b) if _cases(a, b) <= MOST_LISTED else abs(a) // _gcd(a, b) * abs(b)


def _truncated_remainder(a: Any, b: Any) -> Any:
    """Returns the remainder that has the sign of the dividend, or 0 where the divisor is 0."""
    size = abs(a) % np.maximum(abs(b), 1)
    return np.where(a < 0, -size, size)


def _modular_power(recording: Recording, base: Any, exp: Any, mod: Any = None) -> Any:
    """Records `base**exp % mod` if that is one table or a square. Otherwise it reduces every product."""
    if mod is None:
        return base**exp
    base, exponent = _integer(recording, base), _integer(recording, exp)
    low, high = recording.proven_range(exponent.node, needed=(0, 2**MAX_BITS))
    if low < 0:
        inverse = _inverse(base, mod)
        if low == high == -1:
            return inverse % mod + 0 * exponent
        return _modular_power(recording, np.where(exponent < 0, inverse, base), abs(exponent), mod)
    operands = [each for each in (base, exponent, mod) if isinstance(each, Tracer)]
    if (high <= 2 or _cases(*operands) <= LISTED_POWERS) and high * width(_range(base)) <= MAX_BITS:
        return base**exponent % mod
    if len(operands) == 2 and _cases(*operands) <= LISTED_POWERS:
        return apply(pow, base, exponent, mod)
    result, square = base ** (exponent & 1) % mod, base % mod
    for place in range(1, high.bit_length()):
        square = square * square % mod
        if low != high:
            result = result * np.where((exponent >> place) & 1, square, 1) % mod
        elif high >> place & 1:
            result = result * square % mod
    return result


def _inverse(x: Any, modulus: Any) -> Any:
    """Returns a modular inverse. On wide values it takes Fermat's power modulo the primes of the modulus, which
    Newton's steps lift to all of it.
    """
    recording = x.recording
    if find_recording(modulus) is not None or np.ndim(modulus):
        if _cases(x, lift(recording, modulus)) > MOST_LISTED:
            raise InputError("the modulus of an inverse must be one constant, unless it and the value are narrow")
        return apply(pow, x, -1, modulus)
    if not (size := abs(int(modulus))):
        raise InputError("division by zero")
    low, high = _range(x)
    if high - low < MOST_LISTED and all(math.gcd(value, size) == 1 for value in range(low, high + 1)):
        return apply(pow, x, -1, size)
    powers = _factors(size)
    if shared := [prime for prime in powers if recording.proven_range((x % prime).node, needed=(1, prime))[0] < 1]:
        order = math.lcm(*((prime - 1) * prime ** (count - 1) for prime, count in powers.items()))
        raise InputError(
            f"this value may be a multiple of {shared[0]}, and then has no inverse modulo {size}\n"
            f"It spans {low}..{high}. Narrow that, or write pow(x, {order - 1}, {size}), "
            "which is the inverse wherever there is one."
        )
    if size <= MOST_LISTED:
        return apply(lambda value: pow(value, -1, size) if math.gcd(value, size) == 1 else 0, x % size)
    known = math.prod(powers)
    inverse = _modular_power(recording, x % known, math.lcm(*(prime - 1 for prime in powers)) - 1, known)
    while known < size:
        known = math.gcd(known * known, size)
        inverse = inverse * (2 - x % known * inverse % known) % known
    return inverse


def _factors(number: int) -> Counter[int]:
    """Factors a number, and returns the exponent of each prime. All but one of them must be small."""
    found, rest = Counter[int](), number
    for trial in range(2, min(math.isqrt(number) + 1, _LARGEST_TRIAL)):
        while rest % trial == 0:
            found[trial], rest = found[trial] + 1, rest // trial
    if rest > 1 and not is_prime(rest, _WITNESSES[: rest - 2]):
        raise InputError(
            f"cannot prove that this value has an inverse, since the factors of {number} are unknown\n"
            "If you know Euler's totient t of it, write pow(x, t - 1, m)."
        )
    return found + Counter([rest] * (rest > 1))


def _as_ufunc(ufunc: np.ufunc, steps: Handler, recording: Recording, *operands: Any) -> Tracer:
    return shaped_like(steps(*(_integer(recording, each) for each in operands)), ufunc, *operands)


def _on_scalars(steps: Handler, instead: str, recording: Recording, *operands: Any) -> Any:
    """Handles one of Python's own functions, which take single integers. `gcd` and `lcm` take any number of them."""
    first, *others = values = [_integer(recording, each) for each in operands]
    if any(each.ndim for each in values):
        raise InputError(f"this function takes single integers, and is given an array\nWrite {instead}.")
    if steps in (_gcd, _lcm):
        return reduce(steps, others, first)[()] if others else abs(first)
    return steps(first)[()]


AT_ANY_WIDTH += [(int.bit_count, bit_count), (int.bit_length, bit_length), (math.isqrt, square_root)]

INTEGER_HANDLERS: dict[object, Handler] = {
    pow: _modular_power,
    "modular power": _modular_power,
    np.gcd: partial(_as_ufunc, np.gcd, _gcd),
    np.lcm: partial(_as_ufunc, np.lcm, _lcm),
    np.fmod: partial(_as_ufunc, np.fmod, _truncated_remainder),
    np.bitwise_count: partial(_as_ufunc, np.bitwise_count, bit_count),
    math.gcd: partial(_on_scalars, _gcd, "np.gcd(a, b)"),
    math.lcm: partial(_on_scalars, _lcm, "np.lcm(a, b)"),
    math.isqrt: partial(_on_scalars, square_root, "lathe.apply(math.isqrt, x)"),
    int.bit_count: partial(_on_scalars, bit_count, "np.bitwise_count(x)"),
    int.bit_length: partial(_on_scalars, bit_length, "lathe.apply(int.bit_length, x)"),
}
