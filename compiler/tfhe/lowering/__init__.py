"""From the plain graph to the lookup network, in three steps.

1. `unrolling` states each element as an affine value over atoms, with proven ranges. No strategy is involved.
2. `covering` chooses how to compute each atom: one lookup, perhaps fused with others, or one of `translations`.
3. `emission` turns those choices into wires, digits and tables.
"""

from lathe.compiler.tfhe.lowering.to_network import lower

__all__ = ["lower"]
