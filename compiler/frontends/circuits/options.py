"""The options for reading a design."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath

from lathe.compiler.frontends.circuits.limits import MAX_CYCLES
from lathe.compiler.graph.limits import check_bits
from lathe.errors import InputError, SettingError, blaming, check_count

_NAME = re.compile(r"(?!.*(//|/\*))[!#-_a-~]{1,1024}")
"""Matches a name: printable ASCII, with nothing that could end an escaped identifier, or begin a macro, a string or a
comment.
"""
_LITERAL = re.compile(
    r"""-?[0-9]{1,4}'[sS]?([bB][01_]+|[oO][0-7_]+|[dD][0-9_]+|[hH][0-9a-fA-F_]+)|"[ !#-\[\]-_a-~]*\""""
)


@dataclass(frozen=True)
class DesignOptions:
    top: str | None = None
    cycles: int | None = None
    params: Mapping[str, int | str] | None = None
    """Values for the top module's parameters: integers, or Verilog's own sized numbers and strings."""
    files: Sequence[str] = ()
    """The other files of a Verilog design, or lists of them. They are read in order, before the source."""
    include_dirs: Sequence[str] = ()
    defines: Mapping[str, int | str] | None = None

    def __post_init__(self) -> None:
        if self.cycles is not None:
            check_count("cycles", self.cycles, 1, MAX_CYCLES)
        if self.top is not None and not _is_name(self.top):
            raise SettingError("top", f"{self.top!r} is not the name of a module")
        with blaming("params"):
            _check_params({} if self.params is None else self.params)
        for name in ("files", "include_dirs"):
            with blaming(name):
                object.__setattr__(self, name, _paths(getattr(self, name)))
        with blaming("defines"):
            object.__setattr__(self, "defines", macros({} if self.defines is None else self.defines))

    @property
    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value]

    def refuse(self, lut_size: int | None = None) -> None:
        """Raises if any of these options was given. It is called for a source that is not a netlist."""
        if given := self.given + ["lut_size"] * (lut_size is not None):
            raise SettingError(given[0], "it applies only to a netlist")


def macros(defines: object) -> dict[str, str]:
    """Checks macros, which come by name, or as texts `NAME=VALUE` and `NAME`.

    >>> macros(["FAST", "STEP=4'd3"]), macros({"WIDTH": 8})
    ({'FAST': '1', 'STEP': "4'd3"}, {'WIDTH': '8'})
    """
    defines = [defines] if isinstance(defines, str) else defines
    if isinstance(defines, list | tuple) and all(isinstance(each, str) for each in defines):
        defines = dict(each.split("=", 1) if "=" in each else (each, 1) for each in defines)
    if not isinstance(defines, Mapping):
        raise InputError(f"must give values by name, not {defines!r:.60}")
    for name, value in defines.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name):
            raise InputError(f"{name!r:.60} is not the name of a macro")
        if isinstance(value, int):
            check_bits(value.bit_length())
        elif not isinstance(value, str) or not value.isprintable() or value.endswith("\\"):
            raise InputError(f"{name} takes an integer or one line of text, not {value!r:.60}")
    return {name: value if isinstance(value, str) else f"{value:d}" for name, value in defines.items()}


def _paths(given: object) -> tuple[str, ...]:
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given] * (given is not None)
    names = [fspath(path) if isinstance(path, PathLike) else path for path in paths]
    if not all(isinstance(name, str) and name.isprintable() for name in names):
        raise InputError(f"must be a path or a list of paths, not {given!r:.60}")
    return tuple(map(str, names))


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
