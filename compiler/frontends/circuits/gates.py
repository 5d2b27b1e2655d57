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
"""The function of each gate. A MUX reads its select, then what it gives for 0, then what it gives for 1."""

CELLS: dict[str, tuple[str, Function]] = {
    **{f"$_{name}_": ("A", GATES[name]) for name in ("BUF", "NOT")},
    **{f"$_{name}_": ("AB", GATES[name]) for name in ("AND", "OR", "XOR", "NAND", "NOR", "XNOR")},
    "$_MUX_": ("SAB", GATES["MUX"]),
    "$_MUX4_": ("STABCD", lambda b, x: _tree(b, x[:2], x[2:])),
    "$_MUX8_": ("STUABCDEFGH", lambda b, x: _tree(b, x[:3], x[3:])),
    "$_MUX16_": ("STUVABCDEFGHIJKLMNOP", lambda b, x: _tree(b, x[:4], x[4:])),
    "$_NMUX_": ("SAB", lambda b, x: b.mux(*x) ^ 1),
    "$_ANDNOT_": ("AB", lambda b, x: b.and_(x[0], x[1] ^ 1)),
    "$_ORNOT_": ("AB", lambda b, x: b.or_(x[0], x[1] ^ 1)),
    "$_AOI3_": ("ABC", lambda b, x: b.or_(b.all(x[:2]), x[2]) ^ 1),
    "$_OAI3_": ("ABC", lambda b, x: b.and_(b.any(x[:2]), x[2]) ^ 1),
    "$_AOI4_": ("ABCD", lambda b, x: b.or_(b.all(x[:2]), b.all(x[2:])) ^ 1),
    "$_OAI4_": ("ABCD", lambda b, x: b.and_(b.any(x[:2]), b.any(x[2:])) ^ 1),
}
"""Yosys's one-bit gates, each with the pins that it reads."""

ARITY = {"GND": 0, "VDD": 0, "BUF": 1, "NOT": 1, "MUX": 3}
"""The number of inputs of each gate that has a fixed number. The others take any number."""


def _tree(b: Builder, selects: Sequence[int], choices: Sequence[int]) -> int:
    """Returns the choice whose index has those bits, the lowest first."""
    for select in selects:
        choices = [b.mux(select, *pair) for pair in zip(choices[::2], choices[1::2], strict=True)]
    return choices[0]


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
