"""The command that moves stored ciphertexts to new keys: the client makes a key, and the evaluator applies it."""

from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.cli.case_files import check_case_folder, load_cases
from lathe.cli.options import Json, Threads, with_goal
from lathe.cli.output import print_json
from lathe.cli.stages import (
    AllowInsecure,
    ClientFile,
    hold_to_goal,
    in_folder,
    open_client,
    report_written,
    save_runs,
)
from lathe.destinations import check_destination
from lathe.errors import InputError
from lathe.optimizer.quantities import format_bytes, format_security
from lathe.settings import SafetySettings, Settings

if TYPE_CHECKING:
    from lathe.compiler.program.compiled import EitherProgram


def register(app: typer.Typer) -> None:
    app.command()(rekey)


@with_goal
def rekey(
    file: ClientFile,
    keys: Annotated[
        Path,
        typer.Option(
            "--key-path",
            metavar="PATH",
            help="In the first step, the old secret.key or its folder. In the second, the rekeying keys.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="FILE", help="Write the rekeying keys or the moved ciphertexts here."),
    ],
    settings: SafetySettings,
    ciphertexts: Annotated[
        Path | None,
        typer.Argument(metavar="[CIPHERTEXTS]", help="In the second step, the file or folder of ciphertexts to move."),
    ] = None,
    new_keys: Annotated[
        Path | None,
        typer.Option("--new-key-path", metavar="PATH", help="In the first step, the new secret.key or its folder."),
    ] = None,
    allow_insecure: AllowInsecure = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Move stored ciphertexts to a new secret key.

    This rotates the keys of a program that was compiled with --reusable, in two steps. First the client makes rekeying
    keys from the old and the new secret key. Then the server applies them to the ciphertexts, which needs no secret.

    \b
    Example:
      lathe rekey sum.client --key-path old --new-key-path new -o move.key
      lathe rekey sum.client total.ct --key-path move.key -o moved.ct
    """
    if new_keys and not ciphertexts:
        check_destination(output, "rekeying keys", file)
        _make(open_client(file), (keys, new_keys), output, settings, allow_insecure, threads, as_json)
    elif ciphertexts and not new_keys:
        check_case_folder(output) if ciphertexts.is_dir() else check_destination(output, "ciphertexts", ciphertexts)
        _move(open_client(file), keys, ciphertexts, output, threads, as_json)
    else:
        raise InputError("give --new-key-path to make rekeying keys, or CIPHERTEXTS to apply them, but not both")


def _make(
    program: "EitherProgram",
    paths: tuple[Path, Path],
    output: Path,
    settings: Settings,
    allow_insecure: bool,
    threads: int | None,
    as_json: bool,
) -> None:
    from lathe.backend.keys import SECRET_FILE, load_secret_keys
    from lathe.backend.rekeying import rekeying_keys, rekeying_share, reuse_of
    from lathe.optimizer.verdict import problems, rated

    reuse, (old, new) = reuse_of(program), (load_secret_keys(in_folder(path, SECRET_FILE)) for path in paths)
    hold_to_goal(program, settings, allow_insecure, new)
    (made := rekeying_keys(program, old, new, threads)).save(output)
    security, share = rated(problems(program.parameters))["GLWE key"].security_bits, rekeying_share(program, made)
    stored, size = reuse.stored.share if reuse.stored else 0, output.stat().st_size
    moves = int((reuse.headroom - stored) / (share + stored))
    if as_json:
        ids = {"output": str(output), "bytes": size, "old_key_id": old.id, "key_id": new.id}
        print_json(ids | {"security_bits": security, "noise_share": share, "moves": moves})
    else:
        print(
            f"wrote {output} ({format_bytes(size)}, {format_security(security)} bits of security); give it to the "
            "server"
        )
        print(
            f"each move adds {share:.1e} of a result's noise variance; a result can move {moves:,} times between runs"
        )


def _move(program: "EitherProgram", path: Path, source: Path, output: Path, threads: int | None, as_json: bool) -> None:
    from lathe.backend.ciphertexts import load_ciphertexts
    from lathe.backend.rekeying import load_rekeying_keys, moved

    keys, start = load_rekeying_keys(path), perf_counter()
    runs = load_cases(source) if source.is_dir() else {"": load_ciphertexts(source)}
    save_runs(
        output, [*runs] if source.is_dir() else None, [moved(program, keys, each, threads) for each in runs.values()]
    )
    report_written(output, as_json, {"rekey": perf_counter() - start})
