"""Runs the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import NamedTuple

import typer.main

from lathe.cli import main

# Typer builds every command anew on each call, which takes longer than most of them run.
typer.main.get_command = cache(typer.main.get_command)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def lathe_command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(argument) for argument in arguments])
    assert "unexpected" not in err.getvalue(), err.getvalue()
    return Outcome(status, out.getvalue(), err.getvalue())
