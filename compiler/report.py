"""What a compiled program does and achieves, derived from its operations."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from lathe.compiler.explanation import explain
from lathe.compiler.graph.accuracy import Accuracy, Band
from lathe.compiler.graph.assumptions import Assumption, list_assumptions
from lathe.compiler.graph.model_facts import ModelFacts
from lathe.compiler.layout import Layout
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.noise import columns, variances
from lathe.compiler.program.port import Port, Sending
from lathe.compiler.schemes import scheme_of
from lathe.compiler.schemes.protocol import CrossingReport, SetReport
from lathe.datasets.profiles import Profile
from lathe.display import Displayed, Section
from lathe.optimizer.assessment import Figures
from lathe.optimizer.lookup import SecondsHere
from lathe.optimizer.slots import keygen_seconds
from lathe.optimizer.verdict import AnyParameters, Frozen


class SlotsReport(Frozen):
    ciphertexts: int
    """The number of ciphertexts for each plaintext prime."""
    bits: int | None
    """The bits of each element, if it is held in bits."""


class PackedInput(Frozen):
    form: Sending
    digits: int
    seeded_bytes: int
    """The bytes that it takes when it is encrypted under the secret key."""
    table_reads: int
    """The number of vertical packings on it: one for each digit that is read at a secret index."""


class SearchReport(Frozen):
    cost_model: str
    cost: float
    lower_bound: float
    """The least that these lookups can cost, however their classes share parameter sets, or 0 if no bound is known.
    Other lowerings may cost less.
    """
    gap: float
    """The share of the cost that lies above the bound."""
    cut_short: tuple[str, ...]
    """The searches that stopped at a limit on their effort."""
    left_out: tuple[str, ...] = ()
    """The kinds of candidate that such a limit left unpriced."""


class CaseReport(Frozen):
    """The costs of a run, divided by its cases."""

    predicted_seconds: float
    blind_rotations: float
    result_bytes: float
    compressed_result_bytes: float


class LayerReport(Frozen):
    """A layer of a model that rounds, with the sums that it reads."""

    name: str
    bits: int | None
    weight_bits: int | None
    blind_rotations: int
    predicted_seconds: float


class Report(Displayed, Figures):
    """What one run of a compiled program does and costs, with its parameters, security and failure probability.

    The counts of a scheme that the program does not use are 0, and its mappings are empty.
    """

    name: str
    scheme: Literal["tfhe", "bgv", "mixed"]
    batch: int
    """How many cases one run takes. Every other figure is for a whole run, but for those of `per_case`."""
    per_case: CaseReport
    predicted_seconds_here: SecondsHere = None
    assumptions: list[Assumption]
    """What the results rest on that is not proven."""
    error_bound: float | None
    """The largest bound of a real output or width of a band, or None if there is neither."""
    error_bounds: dict[str, float]
    """How far an output can be from the result on real numbers. It is proven, and counts every rounding. An integer
    output has one only if a band can change it."""
    error_bounds_outside_bands: dict[str, float]
    """For each real output that a band can move past the tolerance, its bound on inputs that fall in no band."""
    bands: tuple[Band, ...]
    """Where a comparison or a rounding may differ from that on real numbers."""
    agreement: float | None
    """For a trained model, the share of the calibration data on which it agrees with the float model."""
    layers: list[LayerReport]
    input_layouts: dict[str, Layout]
    """The digits or residues of each secret input that is not in slots."""
    output_layouts: dict[str, Layout]
    packed_inputs: dict[str, PackedInput]
    """The inputs whose digits are not sent as LWE ciphertexts."""
    input_slots: dict[str, SlotsReport]
    output_slots: dict[str, SlotsReport]
    patterns: list[str]
    blind_rotations: int
    plaintext_size: int | None
    """The largest number of distinct messages that one bootstrap tells apart, or None if no table is read by a
    bootstrap.
    """
    key_switches: int
    circuit_bootstraps: int
    diagram_nodes: int
    """The CMuxes of decision diagrams."""
    slot_lookups: int
    """The values that are read in rings of slots, each by any number of tables."""
    ring_bootstraps: int
    """The bootstraps that those values take: one for each ring and each digit."""
    key_seconds: float | None
    """The time to make and expand the keys of those rings on one thread, or None if there are none."""
    ring_size: int
    """The slots of each packed value, or the most that any stage has."""
    adder: str | None
    products: int
    """The products of two packed ciphertexts. This count and the next four are for each plaintext prime."""
    plaintext_products: int
    relinearizations: int
    rotations: int
    modulus_switches: int
    refreshes: int
    """The bootstraps of packed ciphertexts, for each plaintext prime. The other counts leave out their steps."""
    stored_key_bytes: int
    request_bytes: int
    """The bytes of a run's secret inputs, when they are encrypted under the secret key."""
    result_bytes: int
    compressed_result_bytes: int
    """The bytes of the results once they are compressed. The failure probability includes the noise that this adds."""
    public_key: bool
    parameters: AnyParameters
    """The first of `parameter_sets`."""
    parameter_sets: list[SetReport]
    crossings: list[CrossingReport]
    search: SearchReport | None
    """How the search for parameters went. It is None if the parameters were given, or if any are BGV's."""

    def sections(self) -> Iterator[Section]:
        from lathe.compiler.report_tables import report_tables

        return report_tables(self)


_COUNTED = {
    "key_switches": "key_switch",
    "circuit_bootstraps": "circuit_bootstrap",
    "products": "multiply",
    "plaintext_products": "multiply_plain",
    "relinearizations": "relinearize",
    "rotations": "rotate_slots",
    "modulus_switches": "switch_modulus",
    "refreshes": "refresh",
}


