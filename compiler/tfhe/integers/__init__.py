"""Integers of any width: a program's scalar values, restated on digits or residues that each fit one ciphertext.

`rewriter` does that with `radix`, `division` and `residues`, which rest on `carries`. What it gives is narrow, and
is lowered like any other program.
"""

from lathe.compiler.tfhe.integers.choices import KINDS, Representation
from lathe.compiler.tfhe.integers.extraction import low_bits_dropped
from lathe.compiler.tfhe.integers.to_network import lower_in, strategy_for

__all__ = ["KINDS", "Representation", "low_bits_dropped", "lower_in", "strategy_for"]
