"""What the gates of netlists compute, by their usual names."""

from collections.abc import Callable, Sequence

from lathe.compiler.frontends.circuits.builder import Builder
from lathe.compiler.frontends.circuits.model import FALSE, TRUE

Function = Callable[[Builder, Sequence[int]], int]

GATES: dict[str, Function] = {
    "GND": lambda b, x: FALSE,
    "VDD": lambda b, x: TRUE,
    "BUF": lambda b, x: x[0],
    "NOT": lambda b, x: x[0] ^ 1,
    "AND": Builder.all,
    "OR": Builder.any,
    "XOR": Builder.parity,
    "NAND": lambda b, x: b.all(x) ^ 1,
    "NOR": lambda b, x: b.any(x) ^ 1,
    "XNOR": lambda b, x: b.parity(x) ^ 1,
    "MUX": lambda b, x: b.mux(*x),
}
"""A MUX reads its select, then what it gives for 0, then for 1."""

ARITY = {"GND": 0, "VDD": 0, "BUF": 1, "NOT": 1, "MUX": 3}
"""The other gates take any number of inputs."""


def cover(cubes: Sequence[str], value: bool) -> Function:
    """A sum of products that is `value` where any cube matches. A cube has a 0, a 1 or a - for each input."""

    def function(b: Builder, x: Sequence[int]) -> int:
        if len(cubes) == 2 ** (len(x) - 1) > 2 and len(set(cubes)) == len(cubes) and "-" not in "".join(cubes):
            parities = {cube.count("1") % 2 for cube in cubes}
            if len(parities) == 1:
                return b.parity(x) ^ parities.pop() ^ value
        terms = [b.all(a ^ (c == "0") for a, c in zip(x, cube, strict=True) if c != "-") for cube in cubes]
        return b.any(terms) ^ (not value)

    return function
