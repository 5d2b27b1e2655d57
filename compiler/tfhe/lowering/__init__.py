"""From the plain graph to the lookup network, in three steps.

1. `scalarizer` states each element as an affine value over nodes, with proven ranges. No strategy is involved.
2. `cover` chooses how to compute each node: one lookup, perhaps fused with others, or one of `rules`.
3. `emission` turns those choices into wires, digits and tables.
"""

from lathe.compiler.tfhe.lowering.to_network import lower

__all__ = ["lower"]
