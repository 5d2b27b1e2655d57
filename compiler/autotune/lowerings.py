"""The ways to lower a program that are worth trying, the likeliest to win first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal

from lathe.compiler.graph import Graph, Int
from lathe.compiler.layout import Layout
from lathe.compiler.network import Network, Ports, Strategy
from lathe.compiler.options import Options
from lathe.compiler.program.port import IN_BITS
from lathe.compiler.scalar.nodes import Call, Element, Entry, ScalarGraph
from lathe.compiler.tfhe.bits import SELECTORS, bit_layout, blasted, lower_on_bits
from lathe.compiler.tfhe.clearing import WIDEST_IN_SLOTS, cleared_nodes
from lathe.compiler.tfhe.integers import Representation, low_bits_dropped, lower_in, strategy_for
from lathe.compiler.tfhe.integers.rewriting import radix_layout
from lathe.compiler.tfhe.lowering import lower
from lathe.compiler.tfhe.lowering.costs import LARGEST_TABLE
from lathe.compiler.tfhe.lowering.to_network import scalarized
from lathe.errors import InputError
from lathe.optimizer.atomic_patterns import TREES

WIDEST_ROTATION = 2**16
NARROW = 32
"""If no operation reads more values than this, digits have nothing to offer."""
MANY_CALLS, NARROW_AMONG_MANY = 2**13, 128
"""In a program of more than MANY_CALLS operations, digits take long to try, so NARROW_AMONG_MANY replaces NARROW."""
SLOW_TO_TABULATE = 2**20
WIDEST_TENSOR_PRODUCT = 2**15
"""No parameters bear the noise of a tensor product that takes more values."""
WIDEST_LIMB = 8
"""The most bits of each factor that one table of partial products reads."""
FEW_CHOICES = 256
"""More products by a comparison than this cannot beat the circuit bootstraps of their indices."""
LONG_TABLE = 2**18
"""From this many entries, a secret table takes most of the time, so its results get as few digits as possible."""
FEWEST_BITWISE, ANDS_PER_BITWISE = 16, 8
"""A program is mapped as a circuit if its bitwise operations make at least FEWEST_BITWISE gates, and at least one for
every ANDS_PER_BITWISE of all its AND gates.
"""

_USUAL = (
    Strategy(16, 256),
    Strategy(16, 1024),
    Strategy(16, 64),
    Strategy(16, 256, result_radix=256),
    Strategy(4, 64),
    Strategy(64, 256),
    Strategy(16, 256, split_terms=False),
    Strategy(16, 16),
    Strategy(4, 16, result_radix=4),
    Strategy(16, 16, index_radix=16),
    Strategy(8, 8, index_radix=8, result_radix=8),
    Strategy(16, 256, result_radix=2),
    Strategy(16, 256, index_radix=4, result_radix=2),
    Strategy(16, 256, index_radix=4, result_radix=4),
    Strategy(16, 64, index_radix=4),
)
_ROTATIONS = (
    Strategy(16, 2048),
    Strategy(4, 2048),
    Strategy(64, 2048),
    Strategy(16, 2048, result_radix=2),
    Strategy(16, WIDEST_ROTATION),
)
_FORCED = {
    "wop": tuple(Strategy(2, widest, result_radix=radix) for widest in (2, 16, 256) for radix in (16, 256, 2)),
    "tree": tuple(Strategy(radix, radix, radix, radix) for radix in (16, 8, 4, 32, 64, 128, 256, 2)),
}
_CLEARING = tuple(Strategy(clearing_radix=radix) for radix in (15, 32, 7, 31))
CLEARING_PATTERNS = (None, "ks-pbs", "pbs-ks", "ks-free", "extended", "many-lut", "multi-value", "multi-value-extract")
"""The patterns that can read a negacyclic table with no padding bit, as clearing low bits needs."""
_DIGITS = (
    Representation(),
    Representation(whole=256),
    Representation("native-crt", by_cost=True),
    Representation(base=8, capacity=16),
    Representation(base=16, capacity=32, whole=32),
    Representation(limb=4),
    Representation("crt", by_cost=True),
    Representation("native-crt"),
    Representation(capacity=32, whole=32),
    Representation(base=8, capacity=32, whole=32),
    Representation(halves=True),
    Representation(base=2, capacity=8, whole=8),
    Representation(base=2, capacity=16, limb=8),
    Representation("hybrid", by_cost=True),
    Representation("crt"),
)
_AGAINST_CONSTANTS = (Representation(base=2, excess_price=1, signs=True),)
_AGAINST_INPUTS = tuple(Representation(base=base, capacity=base, whole=base, signs=True) for base in (16, 32))
_QUIET_DIGITS = (
    Representation(loudest=24, excess_price=2),
    Representation(loudest=0, excess_price=2),
    Representation(halves=True, loudest=0, excess_price=2),
)
"""These spend lookups to lower noise. That pays in reusable programs, whose inputs may be noisy and correlated."""


@dataclass(frozen=True)
class Lowering:
    strategy: Strategy
    representation: Representation | None = None
    """How values are split into digits. None keeps each in one ciphertext, and splits it only to index a table."""
    rank: Literal["first", "other", "unlikely", "last", "fallback"] = "other"
    """When the lowering is tried. A "first" one is tried whatever the effort, an "unlikely" one only with effort that
    is left over, and a "fallback" only while there is no solution. A "last" one improves on a solution with what was
    learnt from the others.
    """
    extracts: bool = False
    """Whether low bits that a lookup ignores are extracted before it."""
    packs: bool = True
    """Whether a secret input may be read at a secret index by vertical packing. If not, a narrow index reads it by
    comparisons and products.
    """
    mapped: int = 0
    """If not 0, the graph is mapped as a circuit: to rotations of that many boxes, or to `SELECTORS`."""
    shares: int = 1
    """Under the pattern slots, how many like lookups it takes to share a ring."""

    @property
    def kind(self) -> str:
        """How a report names it."""
        if choices := self.representation:
            return (
                f"{choices.base.bit_length() - 1}-bit digits" if choices.kind == "radix" else f"{choices.kind} residues"
            )
        return "bits" if self.mapped else "whole values"

    def layout(self, values: Int) -> Layout:
        """Returns the digits in which it holds such values."""
        if self.mapped:
            return bit_layout(values.low, values.high)
        if self.representation:
            return radix_layout(values.low, values.high, self.representation)
        return Layout(offset=values.low, radices=(values.span,))

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        if self.mapped:
            return lower_on_bits(graph, self.mapped, ports)
        if self.representation:
            network = lower_in(graph, self.representation, packs=self.packs, fixed=ports)
        else:
            network = lower(graph, self.strategy, self.packs, ports)
        return low_bits_dropped(network) if self.extracts else network


def lowerings(graph: Graph, pattern: str | None, options: Options) -> list[Lowering]:
    packs = pattern in (None, "wop")
    found = _lowerings(graph, pattern, options, packs)
    if packs and (choices := scalarized(graph)[0].spared_choices):
        selecting = _lowerings(graph, pattern, options, False) if choices <= FEW_CHOICES else as_fallbacks(found)
        return found + [replace(each, packs=False) for each in selecting]
    return [replace(each, packs=packs) for each in found]


def last_resorts(options: Options) -> list[Options]:
    """Lists options that force even narrow values into digits. That costs lookups, but may fit given parameters that
    nothing else does.
    """
    if options.digit_bits or options.representation == "single":
        return []
    return [replace(options, digit_bits=bits) for bits in (2, 1, 3, 4, 5)]


def _lowerings(graph: Graph, pattern: str | None, options: Options, packs: bool) -> list[Lowering]:
    if pattern == "tensor":
        forced = [replace(each, tensor=True) for each in (*_ROTATIONS[:1], *_USUAL[:3], *_ROTATIONS[1:])]
        return _ranked([Lowering(each) for each in forced]) + as_fallbacks(_by_lookups(graph, "ks-pbs", options, packs))
    found = _by_lookups(graph, "tree" if pattern in TREES else pattern, options, packs)
    if (clearing := clearings(pattern, options)) and (left := widest_left(graph, packs)) is not None:
        found = clearing + found if left <= SLOW_TO_TABULATE else found + as_fallbacks(clearing)
    if pattern is None and options.representation in (None, "single") and not options.digit_bits:
        nodes = scalarized(graph, packs=packs)[0].nodes
        if 0 < max((node.span for node in filter(nodes.secret_factors, nodes)), default=0) <= WIDEST_TENSOR_PRODUCT:
            found.insert(1, Lowering(Strategy(tensor=True), rank="first"))
    return found + unlikely(pattern, options)


def unlikely(pattern: str | None, options: Options) -> list[Lowering]:
    """Lists what forcing a digit size or a pattern would try first. Even narrow values may gain from digits."""
    if pattern is not None or options.representation or options.digit_bits:
        return []
    digits = [representations(replace(options, digit_bits=bits))[0] for bits in (1, 2, 3, 4)]
    found = [
        Lowering(strategy_for(each, False), each)
        for each in (
            *digits,
            Representation(base=2, capacity=8, whole=2),
            Representation("native-crt", whole=4, by_cost=True),
        )
    ]
    found += map(Lowering, (_ROTATIONS[0], *_FORCED["wop"][:3], *_FORCED["tree"][2:4]))
    return [replace(each, rank="unlikely") for each in found]


def mappings(bodies: Iterable[Graph], pattern: str | None, options: Options) -> list[Lowering]:
    """Lists the ways to map some graphs as circuits, if they all can be, and bit operations are much of their work."""
    if pattern is not None or options.representation or options.digit_bits or options.send:
        return []
    try:
        circuits = list(map(blasted, bodies))
    except InputError:
        return []
    ands = sum(each.gates.ands for each in circuits)
    if sum(each.bitwise_gates for each in circuits) < max(FEWEST_BITWISE, ands / ANDS_PER_BITWISE):
        return []
    by_rotations = _ranked([Lowering(Strategy(), mapped=boxes) for boxes in (8, 4, 16)]) if ands else []
    return [Lowering(Strategy(), rank="first", mapped=SELECTORS), *by_rotations]


def clearings(pattern: str | None, options: Options) -> list[Lowering]:
    """Lists the lowerings that keep each value in one ciphertext, and clear the low digits of wide sums."""
    whole = options.representation in (None, "single") and not options.digit_bits
    if not whole or pattern not in CLEARING_PATTERNS or set((options.send or {}).values()) & set(IN_BITS):
        return []
    return _ranked([Lowering(each) for each in _CLEARING])


def widest_left(graph: Graph, packs: bool) -> int | None:
    """Returns the size of the largest table of an operation that clearing leaves, or None if it clears nothing."""
    expressions, outputs = scalarized(graph, packs=packs)
    nodes, roots = expressions.nodes, [each for elements in outputs.values() for each in elements]
    roots += [leaf for entry in nodes.entries(roots).values() for _, leaf in entry.index]
    if not (cleared := cleared_nodes(nodes, roots, _CLEARING[0].clearing_radix)):
        return None
    needed, widest = {index for root in roots for index, _ in root.terms}, 0
    for index in reversed(range(len(nodes))):
        if index in needed and isinstance(call := nodes[index], Call) and call.secret:
            operands = (cleared[index].sum,) if index in cleared else call.operands
            needed.update(term for operand in operands for term, _ in operand.terms)
            if index not in cleared and isinstance(call.operation, str):
                widest = max(widest, call.cut.table.size)
    return widest


def whole_and_split(
    pattern: str | None, options: Options, usual: Sequence[Strategy] = _USUAL
) -> tuple[list[Lowering], list[Lowering]]:
    """Returns the lowerings that keep each value in one ciphertext, and those that split it into digits or residues."""
    pattern = "tree" if pattern in TREES else pattern
    whole = _ranked([Lowering(each) for each in (usual if pattern is None else _FORCED.get(pattern, _ROTATIONS))])
    if pattern is None:
        whole[1:1] = [Lowering(Strategy(256, 4096), extracts=True), Lowering(Strategy(16, 256), extracts=True)]
    found = representations(options)
    if pattern == "tree":
        whole[-1] = replace(whole[-1], rank="fallback")  # The program may have no lookup that blocks could split.
        # A tree takes a rotation for each value of all of its blocks but one, so they must be few.
        found = list(dict.fromkeys(replace(each, limb=min(each.limb, 2)) for each in found))
    return whole, _ranked([Lowering(strategy_for(each, False), each) for each in found])


def whole_and_split_in_slots(options: Options) -> tuple[list[Lowering], list[Lowering]]:
    """Lists the lowerings for rings of slots.

    Returns those that keep each value in one ciphertext, and those that split it into digits.

    A ring reads 8 bits in about twice the time of 4, so digits are wide, and lookups are fused further than usual.
    """
    whole = [Strategy(capacity, WIDEST_IN_SLOTS, result_radix=WIDEST_IN_SLOTS) for capacity in (16, WIDEST_IN_SLOTS)]
    if not set((options.send or {}).values()) & set(IN_BITS):
        whole = [replace(each, clearing_radix=32, in_slots=True) for each in whole]
    chosen = representations(replace(options, threads=1))[0]
    bases = [chosen.base] if options.digit_bits else [16, 8]
    split = [
        replace(chosen, base=base, capacity=min(base**2, WIDEST_IN_SLOTS), whole=max(base, chosen.whole))
        for base in bases
    ]
    return _ranked(list(map(Lowering, whole))), _ranked([Lowering(strategy_for(each, False), each) for each in split])


def _by_lookups(graph: Graph, pattern: str | None, options: Options, packs: bool) -> list[Lowering]:
    nodes = scalarized(graph, packs=packs)[0].nodes
    usual: Sequence[Strategy] = _USUAL
    if any(isinstance(node, Entry) and prod(leaf.span for _, leaf in node.index) >= LONG_TABLE for node in nodes):
        usual = sorted(_USUAL, key=lambda each: -each.result_radix)
    whole, split = whole_and_split(pattern, options, usual)
    if options.representation == "single":
        return whole
    if options.representation or options.digit_bits:
        return split + as_fallbacks(split[:1] if pattern == "tree" else [])
    calls = [node for node in nodes if isinstance(node, Call) and node.secret]
    narrow = NARROW if len(calls) <= MANY_CALLS else NARROW_AMONG_MANY
    if pattern in _FORCED or all(call.cut.table.size <= narrow for call in calls):
        return whole + as_fallbacks(split)
    split[1:1] = _comparing(scalarized(graph, keep_names=True, packs=packs)[0].nodes)
    widest = max((call.cut.table.size for call in calls if isinstance(call.operation, str)), default=0)
    if widest > SLOW_TO_TABULATE:
        bounded = replace(whole[0], strategy=replace(whole[0].strategy, most_entries=LARGEST_TABLE))
        return [*split, bounded, *as_fallbacks(whole)]
    if any(call.cut.table.size > SLOW_TO_TABULATE for call in calls):  # A table, which digits would only fill again.
        return whole + as_fallbacks(split)
    paired = [each for pair in zip(whole, split, strict=False) for each in pair]
    return paired + whole[len(split) :] + split[len(whole) :]


def _comparing(nodes: ScalarGraph) -> list[Lowering]:
    """Lists the lowerings that suit a program's comparisons of wide inputs, with constants or with each other."""
    calls = (node for node in nodes if isinstance(node, Call) and node.secret)
    compared = (call.operands[0] for call in calls if call.operation == "lt" and call.cut.table.size > NARROW)
    counts = {len(each.terms) for each in compared if all(isinstance(nodes[at], Element) for at, _ in each.terms)}
    found = _AGAINST_CONSTANTS * (1 in counts) + _AGAINST_INPUTS * (2 in counts)
    return [Lowering(strategy_for(each, False), each) for each in found]


