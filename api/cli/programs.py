"""Commands that compile and run programs."""

import typer


def register(app: typer.Typer) -> None:
    pass
