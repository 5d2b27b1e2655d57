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
    from lathe.service import access, server
    from lathe.service.evaluator import Machines
    from lathe.service.limits import Limits

    def announce(url: str, folder: Path) -> None:
        if as_json:
            output.print_json({"url": url, "data": str(folder)})
        else:
            print(f"Serving on {url}; Ctrl-C stops it\nData is kept in {folder}", flush=True)

    known = access.read_tokens(tokens) if tokens else []
    machines = Machines(threads, scheduler)
    allowed, bounds = list(map(access.read_origin, origins or ())), Limits.parse(limits or ())
    server.serve(host, port, announce, data=data, tokens=known, origins=allowed, limits=bounds, machines=machines)
