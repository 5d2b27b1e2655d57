"""What users may say about how a design is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from lathe.compiler.circuits.limits import MAX_CYCLES
from lathe.compiler.graph.limits import check_bits
from lathe.optimizer.errors import InputError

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
        if self.cycles is not None and (type(self.cycles) is not int or not 1 <= self.cycles <= MAX_CYCLES):
            raise InputError(f"cycles is from 1 to {MAX_CYCLES:,}, not {self.cycles!r}")
        if not isinstance(params := {} if self.params is None else self.params, Mapping):
            raise InputError(f"params takes values by name, not {self.params!r}")
        for name in [*params] if self.top is None else [self.top, *params]:
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                raise InputError(f"{name!r} is not the name of a module or a parameter")
        for name, value in params.items():
            if isinstance(value, int):
                check_bits(value.bit_length())
            elif not isinstance(value, str) or not _LITERAL.fullmatch(value):
                raise InputError(
                    f"""parameter {name} takes an integer, a number like 8'hff or a "string", not {value!r}"""
                )

    @property
    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value]

    def refuse(self, *others: str) -> None:
        """For a source that is no netlist."""
        if given := [*self.given, *others]:
            raise InputError(f"{given[0]} applies only to a netlist")
