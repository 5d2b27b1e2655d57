"""Decides whether a program is lowered element by element or by regions, and lists the ways to lower its regions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from math import prod
from typing import NamedTuple

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.autotune.lowerings import (
    CLEARING_PATTERNS,
    NARROW,
    Lowering,
    as_fallbacks,
    clearings,
    lowerings,
    mappings,
    unlikely,
    whole_and_split,
    widest_left,
)
from lathe.compiler.graph import Graph, Int, Node
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES, row_axis
from lathe.compiler.layout import Layout
from lathe.compiler.network import Network, Ports
from lathe.compiler.options import Options
from lathe.compiler.regions import Region, Regions, Sums, linked, regions_of
from lathe.compiler.regions.normal_form import LONGEST_SORTED
from lathe.compiler.scalar.nodes import Call
from lathe.compiler.scalar.scalarize import check_computed_tables
from lathe.compiler.tfhe.bits.blasting import MOST_STEPS, has_bit_operations
from lathe.compiler.tfhe.lowering.to_network import scalarized
from lathe.errors import InputError
from lathe.spelling import setting

FEW_WIRES = 2**13
"""A program of about this many wires is expanded into scalars, which lets lookups fuse across elements."""
MOST_WIRES = 2**21
"""Up to here, a program is still expanded if regions cannot serve it."""
MOST_EXPANDED = 2**22
"""Past this many, expanding a program would take tens of gigabytes."""
LEAST_SHARING = 4
"""Regions must make the program this many times smaller."""
WIDEST_TABLE = 2**18
"""A body that would need a larger table is lowered in digits, whatever the other bodies do."""

_IN_DIGITS = (Sums(2**14, 2**8), Sums(2**14, 0), Sums(2**6, 0))
_WHOLE_PROGRAM_PATTERNS = ("tensor", "fdfb-tensor")


_unrolled = lru_cache(maxsize=1)(with_scans_unrolled)


class Size(NamedTuple):
    """Rough counts of the wires that a graph's secret nodes take."""

    expanded: float
    shared: float
    """If each array is computed by one body."""
    reads_a_secret_table: bool


def size_of(graph: Graph) -> Size:
    ranges, expanded, shared, tables = Ranges(graph), 0.0, 0.0, False
    for name in filter(ranges.is_secret, in_order(graph.nodes, graph.outputs.values())):
        node, steps = graph.nodes[name], graph.work([name])
        if node.body is not None:
            body = size_of(ranges.body(name))
            expanded, shared = expanded + node.loop.length * body.expanded, shared + body.expanded
        elif node.op not in (*MOVES, "result", "assume"):
            hidden = [ranges.hull(each) for each in node.names if ranges.is_secret(each)]
            digits = [max((high - low).bit_length() / 4, 1) for low, high in hidden]
            multiplies = node.op in ("mul", "matmul", "correlate")
            is_linear = node.op in ("add", "sub", "neg", "sum", "cumsum") or (multiplies and len(hidden) == 1)
            each = 1 / 4 if is_linear else 4 * prod(digits) if multiplies else max(digits)
            expanded, shared = (
                expanded + steps * each,
                shared + each * _steps_of_a_lane(node, graph.shapes[name], steps),
            )
            tables |= node.op in ("index", "choose") and len(hidden) == 2 and _is_an_input(graph, node.names[0])
    return Size(expanded + sum(prod(graph.shapes[name]) for name in graph.outputs.values()) / 4, shared, tables)


def _steps_of_a_lane(node: Node, shape: Shape, steps: int) -> int:
    length = shape[row_axis(node, shape)] if node.op == "sort" else 0
    return steps * length // prod(shape) if 0 < length <= LONGEST_SORTED else 1


def _is_an_input(graph: Graph, name: str) -> bool:
    """Whether a node only moves or indexes an input."""
    while name in graph.nodes and graph.nodes[name].op in (*MOVES, "index", "choose") and graph.nodes[name].names:
        name = graph.nodes[name].names[0]
    return name in graph.inputs


def check_expansion(graph: Graph, size: Size, cause: str) -> None:
    """Refuses at once a program that has to be expanded into scalars, and is too large for that."""
    if size.expanded > MOST_EXPANDED:
        raise InputError(
            f"{graph.name} is too large to compile {cause}\n"
            f"It would expand to about {size.expanded:,.0f} scalar operations, and the limit is {MOST_EXPANDED:,}."
        )


def goes_by_regions(size: Size, pattern: str | None, options: Options) -> bool:
    if options.send or options.reusable or pattern in _WHOLE_PROGRAM_PATTERNS:
        return False
    return size.expanded > max(MOST_WIRES if size.reads_a_secret_table else FEW_WIRES, LEAST_SHARING * size.shared)


class _Shared:
    """Keeps what the lowerings of one program have in common."""

    def __init__(self, graph: Graph) -> None:
        self.regions: Callable[[Sums], Regions] = cache(partial(regions_of, graph))
        self.network = cache(Lowering.network)
        self.widest_table = cache(_widest_table)
        self.widest_left = cache(partial(widest_left, packs=False))


