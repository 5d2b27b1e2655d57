"""Time, noise and failure probability by line of the source."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from lathe.compiler.explanation.rows import NOBODY, Rows
from lathe.compiler.explanation.stages import Outline
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.operations.packed import Multiply, RotateSlots
from lathe.compiler.schemes import scheme_of
from lathe.display import Displayed, Section
from lathe.optimizer.noise_models.failure import NEVER
from lathe.optimizer.quantities import format_count


class Line(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: str
    text: str | None
    """The text of the line, or None if only the compiled program is at hand."""
    blind_rotations: int
    products: int | None = None
    """The products of two packed ciphertexts."""
    rotations: int | None = None
    """The rotations of slots."""
    spare_bits: float | None = None
    """In BGV, the least room between its noise and the modulus."""
    predicted_seconds: float
    """Its time, with the sums and key switches that lead to its lookups or its outputs."""
    time_share: float
    log2_p_fail: float = NEVER
    """The probability that any of its roundings fails."""
    noise_source: str | None = None
    """The largest of `noise_shares`."""
    noise_shares: dict[str, float] = {}
    """Each source's share of the variance, at the rounding that adds most to its failure probability."""


class Explanation(Displayed, BaseModel):
    """A program's predicted time and noise, for each line of its source. `lathe.explain` returns one."""

    model_config = ConfigDict(frozen=True)

    name: str
    scheme: str
    blind_rotations: int
    predicted_seconds: float
    log2_p_fail: float
    lines: list[Line]
    """The lines of the source, the slowest first."""
    forced_by: str | None = None
    """The line that forces the parameters: the one nearest to failing, or in BGV with the least room for noise."""
    outline: Outline | None = Field(None, exclude=True, repr=False)
    """Its stages and flows, for a picture."""

    @property
    def work(self) -> str:
        if self.scheme == "bgv":
            return f"BGV, {sum(line.products or 0 for line in self.lines):,} products"
        products = f" and {sum(line.products or 0 for line in self.lines):,} products" * (self.scheme == "mixed")
        return format_count(self.blind_rotations, "blind rotation") + products

    def sections(self) -> Iterator[Section]:
        from lathe.compiler.explanation.tables import explanation_tables

        return explanation_tables(self)


def explain(program: CompiledProgram, texts: Mapping[str, str]) -> Explanation:
    """Charges each ciphertext to a line of the source. `texts` has the text of those lines."""
    if program.stages:
        return _of_stages(program, texts)
    graph, rows = program.graph, Rows(program)
    owners = rows.labels.copy()
    for name, result in graph.outputs.items():
        owners[rows.outputs[name]] = result.label
    owners = rows.inherited(owners)
    owners[owners == NOBODY] = 0  # Elements of inputs that nothing reads.
    rotations, seconds = (np.bincount(owners, each, len(graph.labels)) for each in (rows.rotations, rows.seconds))
    members = np.split(np.argsort(owners), np.cumsum(np.bincount(owners, minlength=len(graph.labels))))
    lines = [
        Line(
            source=source,
            text=texts.get(source),
            blind_rotations=round(rotations[label]),
            products=rows.count(Multiply, members[label]),
            rotations=rows.count(RotateSlots, members[label]),
            predicted_seconds=seconds[label],
            time_share=seconds[label] / (seconds.sum() or 1),
            **rows.assessment.risks.get(source, {}),
        )
        for label, source in enumerate(graph.labels)
    ]
    risky = [line for line in lines if line.noise_source or line.spare_bits is not None]
    return Explanation(
        name=program.name,
        scheme=graph.scheme,
        blind_rotations=round(rotations.sum()),
        predicted_seconds=seconds.sum(),
        log2_p_fail=rows.assessment.log2_p_fail,
        forced_by=min(risky, key=lambda line: (line.spare_bits or 0, -line.log2_p_fail)).source if risky else None,
        lines=sorted(lines, key=lambda line: -line.predicted_seconds),
    )


def _of_stages(program: CompiledProgram, texts: Mapping[str, str]) -> Explanation:
    """Adds up what the stages of a mixed program charge to each line, and charges a crossing to its value's line."""
    figures, parts = scheme_of(program).assess(program, program.goal), defaultdict[str, list[Line]](list)
    for line in (line for stage in program.stages for line in explain(stage, texts).lines):
        parts[line.source].append(line)
    for each in figures.crossings:
        own = each.model_dump(include={"source", "predicted_seconds", "log2_p_fail"})
        parts[each.source].append(Line(**own, text=None, blind_rotations=0, time_share=0))
    lines = [_merged(own, figures.predicted_seconds) for own in parts.values()]
    risky = [line for line in lines if line.noise_source]
    return Explanation(
        name=program.name,
        scheme=program.scheme,
        blind_rotations=sum(line.blind_rotations for line in lines),
        predicted_seconds=figures.predicted_seconds,
        log2_p_fail=figures.log2_p_fail,
        forced_by=max(risky, key=lambda line: line.log2_p_fail).source if risky else None,
        lines=sorted(lines, key=lambda line: -line.predicted_seconds),
    )


def _merged(lines: list[Line], total_seconds: float) -> Line:
    added = ("blind_rotations", "products", "rotations", "predicted_seconds")
    fields = {name: sum(getattr(line, name) or 0 for line in lines) for name in added}
    fields["time_share"] = fields["predicted_seconds"] / (total_seconds or 1)
    fields["spare_bits"] = min((line.spare_bits for line in lines if line.spare_bits is not None), default=None)
    fields["log2_p_fail"] = min(float(np.logaddexp2.reduce([line.log2_p_fail for line in lines])), 0.0)
    loudest = max(lines, key=lambda line: (bool(line.noise_source), line.log2_p_fail, bool(line.text)))
    return loudest.model_copy(update=fields)
