"""The files that commands write: where they may, and how."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from lathe.optimizer.errors import InputError


def check_destination(output: Path, *sources: str | Path) -> None:
    """Refuses, before the work, a place that cannot be written or that holds what must not be lost."""
    from lathe.compiler.storage import refuse_overwriting_keys

    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    if not os.access(output.parent, os.W_OK) or not output.parent.is_dir():
        raise InputError(f"cannot write {output}: {output.parent} is not a folder that can be written to")
    refuse_overwriting_keys(output)
    for source in (Path(name) for each in sources for name in (each, str(each).rpartition(":")[0]) if name):
        if output.exists() and os.path.exists(source) and output.samefile(source):  # noqa: PTH110  (any length)
            raise InputError(f"cannot write {output}: this command reads it")


def chart_kind(path: Path | None) -> str:
    """The format that a chart's name asks for. A place where it could not be written is refused now."""
    if path is None:
        return ""
    if (kind := path.suffix.lower().removeprefix(".")) not in ("png", "svg", "csv"):
        raise InputError(f"cannot write {path}: its name must end in .png, .svg or .csv")
    check_destination(path)
    return kind


def write_file(path: Path, content: bytes) -> None:
    from lathe.compiler.storage import refuse_overwriting_keys, write_atomically

    refuse_overwriting_keys(path)
    write_atomically(path, [content])


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_file(path, text.getvalue().encode())
