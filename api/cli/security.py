"""Commands that make the security tables."""

import typer


def register(app: typer.Typer) -> None:
    pass
