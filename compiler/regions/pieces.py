"""How an integer crosses from one region to another: as a weighted sum of *pieces*, each in one ciphertext.

A piece is a digit, a whole value, or what a contraction makes of either. The sum has no constant term, so a hole in a
view, which reads 0 in every piece, stands for 0, and a contraction can work on each piece apart.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph import Graph, Int, Node
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.model import graph_of
from lathe.compiler.layout import Layout


class Piece(NamedTuple):
    weight: int
    low: int
    high: int


def pieces_of(layout: Layout) -> list[Piece]:
    """Returns a piece for each digit: the digit, less the same digit of the integer 0.

    >>> pieces_of(Layout(offset=-8, radices=(4, 4)))
    [Piece(weight=1, low=0, high=3), Piece(weight=4, low=-2, high=1)]
    """
    weights = list(accumulate(layout.radices[:-1], mul, initial=1))
    zeros = [*layout.split(0)[:-1], -layout.offset // weights[-1]]
    return [
        Piece(weight, -zero, radix - 1 - zero)
        for weight, zero, radix in zip(weights, zeros, layout.radices, strict=True)
    ]


def or_zero(piece: Piece) -> Piece:
    return Piece(piece.weight, min(piece.low, 0), max(piece.high, 0))


def contracted(pieces: Iterable[Piece], weights: Values, taps: int) -> list[Piece]:
    """Returns the range that each piece has after a contraction over that many taps."""
    repeats = taps // weights.shape[1]
    up, down = (
        (side(weights, 0).sum(axis=1, dtype=np.int64).astype(object) * repeats) for side in (np.maximum, np.minimum)
    )
    return [
        Piece(weight, (up * low + down * high).min(), (up * high + down * low).max()) for weight, low, high in pieces
    ]


def piece_name(name: str, place: int) -> str:
    return f"{name}/{place}"


def on_pieces(body: Graph, inputs: Mapping[str, tuple[int, Sequence[Piece]]], states: Mapping[str, Layout]) -> Graph:
    """Restates a body so that it takes some inputs as an offset plus pieces, and gives some outputs as digits."""
    declared, nodes, outputs = dict(body.inputs), dict(body.nodes), dict(body.outputs)

    def add(op: str, *args: str | int, source: str | None = None) -> str:
        nodes[name := f"/{len(nodes)}"] = Node(op=op, args=args, source=source)
        return name

    for name, (offset, pieces) in inputs.items():
        whole = declared.pop(name)
        total: str | int = offset
        for place, (weight, low, high) in enumerate(pieces):
            declared[piece_name(name, place)] = Int(low, high, whole.shape)
            total = add("add", total, add("mul", piece_name(name, place), weight))
        if not pieces:
            nodes[total := f"/{len(nodes)}"] = Node.model_validate(
                {"op": "constant", "value": np.full(whole.shape, offset, object)}
            )
        nodes[name] = Node(op="assume", args=(total,), **whole.ends)
    for name, layout in states.items():
        source = body.source(value := outputs.pop(name))
        rest = add("sub", value, layout.offset, source=source)
        for place, radix in enumerate(layout.radices):
            digit = add("floordiv", rest, prod(layout.radices[:place]), source=source)
            is_top = place == len(layout.radices) - 1
            outputs[piece_name(name, place)] = digit if is_top else add("mod", digit, radix, source=source)
    return graph_of(body, nodes, declared, outputs, name=body.name)
