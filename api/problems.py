"""Turns pydantic's validation errors into one sentence that names the field."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from lathe.errors import InputError, SettingError

MOST_PROBLEMS = 3


def field_problem(error: Mapping[str, Any]) -> tuple[str, str]:
    """The dotted path of the field, which is empty for the whole value, and what is wrong with it."""
    field = ".".join(str(part)[:60] for part in error["loc"])
    if error["type"] == "missing":
        return field, "this field is required"
    if error["type"] == "extra_forbidden":
        return field, "there is no such field"
    if error["type"] == "value_error":
        return field, error["msg"].removeprefix("Value error, ")
    message, value = error["msg"][:1].lower() + error["msg"][1:], error.get("input")
    short = isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**64)
    short = short or (isinstance(value, str) and len(value) <= 40 and bool(field))
    return field, message + (f", not {value!r}" if short else "")


def explain(errors: Sequence[Mapping[str, Any]]) -> str:
    """
    >>> explain([{"type": "missing", "loc": ("parameters", "ks_level")}])
    'parameters.ks_level: this field is required'
    """
    parts = [": ".join(filter(None, field_problem(error))) for error in errors[:MOST_PROBLEMS]]
    more = [f"and {len(errors) - MOST_PROBLEMS} more"] if len(errors) > MOST_PROBLEMS else []
    return "; ".join(parts + more)


@contextmanager
def as_input_error(subject: str = "") -> Iterator[None]:
    """Raises a validation error of its block as an InputError, after the name of what was being read."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        raise InputError((f"{subject}: " if subject else "") + explain(error.errors())) from None


@contextmanager
def as_setting_error() -> Iterator[None]:
    """For a block that validates settings, each as a field of its own."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingError(*field_problem({**first, "loc": first["loc"][:1]})) from None
