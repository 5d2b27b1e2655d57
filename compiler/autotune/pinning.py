"""The candidates of a program whose outputs have declared ranges, or whose ports and keys are an older program's.

The first kind is meant to have successors, so it leaves them room in the encoding of its inputs.

A lowering chooses an output's digits from its proven range. Where those differ from the wanted ones only by room to
spare, they are relabelled. Otherwise the source is restated so that each wanted digit is an output of its own.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod

from lathe.compiler.autotune.arrays import all_lowerings
from lathe.compiler.autotune.candidates import Candidates
from lathe.compiler.autotune.lowerings import Lowering
from lathe.compiler.autotune.plans import has_split_layers
from lathe.compiler.autotune.recipes import Recipe
from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination, total
from lathe.compiler.network import Network, Output, Ports
from lathe.compiler.options import Options
from lathe.compiler.pins import Pins, Range
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.port import Encoding, Port
from lathe.compiler.program.secrets import kind_of
from lathe.compiler.regions.pieces import on_pieces, piece_name
from lathe.compiler.tfhe.codegen import Plan, UnfitError
from lathe.compiler.tfhe.codegen.plan import PinnedUnits
from lathe.errors import InputError
from lathe.optimizer.goal import Goal

_ZERO = LinearCombination((), 0, 0, 0)


class PinnedCandidates(Candidates):
    def __init__(self, graph: Graph, pattern: str | None, options: Options, goal: Goal, given: bool) -> None:
        super().__init__(graph, pattern, options, goal, given)
        self._rivals.small_inputs = False  # The pins say which key the inputs come under.
        assert options.pins
        self._pins, self._misfits = options.pins, list[str]()

    def recipes(self) -> Iterator[Recipe]:
        """Yields the recipe of each candidate, for a caller that divides it into parts and builds it again."""
        return (self._latest for _ in self if self._latest)

    def _lowered(self) -> Iterator[FheGraph]:
        natural, pins = self._lowerings, self._pins
        self._lowerings = [self._fitting(each, self.graph, {}) for each in natural]
        yield from super()._lowered()
        if self._misfits:
            base = 2 ** (self.options.digit_bits or 2)
            layouts = {
                name: pins.outputs[name].layout if name in pins.outputs else _radix_layout(pins.ranges[name], base)
                for name in dict.fromkeys(self._misfits)
            }
            layouts = {name: layout for name, layout in layouts.items() if layout.kind == "radix"}
            split = on_pieces(self.graph, {}, layouts)
            lowerings = all_lowerings(split, self.pattern, self.options) if layouts else []
            self._lowerings = [self._fitting(each, split, layouts) for each in lowerings]
            self._seen, self._spent = set(), 0
            yield from super()._lowered()
        self._lowerings = natural

    def _plans(self, network: Network, lowering: Lowering) -> Iterator[Plan]:
        """Adds the plans with one modulus for each depth, for which the old inputs may have been encoded."""
        for plan in super()._plans(network, lowering):
            yield plan
            with suppress(UnfitError):
                if self._pins.old_ports and has_split_layers(network, plan):
                    yield replace(plan, uniform=True)

    def _fitting(self, lowering: Lowering, source: Graph, split: Mapping[str, Layout]) -> Lowering:
        own = {name: getattr(lowering, name) for name in Lowering.__dataclass_fields__}
        return _Fitting(**own, inner=lowering, source=source, split=split, pins=self._pins, misfits=self._misfits)

    def _built(self, recipe: Recipe) -> Iterator[FheGraph]:
        pins, plan = self._pins, recipe.plan
        if pins.old_ports:
            units = PinnedUnits(
                {key: (each.scale, each.modulus) for key, each in _encodings(pins.inputs)},
                {key: each.modulus for key, each in _encodings(pins.outputs)},
            )
            small = any(kind_of(pins.old_ports.input_secrets[name]) == "small" for name in pins.inputs)
            plan = replace(plan, pinned=units, small_inputs=small and plan.rotation == "ks-pbs")
        elif not self._given:
            if self.pattern is None and (plan.small_inputs or plan.rotation != "ks-pbs"):
                return  # Noisy inputs, or no key switch, would leave a successor few ways to compute.
            plan = replace(plan, pinned=PinnedUnits({}, {}, spare=not plan.small_inputs and plan.rotation != "pbs-ks"))
        for built in super()._built(Recipe(recipe.network, plan)):
            if not pins.has_several_sets and (fault := pins.fault(built)):
                self.refusal = self.refusal or InputError(fault)
            else:
                yield built


def _encodings(ports: Mapping[str, Port]) -> Iterator[tuple[tuple[str, int], Encoding]]:
    return (((name, place), each) for name, port in ports.items() for place, each in enumerate(port.encodings))


@dataclass(frozen=True, kw_only=True)
class _Fitting(Lowering):
    """Lowers `source`, in which the outputs in `split` are their digits, and gives the outputs their wanted ports."""

    inner: Lowering
    source: Graph
    split: Mapping[str, Layout]
    pins: Pins
    misfits: list[str]
    """The names of the outputs that could not be relabelled. `network` appends to it."""

    def network(self, graph: Graph, ports: Ports | None = None) -> Network:
        network, pins, outputs = self.inner.network(self.source, ports), self.pins, {}
        for name in graph.outputs:
            made: Output | None
            if name in self.split:
                made = _joined(network, name, self.split[name], pins.ranges[name])
            elif name in pins.ranges:
                wanted = pins.outputs[name].layout if name in pins.outputs else None
                made = _relabelled(network.outputs[name], pins.ranges[name], wanted)
            else:
                made = network.outputs[name]
            if made is None:
                self.misfits.append(name)
                raise InputError(f"output {name} cannot be held in digits for {'..'.join(map(str, pins.ranges[name]))}")
            outputs[name] = made
        for name, port in pins.inputs.items():
            if not port.packing and network.layouts[name] != port.layout:
                raise InputError(f"input {name} cannot be read in the digits {list(port.layout.radices)} that it had")
        return replace(network, outputs=outputs)


def _radix_layout(declared: Range, base: int) -> Layout:
    low, high = declared
    digits = next(count for count in range(1, high.bit_length() + low.bit_length() + 3) if base**count > high - low)
    return Layout(offset=low, radices=(*[base] * (digits - 1), (high - low) // base ** (digits - 1) + 1))


def _relabelled(output: Output, declared: Range, wanted: Layout | None) -> Output | None:
    """Gives an output its declared range and the `wanted` layout, or the nearest that holds that range, if no digit has
    to be computed anew. The layout must not show the proven range."""
    (low, high), own = declared, output.layout
    if own.kind == "crt":
        layout = own.model_copy(update={"offset": low})
        fits = own.capacity > high - low and (wanted or layout).model_copy(update={"offset": low}) == layout
        return replace(output, low=low, high=high, layout=wanted or layout) if fits else None
    *lower, top = own.radices
    unit = prod(lower)
    layout = wanted or _nearest(own, declared)
    moved, rest = divmod(own.offset - layout.offset, unit)
    if (
        layout.kind != "radix"
        or rest
        or list(layout.radices[: len(lower)]) != lower
        or len(layout.radices) <= len(lower)
    ):
        return None
    rows, radix = [], layout.radices[len(lower)]
    for *digits, last in output.digits:
        wraps = last.cyclic or last.low < 0 or last.high >= top
        if (moved, radix) != (0, top) and (wraps or last.low + moved < 0 or last.high + moved >= radix):
            return None
        rows.append((*digits, last.shifted(moved), *[_ZERO] * (len(layout.radices) - len(own.radices))))
    return replace(output, low=low, high=high, layout=layout, digits=tuple(rows))


def _nearest(own: Layout, declared: Range) -> Layout:
    """Keeps the lower digits of a layout, and widens the top one to the declared range."""
    unit, (low, high) = prod(own.radices[:-1]), declared
    offset = low if (own.offset - low) % unit == 0 else low - low % unit
    return Layout(offset=offset, radices=(*own.radices[:-1], (high - offset) // unit + 1))


def _joined(network: Network, name: str, layout: Layout, declared: Range) -> Output | None:
    """Makes one output of those that are its digits. Each is the weighted sum of whatever it was split into."""
    pieces = [network.outputs[piece_name(name, place)] for place in range(len(layout.radices))]
    columns = []
    for piece, radix in zip(pieces, layout.radices, strict=True):
        own = piece.layout
        exact = all(
            not each.cyclic and each.low >= 0 and each.high < size
            for row in piece.digits
            for each, size in zip(row, own.radices, strict=True)
        )
        if own.radices == (radix,) and not own.offset:
            columns.append([digit for (digit,) in piece.digits])
        elif own.kind == "radix" and exact:
            weights = [prod(own.radices[:place]) for place in range(len(own.radices))]
            ends = max(piece.low, 0), min(piece.high, radix - 1)
            columns.append([total(zip(weights, row, strict=True), own.offset, *ends) for row in piece.digits])
    if len(columns) < len(pieces) or len({(each.region, len(each.digits)) for each in pieces}) > 1:
        return None
    low, high = declared
    return replace(pieces[0], low=low, high=high, layout=layout, digits=tuple(zip(*columns, strict=True)))
