"""Converts the content of a version 1 file to today's format, as it is opened. No other module knows of version 1.

A conversion edits the header's content in place. The content names each array by its place in `arrays`, to which a
conversion may append. Nothing has been validated yet: `storage.load` refuses a file on which a conversion trips.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

OLD_VERSION = 1

Content = dict[str, Any]
Arrays = list[NDArray[Any]]
Conversion = Callable[[Content, Arrays], None]

_CONVERSIONS: dict[str, list[Conversion]] = {
    "program": [],
    "secret keys": [],
    "evaluation keys": [],
    "public keys": [],
    "ciphertexts": [],
}
"""By the kind of file, in the order in which they are made."""


def upgrade(kind: str, content: Content, arrays: Arrays) -> None:
    for convert in _CONVERSIONS[kind]:
        convert(content, arrays)
