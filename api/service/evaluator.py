"""Uploads and jobs, as workers handle them. No other process of the service opens what a user sent."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from lathe.optimizer.errors import InputError
from lathe.service.records import FileKind
from lathe.service.tasks import Progress, reading

if TYPE_CHECKING:
    from lathe.backend.keys import EvaluationKeys
    from lathe.compiler.program import AnyProgram


@dataclass(frozen=True)
class Facts:
    """What the service needs to know of a file, to refuse a job before it waits."""

    key_id: str | None = None
    memory: int = 0
    """For a program, what its ciphertexts and expanded keys take, and for keys, what their file does."""
    result_bytes: int = 0


class Machines(NamedTuple):
    """What jobs run on."""

    threads: int | None
    scheduler: str | None


@dataclass(frozen=True)
class Assignment:
    program: Path
    keys: Path
    inputs: Path
    result: Path
    machines: Machines
    memory: int
    """The most that it may take on each worker of a cluster, which the service cannot watch itself."""
    spare_memory: int
    """How much the files of other jobs may keep."""


def inspect(kind: FileKind | None, file: Path, _: Progress) -> Facts:
    """Reads a whole upload, which holds ciphertexts if it has no `kind`."""
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.footprint import result_bytes, working_bytes
    from lathe.backend.keys import load_evaluation_keys
    from lathe.compiler.bgv.program import BgvProgram
    from lathe.compiler.program import load_program

    with reading(file):
        if kind is None:
            return Facts(load_ciphertexts(file)._bundle.key_id)
        if kind == "keys":
            return Facts(load_evaluation_keys(file).id, file.stat().st_size)
        program = load_program(file)
        if isinstance(program, BgvProgram) and program.graph.variant != "standard":
            raise InputError(f"the service does not run this program: {program.insecurity()}")
    return Facts(None, program.keys.expanded_bytes + working_bytes(program), result_bytes(program))


def evaluate(job: Assignment, progress: Progress) -> dict[str, float]:
    """Gives the seconds of each stage."""
    from lathe.backend import evaluation
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.compression import compress
    from lathe.backend.feeding import gathered
    from lathe.backend.keys import load_evaluation_keys
    from lathe.compiler.program import load_program

    start = perf_counter()
    _warm.make_room(job.spare_memory, job.program, job.keys)
    try:
        program: AnyProgram = _warm.get(job.program, load_program, _as_objects)
        keys: EvaluationKeys = _warm.get(
            job.keys, load_evaluation_keys, lambda read: read._specification.expanded_bytes
        )
        inputs = gathered(program, keys.id, [load_ciphertexts(job.inputs)], {})
        run = evaluation.prepared(program, keys, [inputs], *job.machines, job.memory)
        loaded = perf_counter()
        progress(0, 1)
        compress(program, keys, run(progress)[0], job.machines.threads).save(job.result)
    except InputError as error:
        message = str(error)
        for name in ("program", "keys", "inputs", "result"):
            message = message.replace(str(getattr(job, name)), f"the file of the {name}")
        raise InputError(message) from None
    return {"load": loaded - start, "evaluate": perf_counter() - loaded}


def _as_objects(program: "AnyProgram") -> int:
    """About what a program takes beyond its file."""
    from lathe.compiler.bgv.program import BgvProgram

    return 2000 * len(program.graph.steps if isinstance(program, BgvProgram) else program.graph.operations)


class _Warm:
    """Programs and expanded keys, kept between jobs. A path names one token's copy of one content."""

    def __init__(self) -> None:
        self._held: dict[Path, tuple[Any, int]] = {}

    def get(self, path: Path, load: Callable[[Path], Any], growth: Callable[[Any], int]) -> Any:
        if (entry := self._held.pop(path, None)) is None:
            entry = (value := load(path)), path.stat().st_size + growth(value)
        self._held[path] = entry
        return entry[0]

    def make_room(self, spare: int, *needed: Path) -> None:
        """Drops what was deleted, and what was used longest ago."""
        for path in reversed([path for path in self._held if path not in needed]):
            if path.exists() and self._held[path][1] <= spare:
                spare -= self._held[path][1]
            else:
                del self._held[path]


_warm = _Warm()
