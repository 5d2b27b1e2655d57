"""The steps of a run as commands of their own, which exchange files."""

from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.bars import bar
from lathe.cli.case_files import case_names, check_case_folder, joined_cases, load_cases, save_cases
from lathe.cli.inputs import Input, Inputs, read_assignments, read_inputs
from lathe.cli.options import Json, Scheduler, ServerUrl, Threads, with_goal
from lathe.cli.output import print_json
from lathe.cli.results import numbered, plain, print_cases, print_outputs
from lathe.destinations import check_destination
from lathe.errors import InputError
from lathe.optimizer.quantities import format_bytes, format_seconds
from lathe.settings import SafetySettings, Settings

if TYPE_CHECKING:
    from lathe.backend import keys as backend_keys
    from lathe.backend.ciphertexts import Ciphertexts
    from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
    from lathe.remote import Server

ProgramFile = Annotated[str, typer.Argument(metavar="PROGRAM", help="A program that `lathe compile -o` wrote.")]
ClientFile = Annotated[str, typer.Argument(metavar="PROGRAM", help="A compiled program, or its client file.")]
CiphertextFile = Annotated[
    Path, typer.Argument(metavar="CIPHERTEXTS", help="The file or folder that `lathe evaluate` wrote.")
]
Output = Annotated[
    Path,
    typer.Option(
        "-o",
        "--output",
        metavar="FILE",
        help="Write the ciphertexts to this file, or to this folder if there are several runs.",
    ),
]
SecretKeys = Annotated[
    Path, typer.Option("--key-path", metavar="PATH", help="The file secret.key, or the folder that holds it.")
]
AllowInsecure = Annotated[
    bool,
    typer.Option(
        "--allow-insecure", help="Accept any security level and any failure probability. Use this only in tests."
    ),
]


def register(app: typer.Typer) -> None:
    for command in (keygen, encrypt, evaluate, decrypt):
        app.command()(command)


def server_at(url: str | None, scheduler: str | None) -> "Server | None":
    if url is None:
        return None
    if scheduler:
        raise InputError("give --server or --scheduler, but not both; `lathe serve` takes a --scheduler of its own")
    from lathe.remote import reached

    return reached(url)


def _open(file: str) -> "CompiledProgram":
    from lathe.compiler.program.compiled import open_program

    return open_program(_compiled(file))


def open_client(file: str) -> "EitherProgram":
    from lathe.compiler.program.compiled import open_either

    return open_either(_compiled(file))


def _compiled(file: str) -> str:
    """Refuses a source."""
    from lathe.compiler.storage import is_stored

    if not is_stored(file):
        from lathe.compiler.frontends.circuits.reading import format_of_file

        if file.rpartition(":")[0].endswith(".py") or file.endswith((".py", ".json")) or format_of_file(Path(file)):
            raise InputError(
                f"this command takes a compiled program, not its source: run `lathe compile {file} -o FILE`, and give "
                "FILE"
            )
    return file


def in_folder(path: Path, name: str) -> Path:
    return path / name if path.is_dir() else path


def _files_in(assignments: list[str] | None) -> list[str]:
    return [text.partition("=")[2] for text in assignments or ()]


def save_runs(output: Path, names: list[str] | None, cases: "list[Ciphertexts]") -> None:
    if names:
        save_cases(output, dict(zip(names, cases, strict=True)))
    else:
        cases[0].save(output)


def report_written(output: Path, as_json: bool, seconds: dict[str, float]) -> None:
    size = sum(path.stat().st_size for path in (output.glob("*.ct") if output.is_dir() else [output]))
    if as_json:
        print_json({"output": str(output), "bytes": size, "seconds": seconds})
    else:
        print(f"wrote {output} ({format_bytes(size)}) in {format_seconds(sum(seconds.values()))}")


def hold_to_goal(
    program: "EitherProgram",
    settings: Settings,
    allow_insecure: bool,
    keys: "backend_keys.SecretKeys | backend_keys.PublicKeys | None" = None,
) -> None:
    """Refuses a program, or keys, below the default goal or the one that the user stated."""
    from lathe.goals import readers_goal, safety_settings
    from lathe.vetting import require_goal

    goal = readers_goal(program.goal, safety_settings(settings))
    if not allow_insecure:
        require_goal(program, goal, keys)