def report(program: CompiledProgram, here: Profile | None = None) -> Report:
    """Describes a program. With the profile of the machine at hand, it also predicts the time there."""
    graphs, ports, counts = program.graphs, program.ports, Counter[str]()
    for graph in graphs:
        for position, op in enumerate(graph.operations):
            counts[op.op] += graph.total_rows(position)
    boxes = (op.boxes for graph in graphs for op in graph.operations if isinstance(op, ops.Rotation))
    figures, search = scheme_of(program).assess(program, program.goal), None
    if found := program.search:
        gap = round(max(1 - found.lower_bound / figures.cost, 0), 9) if figures.cost else 0
        search = SearchReport(cost_model=program.goal.cost_model, cost=figures.cost, gap=gap, **dict(found))
    totals = {
        "blind_rotations": sum(each.blind_rotations for each in figures.parameter_sets),
        "compressed_result_bytes": program.result_bytes(compressed=True),
        **vars(figures),
    }
    bounds = {name: each.error_bound for name, each in program.output_scalings.items() if each.error_bound is not None}
    accuracy = program.accuracy or Accuracy(tolerance=None)
    local = here and scheme_of(program).assess(program, replace(program.goal, profile=here))
    return Report(
        predicted_seconds_here=local.predicted_seconds if local else None,
        name=program.name,
        scheme=program.scheme,
        batch=program.batch,
        per_case=CaseReport(**{name: totals[name] / program.batch for name in CaseReport.model_fields}),
        assumptions=list_assumptions(program.assumptions) if program.assumptions else [],
        error_bound=max([*bounds.values(), *(band.width for band in accuracy.bands)], default=None),
        error_bounds=bounds | accuracy.integer_bounds,
        error_bounds_outside_bands=accuracy.outside_bands,
        bands=accuracy.bands,
        agreement=program.model and program.model.agreement,
        layers=_layers(program, program.model) if program.model else [],
        request_bytes=program.request_bytes,
        input_layouts=_layouts(ports.inputs),
        output_layouts=_layouts(ports.outputs),
        packed_inputs={
            name: found for each in program.stages or [program] for name, found in _packed_inputs(each).items()
        },
        input_slots=_slots(ports.inputs),
        output_slots=_slots(ports.outputs),
        patterns=list(dict.fromkeys(pattern for graph in graphs for pattern in graph.patterns)),
        plaintext_size=max(boxes, default=None),
        ring_size=max(graph.ring_size for graph in graphs),
        adder=next((each.adder for each in (program, *program.stages) if each.adder), None),
        public_key=ports.public_key,
        diagram_nodes=sum(
            graph.cases * len(op.nodes)
            for graph in graphs
            for op in graph.operations
            if isinstance(op, ops.CmuxDiagrams)
        ),
        **_in_slots(program),
        parameters=program.parameters,
        search=search,
        **totals | {field: counts[op] for field, op in _COUNTED.items()},
    )


def _layers(program: CompiledProgram, model: ModelFacts) -> list[LayerReport]:
    lines = {line.source: line for line in explain(program, {}).lines}
    return [
        LayerReport(
            **each.model_dump(exclude={"source"}),
            blind_rotations=line.blind_rotations if line else 0,
            predicted_seconds=line.predicted_seconds if line else 0,
        )
        for each in model.layers
        for line in [lines.get(each.source)]
    ]


def _in_slots(program: CompiledProgram) -> dict[str, Any]:
    rings = [(ring, each) for each in program.stages or [program] if (ring := each.keys.slots)]
    lookups = [(ring, op.lookup(each.graph.times(at))) for ring, each in rings for at, op in each.graph.slots.items()]
    return {
        "slot_lookups": sum(each.count for _, each in lookups),
        "ring_bootstraps": sum(-(-each.count // ring.slots) * len(each.digits) for ring, each in lookups),
        "key_seconds": sum(keygen_seconds(ring, each.keys.glwe, program.goal.profile) for ring, each in rings) or None,
    }


def _layouts(ports: dict[str, Port]) -> dict[str, Layout]:
    return {name: port.layout for name, port in ports.items() if not port.in_slots}


def _slots(ports: dict[str, Port]) -> dict[str, SlotsReport]:
    return {
        name: SlotsReport(ciphertexts=len(port.blocks), bits=port.bits) for name, port in ports.items() if port.in_slots
    }


def _packed_inputs(program: CompiledProgram) -> dict[str, PackedInput]:
    reads = [op for op in program.graph.operations if isinstance(op, ops.ReadTable)]
    return {
        name: PackedInput(
            form=port.packing.form,
            digits=port.rows,
            seeded_bytes=8 * program.sent_words(name),
            table_reads=sum(len(op.starts) for op in reads if op.name == name),
        )
        for name, port in program.graph.inputs.items()
        if port.packing
    }


def predicted_variances(program: CompiledProgram, rotation: ops.Rotation | None) -> tuple[float, float | None]:
    """Returns the mean square error of the outputs, and that of the phases at which one rotation reads its tables."""
    sources = program.joint_demand.variances(program.parameter_sets, program.goal)
    rows, biases = (
        np.concatenate([*program.demands.output_noise.values()]),
        program.joint_demand.biases(program.parameter_sets, program.goal),
    )
    outputs = float((rows @ sources + (rows @ biases) ** 2).mean())
    if rotation is None:
        return outputs, None
    incoming = variances(program.graph)[rotation.source][rotation.rows]
    return outputs, float((incoming @ sources).mean() + rotation.rounding.noise @ sources[columns(rotation.part)])
