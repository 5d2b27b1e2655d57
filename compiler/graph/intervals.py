"""The range of each nonlinear operation from the ranges of its operands, for those too wide to enumerate."""

from collections.abc import Callable

from lathe.compiler.graph.arithmetic import check_count
from lathe.compiler.graph.limits import MAX_BITS, check_bits

Interval = tuple[int, int]


def width(a: Interval) -> int:
    """The least n with -2^n <= a < 2^n."""
    return max(a[1], ~a[0]).bit_length()


def _hull(values: list[int]) -> Interval:
    return min(values), max(values)


def _mul(a: Interval, b: Interval) -> Interval:
    return _hull([x * y for x in a for y in b])


def _floordiv(a: Interval, b: Interval) -> Interval:
    divisors = [y for y in (*b, -1, 0, 1) if b[0] <= y <= b[1]]
    return _hull([x // y if y else 0 for x in a for y in divisors])


def _mod(a: Interval, b: Interval) -> Interval:
    ends = list(a) if b[0] <= 0 <= b[1] else []
    if b[1] > 0:
        ends += [0, min(b[1] - 1, a[1]) if a[0] >= 0 else b[1] - 1]
    if b[0] < 0:
        ends += [0, max(b[0] + 1, a[0]) if a[1] <= 0 else b[0] + 1]
    return _hull(ends)


def _pow(a: Interval, b: Interval) -> Interval:
    check_count(b[0], "exponent")
    check_bits((max(-a[0], a[1]).bit_length() - 1) * b[1])
    bases = [x for x in (*a, 0) if a[0] <= x <= a[1]]
    return _hull([x**y for x in bases for y in (*b, b[0] + 1, b[1] - 1) if b[0] <= y <= b[1]])


def _lshift(a: Interval, b: Interval) -> Interval:
    check_count(b[0], "shift count")
    check_bits(b[1])
    return _hull([x << y for x in a for y in b])


def _rshift(a: Interval, b: Interval) -> Interval:
    check_count(b[0], "shift count")
    return _hull([x >> min(y, MAX_BITS) for x in a for y in b])


def _and(a: Interval, b: Interval) -> Interval:
    if limits := [high for low, high in (a, b) if low >= 0]:
        return 0, min(limits)
    return -(2 ** max(width(a), width(b))), max(a[1], b[1])


def _or(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return max(a[0], b[0]), min(2 ** max(width(a), width(b)) - 1, a[1] + b[1])
    low, high = _and((~a[1], ~a[0]), (~b[1], ~b[0]))
    return ~high, ~low


def _xor(a: Interval, b: Interval) -> Interval:
    top = 2 ** max(width(a), width(b))
    return (0, min(top - 1, a[1] + b[1])) if a[0] >= 0 and b[0] >= 0 else (-top, top - 1)


def _abs(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _quarter_square(a: Interval) -> Interval:
    low, high = _abs(a)
    return low * low // 4, high * high // 4


def _eq(a: Interval, b: Interval) -> Interval:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


BOUNDS: dict[str, Callable[..., Interval]] = {
    "identity": lambda a: a,
    "abs": _abs,
    "quarter_square": _quarter_square,
    "mul": _mul,
    "floordiv": _floordiv,
    "mod": _mod,
    "pow": _pow,
    "lshift": _lshift,
    "rshift": _rshift,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "lt": lambda a, b: (int(a[1] < b[0]), int(a[0] < b[1])),
    "eq": _eq,
}
