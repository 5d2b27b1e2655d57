"""Lists the ways to lower a program: as one scalar body, or by regions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from math import inf, prod

from lathe.compiler.autotune.forests import diagram_lowerings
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
    whole_and_split_in_slots,
    widest_left,
)
from lathe.compiler.autotune.mixing import Estimates
from lathe.compiler.autotune.sizes import (
    MOST_WIRES,
    WHOLE_PROGRAM_PATTERNS,
    Size,
    check_bodies,
    check_expansion,
    goes_by_regions,
    may_go_by_regions,
    size_of,
)
from lathe.compiler.graph import Graph, Int
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.layout import Layout
from lathe.compiler.network import Network, Ports, Strategy, Wire
from lathe.compiler.options import Options
from lathe.compiler.regions import Region, Regions, Sums, linked, regions_of
from lathe.compiler.scalar.nodes import Call
from lathe.compiler.scalar.scalarize import check_computed_tables
from lathe.compiler.tfhe.bits.blasting import MOST_STEPS, has_bit_operations
from lathe.compiler.tfhe.clearing import WIDEST_IN_SLOTS
from lathe.compiler.tfhe.lowering.to_network import scalarized
from lathe.errors import InputError
from lathe.spelling import setting

WIDEST_TABLE = 2**18
"""A body that would need a larger table is lowered in digits, whatever the other bodies do."""

_IN_DIGITS = (Sums(2**14, 2**8), Sums(2**14, 0), Sums(2**6, 0))


_unrolled = lru_cache(maxsize=1)(with_scans_unrolled)


class _Shared:
    """Keeps what the lowerings of one program have in common."""

    def __init__(self, graph: Graph) -> None:
        self.regions: Callable[[Sums], Regions] = cache(partial(regions_of, graph))
        self.estimates: dict[Regions, Estimates[_Method]] = {}
        self.maps = cache(lambda body: bool(mappings([body], None, Options())))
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
    estimates: "Estimates[_Method]" = field(compare=False)

    @property
    def widest_piece(self) -> float:
        choices = self.lowering.representation
        return max(choices.whole, choices.capacity) if choices and self.clears else float("inf")

    def layout(self, values: Int) -> Layout:
        return self.lowering.layout(values)

    def network(self, body: Graph, ports: Ports) -> Network:
        return self.shared.network(self.lowering, body, ports)

    def note(self, region: Region, wires: Sequence[Wire]) -> None:
        self.estimates.note(region, self, wires)


@dataclass(frozen=True, kw_only=True)
class ByRegions(Lowering):
    """Lowers the body of every region in the same way, except for bodies that cannot be mapped as circuits, or whose
    tables would be too wide.
    """

    sums: Sums
    wide: Lowering | None
    """The lowering of those exceptions."""
    clears: bool
    shared: _Shared
    alone: Lowering | None = None
    """Under the pattern slots, how a scan is lowered, and a map with too few lookups to share a ring."""
    cases: int = 1

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        usual = Lowering(self.strategy, self.representation, extracts=self.extracts, packs=False, mapped=self.mapped)
        regions = self.shared.regions(self.sums)
        estimates = self.shared.estimates.setdefault(regions, Estimates(regions))
        method = partial(_Method, clears=self.clears, shared=self.shared, estimates=estimates)

        def method_of(region: Region) -> _Method:
            count = (
                region.lanes * self.cases * sum(prod(region.body.shapes[each]) for each in region.body.outputs.values())
            )
            own = self.alone if self.alone and (region.kind == "scan" or count < self.shares) else usual
            if self.mapped:
                return method(usual if self.shared.maps(region.body) else replace(self.wide or usual, packs=False))
            left = self.shared.widest_left(region.body) if own.strategy.clearing_radix else None
            if self.wide and (self.shared.widest_table(region.body) if left is None else left) > WIDEST_TABLE:
                return method(replace(self.wide, rank="other", packs=False))
            return method(own)

        return linked(regions, method_of, method(usual))


@dataclass(frozen=True, kw_only=True)
class Mixed(Lowering):
    """Lowers each body in the way that was lightest for it, among those of the lowerings that came before."""

    sums: Sums
    shared: _Shared

    @property
    def kind(self) -> str:
        return "a separate representation for each region"

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        estimates = self.shared.estimates.get(regions := self.shared.regions(self.sums))
        if not (estimates and (methods := estimates.lightest())):
            raise InputError("no region is cheaper in a representation of its own")
        return linked(regions, methods.__getitem__, methods[next(iter(regions))])


@dataclass(frozen=True)
class Expanded(Lowering):
    """Lowers the whole program as one body, with its scans unrolled."""

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        return super().network(_unrolled(graph), ports)


def region_lowerings(
    graph: Graph, size: Size, pattern: str | None, options: Options, maps: bool = True
) -> list[Lowering]:
    """Lists the ways to lower a graph by regions, the likeliest to win first. With `maps`, they include mapping each
    body as a circuit.
    """
    shared, (whole, split) = _Shared(graph), whole_and_split(pattern, options)

    def by_regions(lowering: Lowering, sums: Sums, wide: Lowering | None = None) -> Lowering:
        return ByRegions(**vars(lowering), sums=sums, wide=wide, clears=pattern in CLEARING_PATTERNS, shared=shared)

    mapped: list[Lowering] = []
    with suppress(InputError):
        bodies = [region.body for region in shared.regions(Sums())]
        circuits = mappings(filter(shared.maps, bodies), pattern, options) if maps else []
        mapped = [by_regions(each, Sums(), split[0]) for each in circuits]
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
    last += [
        Mixed(Strategy(index_radix=16), rank="last", sums=sums, shared=shared) for sums in (Sums(), *_IN_DIGITS[:2])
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


def second_chances(graph: Graph, pattern: str | None, options: Options) -> list[Lowering]:
    """Lists lowerings by regions for a graph that is expanded at first, if they take far less effort to price."""
    size = size_of(graph)
    if (
        pattern == "slots"
        or options.pins
        or goes_by_regions(size, pattern, options)
        or not may_go_by_regions(size, pattern, options)
    ):
        return []
    return [each for each in region_lowerings(graph, size, pattern, options) if not isinstance(each, Expanded)]


def slot_lowerings(graph: Graph, options: Options, shares: Sequence[int] = (1,)) -> list[Lowering]:
    """Lists the ways to lower a graph for rings of slots, with each of `shares` as the fewest lookups in a ring."""
    size, shared, (whole, split) = size_of(graph), _Shared(graph), whole_and_split_in_slots(options)
    whole = [] if options.digit_bits or options.representation not in (None, "single") else whole
    split = [] if options.representation == "single" else split
    if by_regions := goes_by_regions(size, "slots", options):
        check_bodies(graph, size)
        if not graph.bodies:
            check_computed_tables(graph)
        alone, wide = Lowering(Strategy(clearing_radix=15), packs=False), split[0] if split else None
        regional = partial(ByRegions, clears=True, shared=shared, cases=options.batch)
        whole = [regional(**vars(each), sums=Sums(), wide=wide, alone=alone) for each in whole]
        split = [regional(**vars(each), sums=_IN_DIGITS[0], wide=None) for each in split]
    else:
        check_expansion(
            graph,
            size,
            f"with {setting('send')}" if options.send else "because too little of it is operations on whole arrays",
        )
        whole, split = [Expanded(**vars(each)) for each in whole], [Expanded(**vars(each)) for each in split]
    widest = inf
    with suppress(InputError):
        bodies = [region.body for region in shared.regions(Sums())] if by_regions else [_unrolled(graph)]
        widest = max(
            shared.widest_table(body) if (left := shared.widest_left(body)) is None else left for body in bodies
        )
    if widest <= WIDEST_IN_SLOTS:
        found = whole + as_fallbacks(split)
    else:
        found = whole + split if widest <= WIDEST_TABLE else split + as_fallbacks(whole)
    later = [replace(each, rank="other") if each.rank == "first" else each for each in found]
    return [replace(each, shares=least) for least in shares for each in (found if least == shares[0] else later)]


def all_lowerings(graph: Graph, pattern: str | None, options: Options) -> list[Lowering]:
    """Lists the ways to lower a graph, the likeliest to win first."""
    if pattern == "slots":
        return slot_lowerings(graph, options)
    diagrams, alone = diagram_lowerings(graph, pattern, options)
    if not alone:
        return _by_lookups(graph, pattern, options) + diagrams
    digits = Expanded(**vars(whole_and_split(pattern, options)[1][0]))
    return diagrams + as_fallbacks([digits] if graph.steps <= MOST_STEPS else [])


def _by_lookups(graph: Graph, pattern: str | None, options: Options) -> list[Lowering]:
    bitwise = has_bit_operations(graph)
    is_short = bitwise and graph.steps <= MOST_STEPS
    mapped: list[Lowering] = (
        [Expanded(**vars(each)) for each in mappings([_unrolled(graph)], pattern, options)] if is_short else []
    )
    if goes_by_regions(size := size_of(graph), pattern, options):
        check_bodies(graph, size)
        if not graph.bodies:
            check_computed_tables(graph)
        return mapped + region_lowerings(graph, size, pattern, options, maps=bitwise and not mapped)
    forced = setting("send") if options.send else pattern in WHOLE_PROGRAM_PATTERNS and setting("pattern", pattern)
    check_expansion(
        graph, size, f"with {forced}" if forced else "because too little of it is operations on whole arrays"
    )
    found: list[Lowering] = [Expanded(**vars(each)) for each in lowerings(_unrolled(graph), pattern, options)]
    if size.has_a_wide_sum and not forced and options.representation != "single":  # A contraction takes digits apart.
        digits = whole_and_split(pattern, options)[1][0]
        found.append(
            ByRegions(
                **vars(digits),
                sums=_IN_DIGITS[0],
                wide=None,
                clears=pattern in CLEARING_PATTERNS,
                shared=_Shared(graph),
            )
        )
    return mapped + found
