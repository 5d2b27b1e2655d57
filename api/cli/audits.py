"""Commands that judge and export parameters."""

import typer


def register(app: typer.Typer) -> None:
    pass
