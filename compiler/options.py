"""What users may choose about a program, besides its goal and its pattern."""

from dataclasses import dataclass

from lathe.compiler.representations import KINDS
from lathe.optimizer.errors import InputError

REPRESENTATIONS = ("single", *KINDS)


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

    def __post_init__(self) -> None:
        if self.representation not in (None, *REPRESENTATIONS):
            raise InputError(f"representation is one of {', '.join(REPRESENTATIONS)}, not {self.representation!r}")
        if self.digit_bits is not None and (not isinstance(self.digit_bits, int) or not 1 <= self.digit_bits <= 6):
            raise InputError(f"digit_bits is from 1 to 6, not {self.digit_bits!r}")
        if self.digit_bits and self.representation == "single":
            raise InputError("the representation single has no digits, so digit_bits does not apply")
        if self.lut_size is not None and (not isinstance(self.lut_size, int) or not 2 <= self.lut_size <= 8):
            raise InputError(f"lut_size is from 2 to 8, not {self.lut_size!r}")
        if not isinstance(self.threads, int) or self.threads < 1:
            raise InputError(f"threads must be an integer of 1 or more, not {self.threads!r}")
