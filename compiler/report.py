"""What a compiled program does and achieves, derived from its operations."""

from collections import Counter

import numpy as np
from pydantic import BaseModel, ConfigDict

from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.noise import variances
from lathe.compiler.graph.assumptions import Assumption, list_assumptions
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.assessment import assess, source_variances
from lathe.optimizer.parameters import Parameters


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    assumptions: list[Assumption]
    """What the results rest on that is not proven."""
    patterns: list[str]
    blind_rotations: int
    key_switches: int
    circuit_bootstraps: int
    security_bits: float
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
    parameters: Parameters


def report(program: CompiledProgram) -> Report:
    graph, parameters, counts = program.graph, program.parameters, Counter[str]()
    for op, batch in zip(graph.operations, graph.batches, strict=True):
        counts["rotate" if isinstance(op, ops.Rotation) else op.op] += (
            len(op.rows) if isinstance(op, ops.Rotation) else batch.rows
        )
    for_each_bit = parameters.cbs_level if parameters.circuit_bootstrap == "classic" else 1
    return Report(
        name=program.name,
        assumptions=list_assumptions(program.assumptions) if program.assumptions else [],
        patterns=_patterns(program),
        blind_rotations=counts["rotate"] + for_each_bit * counts["circuit_bootstrap"],
        key_switches=counts["key_switch"],
        circuit_bootstraps=counts["circuit_bootstrap"],
        stored_key_bytes=program.keys.stored_bytes,
        parameters=parameters,
        **assess(parameters, program.demand(), program.goal).model_dump(include=set(Report.model_fields)),
    )


def _patterns(program: CompiledProgram) -> list[str]:
    graph, found = program.graph, dict[str, None]()
    classic = "pbs-ks" if graph.secret == "small" else "ks-pbs" if graph.switches else "ks-free"
    if any(isinstance(op, ops.Halve) for op in graph.operations):
        classic = "lmp"
    if classic != "ks-pbs" and program.keys.evaluation:
        found[classic] = None
    packed = {op.source for op in graph.operations if isinstance(op, ops.Pack)}
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.Rotate) and not (graph.selects and op.boxes == 1):  # Those extract bits.
            found["extended" if op.extension > 1 else "many-lut" if op.results > 1 else classic] = None
        elif isinstance(op, ops.MultiValue):
            found["tree" if position in packed else "multi-value"] = None
        elif isinstance(op, ops.VerticalPacking):
            found["wop"] = None
    return list(found)


def predicted_variances(program: CompiledProgram, rotation: ops.Rotation | None) -> tuple[float, float | None]:
    """The mean variance of the outputs, and that of the phases at which one rotation reads its tables."""
    sources = source_variances(program.parameters, program.demand(), program.goal)
    outputs = float((np.concatenate(list(program.demands.output_noise.values())) @ sources).mean())
    if rotation is None:
        return outputs, None
    incoming = variances(program.graph)[rotation.source][rotation.rows]
    return outputs, float(((incoming + rotation.rounding.noise) @ sources).mean())
