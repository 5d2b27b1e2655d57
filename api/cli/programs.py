"""Commands that compile and run programs."""

import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from lathe.bars import PATIENCE_SECONDS, bar
from lathe.cli import stages
from lathe.cli.compiling import Sources, Tolerance, with_choices
from lathe.cli.designs import with_design
from lathe.cli.inputs import Input, Inputs, read_inputs
from lathe.cli.models import Bits, Calibration, Keep
from lathe.cli.options import Json, Scheduler, ServerUrl, Threads, with_goal
from lathe.cli.output import print_answer, print_json, print_table, warn
from lathe.cli.results import numbered, plain, print_cases, print_outputs
from lathe.cli.stages import AllowInsecure, hold_to_goal, server_at
from lathe.destinations import GRAPH, check_destination, opened_files
from lathe.errors import InputError
from lathe.optimizer.atomic_files import make_folder
from lathe.optimizer.quantities import format_bytes, format_seconds
from lathe.progress import Progress
from lathe.settings import ProgramSettings

if TYPE_CHECKING:
    from lathe.backend.ciphertexts import Ciphertexts
    from lathe.backend.keys import EvaluationKeys
    from lathe.compiler.graph.arrays import Values
    from lathe.compiler.program.compiled import CompiledProgram
    from lathe.remote import Server


def register(app: typer.Typer) -> None:
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    app.command("run")(run)
    app.command("compile")(compile_)
    stages.register(app)
    app.command("trace")(trace)


@with_choices
@with_goal
def run(
    sources: Sources,
    settings: ProgramSettings,
    choices: dict[str, Any],
    assignments: Input = None,
    file: Inputs = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Skip the cryptography. The outputs are the same, and come much sooner.")
    ] = False,
    allow_insecure: AllowInsecure = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
    url: ServerUrl = None,
    as_json: Json = False,
) -> None:
    """Compile a program and run it on encrypted inputs.

    This does every step in one go: it compiles, makes keys, encrypts, evaluates and decrypts. It prints the compiler's
    report, the time of each step, and the outputs. The keys are then thrown away.

    \b
    Examples:
      lathe run examples/score.py --input 'x=[1,0,7,3]' --input bias=2
      lathe run examples/life.py --inputs examples/glider.json --simulate
    """
    from lathe.backend.cases import runs_of, simulated_cases
    from lathe.building import Choices, declared_inputs
    from lathe.compiler.graph.scaling import presented
    from lathe.program import Program

    if bare := next(filter(None, (re.match(r"\w+=", each) for each in sources[1:])), None):
        raise InputError(f"Each input needs --input before it, as in --input {bare[0]}...")
    asked, clock = Choices.of({**choices, **settings, "threads": threads or 1}), _Clock()
    with bar("Reading", PATIENCE_SECONDS):
        read = asked.read_one(sources)
    if simulate and (scheduler or url):
        raise InputError(
            f"--simulate runs on this machine, so {'--scheduler' if scheduler else '--server'} does not apply"
        )
    server = server_at(url, scheduler)
    cases = read_inputs(declared_inputs(read), assignments, file)
    with clock.stage("compile", "Compiling") as advance:
        [program] = asked.build([read], advance)
    if simulate:
        with clock.stage("evaluate", "Simulating"):
            outputs = simulated_cases(program, cases.values)
    else:
        for each in runs_of(program, cases.values):
            program.check_assumptions(each.values)
        hold_to_goal(program, settings, allow_insecure or bool(asked.options.unproven_variant))
        outputs = _run_encrypted(program, cases.values, threads, scheduler, server, clock)
    outputs = [presented(each, program.output_scalings) for each in outputs]
    report = Program(program).report
    if as_json:
        found = list(map(plain, outputs)) if cases.many else plain(outputs[0])
        print_json({"outputs": found, "seconds": clock.seconds, **report.model_dump(mode="json")})
        return
    print_answer(report)
    print_table(
        "Measured time" + ", with no cryptography" * simulate,
        [(k, format_seconds(v)) for k, v in clock.seconds.items()],
    )
    if cases.many:
        print_cases(numbered(outputs))
    else:
        print_outputs(outputs[0])


class _Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str, description: str) -> Iterator[Progress]:
        with bar(description) as advance:
            start = perf_counter()
            yield advance
            self.seconds[name] = perf_counter() - start


def _run_encrypted(
    program: "CompiledProgram",
    cases: list[dict[str, "Values"]],
    threads: int | None,
    scheduler: str | None,
    server: "Server | None",
    clock: _Clock,
) -> list[dict[str, "Values"]]:
    from lathe.backend.client import decrypt_cases, encrypt_cases
    from lathe.backend.evaluation import keys_for, prepared
    from lathe.backend.runtime import expanded_keys

    with clock.stage("keygen", "Making keys") as advance:
        keys = keys_for(program, threads, advance)
        if scheduler is None and server is None:
            expanded_keys(program, keys.evaluation, threads)
    with clock.stage("encrypt", "Encrypting"):
        inputs = encrypt_cases(program, keys.public or keys.secret, cases, True, threads)
    if server:
        results = _run_remotely(server, program, keys.evaluation, inputs, clock)
    else:
        with clock.stage("evaluate", "Evaluating") as advance:
            results = prepared(program, keys.evaluation, inputs, threads, scheduler)(advance)
    with clock.stage("decrypt", "Decrypting"):
        return [case for each in results for case in decrypt_cases(program, keys.secret, each, threads)]


