"""What a BGV program does and achieves, derived from its steps."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, ConfigDict

from lathe.compiler.bgv.ports import SlotPort
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.graph.assumptions import Assumption, list_assumptions
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.parameters import BgvParameters

UNPROVEN = {
    "ss": "King's SS variant: that RLWE is hard when the secret is its own square",
    "qe": "King's QE variant: that RLWE is hard when a quadratic equation of the secret is public",
}


class PortReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    ciphertexts: int
    """For each plaintext prime."""
    bits: int | None
    """Of each element, if it is held in bits."""


class BgvReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    scheme: Literal["bgv"] = "bgv"
    assumptions: list[Assumption]
    """What the results rest on that is not proven."""
    security_assumptions: list[str]
    """What its secrecy rests on, beyond standard RLWE."""
    input_slots: dict[str, PortReport]
    output_slots: dict[str, PortReport]
    adder: str | None
    blind_rotations: Literal[0] = 0
    products: int
    """Of two ciphertexts. This and the next counts are for each plaintext prime."""
    plaintext_products: int
    relinearizations: int
    rotations: int
    modulus_switches: int
    security_bits: float | None
    """None if no estimator covers it."""
    log2_p_fail: float
    """Of a whole run."""
    predicted_seconds: float
    """On one thread of the profiled machine."""
    evaluation_key_bytes: int
    """In memory, once expanded."""
    stored_key_bytes: int
    ciphertext_bytes: int
    result_bytes: int
    public_key: bool
    parameters: BgvParameters


def bgv_report(program: BgvProgram) -> BgvReport:
    graph, counts = program.graph, Counter(step.kind for step in program.graph.steps)
    figures = assess(program.parameters, graph.computation, program.goal)
    return BgvReport(
        name=program.name,
        assumptions=list_assumptions(program.assumptions) if program.assumptions else [],
        security_assumptions=[UNPROVEN[graph.variant]] if graph.variant in UNPROVEN else [],
        input_slots={name: _port(port) for name, port in graph.inputs.items()},
        output_slots={name: _port(result.port) for name, result in graph.outputs.items()},
        adder=program.adder,
        products=counts["multiply"],
        plaintext_products=counts["multiply_plain"],
        relinearizations=counts["relinearize"],
        rotations=counts["rotate"],
        modulus_switches=counts["switch"],
        public_key=graph.public_key,
        parameters=program.parameters,
        **figures.model_dump(include=set(BgvReport.model_fields)),
    )


def _port(port: SlotPort) -> PortReport:
    return PortReport(ciphertexts=len(port.blocks), bits=port.bits)
