"""The options that say how a source is compiled, which `run`, `compile` and `explain` share."""

from typing import Annotated, Any

import typer

from lathe.cli.designs import DESIGN_OPTIONS, LutSize, design_settings
from lathe.cli.models import Bits, Calibration, Keep
from lathe.cli.options import Pattern, assignments, expanding

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help=(
            "A Python file (file.py, or file.py:name if it has several functions), a trained model (.onnx, or "
            "XGBoost's .json), a circuit (Verilog files or a netlist), a JSON graph, or a compiled program."
        ),
    ),
]


def _named(text: str, metavar: str = "NAME", kind: Any = str | None) -> Any:
    return Annotated[kind, typer.Option(metavar=metavar, help=text, show_default=False)]


Tolerance = Annotated[
    float | None,
    typer.Option(
        metavar="ERROR",
        help="The largest absolute error allowed in each real output, such as 0.01. Lathe proves that it holds.",
    ),
]
_OPTIONS = {
    "scheme": _named(
        "The scheme: tfhe, bgv, mixed (parts in each), or auto, which picks the cheapest.  [default: auto]"
    ),
    "layout": _named("Give `bits` to encrypt the inputs and outputs bit by bit.  [default: the cheapest]"),
    "pattern": Pattern,
    "parameters": _named(
        "Use this parameter set instead of searching for one. It may be in any form that `lathe check` reads.", "FILE"
    ),
    "representation": _named(
        "How to encrypt wide integers: single (in one ciphertext), radix, crt, native-crt or hybrid.  [default: the "
        "cheapest]"
    ),
    "digit_bits": _named(
        "Split wide integers into digits of this many bits, from 1 to 6.  [default: the cheapest]", "BITS", int | None
    ),
    "reusable": Annotated[
        bool | None,
        typer.Option(
            "--reusable", help="Let encrypted results be used as the inputs of later runs, any number of times."
        ),
    ],
    "public_key": Annotated[
        bool | None, typer.Option("--public-key", help="Add a public key, so that others can encrypt inputs.")
    ],
    "send": _named(
        "Send an input in another form than LWE ciphertexts: glwe (packed in polynomials), ggsw (a GGSW ciphertext "
        "for each bit) or packed-ggsw. Repeatable.",
        "NAME=FORM",
        list[str] | None,
    ),
    "batch": _named(
        "Evaluate this many cases (sets of inputs) in one run, which usually makes each cheaper.  [default: 1]",
        "B",
        int | None,
    ),
    "tolerance": Tolerance,
    "output_range": _named(
        "Encode an output for this range, to leave room for later versions of the program. Lathe proves that the "
        "output fits. Repeatable.",
        "NAME=LOW..HIGH",
        list[str] | None,
    ),
    "compatible_with": _named(
        "Keep working with the keys, clients and stored results of an older program. Give that program or its client "
        "file.",
        "OLD",
    ),
    "verify": Annotated[
        bool | None,
        typer.Option(
            "--verify",
            help="Check the compiled program against its source by simulating all of it, even if it is large.",
        ),
    ],
    "calibration": Calibration,
    "bits": Bits,
    "keep": Keep,
    **DESIGN_OPTIONS,
    "lut_size": LutSize,
    "adder": _named(
        "The adder that BGV uses with --layout bits: ripple, kogge-stone, packed-ripple, packed-kogge-stone or "
        "packed-lookahead.  [default: the cheapest]"
    ),
    "unproven_variant": _named(
        "Use King's ss or qe variant of BGV. Their security is UNPROVEN, so this is only for experiments."
    ),
}


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    send = assignments("--send", "NAME=FORM, as in x=ggsw", given.pop("send", None))
    ranges = assignments("--output-range", "NAME=LOW..HIGH, as in out=0..255", given.pop("output_range", None))
    return design_settings(given) | {"send": send, "output_ranges": ranges}


with_choices = expanding("choices", _OPTIONS, _keywords)
"""Gives a command those options in place of its argument `choices`, which holds them as `lathe.compile` takes them."""