def representations(options: Options) -> list[Representation]:
    found = [_DIGITS[0], *(_QUIET_DIGITS if options.reusable else ()), *_DIGITS[1:]]
    if options.representation not in (None, "single"):
        kind = options.representation
        found = [replace(each, kind=kind) for each in found if each.kind == "radix"]
        found = found if kind == "radix" else found[:1] + found[2:4]
    if options.digit_bits:
        found = _with_digits_of(options.digit_bits, found)
    if options.threads > 1:
        found[1:1] = [replace(each, prefix=True) for each in found[:1] + found[3:4]]
    return list(dict.fromkeys(found))


def _with_digits_of(bits: int, choices: Iterable[Representation]) -> list[Representation]:
    """Gives each representation digits of that size, unless its tables of partial products would be too large."""
    base, narrow = 2**bits, (each for each in choices if each.limb * bits <= WIDEST_LIMB)
    return [replace(each, base=base, capacity=max(each.capacity, 2 * base), whole=base) for each in narrow]


def neighbours(lowering: Lowering, options: Options) -> list[Lowering]:
    """Lists what a lowering in digits or residues would be if another digit size or kind of residue were forced."""
    if not (own := lowering.representation):
        return []
    nearest = sorted(range(1, 7), key=lambda bits: abs(own.base.bit_length() - 1 - bits))
    found = [] if options.digit_bits else [each for bits in nearest[:5] for each in _with_digits_of(bits, [own])]
    found[1:1] = (replace(each, capacity=2 * each.capacity) for each in found[:1] if each.capacity <= NARROW)
    if not options.representation:
        found[3:3] = (replace(own, kind=kind, by_cost=False) for kind in ("native-crt", "radix"))
    return [
        replace(lowering, strategy=strategy_for(each, False), representation=each, rank="unlikely") for each in found
    ]


def _ranked(found: list[Lowering]) -> list[Lowering]:
    return [replace(found[0], rank="first"), *found[1:]]


def as_fallbacks(found: Sequence[Lowering]) -> list[Lowering]:
    return [replace(each, rank="fallback") for each in found]
