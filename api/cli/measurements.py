"""Commands that measure a parameter set."""

import typer


def register(app: typer.Typer) -> None:
    pass
