"""What a compiled program does and achieves, derived from its operations."""

from collections import Counter
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from lathe.compiler.bgv.report import BgvReport, bgv_report
from lathe.compiler.graph.assumptions import Assumption, list_assumptions
from lathe.compiler.layout import Layout
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import AnyProgram, CompiledProgram
from lathe.compiler.program.noise import columns, variances
from lathe.compiler.program.port import Sending
from lathe.compiler.result_sizes import result_bytes
from lathe.optimizer.assessment import assess_jointly, failures_of
from lathe.optimizer.noise_models.failure import NEVER
from lathe.optimizer.parameters import Parameters


class SetReport(BaseModel):
    """One parameter set, and its share of the program."""

    model_config = ConfigDict(frozen=True)

    parameters: Parameters
    blind_rotations: int
    predicted_seconds: float
    """With the key switches that lead to it."""
    log2_p_fail: float
    """Of all the roundings under its keys."""


class PackedInput(BaseModel):
    model_config = ConfigDict(frozen=True)

    form: Sending
    digits: int
    seeded_bytes: int
    """Under the secret key."""
    table_reads: int
    """The vertical packings on it, which are one for each digit that is read at a secret index."""


class SearchReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    cost_model: str
    cost: float
    lower_bound: float
    """However the classes of these lookups share parameter sets, they cost no less. Other lowerings might.
    It is 0 where none is known."""
    gap: float
    """The share of the cost that lies above the bound."""
    cut_short: tuple[str, ...]
    """The searches that stopped at a limit on their effort."""


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    scheme: Literal["tfhe"] = "tfhe"
    assumptions: list[Assumption]
    """What the results rest on that is not proven."""
    input_layouts: dict[str, Layout]
    """The digits or residues of each secret input."""
    output_layouts: dict[str, Layout]
    packed_inputs: dict[str, PackedInput]
    """Those that are not sent as LWE ciphertexts."""
    patterns: list[str]
    blind_rotations: int
    plaintext_size: int | None
    """The most boxes that any rotation has on half of the torus, or None if it has only circuit bootstraps, or none."""
    key_switches: int
    circuit_bootstraps: int
    security_bits: float
    security_assumptions: tuple[str, ...]
    """Beyond LWE with uniform binary or ternary secrets."""
    log2_p_fail: float
    """Of a whole run."""
    log2_p_fail_per_bootstrap: float
    binding: str | None
    """The place in the source that adds most to the failure probability."""
    noise_shares: dict[str, float]
    predicted_seconds: float
    """On one thread of the profiled machine."""
    evaluation_key_bytes: int
    """In memory, once expanded."""
    stored_key_bytes: int
    ciphertext_bytes: int
    result_bytes: int
    compressed_result_bytes: int
    """The failure probability counts the noise that compressing them adds."""
    public_key: bool
    parameters: Parameters
    """The first of `parameter_sets`."""
    parameter_sets: list[SetReport]
    search: SearchReport | None
    """None if the parameters were given."""


def report(program: AnyProgram) -> Report | BgvReport:
    return tfhe_report(program) if isinstance(program, CompiledProgram) else bgv_report(program)


def tfhe_report(program: CompiledProgram) -> Report:
    graph, counts, sets = program.graph, Counter[str](), _set_reports(program)
    for position, op in enumerate(graph.operations):
        counts[op.op] += graph.total_rows(position)
    figures, search = assess_jointly(program.parameter_sets, program.joint_demand, program.goal), None
    if found := program.search:
        gap = round(max(1 - found.lower_bound / figures.cost, 0), 9) if figures.cost else 0
        search = SearchReport(cost_model=program.goal.cost_model, cost=figures.cost, gap=gap, **dict(found))
    return Report(
        name=program.name,
        assumptions=list_assumptions(program.assumptions) if program.assumptions else [],
        input_layouts={name: port.layout for name, port in graph.inputs.items()},
        output_layouts={name: result.port.layout for name, result in graph.outputs.items()},
        packed_inputs=_packed_inputs(program),
        patterns=graph.patterns,
        blind_rotations=sum(each.blind_rotations for each in sets),
        plaintext_size=max((op.boxes for op in graph.operations if isinstance(op, ops.Rotation)), default=None),
        key_switches=counts["key_switch"],
        circuit_bootstraps=counts["circuit_bootstrap"],
        stored_key_bytes=program.keys.stored_bytes,
        result_bytes=result_bytes(program, compressed=False),
        compressed_result_bytes=result_bytes(program, compressed=True),
        public_key=graph.public_key,
        parameters=program.parameters,
        parameter_sets=sets,
        search=search,
        **figures.model_dump(include=set(Report.model_fields)),
    )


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


def _set_reports(program: CompiledProgram) -> list[SetReport]:
    sets, joint, goal = program.parameter_sets, program.joint_demand, program.goal
    rotations = [0] * len(sets)
    for position, op in enumerate(program.graph.operations):
        if isinstance(op, ops.RingOp):
            rotations[op.part] += op.blind_rotations(sets) * program.graph.times(position)
    checks, failures = failures_of(sets, joint, goal)
    by_part = np.split((failures + checks.log2_counts)[:, 0], np.cumsum([len(part.checks) for part in joint.parts]))
    totals = [min(np.logaddexp2.reduce(each, initial=NEVER), 0) for each in by_part]
    return [
        SetReport(parameters=each, blind_rotations=count, predicted_seconds=seconds, log2_p_fail=total)
        for each, count, seconds, total in zip(
            sets, rotations, joint.costs(replace(goal, cost_model="time").costs, sets, goal), totals, strict=False
        )
    ]


def predicted_variances(program: CompiledProgram, rotation: ops.Rotation | None) -> tuple[float, float | None]:
    """The mean variance of the outputs, and that of the phases at which one rotation reads its tables."""
    sources = program.joint_demand.variances(program.parameter_sets, program.goal)
    outputs = float((np.concatenate(list(program.demands.output_noise.values())) @ sources).mean())
    if rotation is None:
        return outputs, None
    incoming = variances(program.graph)[rotation.source][rotation.rows]
    return outputs, float((incoming @ sources).mean() + rotation.rounding.noise @ sources[columns(rotation.part)])
