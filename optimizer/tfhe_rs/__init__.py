"""Parameter sets in the terms of tfhe-rs: reading its constants, and writing ours as its own."""

from lathe.optimizer.tfhe_rs.rust import constant_names, read_constant
from lathe.optimizer.tfhe_rs.shortint import Shortint

__all__ = ["Shortint", "constant_names", "read_constant"]
