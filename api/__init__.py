"""Lathe compiles programs on integers and real numbers to TFHE or BGV, and runs them encrypted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lathe.auditing import check
    from lathe.backend.ciphertexts import Ciphertexts
    from lathe.backend.keys import EvaluationKeys, Keys, PublicKeys, SecretKeys
    from lathe.backend.rekeying import RekeyingKeys
    from lathe.compiler.frontends import apply, assume, function, scan, table
    from lathe.compiler.graph import Int
    from lathe.compiler.reals.declaration import Real
    from lathe.curves import curve
    from lathe.errors import InputError, LatheError, NoSolutionError, SaturationWarning
    from lathe.exporting import export
    from lathe.optimization import optimize
    from lathe.optimizer.lookup import ParameterSet
    from lathe.program import Client, Program, compile, load
    from lathe.remote import Server

__all__ = [
    "Ciphertexts",
    "Client",
    "EvaluationKeys",
    "InputError",
    "Int",
    "Keys",
    "LatheError",
    "NoSolutionError",
    "ParameterSet",
    "Program",
    "PublicKeys",
    "Real",
    "RekeyingKeys",
    "SaturationWarning",
    "SecretKeys",
    "Server",
    "apply",
    "assume",
    "check",
    "compile",
    "curve",
    "export",
    "function",
    "load",
    "optimize",
    "scan",
    "table",
]

# Names load on first use, so that `lathe --help` does not wait for NumPy.
_MODULES = {
    "lathe.auditing": ("check",),
    "lathe.backend.ciphertexts": ("Ciphertexts",),
    "lathe.backend.keys": ("EvaluationKeys", "Keys", "PublicKeys", "SecretKeys"),
    "lathe.backend.rekeying": ("RekeyingKeys",),
    "lathe.compiler.frontends": ("apply", "assume", "function", "scan", "table"),
    "lathe.compiler.graph": ("Int",),
    "lathe.compiler.reals.declaration": ("Real",),
    "lathe.curves": ("curve",),
    "lathe.exporting": ("export",),
    "lathe.optimization": ("optimize",),
    "lathe.errors": ("InputError", "LatheError", "NoSolutionError", "SaturationWarning"),
    "lathe.optimizer.lookup": ("ParameterSet",),
    "lathe.program": ("Client", "Program", "compile", "load"),
    "lathe.remote": ("Server",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'lathe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
