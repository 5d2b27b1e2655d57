"""The options that say how a trained model is read."""

from typing import Annotated

import typer

Calibration = Annotated[
    str | None,
    typer.Option(
        "--calibration",
        metavar="FILE",
        help=(
            "Typical inputs of the model, from which it is quantized: a CSV or .npy file with a row for each case, or "
            "a .npz file with an array for each input. A model needs this."
        ),
    ),
]
Bits = Annotated[
    int | None,
    typer.Option(
        "--bits",
        metavar="B",
        help=(
            "Quantize the model's inputs and activations to this many bits, from 2 to 12.  [default: the cheapest "
            "that still agrees with the float model]"
        ),
    ),
]
Keep = Annotated[
    list[str] | None,
    typer.Option(
        "--keep",
        metavar="NAME",
        help="Compute only this output of the model, such as label. Repeatable.  [default: all]",
    ),
]
