"""Keeps the Dask client out of this process, which may hold a secret key.

A Dask client unpickles what its scheduler and workers send, and so runs any code that they choose. It therefore runs in
a fresh interpreter that is given only what the workers get. That child answers in lines of JSON and in one stored file,
both of which are validated.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Literal, NamedTuple, TypeVar, cast

from pydantic import NonNegativeInt, ValidationError

from lathe.backend.keys import EvaluationKeys, stored_for
from lathe.compiler import storage
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.storage import Record, Words
from lathe.errors import InputError, LatheError
from lathe.progress import Progress
from lathe.spelling import Interface, interface

R = TypeVar("R", bound=Record)

STOP_SECONDS = 3
"""How long a child that is told to stop has to end its run on the workers."""
LONGEST_LINE = 2**16


Outputs = Mapping[str, Words]
"""All the words of each output of a run, before noise is added to them."""


class Request(NamedTuple):
    """All that the child is given."""

    program: CompiledProgram
    keys: Record
    cases: Sequence[bytes]
    """The file of each run's inputs."""
    address: str
    memory: float
    dask_config: dict[str, Any]
    interface: Interface
    results: Path


class Reply(Record):
    """One line of JSON from the child. Any kind but `progress` is its last."""

    kind: Literal["progress", "finished", "input error", "memory error", "error"]
    done: NonNegativeInt = 0
    total: NonNegativeInt = 0
    message: str = ""


class Results(Record):
    runs: Sequence[dict[str, Words]]


def without_caches(record: R) -> R:
    fields = {field: getattr(record, field) for field in type(record).model_fields}
    return cast(R, record.model_construct(**fields))


def cluster_runner(
    program: CompiledProgram, keys: EvaluationKeys, cases: Sequence[bytes], address: str, memory: float
) -> Callable[[Progress | None], list[Outputs]]:
    """Returns a runner on the cluster. It raises a MemoryError once any worker has grown by more than `memory`
    bytes."""
    return partial(_run, program, stored_for(keys, program.keys), cases, address, memory)


def _run(
    program: CompiledProgram,
    keys: Record,
    cases: Sequence[bytes],
    address: str,
    memory: float,
    progress: Progress | None,
) -> list[Outputs]:
    from dask.config import config

    with TemporaryDirectory(prefix="lathe-") as folder:
        file = Path(folder, "results")
        request = Request(without_caches(program), keys, cases, address, memory, config, interface(), file)
        with _child(request) as lines:
            while (reply := _reply(lines, address)).kind == "progress":
                if progress:
                    progress(reply.done, reply.total)
        if reply.kind != "finished":
            error = {"input error": InputError, "memory error": MemoryError}.get(reply.kind, LatheError)
            raise error(reply.message)
        results = storage.load(file, "ciphertexts", Results)
    if [run.keys() for run in results.runs] != [program.ports.outputs.keys()] * len(cases):
        raise LatheError(f"the Dask cluster at {address} gave other results than the program's outputs")
    return list(results.runs)


@contextmanager
def _child(request: Request) -> Iterator[IO[bytes]]:
    """Starts the child, and yields the stream of its replies. It stops when its standard input closes, however this
    process ends.

    It has a process group of its own, so that Ctrl-C reaches only this process. -P keeps the current folder off its
    path.
    """
    command = sys.executable, "-P", "-m", "lathe.backend.cluster.child"
    environment = {name: value for name, value in os.environ.items() if name != "LATHE_TOKEN"}
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, process_group=0)
    assert child.stdin and child.stdout
    try:
        with suppress(OSError):  # The missing reply tells of a dead child.
            pickle.dump(request, child.stdin, pickle.HIGHEST_PROTOCOL)
            child.stdin.flush()
        yield child.stdout
    finally:
        with suppress(OSError):
            child.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            child.wait(STOP_SECONDS)
        child.kill()
        child.wait()
        child.stdout.close()


def _reply(lines: IO[bytes], address: str) -> Reply:
    line = lines.readline(LONGEST_LINE)
    try:
        return Reply.model_validate_json(line)
    except ValidationError:
        fault = "gave an answer that is not valid" if line else "died; it may lack memory"
        raise LatheError(f"the process that speaks to the Dask cluster at {address} {fault}") from None
