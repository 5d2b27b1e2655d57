"""The options that say how a source is compiled, which `run`, `compile` and `explain` share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lathe.bars import PATIENCE_SECONDS, bar
from lathe.cli.designs import Cycles, LutSize, Params, Top, design_options
from lathe.cli.models import Bits, Calibration, Keep
from lathe.cli.options import Pattern, assignments, expanding
from lathe.progress import Progress
from lathe.settings import Settings

if TYPE_CHECKING:
    from lathe import building
    from lathe.compiler.frontends.circuits import DesignOptions
    from lathe.compiler.frontends.models import ModelOptions
    from lathe.compiler.options import Options
    from lathe.compiler.program.compiled import CompiledProgram

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="file.py:name, a JSON graph, a netlist, a model, or a compiled program.")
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
    "top": Top,
    "params": Params,
    "cycles": Cycles,
    "lut_size": LutSize,
    "adder": _named("Force BGV's ripple, kogge-stone, packed-ripple, packed-kogge-stone or packed-lookahead on bits."),
    "unproven_variant": _named("King's ss or qe variant of BGV. Its security is UNPROVEN: for experiments only."),
}


@dataclass(frozen=True)
class Choices:
    pattern: str | None
    parameters: str | None
    design: "DesignOptions"
    model: "ModelOptions"
    options: "Options"
    compatible_with: str | None
    tolerance: float | None

    def read(self, source: str) -> "building.Source":
        from lathe.building import at_tolerance, read_source

        with bar("Reading", PATIENCE_SECONDS):
            return at_tolerance(read_source(source, self.design, self.model), self.tolerance)

    def build(
        self, sources: Sequence["building.Source"], settings: Settings, threads: int | None, progress: Progress
    ) -> "Sequence[CompiledProgram]":
        from lathe.building import build_together

        options = replace(self.options, threads=threads or 1)
        return build_together(sources, self.pattern, self.parameters, settings, progress, options, self.compatible_with)


def _choices(given: dict[str, Any]) -> Choices:
    from lathe.compiler.frontends.models import ModelOptions
    from lathe.compiler.options import Options

    calibration, bits, keep = (given.pop(name, None) for name in ("calibration", "bits", "keep"))
    model = ModelOptions(calibration, bits, keep, given.get("batch") or 1)
    pattern, parameters, top, params, cycles, send = (
        given.pop(name, None) for name in ("pattern", "parameters", "top", "params", "cycles", "send")
    )
    given["send"] = assignments("--send", "NAME=FORM, as in x=ggsw", send)
    ranges, old = given.pop("output_range", None), given.pop("compatible_with", None)
    given["output_ranges"] = assignments("--output-range", "NAME=LOW..HIGH, as in out=0..255", ranges)
    tolerance = given.pop("tolerance", None)
    return Choices(pattern, parameters, design_options(top, params, cycles), model, Options(**given), old, tolerance)


with_choices = expanding("choices", _OPTIONS, _choices)
"""Gives a command those options in place of its argument `choices: Choices`."""
