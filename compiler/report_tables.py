"""Lays out a compiled program's report as tables for people to read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import ROUND_UP, Context
from typing import TYPE_CHECKING

from lathe.display import Section, Table, printable
from lathe.optimizer.quantities import (
    format_bytes,
    format_cost,
    format_count,
    format_probability,
    format_rating,
    format_seconds,
    time_here,
)
from lathe.optimizer.tables.parameters import noise_table, parameter_table

if TYPE_CHECKING:
    from lathe.compiler.layout import Layout
    from lathe.compiler.report import LayerReport, PackedInput, Report, SearchReport, SlotsReport
    from lathe.compiler.schemes.protocol import CrossingReport

_AGREEMENT = "of the calibration data gets the same answer as from the float model"


def report_tables(report: "Report") -> Iterator[Section]:
    keys = f"{format_bytes(report.evaluation_key_bytes)} in memory, {format_bytes(report.stored_key_bytes)} on disk"
    keys += f", made in {format_seconds(report.key_seconds)}" if report.key_seconds else ""
    compressed = f", or {format_bytes(report.compressed_result_bytes)} compressed" if report.scheme != "bgv" else ""
    security = f"UNPROVEN. It rests on {report.security_assumptions[0]}" if report.security_bits is None else ""
    rows = [
        *_work_rows(report),
        ("security", security or format_rating(report.security_bits)),
        ("failure probability", f"{format_probability(report.log2_p_fail)} for a whole run"),
        *[(f"error in {name}", _error(report, name)) for name in report.error_bounds],
        *([] if report.agreement is None else [("agreement", f"{report.agreement:.1%} {_AGREEMENT}")]),
        ("predicted time", f"{format_seconds(report.predicted_seconds)} on one thread"),
        *time_here(report.predicted_seconds_here),
        *([("each case", _each_case(report))] if report.batch > 1 else []),
        ("evaluation keys", keys),
        ("largest ciphertext", format_bytes(report.ciphertext_bytes)),
        *([("encrypted inputs", format_bytes(report.request_bytes))] if report.layers else []),
        ("encrypted results", format_bytes(report.result_bytes) + compressed),
        *([("public key", "yes, so others can encrypt inputs")] if report.public_key else []),
        *(_search_rows(report.search) if report.search else []),
    ]
    yield Table(f"Program {report.name}", rows)
    if report.layers:
        header = ["node", "activation bits", "weight bits", "blind rotations", "time"]
        yield Table("Layers", list(map(_layer_row, report.layers)), header)
    if report.bands:
        rows = [(each.source, f"{each.op}, within {_rounded_up(each.width)} of a threshold") for each in report.bands]
        yield Table("Bands, where a comparison or rounding may differ from the exact one", rows)
    if report.assumptions:
        yield Table(
            "Ranges that are assumed, not proven",
            [(each.source, f"{each.low}..{each.high}") for each in report.assumptions],
        )
    yield from _details(report)


def _layer_row(layer: "LayerReport") -> list[str]:
    bits = [str(each or "-") for each in (layer.bits, layer.weight_bits)]
    return [printable(layer.name), *bits, f"{layer.blind_rotations:,}", format_seconds(layer.predicted_seconds)]


def _error(report: "Report", name: str) -> str:
    usual = report.error_bounds_outside_bands.get(name)
    outside = "" if usual is None else f", and {_rounded_up(usual)} outside the bands"
    return f"at most {_rounded_up(report.error_bounds[name])}{outside}"


def _rounded_up(bound: float) -> str:
    """
    >>> _rounded_up(0.0012301), _rounded_up(0.25)
    ('0.00124', '0.25')
    """
    return f"{float(Context(prec=3, rounding=ROUND_UP).create_decimal(repr(bound))):g}"


def _each_case(report: "Report") -> str:
    each = report.per_case
    rotations = f"{each.blind_rotations:,.10g} blind rotations, " * (report.scheme != "bgv")
    results = f"{format_bytes(round(each.compressed_result_bytes))} of results"
    return f"{rotations}{format_seconds(each.predicted_seconds)} and {results}, with {report.batch:,} cases in a run"


def _work_rows(report: "Report") -> list[tuple[str, str]]:
    bgv = f"BGV, in {report.ring_size:,} slots"
    return [
        ("scheme", {"bgv": bgv, "tfhe": "TFHE", "mixed": f"{bgv}, and TFHE"}[report.scheme]),
        *(_packed_rows(report) if report.scheme != "tfhe" else []),
        *(_lwe_rows(report) if report.scheme != "bgv" else []),
    ]


def _packed_rows(report: "Report") -> list[tuple[str, str]]:
    return [
        *([("adder", report.adder)] if report.adder else []),
        ("products", f"{report.products:,} of two ciphertexts, and {report.plaintext_products:,} by a plaintext"),
        ("relinearizations", f"{report.relinearizations:,}"),
        ("slot rotations", f"{report.rotations:,}"),
        ("modulus switches", f"{report.modulus_switches:,}"),
        *([("refreshes", f"{report.refreshes:,} (BGV bootstraps)")] if report.refreshes else []),
    ]


def _lwe_rows(report: "Report") -> list[tuple[str, str]]:
    in_slots = f"{report.slot_lookups:,}, which share {format_count(report.ring_bootstraps, 'ring bootstrap')}"
    return [
        ("patterns", ", ".join(report.patterns) or "none: it needs no bootstrap"),
        ("blind rotations", f"{report.blind_rotations:,}"),
        *([("lookups in slots", in_slots)] if report.slot_lookups else []),
        *([("plaintext size", f"up to {report.plaintext_size:,} values in one PBS")] if report.plaintext_size else []),
        ("key switches", f"{report.key_switches:,}"),
        *([("circuit bootstraps", f"{report.circuit_bootstraps:,}")] if report.circuit_bootstraps else []),
        *([("CMuxes", f"{report.diagram_nodes:,} in decision diagrams")] if report.diagram_nodes else []),
    ]


def _details(report: "Report") -> Iterator[Section]:
    if report.crossings:
        yield Table("Crossings between BGV and TFHE", [(each.source, _crossing(each)) for each in report.crossings])
    ports = {"input": report.input_layouts, "output": report.output_layouts}
    if split := [row for role, layouts in ports.items() for row in _layout_rows(role, layouts)]:
        yield Table("Integers that are split across several ciphertexts", split)
    slots = {"input": report.input_slots, "output": report.output_slots}
    if held := [(f"{role} {name}", _slots(port)) for role, named in slots.items() for name, port in named.items()]:
        yield Table("Values that are packed in BGV slots", held)
    if report.packed_inputs:
        yield Table(
            "Inputs that are sent as GLWE or GGSW ciphertexts",
            [_packed_row(*each) for each in report.packed_inputs.items()],
        )
    for number, each in enumerate(report.parameter_sets):
        share = f"{format_count(each.blind_rotations, 'blind rotation')}, {format_seconds(each.predicted_seconds)}"
        title = f"Parameter set {number}: {share}, failure probability {format_probability(each.log2_p_fail)}"
        yield from parameter_table(each.parameters, title if len(report.parameter_sets) > 1 else "Parameters")
    yield from noise_table(report.noise_shares, report.binding)


def _crossing(crossing: "CrossingReport") -> str:
    what = (
        format_count(crossing.values, "value") + " to LWE"
        if crossing.to == "lwe"
        else format_count(crossing.values, "bit") + " to slots"
    )
    return f"{what}, from stage {crossing.stages[0]} to stage {crossing.stages[1]}"


def _layout_rows(role: str, layouts: Mapping[str, "Layout"]) -> list[tuple[str, str]]:
    names: dict[str, list[str]] = defaultdict(list)
    for name, layout in layouts.items():
        if len(layout.radices) > 1:
            digits = f"{len(layout.radices)} digits of up to {max(layout.radices)} values"
            names[f"residues modulo {', '.join(map(str, layout.moduli))}" if layout.moduli else digits].append(name)
    return [(f"{role} {first}{f' and {len(rest)} more' * bool(rest)}", held) for held, (first, *rest) in names.items()]


def _slots(port: "SlotsReport") -> str:
    bits = f", {format_count(port.bits, 'bit')} per element" if port.bits else ""
    return format_count(port.ciphertexts, "ciphertext") + bits


def _packed_row(name: str, packed: "PackedInput") -> tuple[str, str]:
    reads = f", {packed.table_reads:,} read at a secret index" if packed.table_reads else ""
    return f"input {name}", f"{packed.form}, {format_bytes(packed.seeded_bytes)} for {packed.digits:,} digits{reads}"


def _search_rows(search: "SearchReport") -> list[tuple[str, str]]:
    bound = f"no parameters run these lookups for less than {format_cost(search.lower_bound, search.cost_model)}"
    stopped = f"stopped early, before it had tried all {' and '.join(search.cut_short)}"
    rows = [
        ("search", stopped if search.cut_short else "ran to the end"),
        ("not tried", "; ".join(search.left_out)),
        ("lower bound", search.lower_bound and f"{bound} (a gap of {search.gap:.0%})"),
    ]
    return [(label, text) for label, text in rows if text]
