"""The unknowns that scalar values are affine in, and the arithmetic on those values that needs no lookup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lathe.compiler.tfhe.lowering.linear import Affine, Terms, constant
from lathe.compiler.tfhe.lowering.luts import SMALL, Lut, Operation


class Cut(NamedTuple):
    """A value as a function of a few leaves: table[leaves]."""

    leaves: tuple[Affine, ...]
    table: Lut


@dataclass(slots=True)
class Atom:
    low: int
    high: int
    secret: bool

    @property
    def span(self) -> int:
        return self.high - self.low + 1


@dataclass(slots=True)
class Element(Atom):
    """An element, in C order, of an input or of a node that is computed in the clear."""

    name: str
    position: int


Index = tuple[tuple[int, Affine], ...]
"""Strides, each with the leaf that it multiplies."""


@dataclass(slots=True)
class Entry(Element):
    """The element of a secret input that lies a secret index past `position`."""

    index: Index
    source: str


@dataclass(slots=True)
class Call(Atom):
    """A nonlinear operation. `cut` is on its own operands; `view` looks as far back as stays small enough to list."""

    operation: Operation
    operands: tuple[Affine, ...]
    source: str
    cut: Cut
    view: Cut | None


class Atoms(list[Atom]):
    """Atoms by number. Each comes after those that it is a function of."""

    def new(self, atom: Atom) -> Affine:
        self.append(atom)
        low, high = atom.low, atom.high
        return constant(low) if low == high else Affine(((len(self) - 1, 1),), 0, low, high)

    def value(self, index: int) -> Affine:
        atom = self[index]
        return constant(atom.low) if atom.low == atom.high else Affine(((index, 1),), 0, atom.low, atom.high)

    def is_secret(self, value: Affine) -> bool:
        for index, _ in value.terms:  # noqa: SIM110  (a generator is three times slower, and this is the hottest call)
            if self[index].secret:
                return True
        return False

    def secret_factors(self, atom: Atom) -> tuple[Affine, ...]:
        """Two secret values whose product the atom is, or none. A narrow square is known only by its table."""
        if not (isinstance(atom, Call) and atom.secret):
            return ()
        if isinstance(table := atom.operation, Lut):
            if table.size > SMALL or not table.quadratic:
                return ()
            root, curvature, slope = table.quadratic
            near = atom.operands[0].shifted(-root)
            return near, self.scaled(curvature, near, slope)
        if atom.operation == "pow" and atom.operands[1] == constant(2):
            return atom.operands[0], atom.operands[0]
        return atom.operands if atom.operation == "mul" and all(map(self.is_secret, atom.operands)) else ()

    def entries(self, values: Iterable[Affine]) -> dict[int, Entry]:
        """Those that the values depend on, in order."""
        if Entry not in map(type, self):
            return {}
        needed, found = {index for value in values for index, _ in value.terms}, {}
        for index in reversed(range(len(self))):
            if index in needed and isinstance(atom := self[index], Call):
                needed.update(term for operand in atom.operands for term, _ in operand.terms)
            elif index in needed and isinstance(atom, Entry):
                needed.update(term for _, leaf in atom.index for term, _ in leaf.terms)
                found[index] = atom
        return dict(reversed(found.items()))

    def affine(self, terms: Terms, offset: int = 0) -> Affine:
        """The value of those terms, with the range that their atoms give it."""
        low = high = offset
        for index, weight in terms:
            atom = self[index]
            low += weight * (atom.low if weight > 0 else atom.high)
            high += weight * (atom.high if weight > 0 else atom.low)
        return Affine(terms, offset, low, high)

    def combine(self, parts: Iterable[tuple[int, Affine]], offset: int = 0) -> Affine:
        """offset + Σ weight * value."""
        weights: dict[int, int] = {}
        low = high = offset
        count = 0
        for scale, (terms, value_offset, value_low, value_high) in parts:
            if scale:
                offset += scale * value_offset
                low += scale * (value_low if scale > 0 else value_high)
                high += scale * (value_high if scale > 0 else value_low)
                count += len(terms)
                for index, weight in terms:
                    weights[index] = weights.get(index, 0) + scale * weight
        if count == len(weights):
            return Affine(tuple(sorted(weights.items())), offset, low, high)
        return self.affine(tuple(sorted(term for term in weights.items() if term[1])), offset).narrowed(low, high)

    def scaled(self, weight: int, value: Affine, offset: int = 0) -> Affine:
        if weight == 1:
            return value.shifted(offset)
        if weight and len(value.terms) == 1:
            ((index, own),), constant, low, high = value
            low, high = (low, high) if weight > 0 else (high, low)
            return Affine(
                ((index, weight * own),), weight * constant + offset, weight * low + offset, weight * high + offset
            )
        return self.combine(((weight, value),), offset)

    def linear(self, table: Lut, leaves: Sequence[Affine]) -> Affine | None:
        """table[leaves] as an affine value, if the table is affine."""
        if table.linear is None:
            return None
        offset, slopes = table.linear
        return self.combine(zip(slopes, leaves, strict=True), offset)
