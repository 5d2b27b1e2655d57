"""Lowers a graph to a network of lookups, in three steps.

First, `compiler.scalar` writes each element as a linear combination of nodes. Then `lut_cover` chooses how to compute
each nonlinear node: by one lookup, perhaps fused with others, or by one of the `rewrite_rules`. Last, `legalize` turns
those choices into wires, digits and tables.

A *multi-input lookup* is one whose index is too wide for one ciphertext. The index stays in several, and the table is
read by vertical packing or by a tree of bootstraps.
"""

from lathe.compiler.tfhe.lowering.to_network import lower

__all__ = ["lower"]
