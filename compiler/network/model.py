"""The lookup network: a program as linear combinations and table lookups on scalar integers, with no cryptography yet.

It sits between the plain graph and the FHE graph. Every number in it is an exact integer, and every range is proven.
A large program has several regions. A wire then stands for one value in each lane of its region, and only links
cross from one region to another.
"""

from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph import Graph, Int
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.program.port import Sending
from lathe.compiler.program.views import Taps

Table = NDArray[np.integer[Any]]


@dataclass(frozen=True, slots=True)
class InputDigit:
    """Digit `place` of one element (in C order) of a secret input, under that input's layout."""

    name: str
    element: int
    place: int
    region: int = 0


@dataclass(frozen=True, slots=True)
class Public:
    """Element `index` of the public vector, plus the lane. That vector is the outputs of `Network.public`, flattened
    and joined in order."""

    index: int
    low: int
    high: int
    region: int = 0


@dataclass(frozen=True, slots=True)
class Scaled:
    """A `Public` wire times a form. It costs noise, but no bootstrap."""

    factor: int
    operand: LinearCombination


@dataclass(frozen=True, slots=True)
class Product:
    """One secret form times another, by a tensor product. It costs much noise, but no bootstrap."""

    factors: tuple[LinearCombination, LinearCombination]
    source: str


@dataclass(frozen=True, slots=True)
class Lookup:
    """tables[table][a - a.low for a in arguments]: a table has one axis for each argument, as long as its span.

    Every argument holds a secret. With a `selector` (a `Public` wire), the table has one more axis in front,
    indexed by that wire less its low end. Lookups with equal arguments share work.

    An argument may lie between two integers if the table has the same entry at both.
    """

    arguments: tuple[LinearCombination, ...]
    table: int
    source: str
    selector: int | None = None
    share: int | None = None
    """If set, exactly the lookups on this argument with the same `share` use one blind rotation, and get one scale."""
    dropped: int | None = None
    """If set, only a ring of slots can do the lookup, and the table is read at the argument without
    this many low bits.
    """


@dataclass(frozen=True, slots=True)
class Read:
    """Digit `place` of the element of a secret input at start + Σ stride * argument. Each argument starts at 0."""

    name: str
    place: int
    start: int
    arguments: tuple[LinearCombination, ...]
    strides: tuple[int, ...]
    source: str


@dataclass(frozen=True, slots=True)
class Linked:
    """One place of one of the elements that a link brings to a lane."""

    link: int
    tap: int
    place: int
    low: int
    high: int


@dataclass(frozen=True, slots=True)
class Selectors:
    """The bits of some arguments, each of which starts at 0, for decision diagrams to read. It has no value itself."""

    arguments: tuple[LinearCombination, ...]
    firsts: tuple[int, ...]
    """The number by which diagrams name the lowest bit of each argument. Its other bits follow."""
    source: str


@dataclass(frozen=True, slots=True, eq=False)
class Diagram:
    """A decision diagram. Each node is a selector bit and its choices for 0 and 1: a leaf, or an earlier node counted
    from `leaves`. The last node is the root.
    """

    nodes: NDArray[np.uint32]
    leaves: int


@dataclass(frozen=True, slots=True)
class Choice:
    """tables[table][leaf], for the leaf that a diagram reaches on a `Selectors` wire."""

    selectors: int
    diagram: Diagram
    table: int
    source: str


Wire = InputDigit | Public | Scaled | Product | Lookup | Read | Linked | Selectors | Choice


class Region(NamedTuple):
    kind: Literal["map", "scan"] = "map"
    lanes: int = 1


@dataclass(frozen=True, slots=True, eq=False)
class Link:
    """Brings an array from one region to another: the elements at some `taps`, or with `weights` their matrix
    product. With no taps it is the state of a scan, which starts as its operands and is then `following`."""

    origin: int
    region: int
    operands: tuple[tuple[LinearCombination, ...], ...]
    """What a lane of the origin holds of the array, by element and place."""
    source: str
    taps: Taps | None = None
    weights: Table | None = None
    following: tuple[LinearCombination, ...] = ()
    """For the state of a scan, its next value at each place."""

    def forms(self, place: int) -> list[LinearCombination]:
        """Returns every linear combination that one place of the linked array may come from."""
        return [*(element[place] for element in self.operands), *self.following[place : place + 1]]


