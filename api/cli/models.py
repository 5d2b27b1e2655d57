"""The options that say how a trained model is read."""

from typing import Annotated

import typer

Calibration = Annotated[
    str | None,
    typer.Option("--calibration", metavar="FILE", help="Typical inputs of a model, as .npy, or by name as .npz."),
]
Bits = Annotated[
    int | None,
    typer.Option("--bits", metavar="B", help="Force the bits of a model's layers.  [default: the cheapest that agree]"),
]
Keep = Annotated[
    list[str] | None, typer.Option("--keep", metavar="NAME", help="Compute only this output of a model. Repeatable.")
]
