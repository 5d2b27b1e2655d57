"""Commands that run a parameter set's lookup on throw-away keys, to time it or to measure its noise."""

from typing import Annotated

import typer

from lathe.cli.options import Json, Pattern, Reproducible, Threads
from lathe.cli.output import print_answer

File = Annotated[str, typer.Argument(metavar="FILE", help="A parameter set, as `check` reads it.")]


def register(app: typer.Typer) -> None:
    app.command()(bench)
    app.command()(noise)


def bench(
    file: File,
    batch: Annotated[
        int | None,
        typer.Option(min=1, max=2**20, metavar="B", help="Lookups that run together.  [default: 1, or the set's own]"),
    ] = None,
    pattern: Pattern = None,
    reproducible: Reproducible = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Time a parameter set's lookup, key switch included."""
    from lathe import measuring

    found = measuring.bench(file, batch=batch, pattern=pattern, reproducible=bool(reproducible), threads=threads)
    print_answer(found, as_json)


def noise(
    file: File,
    samples: Annotated[int, typer.Option(min=1, max=10**7, metavar="S", help="Lookups to run, at least.")] = 500,
    key_sets: Annotated[int, typer.Option(min=1, max=1000, metavar="K", help="Key sets to spread them over.")] = 4,
    pattern: Pattern = None,
    reproducible: Reproducible = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Measure the noise of a parameter set's lookup, beside the model's."""
    from lathe import measuring

    found = measuring.noise(
        file, samples=samples, key_sets=key_sets, pattern=pattern, reproducible=bool(reproducible), threads=threads
    )
    print_answer(found, as_json)
