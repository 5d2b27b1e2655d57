"""Arithmetic modulo a prime power, and the bases of such moduli that hold a wide integer (Bergerat §2.3.2, §4.1.2)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import NamedTuple

from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.nodes import Call
from lathe.compiler.tfhe.integers.choices import Kind, Representation
from lathe.compiler.tfhe.integers.number import WideInteger
from lathe.compiler.tfhe.integers.radix import Radix
from lathe.compiler.tfhe.lowering.digits import radices

LARGEST_RESIDUE = 128
"""The largest modulus that one ciphertext holds."""
HYBRID_PRIMES = (2, 3, 5, 7)
NATIVE_CAPACITY = 512
"""The most values that a sum of native residues may take. They wrap for free, so this only bounds table lengths."""

_PRIMES = [n for n in range(2, LARGEST_RESIDUE) if all(n % divisor for divisor in range(2, n))]


class Ring(NamedTuple):
    """The integers modulo `modulus`, in digits of `base`."""

    base: int
    modulus: int

    @property
    def radices(self) -> tuple[int, ...]:
        return radices(self.modulus, self.base)


Basis = tuple[Ring, ...]
"""Rings with coprime moduli."""


@cache
def basis_for(span: int, kind: Kind) -> Basis | None:
    """Finds a cheap basis that holds `span` values, if there is one."""
    if kind == "hybrid":
        # A product costs the square of the digits, so each digit goes where it brings the most bits for that.
        counts = dict.fromkeys(HYBRID_PRIMES, 0)
        while prod(_hybrid_base(prime) ** count for prime, count in counts.items()) < span:
            counts[min(counts, key=lambda prime: (counts[prime] + 1) * max(prime, 4))] += 1
        return tuple(sorted(Ring(_hybrid_base(p), _hybrid_base(p) ** count) for p, count in counts.items() if count))
    primes = _PRIMES[kind == "native-crt" :]
    for largest in range(2, LARGEST_RESIDUE + 1):
        moduli = [max(p**n for n in range(1, 8) if p**n <= largest) for p in primes if p <= largest]
        if prod(moduli) >= span:
            for modulus in sorted(moduli, reverse=True):
                if prod(moduli) // modulus >= span and len(moduli) > 1:
                    moduli.remove(modulus)
            return tuple(Ring(modulus, modulus) for modulus in sorted(moduli))
    return None


def _hybrid_base(prime: int) -> int:
    return 4 if prime == 2 else prime


def basis_of(modulus: int, kind: Kind) -> Basis | None:
    """Factors a modulus into the rings of its prime powers, if they are all small enough."""
    rings = []
    for prime in _PRIMES:
        power = 1
        while modulus % prime == 0:
            modulus, power = modulus // prime, power * prime
        in_digits = kind == "hybrid" and prime in HYBRID_PRIMES and power > 8
        if power > LARGEST_RESIDUE and not in_digits:
            return None
        if power > 1:
            rings.append(Ring(_hybrid_base(prime) if in_digits else power, power))
    return tuple(sorted(rings)) if modulus == 1 and rings else None


class Modular:
    """Arithmetic in one ring. A number here is only congruent to the value that it stands for."""

    def __init__(self, expressions: Expressions, ring: Ring, choices: Representation, home: Radix) -> None:
        self.ring, self._count = ring, len(ring.radices)
        self.native = choices.kind == "native-crt" and self._count == 1 and ring.modulus % 2 == 1
        """Whether it wraps with the torus, with no padding bit (Bergerat §4.2.2)."""
        capacity = NATIVE_CAPACITY if self.native else max(choices.capacity, 2 * ring.base)
        own = replace(choices, base=ring.base, capacity=capacity, limb=1)
        self.radix = home if ring.base == home.base and not self.native else Radix(expressions, own)

    def convert(self, number: WideInteger, base: int) -> WideInteger:
        """Restates a number of any base in this ring's base."""
        return number if base == self.ring.base else rebased(number, base, self.ring.modulus)

    def digits(self, number: WideInteger, fresh: bool = False) -> list[LinearCombination]:
        return self.radix.low_digits(number, self._count, self.ring.radices[-1], fresh)

    def result(self, number: WideInteger, owners: dict[int, int]) -> list[LinearCombination]:
        """Returns the digits that an output holds. A native residue is not reduced, since the torus does that.

        A ciphertext that served many moduli would leave no room for noise. So `owners` records the one modulus that
        each node serves natively, and the other moduli reduce it by a lookup.
        """
        if self.native:
            value, modulus = self.radix.lowest_column(number), self.ring.modulus
            held = set(self._ciphertexts(value))
            if all(owners.get(index, modulus) == modulus for index in held):
                owners.update(dict.fromkeys(held, modulus))
                return [value]
        return self.digits(number)

    def _ciphertexts(self, value: LinearCombination) -> Iterator[int]:
        """Yields the secret nodes that a value is a linear function of."""
        nodes = self.radix.e.nodes
        for index, _ in value.terms:
            node = nodes[index]
            if isinstance(node, Call) and node.operation == "mul" and not all(map(nodes.is_secret, node.operands)):
                for operand in node.operands:
                    yield from self._ciphertexts(operand)
            elif node.secret:
                yield index

    def multiply(self, a: WideInteger, b: WideInteger) -> WideInteger:
        xs, ys = self._factor(a), self._factor(b)
        if self.native and all(map(self.radix.e.nodes.is_secret, (xs[0], ys[0]))):
            return self.radix.join([self.radix.product_modulo_base(xs[0], ys[0], xs[0].span * ys[0].span > 16)])
        return self.radix.product(xs, ys, self._count)

    def _factor(self, number: WideInteger) -> list[LinearCombination]:
        if self.native:
            value = self.radix.lowest_column(number)
            if (
                value.span <= NATIVE_CAPACITY // 2
                and value.squared_norm <= self.radix.choices.loudest
                and self.radix.e.nodes.is_secret(value)
            ):
                return [value]
        digits = self.digits(number)
        return self.digits(number, fresh=True) if self.radix.too_noisy(digits) else digits

    def power(self, number: WideInteger, exponent: int) -> WideInteger:
        result = number
        for bit in bin(exponent)[3:]:
            result = self.multiply(result, result)
            result = self.multiply(result, number) if bit == "1" else result
        return result


def rebased(number: WideInteger, base: int, modulus: int | None = None) -> WideInteger:
    """Moves all of a number's terms to its first column, which suits any base. A `modulus` reduces the weights."""

    def reduced(value: int) -> int:
        return value if modulus is None else (value + modulus // 2) % modulus - modulus // 2

    leaves = [(w * base**place, leaf) for place, column in enumerate(number.columns) for leaf, w in column.items()]
    found = WideInteger.total(
        ((reduced(w), WideInteger.of_terms([(0, leaf)], base)) for w, leaf in leaves), reduced(number.constant)
    )
    return found if modulus else found.within(number.low, number.high)


def recombined(rings: Sequence[Modular], residues: Sequence[WideInteger], low: int, high: int) -> WideInteger:
    """Finds the one number in low..high with those residues, by Garner's algorithm. The result suits any base."""
    total, unit = WideInteger.of(low), 1
    for each, residue in zip(rings, residues, strict=True):
        base, modulus = each.ring
        missing = (rebased(residue, base, modulus) - rebased(total, 1, modulus)) * pow(unit, -1, modulus)
        digits = each.digits(rebased(missing, 1, modulus), fresh=True)
        total, unit = total + rebased(each.radix.join(digits), base) * unit, unit * modulus
    return total.within(low, high)
