"""Probabilities, sizes and bounds as people write them."""

import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal, InvalidOperation, localcontext
from math import ceil, floor, isfinite, log2, log10

from lathe.errors import InputError

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,4})?"
_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
LEAST_LOG2_P_FAIL = -512


def log2_probability(value: float | str) -> float:
    """
    >>> [round(log2_probability(p), 2) for p in ("2^-128", "2**-40", "1e-12", 0.25)]
    [-128.0, -40.0, -39.86, -2.0]
    """
    text = str(value).strip().lower().replace("−", "-")
    try:
        if power := re.fullmatch(rf"(2|10)\s*(?:\^|\*\*)\s*[({{]?({_NUMBER})[)}}]?", text):
            bits = float(power[2]) * log2(int(power[1]))
        else:
            bits = round(float(Decimal(text).ln() / Decimal(2).ln()), 9)
    except InvalidOperation:
        raise InputError(f"{value!r} is not a probability; write it like 2^-128, 2**-40 or 1e-12") from None
    if not LEAST_LOG2_P_FAIL <= bits < 0:
        advice = "; write it like 2^-40" * (bits >= 0)
        raise InputError(f"a failure probability must be from 2^{LEAST_LOG2_P_FAIL} to below 1, not {value}{advice}")
    return bits


def byte_count(value: float | str) -> int:
    """
    >>> [byte_count(size) for size in ("200MB", "1.5 GiB", 4096)]
    [200000000, 1610612736, 4096]
    """
    size = re.fullmatch(rf"({_NUMBER})\s*([kmgt]i?|)b?", str(value).strip().lower())
    if not size or not isfinite(count := float(size[1]) * _UNITS[size[2]]) or count < 1:
        raise InputError(f"{value!r} is not a size; write it like 200MB or 1.5GiB")
    return round(count)


def bound(name: str, value: int | str | range | tuple[int | None, int | None]) -> tuple[str, int, int]:
    """
    >>> [bound("n", text)[1:] for text in (800, "700..900", "..900", (5, 7), range(2, 5))]
    [(800, 800), (700, 900), (0, 900), (5, 7), (2, 4)]
    """
    if isinstance(value, range) and value.step == 1:
        value = value.start, value.stop - 1
    text = (
        "..".join("" if end is None else str(end) for end in value) if isinstance(value, tuple | list) else str(value)
    )
    ends = re.fullmatch(r"\s*(\d{1,9})\s*|\s*(\d{0,9})\s*\.\.\s*(\d{0,9})\s*", text)
    if not ends:
        raise InputError(f"{name}={text} is not a bound; write one value, or a range like 700..900, 700.. or ..900")
    low, high = int(ends[1] or ends[2] or 0), int(ends[1] or ends[3] or 2**31)
    if low > high:
        raise InputError(f"{name}={text} is an empty range")
    return name, low, high


def format_bytes(count: float, up: bool = False) -> str:
    """Formats a size to three significant digits. A size that is offered as a limit rounds `up`, so that it works.

    >>> format_bytes(90_112_000), format_bytes(90_112_000, up=True), format_bytes(12)
    ('90.1 MB', '90.2 MB', '12 B')
    """
    if count >= 1000:
        step = 10 ** (floor(log10(count)) - 2)
        count = (ceil if up else round)(count / step) * step
    power = min(floor(log10(max(count, 1)) / 3), 5)
    return f"{count / 1000**power:g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}"


def time_here(seconds: float | None) -> list[tuple[str, str]]:
    """Returns a report's row for the time on the machine at hand, if it has one."""
    return [] if seconds is None else [("on this machine", f"about {format_seconds(seconds)} on one thread")]


def format_seconds(seconds: float) -> str:
    """
    >>> format_seconds(0.00712), format_seconds(75.2)
    ('7.12 ms', '75.2 s')
    """
    return (
        f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"
    )


def format_security(bits: float) -> str:
    """A security level to a tenth of a bit, rounded down so that it claims no more than there is.

    >>> format_security(127.96), format_security(128.1)
    ('127.9', '128.1')
    """
    with localcontext(rounding=ROUND_FLOOR):
        return f"{Decimal(str(bits)):.1f}"


def format_rating(bits: float | None) -> str:
    """Formats a security rating, where 0 or None means that the key is not rated.

    >>> format_rating(127.96), format_rating(0)
    ('127.9 bits', 'not rated')
    """
    return f"{format_security(bits)} bits" if bits else "not rated"


def failure_exponent(log2_probability: float) -> float:
    """A failure probability's exponent to two places, rounded up so that it hides no risk.

    >>> failure_exponent(-127.996), failure_exponent(-40.3)
    (-127.99, -40.3)
    """
    with localcontext(rounding=ROUND_CEILING):
        return float(f"{Decimal(str(log2_probability)):.2f}")


def format_probability(log2_probability: float) -> str:
    """
    >>> format_probability(-129.5815), format_probability(-1e6), format_probability(0)
    ('2^-129.58', 'under 2^-10000', '1')
    """
    if log2_probability < -10_000:
        return "under 2^-10000"
    return f"2^{exponent:.2f}" if (exponent := failure_exponent(log2_probability)) < 0 else "1"


def format_cost(cost: float, cost_model: str) -> str:
    """
    >>> format_cost(0.00712, "time"), format_cost(4.56e7, "operations"), format_cost(2e8, "key-size")
    ('7.12 ms', '45.6 M', '200 MB')
    """
    if cost_model == "time":
        return format_seconds(cost)
    return format_bytes(cost) if cost_model == "key-size" else format_bytes(cost).removesuffix("B").rstrip()


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


_SOURCE_NAMES = {
    "large_input": "encryption under the GLWE key",
    "small_input": "encryption under the LWE key",
    "public_input": "encryption under the public key",
    "conversion": "conversion from BGV",
    "large_compression": "compression under the GLWE key",
    "small_compression": "compression under the LWE key",
    "trace_compression": "compression by packing",
    "selector_switch": "circuit bootstrap's modulus switch",
    "bootstrap_rounding": "bootstrap decomposition",
    "bootstrap_fft": "bootstrap FFT",
    "selector": "GGSW selector",
    "cmux": "CMux",
    "tensor": "tensor product",
    "tensor_rotation": "blind rotation in a tensor product",
    "slots": "lookup in slots",
}


def format_source(source: str) -> str:
    """Returns the words by which reports name a source of noise."""
    return _SOURCE_NAMES.get(source, source.replace("_", " "))