def operands(wire: Scaled | Product) -> tuple[LinearCombination, ...]:
    return wire.factors if isinstance(wire, Product) else (wire.operand,)


def forms_of(wire: Wire) -> tuple[LinearCombination, ...]:
    """Returns the linear combinations that a wire reads in its own region."""
    if isinstance(wire, Lookup | Read | Selectors):
        return wire.arguments
    return operands(wire) if isinstance(wire, Scaled | Product) else ()


@dataclass(frozen=True, slots=True)
class Output:
    """One result. `digits[element][place]` is a form in 0..radix - 1 of the layout.

    Under a `crt` layout it may be any form that is congruent to that digit modulo its radix.
    """

    shape: tuple[int, ...]
    low: int
    high: int
    layout: Layout
    digits: tuple[tuple[LinearCombination, ...], ...]
    """The digits of the elements that one lane of its region holds."""
    source: str
    region: int = 0


@dataclass(frozen=True, slots=True)
class Network:
    """A program as wires, tables and ports. Each wire comes after those that it reads, and reaches an output."""

    inputs: dict[str, Int]
    layouts: dict[str, Layout]
    """The layout of each secret input, whether or not it is read."""
    public: Graph
    """What the evaluator computes in the clear, from the public inputs."""
    wires: list[Wire]
    tables: list[Table]
    outputs: dict[str, Output]
    sent: dict[str, Sending] = field(default_factory=dict)
    """The form of each input that is not sent as LWE ciphertexts, which includes every table of a `Read`. A GGSW bit is
    read only as a whole argument, beside other GGSW bits.
    """
    regions: tuple[Region, ...] = (Region(),)
    links: tuple[Link, ...] = ()
    bodies: tuple[tuple[Graph, "Network"], ...] = ()
    """The graph of each region's body, and the network that it was lowered to."""
    cases: int = 1
    """How many times a run does all of it. The ports and the public graph have a leading axis if there are several."""

    def wire_regions(self) -> list[int]:
        found = [0] * len(self.wires)
        for index, wire in enumerate(self.wires if len(self.regions) > 1 else ()):
            if isinstance(wire, InputDigit | Public):
                found[index] = wire.region
            elif isinstance(wire, Linked):
                found[index] = self.links[wire.link].region
            else:
                found[index] = found[forms_of(wire)[0].terms[0][0]]
        return found

    @property
    def multiplies(self) -> bool:
        return any(isinstance(wire, Product) for wire in self.wires)


@dataclass(frozen=True, slots=True)
class Ports:
    """What the regions around a body ask of its inputs and outputs."""

    whole: frozenset[str] = frozenset()
    """The inputs that come in one ciphertext, however wide they are."""
    linear: frozenset[str] = frozenset()
    """The inputs and outputs that must be weighted sums of their digits, which residues are not."""


@dataclass(frozen=True, slots=True)
class Strategy:
    """The choices that shape a network. The compiler builds one for each of several, and keeps the cheapest."""

    capacity: int = 16
    """How many values the cheapest lookup holds. One on more values costs about `values / capacity` of them."""
    widest: int = 256
    """The most values that a lookup in one ciphertext may hold; a wider one is a multi-input lookup."""
    index_radix: int = 2
    """The digit size of inputs and results that feed a multi-input lookup."""
    result_radix: int = 16
    """The digit size of results that are too wide for one ciphertext."""
    split_terms: bool = True
    """Whether a wide result is split into digits even where it is only a term of a sum, which joins them again."""
    excess_price: int = 0
    """The extra price, in lookups, of a lookup on more than `capacity` values, since it may enlarge the parameters."""
    tensor: bool = False
    """Whether products of two secrets are tensor products."""
    most_entries: float = inf
    """The most entries in all tables together. It bounds the time and the memory that filling them takes."""
    clearing_radix: int = 0
    """If set, step functions of wide sums are computed by clearing digits of this radix: odd, or a power of two."""
    in_slots: bool = False
    """Whether lookups in slots compute those step functions, wherever they can."""
