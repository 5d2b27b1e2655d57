"""The `lathe` command. Commands import what they need when they run, so that `--help` does not wait for NumPy."""

import atexit
import gc
import io
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated

import typer

import lathe
from lathe.cli import (
    audits,
    calibration,
    curves,
    explain,
    measurements,
    parameters,
    programs,
    rekeying,
    security,
    serving,
)
from lathe.cli.help import Command, Group
from lathe.errors import LatheError, NoSolutionError
from lathe.problems import explain as explain_problems
from lathe.spelling import speaking

NO_SOLUTION, BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141
DEBUG_VARIABLE = "LATHE_TRACEBACK"

app = typer.Typer(
    cls=Group,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"lathe {lathe.__version__}")
        raise typer.Exit


@app.callback()
def _lathe(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Lathe compiles programs, circuits and trained models to TFHE or BGV, finds the cheapest parameters that are
    secure and correct, and runs them on encrypted data.

    \b
    Examples:
      lathe run examples/score.py --input 'x=[1,0,7,3]' --input bias=2
      lathe optimize --precision 6 --norm 9

    `lathe COMMAND --help` describes each command. The exit status is 0 on success, 1 if no parameters meet the goal or
    a check fails, and 2 for bad input.
    """


for _module in (programs, rekeying, explain, parameters, curves, audits, security, measurements, calibration, serving):
    _module.register(app)
for _command in app.registered_commands:
    _command.cls = Command


@speaking("cli")
def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status. An error is one message on standard error."""
    if arguments is None:  # The process is ours. Its imports make many objects and little garbage.
        gc.set_threshold(2**24 if sys.argv[1:2] == ["compile"] else 100_000)  # Nor does compiling, between stages.
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe has a code page without σ or ≥.
            sys.stdout.reconfigure(errors="backslashreplace")
        _keep_only(sys.argv[1:2])
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        status = app(arguments, prog_name="lathe", standalone_mode=False)
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return BROKEN_PIPE
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        message = "\n".join([_message(error), *_hints(arguments, error)])
        print(message, file=sys.stderr)
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        return NO_SOLUTION if isinstance(error, NoSolutionError) else BAD_INPUT
    return status if isinstance(status, int) else 0


def _keep_only(names: list[str]) -> None:
    """Typer builds every command that it knows before it runs one."""
    named = [each for each in app.registered_commands if (each.name or getattr(each.callback, "__name__", "")) in names]
    app.registered_commands = named or app.registered_commands


def _hints(arguments: list[str], error: Exception) -> Iterator[str]:
    """Yields advice on the common slips in a command line that has failed."""
    if arguments[0] == "simulate":
        yield "To run a program without cryptography, use `lathe run --simulate`."
    if str(error).startswith("no value for input") and arguments[0] in ("run", "encrypt"):
        yield "Give each input as --input NAME=VALUE, or give a file of them as --inputs FILE."
    for flag, value in pairwise(arguments):
        if flag == "--input" and "=[" in value and value.count("[") > value.count("]"):
            yield "Put a list that has spaces in quotes, as in --input 'x=[1, 2, 3]'."
        elif flag == "--input" and "=" not in value and value.endswith((".json", ".csv", ".npy")):
            yield f"To read the inputs from a file, give --inputs {value}"
        elif flag == "--inputs" and re.fullmatch(r"\w+=[-\d\[].*", value):
            yield f"--inputs takes a file. To give one value, write --input {value}"


def _message(error: Exception) -> str:
    if isinstance(error, LatheError):
        return str(error)
    if hasattr(error, "format_message"):  # A usage error. Typer's versions keep its class in different places.
        command, message = getattr(getattr(error, "ctx", None), "command_path", "lathe"), error.format_message()
        if command.endswith("encrypt") and (bare := re.search(r"extra argument\S* \((\w+=)", message)):
            message = f"Each input needs --input before it, as in --input {bare[1]}..."
        return f"{message}\nSee `{command} --help`."
    if isinstance(error, OSError):
        return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part is not None)
    if isinstance(error, MemoryError):
        return f"out of memory: {error}" if str(error) else "out of memory"
    from pydantic import ValidationError

    if isinstance(error, ValidationError):
        return explain_problems(error.errors())
    return f"unexpected {type(error).__name__}: {error}\nSet {DEBUG_VARIABLE}=1 to see where it arose."