@with_goal
def keygen(
    file: ClientFile,
    folder: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="FOLDER", help="Write the keys to this folder."),
    ],
    settings: SafetySettings,
    allow_insecure: AllowInsecure = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Make the keys for a compiled program.

    It writes secret.key, which stays with the client, and evaluation.key, which the server needs. A program that was
    compiled with --public-key also gets public.key. Existing keys are never overwritten. A program below 128 bits of
    security, or above a failure probability of 2^-128, is refused unless you accept that with --security or --p-fail.

    \b
    Example:
      lathe keygen score.client -o keys
    """
    from lathe.backend.evaluation import keys_for
    from lathe.backend.keys import EVALUATION_FILE, PUBLIC_FILE, SECRET_FILE, check_folder

    program = open_client(file)
    check_folder(folder)
    hold_to_goal(program, settings, allow_insecure)
    with bar("Making keys") as advance:
        keys = keys_for(program, threads, advance)
        keys.save(folder)
    secret, evaluation, public = (folder / name for name in (SECRET_FILE, EVALUATION_FILE, PUBLIC_FILE))
    size, stored = program.keys.expanded_bytes, evaluation.stat().st_size
    if as_json:
        paths = {"secret_keys": str(secret), "evaluation_keys": str(evaluation)}
        paths |= {"public_keys": str(public)} if keys.public else {}
        print_json({"key_id": keys.secret.id, **paths, "evaluation_key_bytes": size, "stored_key_bytes": stored})
        return
    print(f"wrote {secret}; keep it private")
    print(f"wrote {evaluation} ({format_bytes(stored)}, or {format_bytes(size)} in memory); give it to the server")
    if keys.public:
        print(f"wrote {public} ({format_bytes(public.stat().st_size)}); give it to whoever encrypts inputs")


@with_goal
def encrypt(
    file: ClientFile,
    keys: Annotated[
        Path,
        typer.Option(
            "--key-path", metavar="PATH", help="The file secret.key or public.key, or the folder that holds it."
        ),
    ],
    output: Output,
    settings: SafetySettings,
    assignments: Input = None,
    inputs: Inputs = None,
    allow_insecure: AllowInsecure = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Encrypt a program's inputs.

    Inputs that are declared with secret=False are stored in the same file, unencrypted. If --inputs holds several cases
    (sets of inputs), the output is a folder with one file for each run.

    \b
    Example:
      lathe encrypt score.client --key-path keys -o inputs.ct \\
          --input 'x=[1,0,7,3]' --input bias=2
    """
    from lathe.backend import client

    program = open_client(file)
    cases = read_inputs(program.case_inputs, assignments, inputs, program.ports.takes_inputs_apart)
    start = perf_counter()
    if cases.many:
        check_case_folder(output)
    else:
        check_destination(output, "ciphertexts", file, inputs, *_files_in(assignments))
    loaded = _encryption_keys(keys)
    hold_to_goal(program, settings, allow_insecure, loaded)
    encrypted = client.encrypt_cases(program, loaded, cases.values, cases.many, threads)
    save_runs(output, case_names(len(encrypted)) if cases.many else None, encrypted)
    report_written(output, as_json, {"encrypt": perf_counter() - start})


def _encryption_keys(path: Path) -> "backend_keys.SecretKeys | backend_keys.PublicKeys":
    """Of a folder that has both, the secret ones, whose ciphertexts are smaller."""
    from lathe.backend.keys import PUBLIC_FILE, SECRET_FILE, load_public_keys, load_secret_keys
    from lathe.compiler.storage import kind_of

    only_public = (path / PUBLIC_FILE).exists() and not (path / SECRET_FILE).exists()
    file = in_folder(path, PUBLIC_FILE if only_public else SECRET_FILE)
    return load_public_keys(file) if kind_of(file) == "public keys" else load_secret_keys(file)


