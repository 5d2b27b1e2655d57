"""The command that starts the HTTP service."""

from pathlib import Path
from typing import Annotated

import typer

from lathe.cli import options, output


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but a loopback address needs --tokens.")
    ] = "127.0.0.1",
    tokens: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Bearer tokens, one on each line. Each sees only its own data.")
    ] = None,
    origins: Annotated[
        list[str] | None,
        typer.Option("--allow-origin", metavar="ORIGIN", help="Let the pages of this origin call it. Repeatable."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Keep programs, keys and jobs here.  [default: lathe/port-P in the user's data folder]",
        ),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option("--limit", metavar="NAME=VALUE", help="Change a limit: storage=20GB, running_jobs=2. Repeatable."),
    ] = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Serve the optimizer, the compiler, remote evaluation and a page to explore them, over HTTP."""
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
