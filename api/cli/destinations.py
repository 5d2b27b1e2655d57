"""Where commands may write."""

import os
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
