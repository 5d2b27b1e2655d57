"""King's five adders (chapter 3), on bits that lie in slots modulo an odd prime.

Each takes the propagate and generate bits, along the last axis from the lowest, and gives the carry out of each place.
The two never hold together, so their OR is a sum. A bit-wise adder has a ciphertext for each place, and a packed one
has a number's bits in neighbouring slots.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lathe.compiler.bgv.arrays import Arrays
from lathe.compiler.bgv.publics import ZERO, Cells

GROUP = 4
"""The places that carry-lookahead takes together."""


class Adder(NamedTuple):
    packed: bool
    carries: Callable[[Arrays, Cells, Cells], Cells]


def shifted(bits: Cells, places: int) -> Cells:
    """Shifts bits towards the top, within the same width."""
    return np.concatenate([np.full((*bits.shape[:-1], places), ZERO), bits], -1)[..., : bits.shape[-1]]


def _ripple(arrays: Arrays, propagate: Cells, generate: Cells) -> Cells:
    carries = [generate[..., 0]]
    for place in range(1, generate.shape[-1]):
        carries.append(arrays.add(generate[..., place], arrays.multiply(propagate[..., place], carries[-1])))
    return np.stack(carries, -1)


def _without_lowest(arrays: Arrays, propagate: Cells, packed: bool = True) -> Cells:
    """Clears the lowest propagate bit. Where bits are packed, that zero stops a carry from the neighbouring number."""
    cleared = np.where(np.arange(propagate.shape[-1]) == 0, ZERO, propagate)
    return arrays.isolated(cleared) if packed else cleared


def _packed_ripple(arrays: Arrays, propagate: Cells, generate: Cells) -> Cells:
    passes, carries = _without_lowest(arrays, propagate), generate
    for _ in range(1, generate.shape[-1]):
        carries = arrays.add(generate, arrays.multiply(passes, shifted(carries, 1)))
    return carries


def _kogge_stone(arrays: Arrays, propagate: Cells, generate: Cells, packed: bool) -> Cells:
    passes = _without_lowest(arrays, propagate, packed)
    for level in range((generate.shape[-1] - 1).bit_length()):
        generate = arrays.add(generate, arrays.multiply(passes, shifted(generate, 1 << level)))
        passes = arrays.multiply(passes, shifted(passes, 1 << level))
    return generate


def _lookahead(arrays: Arrays, propagate: Cells, generate: Cells) -> Cells:
    """Computes the carries by carry-lookahead. It ripples within each group, then from group to group, and then within
    each again from its true carry.
    """
    *outer, width = generate.shape
    padding = np.full((*outer, -width % GROUP), ZERO)
    grouped = (*outer, -(-width // GROUP), GROUP)
    passes, makes = (np.concatenate([each, padding], -1).reshape(grouped) for each in (propagate, generate))
    through = passes[..., :-1, :]
    while through.shape[-1] > 1:
        through = arrays.multiply(through[..., 1::2], through[..., ::2])
    entering = np.full(grouped, ZERO)
    if width > GROUP:
        own = _packed_ripple(arrays, passes, makes)[..., :-1, -1]
        entering[..., 1:, 0] = _packed_ripple(arrays, through[..., 0], own)
    makes = arrays.add(makes, arrays.multiply(passes, entering))
    return _packed_ripple(arrays, passes, makes).reshape(*outer, grouped[-2] * GROUP)[..., :width]


ADDERS = {
    "packed-kogge-stone": Adder(True, partial(_kogge_stone, packed=True)),
    "kogge-stone": Adder(False, partial(_kogge_stone, packed=False)),
    "packed-lookahead": Adder(True, _lookahead),
    "ripple": Adder(False, _ripple),
    "packed-ripple": Adder(True, _packed_ripple),
}
"""The adders by name, the likeliest to win first."""