def _widest_table(body: Graph) -> int:
    """Returns the size of the largest table of an operation in a body, if every value stays in one ciphertext."""
    calls = (node for node in scalarized(body, packs=False)[0].nodes if isinstance(node, Call) and node.secret)
    return max((call.cut.table.size for call in calls if isinstance(call.operation, str)), default=0)


@dataclass(frozen=True)
class _Method:
    lowering: Lowering
    clears: bool
    shared: _Shared = field(compare=False)

    @property
    def widest_piece(self) -> float:
        choices = self.lowering.representation
        return max(choices.whole, choices.capacity) if choices and self.clears else float("inf")

    def layout(self, values: Int) -> Layout:
        return self.lowering.layout(values)

    def network(self, body: Graph, ports: Ports) -> Network:
        return self.shared.network(self.lowering, body, ports)


@dataclass(frozen=True, kw_only=True)
class ByRegions(Lowering):
    """Lowers every body in one way, but those whose tables would be too wide for that."""

    sums: Sums
    wide: Lowering | None
    """How those are lowered."""
    clears: bool
    shared: _Shared

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        usual = Lowering(self.strategy, self.representation, extracts=self.extracts, packs=False, mapped=self.mapped)
        method = partial(_Method, clears=self.clears, shared=self.shared)

        def method_of(region: Region) -> _Method:
            left = self.shared.widest_left(region.body) if self.strategy.clearing_radix else None
            if self.wide and (self.shared.widest_table(region.body) if left is None else left) > WIDEST_TABLE:
                return method(replace(self.wide, rank="other", packs=False))
            return method(usual)

        return linked(self.shared.regions(self.sums), method_of, method(usual))


@dataclass(frozen=True)
class Expanded(Lowering):
    """Lowers the whole program as one body, with its scans unrolled."""

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        return super().network(_unrolled(graph), ports)


def region_lowerings(
    graph: Graph, size: Size, pattern: str | None, options: Options, maps: bool = True
) -> list[Lowering]:
    """`maps` offers to map each body as a circuit."""
    shared, (whole, split) = _Shared(graph), whole_and_split(pattern, options)

    def by_regions(lowering: Lowering, sums: Sums, wide: Lowering | None = None) -> Lowering:
        return ByRegions(**vars(lowering), sums=sums, wide=wide, clears=pattern in CLEARING_PATTERNS, shared=shared)

    mapped: list[Lowering] = []
    with suppress(InputError):
        bodies = [region.body for region in shared.regions(Sums())]
        mapped = [by_regions(each, Sums()) for each in mappings(bodies, pattern, options)] if maps else []
        if any(shared.widest_left(body) is not None for body in bodies):
            whole = clearings(pattern, options) + whole
    singles = mapped + [by_regions(each, Sums(), None if options.representation else split[0]) for each in whole]
    digits = [by_regions(each, _IN_DIGITS[0]) for each in split]
    digits[1:1] = [by_regions(split[0], _IN_DIGITS[1])]
    digits += [by_regions(each, _IN_DIGITS[1]) for each in split[1:4]] + as_fallbacks(
        [by_regions(split[0], _IN_DIGITS[2])]
    )
    expanded = [Expanded(**vars(each)) for each in (whole[:1] if options.representation == "single" else split[:1])]
    last = [
        by_regions(each, _IN_DIGITS[0]) if each.representation else by_regions(each, Sums(), split[0])
        for each in unlikely(pattern, options)
    ]
    last += as_fallbacks(expanded) if size.expanded <= MOST_WIRES else []
    if options.representation == "single":
        return singles + last
    if options.representation or options.digit_bits:
        return digits + last
    try:
        widest = max(shared.widest_table(region.body) for region in shared.regions(Sums()))
    except InputError:
        return digits + last
    if widest <= NARROW and len(shared.regions(Sums()).dag) == 1 and not graph.bodies:
        return singles + as_fallbacks(digits) + last
    paired = [each for pair in zip(singles, digits, strict=False) for each in pair]
    return paired + singles[len(digits) :] + digits[len(singles) :] + last


def all_lowerings(graph: Graph, pattern: str | None, options: Options) -> list[Lowering]:
    """Lists the ways to lower a graph, the likeliest to win first."""
    bitwise = has_bit_operations(graph)
    is_short = bitwise and graph.steps <= MOST_STEPS
    mapped: list[Lowering] = (
        [Expanded(**vars(each)) for each in mappings([_unrolled(graph)], pattern, options)] if is_short else []
    )
    if goes_by_regions(size := size_of(graph), pattern, options):
        if not graph.bodies:
            check_computed_tables(graph)
        return mapped + region_lowerings(graph, size, pattern, options, maps=bitwise and not mapped)
    forced = setting("send") if options.send else pattern in _WHOLE_PROGRAM_PATTERNS and setting("pattern", pattern)
    check_expansion(graph, size, f"with {forced}" if forced else "since too little of it repeats")
    return mapped + [Expanded(**vars(each)) for each in lowerings(_unrolled(graph), pattern, options)]
