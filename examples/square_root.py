"""Any function of a 16-bit secret is one wide lookup: `lathe run examples/square_root.py --input x=54321`."""

import math

import lathe


@lathe.function(x=lathe.Int(0, 2**16 - 1))
def square_root(x: int) -> int:
    return lathe.apply(math.isqrt, x)
