"""What commands print. Results go to standard output; progress and warnings go to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from lathe.display import Caution, Displayed, Section, Table, as_text


def print_json(value: Any) -> None:
    """Prints a pydantic model, or anything that `json` can. There is no NaN or infinity in JSON."""
    plain = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    print(json.dumps(plain, indent=2, allow_nan=False), flush=True)


def warn(message: str) -> None:
    print(Caution(message), file=sys.stderr)


def print_answer(found: Displayed, as_json: bool = False, sections: Iterable[Section] | None = None) -> None:
    """Prints an answer's warnings, and then its JSON or its tables. `sections` replace its own."""
    sections = list(found.sections() if sections is None else sections)
    for caution in (each for each in sections if isinstance(each, Caution)):
        warn(caution.text)
    if as_json:
        print_json(found)
    else:
        print(as_text((each for each in sections if not isinstance(each, Caution)), printed=True))


def print_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    print(as_text([Table(title, rows, header)], printed=True))