def _run_remotely(
    server: "Server", program: "CompiledProgram", keys: "EvaluationKeys", inputs: list["Ciphertexts"], clock: _Clock
) -> list["Ciphertexts"]:
    """The keys serve this run alone, so they do not stay on the server."""
    from lathe import remote
    from lathe.program import Program

    with remote.deleting(server, keys):
        with clock.stage("upload", "Uploading"):
            run = remote.prepared(server, Program(program), keys, inputs)
        with clock.stage("evaluate", "Evaluating") as advance:
            return run(advance)


@with_choices
@with_goal
def compile_(
    sources: Sources,
    settings: ProgramSettings,
    choices: dict[str, Any],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write the compiled program to this file. For several programs, give a folder.",
        ),
    ] = None,
    client: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=(
                "Also write the client file, which is enough to make keys, encrypt and decrypt, and holds none of the "
                "program's operations or weights."
            ),
        ),
    ] = None,
    threads: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Optimize the program for evaluation on this many threads.  [default: 1]"
        ),
    ] = None,
    show: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Print an intermediate representation instead of the report: graph, network or program.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compile a program and choose its parameters.

    It prints a report of the operations, the parameters, the key sizes and the predicted time. With -o it also writes
    the compiled program, which keygen, encrypt, evaluate and decrypt take. Several functions can be compiled together
    with --reusable, and then share one set of keys.

    \b
    Examples:
      lathe compile examples/score.py -o score.lathe --client score.client
      lathe compile model.onnx --calibration X.npy -o model.lathe
    """
    from lathe.building import Choices, weakness_warnings
    from lathe.clients import client_of
    from lathe.program import Program

    asked = Choices.of({**choices, **settings, "threads": threads or 1, "show": show})
    with opened_files() as opened, bar("Reading", PATIENCE_SECONDS):
        read = asked.read(sources)
    files = [*opened, choices.get("parameters"), choices.get("compatible_with"), settings.get("profile")]
    names = [each.name for each in read]
    paths = _destinations(output, "program", names, files) if output else []
    client_paths = _destinations(client, "client", names, files) if client else []
    if {path.resolve() for path in paths} & {path.resolve() for path in client_paths}:
        raise InputError(
            f"cannot write both the program and its client file to {client}; give -o and --client different names"
        )
    with bar("Compiling") as advance:
        compiled = asked.build(read, advance)
    for warning in weakness_warnings(compiled[0]) if asked.parameters or asked.compatible_with else ():
        warn(warning)
    savers = [each.save for each in compiled if output] + [client_of(each).save for each in compiled if client]
    for save, path in zip(savers, paths + client_paths, strict=True):
        make_folder(path.parent)
        save(path)
    if as_json:
        answers = [
            Program(each).report.model_dump(mode="json") | ({"listing": each.listing} if show else {})
            for each in compiled
        ]
        print_json(answers if answers[1:] else answers[0])
        return
    for program in compiled:
        if show:
            print(program.listing, end="")
        else:
            print_answer(Program(program).report)
    _print_written(paths, client_paths, sys.stderr if show else sys.stdout)  # A listing may be piped.


def _print_written(programs: list[Path], clients: list[Path], stream: TextIO) -> None:
    for paths, advice in (programs, ""), (clients, "; give it to clients"):
        for path in paths:
            print(f"wrote {path} ({format_bytes(path.stat().st_size)}){advice}", file=stream)
    if not programs:
        print("the program was not saved; to keep it, give -o FILE", file=sys.stderr)


def _destinations(output: Path, kind: str, names: list[str], sources: Sequence[object]) -> list[Path]:
    """The file for one program, or a file in that folder for each of several."""
    if len(names) == 1:
        check_destination(output, kind, *sources)
        return [output]
    if len(set(names)) < len(names) or not all(name.isidentifier() for name in names):
        raise InputError(
            f"each program's file is named after its function, so the names must be distinct identifiers: {names}"
        )
    if output.is_file():
        raise InputError(f"cannot write several programs to {output}: it is a file, and not a folder")
    paths = [output / f"{name}.{'lathe' if kind == 'program' else kind}" for name in names]
    for path in paths if output.exists() else [output]:
        check_destination(path, kind, *sources)
    return paths


@with_design
def trace(
    sources: Sources,
    design: dict[str, Any],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="Write the graph to this file.  [default: standard output]"
        ),
    ] = None,
    calibration: Calibration = None,
    bits: Bits = None,
    keep: Keep = None,
    tolerance: Tolerance = None,
    as_json: Json = False,
) -> None:
    """Write a program's graph of operations as JSON.

    The graph is the program before any cryptography is chosen. `lathe compile` takes it as a source, and so does the
    HTTP service, which runs no Python. With --tolerance, real numbers are converted to fixed point first.

    \b
    Example:
      lathe trace examples/score.py -o score.json
    """
    from lathe import traces

    with opened_files() as opened:
        found = traces.trace(sources, calibration=calibration, bits=bits, keep=keep, tolerance=tolerance, **design)
    if output is None:
        print(found, end="")
        return
    check_destination(output, GRAPH, *opened)
    found.save(output)
    name, nodes = found.graph.name, len(found.graph.nodes)
    if as_json:
        print_json({"name": name, "nodes": nodes, "output": str(output)})
    else:
        print(f"wrote the graph of {name}, with {nodes:,} nodes, to {output}")
