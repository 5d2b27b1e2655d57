"""Uploads and jobs, as workers handle them. No other process of the service opens what a user sent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from lathe.errors import InputError, blaming
from lathe.progress import Progress
from lathe.service.records import FileKind
from lathe.service.tasks import reading

if TYPE_CHECKING:
    from lathe.backend.ciphertexts import Ciphertexts
    from lathe.backend.keys import EvaluationKeys
    from lathe.compiler.program.compiled import CompiledProgram


@dataclass(frozen=True)
class Facts:
    """What the service needs to know of a file, to refuse a job before it waits."""

    key_id: str | None = None
    memory: int = 0
    """For a program, what its ciphertexts and expanded keys take, and for keys, what their file does."""
    result_bytes: int = 0
    warnings: tuple[str, ...] = ()


class Machines(NamedTuple):
    """What jobs run on."""

    threads: int | None
    scheduler: str | None


class Source(NamedTuple):
    """Ciphertexts that are on the server already: all of a file, or just its `output`."""

    id: str
    file: Path
    output: str


class OtherInputs(NamedTuple):
    """What a job takes besides its body, and where all its inputs are then written."""

    shares: list[Source]
    feeds: list[tuple[str, Source]]
    values: list[tuple[str, str]]
    joined: Path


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


def inspect(kind: FileKind, file: Path, _: Progress) -> Facts:
    """Reads a whole upload."""
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.evaluation import working_bytes
    from lathe.backend.keys import load_evaluation_keys
    from lathe.compiler.program.compiled import load_program

    _warm.make_room(0)
    with reading(file):
        if kind == "keys":
            return Facts(load_evaluation_keys(file).id, file.stat().st_size)
        if kind == "inputs":
            return Facts(load_ciphertexts(file)._bundle.key_id)
        program = load_program(file)
        if program.graph.variant != "standard":
            raise InputError(f"the service refuses to run an insecure program: {program.insecurity()}")
    return Facts(None, program.keys.expanded_bytes + working_bytes(program), program.result_bytes(), _warnings(program))


def client_file(program_file: Path, _: Progress) -> bytes:
    """Returns the client file of a stored program."""
    from lathe.clients import client_of
    from lathe.compiler.program.compiled import load_program
    from lathe.compiler.storage import serialized

    with _without_paths(program=program_file):
        return b"".join(serialized("client", client_of(load_program(program_file))))


def validate(
    program_file: Path, keys_file: Path, body: Path, others: OtherInputs | None, _: Progress
) -> tuple[str, ...]:
    """Makes every check that precedes an evaluation, without expanding the keys. Gives the program's warnings."""
    from lathe.backend.ciphertexts import contents, load_ciphertexts
    from lathe.backend.client import gathered
    from lathe.backend.evaluation import admitted

    with reading(body):
        shares = [load_ciphertexts(body)] if body.stat().st_size or not others else []
    with _without_paths(program=program_file, keys=keys_file):
        program, keys = _opened(program_file, keys_file, spare=0)
    with blaming("keys"):
        for share in shares:
            contents(share, keys.id)
        keys._require(program.keys)
    if not others:
        with blaming("body"):
            admitted(program, keys.id, gathered(program, keys.id, shares, {}))
        return _warnings(program)
    with blaming("ciphertexts"):
        shares += [_loaded(each, keys.id) for each in others.shares]
    admitted(program, keys.id, inputs := gathered(program, keys.id, shares, _named(program, others, keys.id)))
    with _without_paths(inputs=others.joined):
        inputs.save(others.joined)
    return _warnings(program)


def _loaded(source: Source, key_id: str) -> "Ciphertexts":
    from lathe.backend.ciphertexts import contents, load_ciphertexts

    try:
        with _without_paths(ciphertexts=source.file):
            contents(held := load_ciphertexts(source.file), key_id)
            return held[source.output] if source.output else held
    except InputError as error:
        raise InputError(f"{source.id}: {error}") from None


def _named(program: "CompiledProgram", others: OtherInputs, key_id: str) -> dict[str, object]:
    """Reads the inputs that are given by name. A value is only ever a number or a list, and never a file's name."""
    from lathe.compiler.strict_json import without_repeats
    from lathe.input_files.found import read_value

    with blaming("feed"):
        feeds: list[tuple[str, object]] = [(name, _loaded(source, key_id)) for name, source in others.feeds]
    with blaming("input"):
        values = [(name, read_value(text.strip(), program.case_inputs.get(name))) for name, text in others.values]
        return without_repeats([*feeds, *values])


def _warnings(program: "CompiledProgram") -> tuple[str, ...]:
    problem = program.insecurity()
    return (f"the program is not as secure as it was compiled to be: {problem}",) if problem else ()


def evaluate(job: Assignment, progress: Progress) -> dict[str, float]:
    """Gives the seconds of each stage."""
    from lathe.backend import evaluation
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.client import gathered

    start = perf_counter()
    with _without_paths(program=job.program, keys=job.keys, inputs=job.inputs, result=job.result):
        program, keys = _opened(job.program, job.keys, job.spare_memory)
        inputs = gathered(program, keys.id, [load_ciphertexts(job.inputs)], {})
        run = evaluation.prepared(program, keys, [inputs], *job.machines, job.memory, compress=True)
        loaded = perf_counter()
        progress(0, 1)
        run(progress)[0].save(job.result)
    return {"load": loaded - start, "evaluate": perf_counter() - loaded}


def _opened(program: Path, keys: Path, spare: int) -> tuple["CompiledProgram", "EvaluationKeys"]:
    """Reads each unless this worker holds it already. Other files may keep `spare` bytes."""
    from lathe.backend.keys import load_evaluation_keys
    from lathe.compiler.program.compiled import load_program

    _warm.make_room(spare, program, keys)
    return (
        _warm.get(program, load_program, _as_objects),
        _warm.get(keys, load_evaluation_keys, lambda read: read._specification.expanded_bytes),
    )


@contextmanager
def _without_paths(**files: Path) -> Iterator[None]:
    """Errors call each file by its role, and never give its place on the server."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for name, path in files.items():
            message = message.replace(str(path), f"the file of the {name}")
        raise InputError(message) from None


def _as_objects(program: "CompiledProgram") -> int:
    """About what a program takes beyond its file."""

    return 2000 * sum(len(graph.operations) for graph in program.graphs)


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
