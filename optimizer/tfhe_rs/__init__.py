"""Parameter sets in the terms of tfhe-rs: reading its constants, and writing ours as its own."""

from lathe.optimizer.tfhe_rs.boolean import Boolean
from lathe.optimizer.tfhe_rs.export import Exported, export
from lathe.optimizer.tfhe_rs.rust import constant_names, read_constant
from lathe.optimizer.tfhe_rs.shortint import Shortint

__all__ = ["Boolean", "Exported", "Shortint", "constant_names", "export", "read_constant"]