def evaluate(
    file: ProgramFile,
    keys: Annotated[
        Path, typer.Option("--key-path", metavar="PATH", help="The file evaluation.key, or the folder that holds it.")
    ],
    output: Output,
    ciphertexts: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[CIPHERTEXTS]...",
            help=(
                "The file or folder that `lathe encrypt` wrote. If several parties each encrypted some of the inputs, "
                "give all their files."
            ),
        ),
    ] = None,
    feeds: Annotated[
        list[str] | None,
        typer.Option(
            "--feed",
            metavar="NAME=FILE[:OUTPUT]",
            help=(
                "Take the secret input NAME from a ciphertext file, such as an earlier result of a reusable program. "
                "Repeatable."
            ),
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME=VALUE", help="Give the value of a public input. Repeatable."),
    ] = None,
    compress: Annotated[
        bool, typer.Option("--compress", help="Compress the results. `lathe decrypt` reads either form.")
    ] = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
    url: ServerUrl = None,
    as_json: Json = False,
) -> None:
    """Evaluate a compiled program on encrypted inputs.

    This is the server's step. It needs the evaluation keys, and no secret key. Given a folder of inputs, it writes a
    folder with a result for each.

    \b
    Example:
      lathe evaluate score.lathe inputs.ct --key-path keys -o result.ct
    """
    from lathe.backend import evaluation
    from lathe.backend.client import gathered
    from lathe.backend.keys import EVALUATION_FILE, load_evaluation_keys

    if many := any(path.is_dir() for path in ciphertexts or ()):
        check_case_folder(output)
    else:
        check_destination(output, "ciphertexts", file, *ciphertexts or (), *_files_in(feeds), *_files_in(assignments))
    program, server, start = _open(file), server_at(url, scheduler), perf_counter()
    cases = joined_cases(ciphertexts or ())
    named = read_assignments(program.case_inputs, assignments, map(_feed, feeds or ()))
    with bar("Loading keys"):
        loaded_keys = load_evaluation_keys(in_folder(keys, EVALUATION_FILE))
        inputs = [gathered(program, loaded_keys.id, each, named) for each in cases.values()]
        if server:
            from lathe import remote
            from lathe.program import Program

            run = remote.prepared(server, Program(program), loaded_keys, inputs)
        else:
            run = evaluation.prepared(program, loaded_keys, inputs, threads, scheduler, compress=compress)
    loaded = perf_counter()
    with bar("Evaluating") as advance:
        results = run(advance)
        save_runs(output, [*cases] if many else None, results)
    report_written(output, as_json, {"load": loaded - start, "evaluate": perf_counter() - loaded})


def _feed(text: str) -> tuple[str, object]:
    from lathe.backend.ciphertexts import load_ciphertexts

    name, equals, source = text.partition("=")
    if not equals:
        raise InputError(f"--feed takes NAME=FILE or NAME=FILE:OUTPUT, not {text!r}")
    file, _, held = source.rpartition(":")
    return name, load_ciphertexts(file)[held] if file and not Path(source).exists() else load_ciphertexts(source)


def decrypt(
    file: ClientFile, ciphertexts: CiphertextFile, keys: SecretKeys, threads: Threads = None, as_json: Json = False
) -> None:
    """Decrypt a program's results and print them.

    \b
    Example:
      lathe decrypt score.client result.ct --key-path keys
    """
    from lathe.backend import client
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.keys import SECRET_FILE, load_secret_keys
    from lathe.compiler.graph.scaling import presented

    program, secret = open_client(file), load_secret_keys(in_folder(keys, SECRET_FILE))
    runs = load_cases(ciphertexts) if ciphertexts.is_dir() else {ciphertexts.name: load_ciphertexts(ciphertexts)}
    cases = [
        (name, presented(each, program.output_scalings))
        for name, run in runs.items()
        for each in client.decrypt_cases(program, secret, run, threads)
    ]
    files, outputs = zip(*cases, strict=True)
    many = ciphertexts.is_dir() or runs[ciphertexts.name]._bundle.cases
    if as_json:
        print_json({"outputs": list(map(plain, outputs)), "files": files} if many else {"outputs": plain(outputs[0])})
    elif many:
        print_cases(dict(cases) if program.batch == 1 else numbered(outputs))
    else:
        print_outputs(outputs[0])
