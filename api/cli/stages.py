"""The stages of a run as commands of their own, which exchange files."""

import os
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.cli.inputs import Input, Inputs, read_assignments, read_one_case
from lathe.cli.options import Json, Threads
from lathe.cli.output import print_json, progress
from lathe.cli.reports import plain, print_outputs
from lathe.optimizer.errors import InputError
from lathe.optimizer.quantities import format_bytes, format_seconds

if TYPE_CHECKING:
    from lathe.compiler.program import CompiledProgram

ProgramFile = Annotated[str, typer.Argument(metavar="PROGRAM", help="A program that `lathe compile` wrote.")]
CiphertextFile = Annotated[Path, typer.Argument(metavar="CIPHERTEXTS")]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="Write the ciphertexts here.")]
SecretKeys = Annotated[Path, typer.Option("--keys", metavar="PATH", help="secret.key, or its folder.")]
AllowInsecure = Annotated[
    bool, typer.Option("--allow-insecure", help="Make keys even if they are below the security level. For tests only.")
]


def register(app: typer.Typer) -> None:
    for command in (keygen, encrypt, evaluate, decrypt):
        app.command()(command)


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


def _open(file: str) -> "CompiledProgram":
    from lathe.program import open_program

    if file.rpartition(":")[0].endswith(".py") or file.endswith((".py", ".json")):
        from lathe.compiler.storage import is_stored

        if not is_stored(file):
            raise InputError(
                f"the stages share one compiled program: run `lathe compile {file} -o FILE`, and give FILE"
            )
    return open_program(file)


def _in_folder(path: Path, name: str) -> Path:
    return path / name if path.is_dir() else path


def _report_written(output: Path, as_json: bool, seconds: dict[str, float]) -> None:
    size = output.stat().st_size
    if as_json:
        print_json({"output": str(output), "bytes": size, "seconds": seconds})
    else:
        print(f"wrote {output} ({format_bytes(size)}) in {format_seconds(sum(seconds.values()))}")


def keygen(
    file: ProgramFile,
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="FOLDER", help="Write secret.key and evaluation.key here.")
    ],
    allow_insecure: AllowInsecure = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Make a key set for a compiled program."""
    from lathe.backend.keys import EVALUATION_FILE, SECRET_FILE, check_folder
    from lathe.program import make_keys

    program = _open(file)
    check_folder(folder)
    with progress("Making keys") as advance:
        keys = make_keys(program, threads, allow_insecure, advance)
        keys.save(folder)
    secret, public, size = folder / SECRET_FILE, folder / EVALUATION_FILE, program.keys.expanded_bytes
    stored = public.stat().st_size
    if as_json:
        paths = {"secret_keys": str(secret), "evaluation_keys": str(public)}
        print_json({"key_id": keys.secret.id, **paths, "evaluation_key_bytes": size, "stored_key_bytes": stored})
    else:
        print(
            f"wrote {secret}, to keep, and {public}, to share ({format_bytes(stored)}; {format_bytes(size)} in memory)"
        )


def encrypt(
    file: ProgramFile,
    keys: SecretKeys,
    output: Output,
    assignments: Input = None,
    inputs: Inputs = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Encrypt a program's inputs. The public ones are written beside them, in the clear."""
    from lathe.backend import client
    from lathe.backend.keys import SECRET_FILE, load_secret_keys

    check_destination(output, file, inputs or "", *(text.partition("=")[2] for text in assignments or ()))
    program = _open(file)
    values, start = read_one_case(program.inputs, assignments, inputs), perf_counter()
    client.encrypt(program, load_secret_keys(_in_folder(keys, SECRET_FILE)), values, threads).save(output)
    _report_written(output, as_json, {"encrypt": perf_counter() - start})


def evaluate(
    file: ProgramFile,
    keys: Annotated[Path, typer.Option("--keys", metavar="PATH", help="evaluation.key, or its folder.")],
    output: Output,
    ciphertexts: Annotated[Path | None, typer.Argument(metavar="[CIPHERTEXTS]")] = None,
    feeds: Annotated[
        list[str] | None,
        typer.Option(
            "--feed", metavar="NAME=FILE[:OUTPUT]", help="A secret input, from other ciphertexts. Repeatable."
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="A public input. Repeatable.")
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Run a program on encrypted inputs. It needs no secret."""
    from lathe.backend import evaluation
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.feeding import gathered
    from lathe.backend.keys import EVALUATION_FILE, load_evaluation_keys

    check_destination(output, file, ciphertexts or "")
    program, inputs, start = _open(file), load_ciphertexts(ciphertexts) if ciphertexts else None, perf_counter()
    named = read_assignments(program.inputs, assignments, map(_feed, feeds or ()))
    with progress("Loading keys"):
        loaded_keys = load_evaluation_keys(_in_folder(keys, EVALUATION_FILE))
        run = evaluation.prepared(program, loaded_keys, [gathered(program, loaded_keys.id, inputs, named)], threads)
    loaded = perf_counter()
    with progress("Evaluating") as advance:
        run(advance)[0].save(output)
    _report_written(output, as_json, {"load": loaded - start, "evaluate": perf_counter() - loaded})


def _feed(text: str) -> tuple[str, object]:
    from lathe.backend.ciphertexts import load_ciphertexts

    name, equals, source = text.partition("=")
    if not equals:
        raise InputError(f"--feed takes NAME=FILE or NAME=FILE:OUTPUT, not {text!r}")
    file, _, held = source.rpartition(":")
    return name, load_ciphertexts(file)[held] if file and not Path(source).exists() else load_ciphertexts(source)


def decrypt(
    file: ProgramFile, ciphertexts: CiphertextFile, keys: SecretKeys, threads: Threads = None, as_json: Json = False
) -> None:
    """Decrypt a program's results."""
    from lathe.backend import client
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.keys import SECRET_FILE, load_secret_keys

    program, secret = _open(file), load_secret_keys(_in_folder(keys, SECRET_FILE))
    outputs = client.decrypt(program, secret, load_ciphertexts(ciphertexts), threads)
    if as_json:
        print_json({"outputs": plain(outputs)})
    else:
        print_outputs(outputs)
