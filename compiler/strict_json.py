"""Reads the JSON that people write. No name may appear twice, and an error names the mistake that was made."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

from lathe.compiler.graph.limits import check_bits
from lathe.errors import InputError

T = TypeVar("T")

_EXACT_DIGITS = 15
_SLIPS = {
    r"//|/\*|#": "JSON has no comments",
    r"```": "remove the code fence around it",
    r"['‘’“”]": 'JSON takes only straight double quotes (")',
    r"True|False|None": "JSON writes true, false and null",
}
"""The message for each common mistake, by a pattern of the text at which reading stopped."""
_MAYBE_SURROGATE = re.compile(r"\\u[dD]|[\0\xed\ud800-\udfff]")
"""Matches what may be a surrogate: as an escape, in UTF-16 or UTF-8 bytes, or in text. Python reads a lone one, and
then cannot write it.
"""


def decoded(content: bytes) -> str:
    """Decodes the text of a file, with or without a byte-order mark."""
    return content.decode(json.detect_encoding(content), errors="replace")


def parse_json(text: str | bytes, *, integers: bool = False) -> Any:
    """Parses JSON strictly. With `integers`, a number such as 12.0 is read as an integer, and refused if it may have
    been rounded.
    """
    try:
        value = json.loads(
            text.removeprefix("\ufeff") if isinstance(text, str) else text,
            object_pairs_hook=without_repeats,
            parse_int=read_digits,
            parse_float=_whole_if_it_is if integers else None,
        )
        if _MAYBE_SURROGATE.search(text if isinstance(text, str) else text.decode("latin-1")):
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except UnicodeEncodeError as error:
        raise InputError(f"it holds {error.object[error.start]!a}, which is half of a character") from None
    except json.JSONDecodeError as error:
        raise InputError(_explain(error)) from None
    except UnicodeDecodeError as error:
        raise InputError(f"it is not valid JSON: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def without_repeats(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    members = dict(pairs := list(pairs))
    if len(members) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0][:60]
        raise InputError(f"{name if name.isidentifier() else repr(name)} is given twice")
    return members


def read_digits(digits: str) -> int:
    check_bits(3 * len(digits))  # Python itself refuses to read much longer ones.
    return int(digits)


def read_decimal(text: str) -> int:
    """Reads an integer that has a point or an exponent. It must show its units digit, and be exact as a float."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise InputError(f"the exponent of {text[:40]} is too long") from None
    if not number:
        return 0
    if int(number.as_tuple().exponent) > 0 or number.copy_abs() >= 10**_EXACT_DIGITS:
        raise InputError(
            f"{text[:40].upper()} may have been rounded; write every digit, with no point or exponent "
            "(in a spreadsheet, format the cell as text and enter it again)"
        )
    if number != number.to_integral_value():
        raise InputError(f"{text[:40]!r} is not an integer")
    return int(number)


def _whole_if_it_is(text: str) -> int | float:
    """Reads a number that has a point as an integer, if it is whole. A fraction stays a float, so that a later check
    can refuse it and say where it is.
    """
    number = float(text)
    return read_decimal(text) if number.is_integer() else number


def _explain(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "it is empty"
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    cause = next((slip for start, slip in _SLIPS.items() if re.match(start, after)), cause)
    if before.endswith(",") and after.startswith(("}", "]")):
        cause = "a comma may not follow the last item"
    elif not after:
        cause = "it ends too early"
    elif error.msg == "Extra data" and after.startswith(("{", "[")):
        cause = "a second value follows the first; put them in one list"
    return f"it is not valid JSON at line {error.lineno}, column {error.colno}: {cause}"
