"""Time, noise and failure probability by line of the source."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import BaseModel, ConfigDict

from lathe.compiler.explanation.rows import NOBODY, Rows
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.demands import Demands
from lathe.optimizer.assessment import failures_of
from lathe.optimizer.demand import SOURCES
from lathe.optimizer.noise_models.failure import NEVER


class Line(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: str
    text: str | None
    """None if only the compiled program is at hand."""
    blind_rotations: int
    products: int | None = None
    """In BGV, of two ciphertexts."""
    rotations: int | None = None
    """In BGV, of slots."""
    spare_bits: float | None = None
    """In BGV, the least room between its noise and the modulus."""
    predicted_seconds: float
    """With the sums and key switches that lead to its lookups or its outputs."""
    time_share: float
    log2_p_fail: float = NEVER
    """That any of its roundings fails."""
    noise_source: str | None = None
    """The largest of `noise_shares`."""
    noise_shares: dict[str, float] = {}
    """Each source's share of the variance, at the rounding that adds most to its failure probability."""


class Explanation(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    scheme: str = "tfhe"
    blind_rotations: int
    predicted_seconds: float
    log2_p_fail: float
    lines: list[Line]
    """The dearest first."""

    @property
    def work(self) -> str:
        if self.scheme == "bgv":
            return f"BGV, {sum(line.products or 0 for line in self.lines):,} products"
        return f"{self.blind_rotations:,} blind rotations"


def explain_tfhe(program: CompiledProgram, texts: Mapping[str, str]) -> Explanation:
    graph, rows = program.graph, Rows(program)
    owners = rows.labels.copy()
    for result in graph.outputs.values():
        owners[rows.of(result.value)] = result.label
    owners = rows.inherited(owners)
    owners[owners == NOBODY] = 0  # Elements of inputs that nothing reads.
    rotations, seconds = (np.bincount(owners, each, len(graph.labels)) for each in (rows.rotations, rows.seconds))
    risks, total = dict(_risks(program)), seconds.sum()
    lines = [
        Line(
            source=source,
            text=texts.get(source),
            blind_rotations=round(rotations[label]),
            predicted_seconds=seconds[label],
            time_share=seconds[label] / (total or 1),
            **risks.get(source, {}),
        )
        for label, source in enumerate(graph.labels)
    ]
    return Explanation(
        name=program.name,
        blind_rotations=round(rotations.sum()),
        predicted_seconds=total,
        log2_p_fail=_union([line.log2_p_fail for line in lines]),
        lines=sorted(lines, key=lambda line: -line.predicted_seconds),
    )


def _risks(program: CompiledProgram) -> Iterator[tuple[str, dict[str, object]]]:
    sets = program.parameter_sets
    joint = Demands(program.graph, by_label=True).joint([each.circuit_bootstrap for each in sets])
    checks, failures = failures_of(sets, joint, program.goal)
    totals, places = (failures + checks.log2_counts)[:, 0], defaultdict(list)
    for place, check in enumerate(check for part in joint.parts for check in part.checks):
        places[check.label].append(place)
    for source, own in places.items():
        parts = checks.weights[own[totals[own].argmax()]]
        shares = {name: part / parts.sum() for name, part in zip(SOURCES, parts, strict=True) if part}
        loudest = max(shares, key=shares.__getitem__, default=None)
        yield source, {"log2_p_fail": _union(totals[own].tolist()), "noise_source": loudest, "noise_shares": shares}


def _union(log2_probabilities: list[float]) -> float:
    return min(float(np.logaddexp2.reduce(log2_probabilities, initial=NEVER)), 0.0)
