"""Chooses the scale at which each wire and each argument lies on the torus.

A wire is made at one scale, and each of its readers must reach its own from there by an integer weight. Arguments
that are linked through shared wires therefore take their moduli from the divisors of one number. Each takes the
least that holds it, and each wire the greatest scale that serves all of its readers, which amplifies the least noise.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, reduce
from itertools import pairwise
from math import gcd, isqrt, lcm
from typing import NamedTuple

from lathe.compiler.components import components
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Linked, Lookup, Network, Product, Read, Scaled, Selectors, operands
from lathe.compiler.program.torus import LARGEST_MODULUS
from lathe.compiler.tfhe.codegen.groups import Group, layers_of
from lathe.compiler.tfhe.codegen.plan import PinnedUnits, Plan, UnfitError
from lathe.compiler.tfhe.codegen.tables import short_lengths

LARGEST_INEXACT = 2**20
"""Moduli above this must be powers of two. Below it, rounding a phase to a word is negligible beside the noise."""
LARGEST_CLEARED = 2**36
"""The largest modulus that is not a power of two. Only the clearing of odd digits, which bounds that rounding itself,
may go this far.
"""
MOST_FINER = 2**13
"""An input is encoded at most this much more finely than it is read, which amplifies its fresh noise as much."""


class Unit(NamedTuple):
    """The phase of the integer 1."""

    scale: int
    modulus: int


class ModulusDemand(NamedTuple):
    """What the argument of a lookup requires of its modulus. `shorter` holds fewer boxes that would also do."""

    span: int
    padded: bool
    """Whether its table lies on half of the torus."""
    power_of_two: bool = False
    shorter: frozenset[int] = frozenset()

    def admits(self, modulus: int) -> bool:
        boxes, odd = divmod(modulus, 1 + self.padded)
        return not odd and (boxes >= self.span or boxes in self.shorter)

    @property
    def least(self) -> int:
        return min(self.shorter, default=self.span) * (1 + self.padded)


class Scales:
    """Chooses the unit of every wire, link and port, and sets the moduli of the groups."""

    def __init__(self, network: Network, groups: Sequence[Group], plan: Plan) -> None:
        self._network, self._plan = network, plan
        self._short_lengths = cache(lambda table: short_lengths(network.tables[table]))
        layers = layers_of(groups) if plan.uniform else []
        self._families = _families(network, layers)
        needs = [self._needs(group) for group in groups]
        counts: dict[int, Counter[ModulusDemand]] = defaultdict(Counter)
        for group, found in zip(groups, needs, strict=True):
            for argument, need in zip(group.arguments, found, strict=True):
                if not argument.cyclic:
                    counts[self._family(argument)][need] += len(group.lookups) * group.times
        spans = {
            (name, place): radix
            for name, output in network.outputs.items()
            for place, radix in enumerate(output.layout.radices)
        }
        families = dict(zip(spans, self._families[len(network.wires) :], strict=True))
        exact = {families[digit] for digit, span in spans.items() if span > LARGEST_INEXACT}
        exact.update(self._family(each) for group in groups for each in group.arguments if _is_long_and_binary(each))
        bases = {family: _base(frozenset(found.items()), family in exact) for family, found in counts.items()}
        shared = plan.port_modulus and self._port_modulus(plan.port_modulus, sum(counts.values(), Counter()))
        if shared:
            bases = dict.fromkeys(bases, shared)
        self._pinned = plan.pinned or PinnedUnits({}, {})
        rooms = {
            family: unit[1]
            for wire, family in zip(network.wires if plan.pinned else (), self._families, strict=False)
            if isinstance(wire, InputDigit | Read) and (unit := self._pinned.inputs.get((wire.name, wire.place)))
        }

        def modulus_of(argument: LinearCombination, need: ModulusDemand) -> int:
            family = self._family(argument)
            fitting = family in rooms and _within(rooms[family], argument.divisor, need)
            return fitting or _modulus(bases[family], need)

        for group, found in zip(groups, needs, strict=True):
            pairs = zip(group.arguments, found, strict=True)
            group.moduli = tuple(each.span if each.cyclic else modulus_of(each, need) for each, need in pairs)
        by_group = dict(zip(groups, needs, strict=True)) if layers else {}
        for layer in layers:
            (widest,) = max(group.moduli for group in layer)
            for group in layer:
                group.moduli = (widest,) if by_group[group][0].admits(widest) else group.moduli
        self.outputs = {digit: shared or self._output_modulus(*digit, bases.get(families[digit], 1)) for digit in spans}
        """The modulus of each output digit, by name and place."""
        self.links: dict[tuple[int, int], Unit] = defaultdict(lambda: Unit(0, 1))
        """The unit of what each link brings, by link and place."""
        self.wires, self.inputs = self._units(groups, Unit(1, shared) if shared else Unit(0, 1))

    def _port_modulus(self, least: int, counts: Counter[ModulusDemand]) -> int:
        layouts = [*self._network.layouts.values(), *(output.layout for output in self._network.outputs.values())]
        widest = max([least, *(radix for layout in layouts for radix in layout.radices)])
        return _base(frozenset([(ModulusDemand(widest, False), 1), *counts.items()]), True)

    def _family(self, form: LinearCombination) -> int:
        return self._families[form.terms[0][0]]

    def _needs(self, group: Group) -> list[ModulusDemand]:
        if group.method in ("wop", "slots"):
            return [ModulusDemand(argument.span, False, True) for argument in group.arguments]
        if group.method == "tree":
            # A packing key has boxes of one width, so the arguments that read encrypted tables have powers of two.
            first = reading_order(group)[0]
            return [
                ModulusDemand(argument.span, True, place != first) for place, argument in enumerate(group.arguments)
            ]
        if self._plan.full_domain:  # The modulus is even, and each half of the torus has half of the values.
            return [ModulusDemand(-(-group.arguments[0].span // 2), True, self._plan.rotation == "fdfb-pubmux")]
        if self._plan.rotation == "lmp" or not self._plan.shorten or group.arguments[0].cyclic:
            return [ModulusDemand(group.arguments[0].span, self._plan.rotation != "lmp")]
        shorter = [self._short_lengths(lookup.table) for lookup in group.lookups.values()]
        return [
            ModulusDemand(
                group.arguments[0].span, True, False, frozenset.intersection(*shorter) if shorter[1:] else shorter[0]
            )
        ]

    def _output_modulus(self, name: str, place: int, base: int) -> int:
        output = self._network.outputs[name]
        span = output.layout.radices[place]
        if any(each.cyclic or each.low < 0 or each.high >= span for each in (row[place] for row in output.digits)):
            return span  # A residue that the torus reduces.
        if name in self._plan.conversions.margins:
            return span
        if pinned := self._pinned.outputs.get((name, place)):
            return pinned
        while base < span:
            base *= 2
        if base > LARGEST_MODULUS:
            bits = (span - 1).bit_length()
            raise UnfitError(
                output.source, f"output {name} is a sum of {bits} bits, which is too wide for one ciphertext"
            )
        return _modulus(base, ModulusDemand(span, False)) if base <= LARGEST_INEXACT else _least_half(base, span)

    def _units(self, groups: Sequence[Group], coarsest_input: Unit) -> tuple[list[Unit], dict[tuple[str, int], Unit]]:
        wires = self._network.wires
        units = [Unit(0, 1)] * len(wires)

        def read(form: LinearCombination, unit: Unit) -> None:
            for wire, weight in form.terms:
                units[wire] = _common(units[wire], weight * unit.scale, unit.modulus * form.divisor)

        for group in groups:
            for argument, modulus in zip(group.arguments, group.moduli, strict=True):
                read(argument, Unit(1, modulus))
        for name, output in self._network.outputs.items():
            for place, digit in (each for digits in output.digits for each in enumerate(digits)):
                read(digit, Unit(1, self.outputs[name, place]))
        inputs: dict[tuple[str, int], Unit] = defaultdict(lambda: coarsest_input)

        def pass_back() -> None:
            """Passes each unit back through the wires that are not bootstraps, to the wires that they read."""
            for index in reversed(range(len(wires))):
                if isinstance(wire := wires[index], Scaled):
                    read(wire.operand, units[index])
                elif isinstance(wire, Product):
                    for factor, unit in zip(wire.factors, factor_units(units[index]), strict=True):
                        read(factor, unit)
                elif isinstance(wire, InputDigit | Read):
                    inputs[wire.name, wire.place] = _common(inputs[wire.name, wire.place], *units[index])
                elif isinstance(wire, Linked):
                    before = self.links[wire.link, wire.place]
                    self.links[wire.link, wire.place] = unit = _common(before, *units[index])
                    for form in self._network.links[wire.link].forms(wire.place) if unit != before else ():
                        read(form, unit)

        # A scan's next state comes after its wires, and may be made of another scan's.
        for _ in range(bool(self._network.links) + sum(bool(link.following) for link in self._network.links)):
            pass_back()
        # Results at one unit can share a multi-value bootstrap, a ring of slots, or in a tree, each RGSW bootstrap.
        trees = [list(group.lookups) for group in groups if group.method == "tree" and self._plan.packing == "rgsw"]
        for shared in [*trees, *_in_rings(groups), *(_shared(groups) if self._plan.sharing == "multi-value" else ())]:
            unit = reduce(lambda unit, wire: _common(unit, *units[wire]), shared, Unit(0, 1))
            for member in shared:
                units[member] = unit
        pass_back()
        if self._pinned.spare:
            lwe = [
                (name, len(each.radices))
                for name, each in self._network.layouts.items()
                if name not in self._network.sent
            ]
            for name, place in ((name, place) for name, digits in lwe for place in range(digits)):
                inputs[name, place] = Unit(1, _finer(inputs[name, place].modulus))
        for (name, place), (scale, modulus) in self._pinned.inputs.items():
            needed = inputs[name, place]
            if needed.scale and (not scale or needed.scale * modulus % (needed.modulus * scale)):
                problem = f"this needs input {name} in steps of {needed.scale}/{needed.modulus}"
                source = next(iter(self._network.outputs.values())).source
                held = (
                    f"it is encoded in steps of {scale}/{modulus}" if scale else "the old program never read that digit"
                )
                raise UnfitError(source, f"{problem}, and {held}")
            inputs[name, place] = Unit(scale, modulus)
        for index, wire in enumerate(wires):
            if isinstance(wire, InputDigit | Read):
                units[index] = inputs[wire.name, wire.place]
            elif isinstance(wire, Linked):
                units[index] = self.links[wire.link, wire.place]
        too_fine = (each for _, each in set(units) if each > (LARGEST_CLEARED if each & each - 1 else LARGEST_MODULUS))
        if finest := max(too_fine, default=0):
            problem = (
                f"the uses of one value need a plaintext modulus of {finest.bit_length()} bits, which is too wide for "
                "one ciphertext"
            )
            raise UnfitError(next(iter(self._network.outputs.values())).source, problem)
        return units, inputs


def _is_long_and_binary(argument: LinearCombination) -> bool:
    """Says whether an argument is what is left of a wide sum once many bits are cleared."""
    return argument.divisor.bit_count() == 1 < argument.divisor and argument.divisor * argument.span > LARGEST_INEXACT


def factor_units(product: Unit) -> tuple[Unit, Unit]:
    """Returns the units that the two factors need, since a tensor product multiplies two phases and its modulus."""
    return Unit(1, product.modulus), product


def reading_order(group: Group) -> list[int]:
    """Orders the arguments of a tree. The widest is read first, which leaves the fewest tables for the rest."""
    return sorted(range(len(group.arguments)), key=lambda place: -group.arguments[place].span)


def _in_rings(groups: Sequence[Group]) -> Iterable[list[int]]:
    """Lists the sets of wires that one table of a ring of slots can make."""
    found: dict[tuple[object, int], list[int]] = defaultdict(list)
    for group in groups:
        for place, wire in enumerate(group.lookups if group.ring else ()):
            found[group.ring, place].append(wire)
    return found.values()


def _shared(groups: Sequence[Group]) -> Iterable[list[int]]:
    """Lists the sets of wires that the network requires to come from one rotation."""
    found: dict[tuple[Group, int], list[int]] = defaultdict(list)
    for group in groups:
        for wire, lookup in group.lookups.items():
            if lookup.share is not None:
                found[group, lookup.share].append(wire)
    return found.values()


@lru_cache(maxsize=4096)
def _common(unit: Unit, scale: int, modulus: int) -> Unit:
    """Returns the greatest fraction that both a unit and scale / modulus are multiples of."""
    shared = gcd(scale, modulus)
    return Unit(gcd(unit.scale, scale // shared), lcm(unit.modulus, modulus // shared))


def _families(network: Network, layers: Sequence[Sequence[Group]]) -> list[int]:
    """Labels each wire, and then each place of each output, so that those whose scales are tied share a label."""
    places = [(output, place) for output in network.outputs.values() for place in range(len(output.layout.radices))]

    def links() -> Iterator[tuple[int, int]]:
        first_digits: dict[tuple[str | int, int], int] = {}
        for index, wire in enumerate(network.wires):
            if isinstance(wire, InputDigit | Read):
                yield index, first_digits.setdefault((wire.name, wire.place), index)
            elif isinstance(wire, Scaled | Product):
                yield from ((index, term) for form in operands(wire) for term, _ in form.terms)
            elif isinstance(wire, Linked):
                yield index, (first := first_digits.setdefault((wire.link, wire.place), index))
                forms = network.links[wire.link].forms(wire.place) if first == index else ()
                yield from ((index, term) for form in forms for term, _ in form.terms)
            if isinstance(wire, Lookup | Read | Selectors):
                yield from ((form.terms[0][0], term) for form in wire.arguments for term, _ in form.terms[1:])
        for layer in layers:
            yield from pairwise(group.arguments[0].terms[0][0] for group in layer)
        for index, (output, place) in enumerate(places, len(network.wires)):
            yield from ((index, term) for digits in output.digits for term, _ in digits[place].terms)

    return list(components(len(network.wires) + len(places), list(links())).tolist())


@lru_cache(maxsize=1024)
def _base(counts: frozenset[tuple[ModulusDemand, int]], exact: bool) -> int:
    """Chooses the number whose divisors are a family's moduli. It may exceed the least, to get better divisors."""
    least = max(need.least for need, _ in counts)
    powers_only = exact or least > LARGEST_INEXACT or any(need.power_of_two for need, _ in counts)

    def after(base: int) -> int:
        return 1 << base.bit_length() if powers_only else base + 1

    def serves(base: int) -> bool:
        return all(any(map(need.admits, _divisors(base))) for need, _ in counts)

    first = after(least - 1)
    while not serves(first):
        first = after(first)
    near = range(first, first + 1 + (0 if powers_only else min(first // 14, 256)))
    return min(filter(serves, near), key=lambda base: sum(n * _modulus(base, need) ** 2 for need, n in counts))


@lru_cache(maxsize=4096)
def _modulus(base: int, need: ModulusDemand) -> int:
    return next(filter(need.admits, _divisors(base)))


@lru_cache(maxsize=4096)
def _within(finest: int, divisor: int, need: ModulusDemand) -> int | None:
    """Returns the least modulus of an argument that an input at the modulus `finest` can reach, if there is one."""
    room = finest // gcd(finest, divisor)
    while room > LARGEST_INEXACT and room % 2 == 0:
        room //= 2
    admitted = (each for each in _divisors(room if room <= LARGEST_CLEARED else 1) if need.admits(each))
    return next((each for each in admitted if not need.power_of_two or each.bit_count() == 1), None)


def _finer(modulus: int) -> int:
    """Returns a multiple of a modulus that has more divisors: larger powers of two first, and then small odd factors.

    >>> _finer(12) // 12, _finer(2**20) // 2**20
    (6720, 6300)
    """
    finer, most = modulus, min(modulus * MOST_FINER, LARGEST_CLEARED)
    while finer & -finer < max(4 * modulus, 256) and 2 * finer <= (most if modulus & modulus - 1 else LARGEST_MODULUS):
        finer *= 2
    for factor in (15, 7, 15):
        finer *= factor if finer * factor <= most else 1
    return finer


def _least_half(base: int, span: int) -> int:
    while base % 2 == 0 and base // 2 >= span:
        base //= 2
    return base


@lru_cache(maxsize=4096)
def _divisors(number: int) -> list[int]:
    small = [divisor for divisor in range(1, isqrt(number) + 1) if number % divisor == 0]
    return sorted({*small, *(number // divisor for divisor in small)})
