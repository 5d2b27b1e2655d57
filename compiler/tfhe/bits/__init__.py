"""Lowers a program of bit operations as a circuit, in which XORs, shifts and masks are free.

`blasting` restates a graph on the gates of `parities`, with the arithmetic of `words`. Its wide tables stay tables.
`to_network` has the circuit mapper cover the gates between them, and joins both into one network.
"""

from lathe.compiler.tfhe.bits.blasting import blasted
from lathe.compiler.tfhe.bits.to_network import SELECTORS, bit_layout, lower_on_bits

__all__ = ["SELECTORS", "bit_layout", "blasted", "lower_on_bits"]
