"""Runs the programs in scripts/, each under the Python interpreter that has its peer."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.runner.cases import AbsentError

SCRIPTS = Path(__file__).with_name("scripts")


def script(python: Path | None, flag: str, name: str) -> tuple[str, str]:
    """Returns the command that starts a script. `flag` is the option that should have named the interpreter."""
    if python is None:
        raise AbsentError(f"{flag} does not name an interpreter that has the peer")
    if not shutil.which(python):
        raise AbsentError(f"{python}, which {flag} names, is not a program")
    return str(python), str(SCRIPTS / f"{name}.py")


@cache
def answer(*command: object) -> dict[str, Any]:
    """Runs a script once, and returns the JSON on the last line that it prints."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the peer stopped with status {done.returncode}:\n{done.stderr[-2000:]}")
    return dict(json.loads(done.stdout.splitlines()[-1]))
