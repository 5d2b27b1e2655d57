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
        help="file.py:name, a JSON graph, a netlist, the files of a Verilog design, a model, or a compiled program.",
    ),
]


def _named(text: str, metavar: str = "NAME", kind: Any = str | None) -> Any:
    return Annotated[kind, typer.Option(metavar=metavar, help=text, show_default=False)]


Tolerance = Annotated[
    float | None, typer.Option(metavar="ERROR", help="The error allowed in each real output, which is proven.")
]
_OPTIONS = {
    "scheme": _named("tfhe, bgv, mixed, or auto, which takes the cheapest.  [default: auto]"),
    "layout": _named("bits: make the inputs and outputs bits.  [default: the cheapest]"),
    "pattern": Pattern,
    "parameters": _named("Use this parameter set, as `check` reads it, and search none.", "FILE"),
    "representation": _named(
        "Force single, radix, crt, native-crt or hybrid for wide integers.  [default: the cheapest]"
    ),
    "digit_bits": _named("Force the size of a digit, from 1 to 6 bits.", "BITS", int | None),
    "reusable": Annotated[
        bool | None, typer.Option("--reusable", help="Let results be fed back as inputs, without end.")
    ],
    "public_key": Annotated[
        bool | None, typer.Option("--public-key", help="Let others encrypt inputs, under a public key.")
    ],
    "send": _named(
        "Have an input sent as glwe (packed), ggsw (bits) or packed-ggsw. Repeatable.", "NAME=FORM", list[str] | None
    ),
    "batch": _named("Take this many cases in one run.  [default: 1]", "B", int | None),
    "tolerance": Tolerance,
    "output_range": _named(
        "Declare an output's range, which is proven. Repeatable.", "NAME=LOW..HIGH", list[str] | None
    ),
    "compatible_with": _named("Take the keys, inputs and stored results of this program or client's file.", "OLD"),
    "verify": Annotated[
        bool | None, typer.Option("--verify", help="Simulate the whole program against its source, however large.")
    ],
    "calibration": Calibration,
    "bits": Bits,
    "keep": Keep,
    **DESIGN_OPTIONS,
    "lut_size": LutSize,
    "adder": _named("Force BGV's ripple, kogge-stone, packed-ripple, packed-kogge-stone or packed-lookahead on bits."),
    "unproven_variant": _named("King's ss or qe variant of BGV. Its security is UNPROVEN: for experiments only."),
}


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    send = assignments("--send", "NAME=FORM, as in x=ggsw", given.pop("send", None))
    ranges = assignments("--output-range", "NAME=LOW..HIGH, as in out=0..255", given.pop("output_range", None))
    return design_settings(given) | {"send": send, "output_ranges": ranges}


with_choices = expanding("choices", _OPTIONS, _keywords)
"""Gives a command those options in place of its argument `choices`, which holds them as `lathe.compile` takes them."""
