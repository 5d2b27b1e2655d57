"""What users may choose about a program, besides its goal and its pattern."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import index
from typing import Literal, get_args

from lathe.compiler.graph import Int
from lathe.compiler.graph.declaration import check_range
from lathe.compiler.graph.limits import MAX_ELEMENTS
from lathe.compiler.pins import Pins, Range
from lathe.compiler.program.port import Sending
from lathe.compiler.tfhe.codegen.plan import Conversions
from lathe.compiler.tfhe.integers import KINDS
from lathe.errors import SettingError, blaming, check_choice, check_count
from lathe.spelling import setting

REPRESENTATIONS = ("single", *KINDS)
CHOICES = {
    "representation": REPRESENTATIONS,
    "scheme": ("auto", "tfhe", "bgv", "mixed"),
    "layout": ("bits",),
    "show": ("graph", "network", "program"),
    "adder": ("ripple", "kogge-stone", "packed-ripple", "packed-kogge-stone", "packed-lookahead"),
    "unproven_variant": ("ss", "qe"),
}
_RANGES = {"digit_bits": (1, 6), "lut_size": (2, 8)}


@dataclass(frozen=True)
class Options:
    representation: str | None = None
    digit_bits: int | None = None
    threads: int = 1
    """How many threads the program should be fastest on."""
    reusable: bool = False
    public_key: bool = False
    lut_size: int | None = None
    """For a netlist: no lookup reads more than 2 to this power values."""
    send: dict[str, Sending] | None = None
    """The inputs that the client sends in another form than LWE ciphertexts."""
    scheme: str | None = None
    """The scheme to compile for. None means "auto"."""
    layout: str | None = None
    adder: str | None = None
    """The adder that BGV uses for integers that are held in bits."""
    unproven_variant: Literal["ss", "qe"] | None = None
    """King's variants of BGV, whose security nobody has shown."""
    batch: int = 1
    """How many cases one run takes."""
    verify: bool = False
    """Whether a program is simulated whole against its source, however large it is."""
    show: str | None = None
    """The representation to print."""
    output_ranges: dict[str, tuple[int, int] | str] | None = None
    """The range that is declared for an output: its ends, or text such as "0..255"."""
    pins: Pins | None = None
    """The constraints that follow from `output_ranges` and from an older program. Users do not set it."""
    conversions: Conversions | None = None
    """The ports that cross to and from BGV, for a TFHE stage of a mixed program. Users do not set it."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (chosen := getattr(self, name)) is not None:
                check_choice(name, chosen, choices)
        for name, (least, most) in _RANGES.items():
            if (chosen := getattr(self, name)) is not None:
                check_count(name, chosen, least, most)
        check_count("threads", self.threads, 1)
        check_count("batch", self.batch, 1, MAX_ELEMENTS)
        if self.digit_bits and self.representation == "single":
            raise SettingError(
                "digit_bits", f"it does not apply with {setting('representation', 'single')}, which has no digits"
            )
        if not isinstance(self.send, Mapping | None):
            raise SettingError("send", f"must give forms by input, as in {{'x': 'ggsw'}}, not {self.send!r}")
        for name, form in (self.send or {}).items():
            if form not in get_args(Sending):
                raise SettingError("send", f"input {name} can be sent as {', '.join(get_args(Sending))}, not {form!r}")
        _ = self.declared_ranges
        if self.send and self.layout:
            raise SettingError(
                "send",
                f"it cannot be combined with {setting('layout', 'bits')}, which has a ciphertext or a slot for each "
                "bit",
            )
        if self.send and self.reusable:
            raise SettingError(
                "send", "a reusable program takes only LWE ciphertexts, because its results are fed back in that form"
            )

    @property
    def declared_ranges(self) -> dict[str, Range]:
        if not isinstance(self.output_ranges, Mapping | None):
            raise SettingError("output_ranges", "must give ranges by output, as in {'out': (0, 255)}")
        return {name: _range(name, given) for name, given in (self.output_ranges or {}).items()}

    def check_sent(self, inputs: Mapping[str, Int]) -> None:
        secret = [name for name, declared in inputs.items() if declared.secret]
        if unknown := [name for name in self.send or () if name not in secret]:
            raise SettingError(
                "send", f"it names {unknown[0]!r}, but the secret inputs are {', '.join(secret) or 'none'}"
            )


def _range(name: str, given: object) -> Range:
    if isinstance(given, range) and given.step == 1:
        given = given.start, given.stop - 1
    try:
        low, high = map(int, given.split("..")) if isinstance(given, str) else map(index, given)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise SettingError("output_ranges", f"{name} needs two integers, as in 0..255, not {given!r:.60}") from None
    with blaming("output_ranges"):
        check_range(low, high)
    return low, high
