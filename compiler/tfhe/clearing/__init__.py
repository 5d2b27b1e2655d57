"""Computes the sign, the top bits or a clip of a wide sum with narrow lookups only.

The torus reduces a sum modulo any small radix for free. So a narrow lookup reads its lowest digit, and subtracting
that *clears* the digit: the rest is exactly divisible by the radix (Liu, Micciancio and Polyakov, 2022). An odd radix
takes one rotation, and a power of two takes two.

`divisors` chooses the radices, `chain` makes the lookups, and `choice` decides which nodes are computed in this way.
`slot_chain` makes them for a ring of slots, which clears the digits itself.
"""

from lathe.compiler.tfhe.clearing.chain import Chain
from lathe.compiler.tfhe.clearing.choice import WIDEST_IN_SLOTS, Cleared, cleared_nodes
from lathe.compiler.tfhe.clearing.slot_chain import SlotChain

__all__ = ["WIDEST_IN_SLOTS", "Chain", "Cleared", "SlotChain", "cleared_nodes"]
