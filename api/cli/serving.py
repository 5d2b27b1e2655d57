"""The command that serves the optimizer."""

from typing import Annotated

import typer

from lathe.cli import options, output


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. The service has no authentication.")
    ] = "127.0.0.1",
    as_json: options.Json = False,
) -> None:
    """Serve the optimizer over HTTP: POST /v1/optimize."""
    from lathe import service

    def announce(url: str) -> None:
        if as_json:
            output.print_json({"url": url})
        else:
            print(f"Serving on {url}; Ctrl-C stops it", flush=True)

    service.serve(host, port, announce)
