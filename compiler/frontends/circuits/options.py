"""What users may say about how a design is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from lathe.compiler.frontends.circuits.limits import MAX_CYCLES
from lathe.compiler.graph.limits import check_bits
from lathe.errors import InputError, SettingError, blaming, check_count

_NAME = re.compile(r"(?!.*(//|/\*))[!#-_a-~]{1,1024}")
"""Printable ASCII, with nothing that could end an escaped identifier, or begin a macro, a string or a comment."""
_LITERAL = re.compile(
    r"""-?[0-9]{1,4}'[sS]?([bB][01_]+|[oO][0-7_]+|[dD][0-9_]+|[hH][0-9a-fA-F_]+)|"[ !#-\[\]-_a-~]*\""""
)


@dataclass(frozen=True)
class DesignOptions:
    top: str | None = None
    cycles: int | None = None
    params: Mapping[str, int | str] | None = None
    """Of the top module: integers, or Verilog's own sized numbers and strings."""

    def __post_init__(self) -> None:
        if self.cycles is not None:
            check_count("cycles", self.cycles, 1, MAX_CYCLES)
        if self.top is not None and not _is_name(self.top):
            raise SettingError("top", f"{self.top!r} is not the name of a module")
        with blaming("params"):
            _check_params({} if self.params is None else self.params)

    @property
    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value]

    def refuse(self, lut_size: int | None = None) -> None:
        """For a source that is no netlist."""
        if given := self.given + ["lut_size"] * (lut_size is not None):
            raise SettingError(given[0], "it applies only to a netlist")


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def _check_params(params: object) -> None:
    if not isinstance(params, Mapping):
        raise InputError(f"must give values by name, not {params!r}")
    for name, value in params.items():
        if not _is_name(name):
            raise InputError(f"{name!r} is not the name of a parameter")
        if isinstance(value, int):
            check_bits(value.bit_length())
        elif not isinstance(value, str) or not _LITERAL.fullmatch(value):
            raise InputError(f"""{name} takes an integer, a number like 8'hff or a "string", not {value!r}""")
