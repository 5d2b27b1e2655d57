"""Integers of any width: restates a program's scalar values on digits or residues that each fit one ciphertext.

`demanded_moduli` finds what each value is needed modulo. `rewriting` then restates it with the arithmetic of `radix`,
`divmod` and `residues`, which rest on `carries`. The narrow result is covered with lookups like any other program.
"""

from lathe.compiler.tfhe.integers.choices import KINDS, Representation
from lathe.compiler.tfhe.integers.extraction import low_bits_dropped
from lathe.compiler.tfhe.integers.to_network import lower_in, strategy_for

__all__ = ["KINDS", "Representation", "low_bits_dropped", "lower_in", "strategy_for"]
