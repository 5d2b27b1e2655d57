"""Lathe compiles programs on integers and real numbers to TFHE or BGV, and runs them encrypted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lathe.auditing import check
    from lathe.backend.ciphertexts import Ciphertexts
    from lathe.backend.keys import EvaluationKeys, Keys, PublicKeys, SecretKeys
    from lathe.backend.rekeying import RekeyingKeys
    from lathe.calibrating import Calibration, calibrate
    from lathe.compiler.explanation import Explanation
    from lathe.compiler.frontends import apply, assume, function, scan, table
    from lathe.compiler.graph import Int
    from lathe.compiler.reals.declaration import Real
    from lathe.compiler.report import Report
    from lathe.curves import Curves, curve
    from lathe.errors import InputError, LatheError, NoSolutionError, SaturationWarning
    from lathe.explaining import explain
    from lathe.exporting import export
    from lathe.fronts import Front, front
    from lathe.measuring import Benchmark, MeasuredNoise, bench, noise
    from lathe.optimization import optimize
    from lathe.optimizer.audit import Audit
    from lathe.optimizer.lookup import ParameterSet
    from lathe.plots import plot
    from lathe.program import Client, Program, compile, load
    from lathe.remote import Server
    from lathe.security_tables import security_table
    from lathe.serving import serve
    from lathe.traces import Trace, trace

__version__: str

__all__ = [
    "Audit",
    "Benchmark",
    "Calibration",
    "Ciphertexts",
    "Client",
    "Curves",
    "EvaluationKeys",
    "Explanation",
    "Front",
    "InputError",
    "Int",
    "Keys",
    "LatheError",
    "MeasuredNoise",
    "NoSolutionError",
    "ParameterSet",
    "Program",
    "PublicKeys",
    "Real",
    "RekeyingKeys",
    "Report",
    "SaturationWarning",
    "SecretKeys",
    "Server",
    "Trace",
    "apply",
    "assume",
    "bench",
    "calibrate",
    "check",
    "compile",
    "curve",
    "explain",
    "export",
    "front",
    "function",
    "load",
    "noise",
    "optimize",
    "plot",
    "scan",
    "security_table",
    "serve",
    "table",
    "trace",
]

# Names load on first use, so that `lathe --help` does not wait for NumPy.
_MODULES = {
    "lathe.auditing": ("check",),
    "lathe.backend.ciphertexts": ("Ciphertexts",),
    "lathe.backend.keys": ("EvaluationKeys", "Keys", "PublicKeys", "SecretKeys"),
    "lathe.backend.rekeying": ("RekeyingKeys",),
    "lathe.calibrating": ("Calibration", "calibrate"),
    "lathe.compiler.explanation": ("Explanation",),
    "lathe.compiler.frontends": ("apply", "assume", "function", "scan", "table"),
    "lathe.compiler.graph": ("Int",),
    "lathe.compiler.reals.declaration": ("Real",),
    "lathe.compiler.report": ("Report",),
    "lathe.curves": ("Curves", "curve"),
    "lathe.errors": ("InputError", "LatheError", "NoSolutionError", "SaturationWarning"),
    "lathe.explaining": ("explain",),
    "lathe.exporting": ("export",),
    "lathe.fronts": ("Front", "front"),
    "lathe.measuring": ("Benchmark", "MeasuredNoise", "bench", "noise"),
    "lathe.optimization": ("optimize",),
    "lathe.optimizer.audit": ("Audit",),
    "lathe.optimizer.lookup": ("ParameterSet",),
    "lathe.plots": ("plot",),
    "lathe.program": ("Client", "Program", "compile", "load"),
    "lathe.remote": ("Server",),
    "lathe.security_tables": ("security_table",),
    "lathe.serving": ("serve",),
    "lathe.traces": ("Trace", "trace"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("lathe-fhe")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'lathe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
