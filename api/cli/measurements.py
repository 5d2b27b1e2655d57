"""Commands that run a parameter set's lookup on throw-away keys, to time it or to measure its noise."""

from typing import Annotated

import typer

from lathe.cli.options import Json, Pattern, Reproducible, Threads
from lathe.cli.output import print_answer

File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help=(
            "A parameter set: a file from `lathe optimize -o`, Rust source for tfhe-rs, or the name of a published set."
        ),
    ),
]


def register(app: typer.Typer) -> None:
    app.command()(bench)
    app.command()(noise)


def bench(
    file: File,
    batch: Annotated[
        int | None,
        typer.Option(
            min=1, max=2**20, metavar="B", help="How many lookups run together.  [default: the set's own batch, or 1]"
        ),
    ] = None,
    pattern: Pattern = None,
    reproducible: Reproducible = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Time one lookup with a parameter set.

    It makes temporary keys, and prints the time of a lookup on this machine beside the predicted time. The key switch
    is included.

    \b
    Example:
      lathe bench set.json --batch 64 --threads 1
    """
    from lathe import measuring

    found = measuring.bench(file, batch=batch, pattern=pattern, reproducible=bool(reproducible), threads=threads)
    print_answer(found, as_json)


def noise(
    file: File,
    samples: Annotated[int, typer.Option(min=1, max=10**7, metavar="S", help="Run at least this many lookups.")] = 500,
    key_sets: Annotated[
        int, typer.Option(min=1, max=1000, metavar="K", help="Spread the lookups over this many sets of keys.")
    ] = 4,
    pattern: Pattern = None,
    reproducible: Reproducible = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Measure the noise of a lookup with a parameter set.

    It runs many lookups under temporary keys, and prints the standard deviation of their noise beside the one that the
    noise model predicts.

    \b
    Example:
      lathe noise set.json --samples 100
    """
    from lathe import measuring

    found = measuring.noise(
        file, samples=samples, key_sets=key_sets, pattern=pattern, reproducible=bool(reproducible), threads=threads
    )
    print_answer(found, as_json)
