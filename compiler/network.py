"""The lookup network: a program as affine forms and table lookups on scalar integers, with no cryptography yet.

It sits between the plain graph and the FHE graph. Every number in it is an exact integer, and every range is proven.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.fhe.port import Sending
from lathe.compiler.graph import Graph, Int
from lathe.compiler.layout import Layout

Table = NDArray[np.integer[Any]]


class Form(NamedTuple):
    """(constant + Σ weight * wire) / divisor, which is always an integer in low..high.

    Terms are (wire, weight), sorted, none zero.
    """

    terms: tuple[tuple[int, int], ...]
    constant: int
    low: int
    high: int
    divisor: int = 1
    cyclic: bool = False
    """Whether it is reduced modulo its span, a power of two, as the torus does for free. Its low end is then 0, and a
    table that a rotation reads at it must be negacyclic: T[i] + T[i + span / 2] is a constant."""

    @property
    def span(self) -> int:
        return self.high - self.low + 1


@dataclass(frozen=True, slots=True)
class InputDigit:
    """Digit `place` of one element (in C order) of a secret input, under that input's layout."""

    name: str
    element: int
    place: int


@dataclass(frozen=True, slots=True)
class Public:
    """Element `index` of the public vector: the outputs of `Network.public`, flattened and joined in order."""

    index: int
    low: int
    high: int


@dataclass(frozen=True, slots=True)
class Scaled:
    """A `Public` wire times a form. It costs noise, but no bootstrap."""

    factor: int
    operand: Form


@dataclass(frozen=True, slots=True)
class Product:
    """One secret form times another, by a tensor product. It costs much noise, but no bootstrap."""

    factors: tuple[Form, Form]
    source: str


@dataclass(frozen=True, slots=True)
class Lookup:
    """tables[table][a - a.low for a in arguments]: a table has one axis for each argument, as long as its span.

    Every argument holds a secret. With a `selector` (a `Public` wire), the table has one more axis in front,
    indexed by that wire less its low end. Lookups with equal arguments share work.
    """

    arguments: tuple[Form, ...]
    table: int
    source: str
    selector: int | None = None
    share: int | None = None
    """If set, one rotation serves just the lookups on this argument with this share, and makes them at one scale."""


@dataclass(frozen=True, slots=True)
class Read:
    """Digit `place` of the element of a secret input at start + Σ stride * argument. Each argument starts at 0."""

    name: str
    place: int
    start: int
    arguments: tuple[Form, ...]
    strides: tuple[int, ...]
    source: str


Wire = InputDigit | Public | Scaled | Product | Lookup | Read


def operands(wire: Scaled | Product) -> tuple[Form, ...]:
    return wire.factors if isinstance(wire, Product) else (wire.operand,)


@dataclass(frozen=True, slots=True)
class Output:
    """One result. `digits[element][place]` is a form in 0..radix - 1 of the layout.

    Under a `crt` layout it may be any form that is congruent to that digit modulo its radix.
    """

    shape: tuple[int, ...]
    low: int
    high: int
    layout: Layout
    digits: tuple[tuple[Form, ...], ...]
    source: str


@dataclass(frozen=True, slots=True)
class Network:
    """Wires come after the wires they read, and each one reaches an output."""

    inputs: dict[str, Int]
    layouts: dict[str, Layout]
    """One for each secret input, whether or not it is read."""
    public: Graph
    """What the evaluator computes in the clear, from the public inputs."""
    wires: list[Wire]
    tables: list[Table]
    outputs: dict[str, Output]
    sent: dict[str, Sending] = field(default_factory=dict)
    """The inputs that are not LWE ciphertexts, as no table of a `Read` is. A GGSW bit is read only as a whole
    argument, beside others of its kind."""

    @property
    def multiplies(self) -> bool:
        return any(isinstance(wire, Product) for wire in self.wires)


@dataclass(frozen=True, slots=True)
class Strategy:
    """The choices that shape a network. The compiler builds one for each of several, and keeps the cheapest."""

    capacity: int = 16
    """How many values the cheapest lookup holds. One on more values costs about `values / capacity` of them."""
    widest: int = 256
    """The most values that a lookup in one ciphertext may hold; a wider one is a lookup on blocks."""
    index_radix: int = 2
    """The digit size of inputs and results that feed a lookup on blocks."""
    result_radix: int = 16
    """The digit size of results that are too wide for one ciphertext."""
    split_terms: bool = True
    """Whether a wide result is split into digits even where it is only a term of a sum, which joins them again."""
    tensor: bool = False
    """Whether products of two secrets are tensor products."""
