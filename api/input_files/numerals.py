"""Reads numbers as people and spreadsheets write them. One in doubt is refused, and so is a rounded integer."""

import re
import unicodedata

from lathe.compiler.strict_json import read_decimal, read_digits
from lathe.errors import InputError

_TRUTHS = {"true": 1, "false": 0}
_TYPOGRAPHY = str.maketrans("−–’\u00a0\u2009\u202f", "--''''")

_PREFIXED = re.compile(r"[+-]?0(x[0-9a-f]+|o[0-7]+|b[01]+)")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*|,[0-9]+)?|\.[0-9]+)(e[+-]?[0-9]+)?")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([.,'])[0-9]{3}(?:\2[0-9]{3})*)((?!\2)[.,][0-9]+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_numeral(text: str) -> bool:
    """Whether it is written as a number, whole or not."""
    text = _plain(text)
    return text in _TRUTHS or any(form.fullmatch(text) for form in (_DECIMAL, _PREFIXED, _GROUPED))


def decimal_mark(text: str) -> str | None:
    """The mark in a number that can only be a decimal one.

    >>> [decimal_mark(text) for text in ("0,25", "1.234,5", "0.998", "9.100", "1,234,567", "1,a")]
    [',', ',', '.', None, None, None]
    """
    plain = _plain(text)
    if grouped := _GROUPED.fullmatch(plain):
        return grouped[3] and grouped[3][0]
    return next((mark for mark in ",." if mark in plain), None) if _DECIMAL.fullmatch(plain) else None


def read_number(text: str, real: bool = False, point_is_decimal: bool = True) -> int | float:
    """Reads an integer, or for a `real` input any number. There 1.250 has a decimal point if `point_is_decimal`.

    >>> [read_number(text, real=True) for text in ("1.250", "-.5e1", "0,25", "1.234,5")]
    [1.25, -5.0, 0.25, 1234.5]
    >>> [read_number(text) for text in ("0xff", "−12,0", "1,234,567", "1.25E+02", "TRUE")]
    [255, -12, 1234567, 125, 1]
    """
    plain = _plain(text)
    if plain in _TRUTHS:
        return _TRUTHS[plain]
    if _PREFIXED.fullmatch(plain):
        return int(plain, 0)
    if _THOUSANDS_OR_DECIMALS.fullmatch(plain) and not (real and point_is_decimal and "." in plain):
        raise InputError(f"{text!r} may hold a thousands separator or a decimal mark; write it in plain digits")
    if real and "," not in plain and _DECIMAL.fullmatch(plain) and not plain.lstrip("+-").isdigit():
        return float(plain)
    if grouped := _GROUPED.fullmatch(plain):
        plain = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    if not _DECIMAL.fullmatch(plain):
        raise InputError(
            f"{text[:40]!r} is not {'a number' if real else 'an integer'}" if plain else "a value is missing"
        )
    if plain.lstrip("+-").isdigit():
        return read_digits(plain)
    return (float if real else read_decimal)(plain.replace(",", "."))


def _plain(text: str) -> str:
    text = text.strip().lower()
    if text.isascii():
        return text
    return "".join(str(unicodedata.decimal(letter, letter)) for letter in text.translate(_TYPOGRAPHY))
