"""Computes the sign, the top bits or a clip of a wide sum with narrow lookups only.

The torus reduces a sum modulo any small radix for free. So a narrow lookup reads its lowest digit, and subtracting
that *clears* the digit: the rest is exactly divisible by the radix (Liu, Micciancio and Polyakov, 2022). An odd radix
takes one rotation, and a power of two takes two.

`divisors` chooses the radices, `chain` makes the lookups, and `choice` decides which nodes are computed in this way.
"""

from lathe.compiler.tfhe.clearing.chain import Chain
from lathe.compiler.tfhe.clearing.choice import Cleared, cleared_nodes

__all__ = ["Chain", "Cleared", "cleared_nodes"]
