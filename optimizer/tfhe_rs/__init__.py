"""Parameter sets in the terms of tfhe-rs: reading its constants, and writing ours as its own."""

from lathe.optimizer.tfhe_rs.boolean import Boolean
from lathe.optimizer.tfhe_rs.export import Exported, conversion_rust, export, identifier
from lathe.optimizer.tfhe_rs.rust import constant_names, read_constant
from lathe.optimizer.tfhe_rs.shortint import Shortint

__all__ = [
    "Boolean",
    "Exported",
    "Shortint",
    "constant_names",
    "conversion_rust",
    "export",
    "identifier",
    "read_constant",
]
