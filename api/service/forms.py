"""Reads the form in which a model comes with its calibration data."""

from pathlib import Path
from typing import NamedTuple

from python_multipart import parse_form
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from lathe.errors import InputError, require

FIELDS = ("calibration", "model")
EXAMPLE = "curl -F model=@model.onnx -F calibration=@X.npy"


class Form(NamedTuple):
    content_type: str
    most_bytes: int
    """What its calibration data may unpack to."""


class Part(NamedTuple):
    filename: str
    content: bytes


def read_form(body: Path, content_type: str) -> dict[str, Part]:
    parts: dict[str, Part] = {}

    def add(field: bytes | None, filename: bytes | None, content: bytes) -> None:
        name = (field or b"").decode(errors="replace")
        require(name in FIELDS, f"the form has a field {name!r:.60}; send a model as `{EXAMPLE}` does")
        require(name not in parts, f"the form has the field {name} twice")
        parts[name] = Part((filename or b"").decode(errors="replace"), content)

    def add_value(field: Field) -> None:
        add(field.field_name, None, field.value or b"")

    def add_file(file: File) -> None:
        file.file_object.seek(0)
        add(file.field_name, file.file_name, file.file_object.read())

    try:
        with body.open("rb") as stream:
            parse_form({"Content-Type": content_type.encode("latin-1")}, stream, add_value, add_file)
    except FormParserError as error:
        raise InputError(f"it is not a well-formed form: {error!s:.200}") from None
    for name in FIELDS:
        require(name in parts, f"the form has no field {name}; send a model as `{EXAMPLE}` does")
    return parts
