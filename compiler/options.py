"""What users may choose about a program, besides its goal and its pattern."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from lathe.compiler.fhe.port import Sending
from lathe.compiler.graph import Int
from lathe.compiler.representations import KINDS
from lathe.optimizer.errors import InputError

REPRESENTATIONS = ("single", *KINDS)
CHOICES = {
    "representation": REPRESENTATIONS,
    "scheme": ("auto", "tfhe", "bgv"),
    "layout": ("bits",),
    "adder": ("ripple", "kogge-stone", "packed-ripple", "packed-kogge-stone", "packed-lookahead"),
    "unproven_variant": ("ss", "qe"),
}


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
    """None is auto."""
    layout: str | None = None
    adder: str | None = None
    """For BGV on bits."""
    unproven_variant: Literal["ss", "qe"] | None = None
    """King's variants of BGV, whose security nobody has shown."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (chosen := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} is {'one of ' * (len(choices) > 1)}{', '.join(choices)}, not {chosen!r}")
        if self.digit_bits is not None and (not isinstance(self.digit_bits, int) or not 1 <= self.digit_bits <= 6):
            raise InputError(f"digit_bits is from 1 to 6, not {self.digit_bits!r}")
        if self.digit_bits and self.representation == "single":
            raise InputError("the representation single has no digits, so digit_bits does not apply")
        if self.lut_size is not None and (not isinstance(self.lut_size, int) or not 2 <= self.lut_size <= 8):
            raise InputError(f"lut_size is from 2 to 8, not {self.lut_size!r}")
        if not isinstance(self.send, Mapping | None):
            raise InputError(f"send gives a form for each of some inputs, as in {{'x': 'ggsw'}}, not {self.send!r}")
        for name, form in (self.send or {}).items():
            if form not in get_args(Sending):
                raise InputError(f"input {name} can be sent as {', '.join(get_args(Sending))}, not {form!r}")
        if self.send and self.layout:
            raise InputError("the layout bits has a ciphertext or a slot for each bit, so send does not apply")
        if self.send and self.reusable:
            raise InputError("a reusable program takes LWE ciphertexts, as its results are, so send does not apply")
        if not isinstance(self.threads, int) or self.threads < 1:
            raise InputError(f"threads must be an integer of 1 or more, not {self.threads!r}")

    def check_sent(self, inputs: Mapping[str, Int]) -> None:
        secret = [name for name, declared in inputs.items() if declared.secret]
        if unknown := [name for name in self.send or () if name not in secret]:
            raise InputError(f"send names {unknown[0]!r}, but the secret inputs are {', '.join(secret) or 'none'}")
