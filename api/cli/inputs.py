"""The options that give a program its inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from lathe.compiler.graph import Int
    from lathe.input_files import Cases

Input = Annotated[
    list[str] | None,
    typer.Option(
        "--input", metavar="NAME=VALUE", help="Give one input, as in x=3, x=0xff, x=[1,2,3] or x=file.npy. Repeatable."
    ),
]
Inputs = Annotated[
    str | None,
    typer.Option(
        "--inputs",
        metavar="FILE",
        help=(
            "Read the inputs from a JSON, CSV or .npy file, or from standard input (-). The file may hold several "
            "cases."
        ),
    ),
]


def read_assignments(
    declared: Mapping[str, "Int"], assignments: Sequence[str] | None, others: Iterable[tuple[str, Any]] = ()
) -> dict[str, Any]:
    """What `--input` gives, and `others`. They need not be all the inputs, and are not checked."""
    from lathe.compiler.strict_json import without_repeats
    from lathe.input_files import read_assignment

    return without_repeats([*(read_assignment(declared, text) for text in assignments or ()), *others])


def read_inputs(
    declared: Mapping[str, "Int"], assignments: Sequence[str] | None, file: str | None, some: bool = False
) -> "Cases":
    """The cases in `--inputs`, each completed by `--input` and checked."""
    from lathe.input_files import read_cases

    return read_cases(declared, file, read_assignments(declared, assignments), some)
