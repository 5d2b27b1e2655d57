"""The command that starts the HTTP service."""

from pathlib import Path
from typing import Annotated

import typer

from lathe.cli import options, output


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="The port to listen on. 0 picks a free one.")
    ] = 8000,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="The address to listen on. One that other machines can reach needs --tokens."
        ),
    ] = "127.0.0.1",
    tokens: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=(
                "Require one of the bearer tokens in this file, which has one on each line. Each token sees only its "
                "own data."
            ),
        ),
    ] = None,
    origins: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-origin",
            metavar="ORIGIN",
            help="Let web pages from this origin call the service (CORS). Repeatable.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Store programs, keys and jobs in this folder.  [default: lathe/port-P in the user's data folder]",
        ),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option(
            "--limit",
            metavar="NAME=VALUE",
            help="Change one of the service's limits, as in storage=20GB or running_jobs=2. Repeatable.",
        ),
    ] = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Start the HTTP service and its web page.

    The service finds parameters, compiles programs, and evaluates them on ciphertexts that clients send. It never takes
    a secret key. Its API is described at /docs.

    \b
    Example:
      lathe serve --port 8000
    """
    from lathe import serving

    def print_json(url: str, folder: Path) -> None:
        output.print_json({"url": url, "data": str(folder)})

    serving.serve(
        port=port,
        host=host,
        tokens=tokens,
        allow_origins=origins,
        data=data,
        limits=options.assignments("--limit", "NAME=VALUE, as in storage=20GB", limits),
        threads=threads,
        scheduler=scheduler,
        announce=print_json if as_json else serving.print_address,
    )
