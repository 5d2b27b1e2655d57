"""Lathe compiles integer programs to TFHE and runs them encrypted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lathe.compiler.frontends import apply, function, table
    from lathe.compiler.graph import Int

# Names load on first use, so that `lathe --help` does not wait for NumPy.
_HOMES = {
    "Int": "lathe.compiler.graph",
    "apply": "lathe.compiler.frontends",
    "function": "lathe.compiler.frontends",
    "table": "lathe.compiler.frontends",
}

__all__ = ["Int", "apply", "function", "table"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lathe' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
