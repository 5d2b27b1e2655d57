"""The lines and the outline of a BGV program. Only decryption can fail there, so the risk lies with its outputs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.explanation.lines import Explanation, Line
from lathe.compiler.explanation.outline import MOST_LINES, Outline, Stage
from lathe.optimizer.bgv.assessment import assess


def explain_bgv(program: BgvProgram, texts: Mapping[str, str]) -> Explanation:
    graph, figures = program.graph, assess(program.parameters, program.graph.computation, program.goal)
    kinds, seconds = np.array([step.kind for step in graph.steps]), np.array(figures.step_seconds)
    spare, lines = np.array(figures.step_spare_bits), []
    for label, source in enumerate(graph.labels):
        own = graph.step_labels == label
        line = Line(
            source=source,
            text=texts.get(source),
            blind_rotations=0,
            products=int((kinds[own] == "multiply").sum()),
            rotations=int((kinds[own] == "rotate").sum()),
            spare_bits=spare[own].min() if own.any() else None,
            predicted_seconds=seconds[own].sum(),
            time_share=seconds[own].sum() / (seconds.sum() or 1),
        )
        lines.append(line)
    return Explanation(
        name=program.name,
        scheme="bgv",
        blind_rotations=0,
        predicted_seconds=seconds.sum(),
        log2_p_fail=figures.log2_p_fail,
        lines=sorted(lines, key=lambda line: -line.predicted_seconds),
    )


def outline_bgv(program: BgvProgram) -> Outline:
    """A stage is a line or an input, and the cheapest lines merge. Its depths are levels."""
    graph = program.graph
    seconds = np.array(assess(program.parameters, graph.computation, program.goal).step_seconds)
    dearest = set(np.argsort(-np.bincount(graph.step_labels, seconds), kind="stable")[:MOST_LINES].tolist())
    names = [name for name, port in graph.inputs.items() for _ in port.blocks]
    members: dict[str | int | None, list[int]] = defaultdict(list)
    for position, (step, label) in enumerate(zip(graph.steps, graph.step_labels.tolist(), strict=True)):
        members[names[step.operand] if step.kind == "input" else label if label in dearest else None].append(position)
    stages, stage_of = list[Stage](), dict[int, int]()
    for key, own in members.items():
        stage_of |= dict.fromkeys(own, len(stages))
        levels = [graph.states[position].level for position in own]
        lines = tuple(dict.fromkeys(graph.labels[label] for label in graph.step_labels[own]))
        products = sum(graph.steps[position].kind == "multiply" for position in own)
        named = isinstance(key, str)
        depths, time = (min(levels), max(levels)), float(seconds[own].sum())
        stages.append(
            Stage("input" if named else "lookups", (str(key),) if named else lines, len(own), 0, time, depths, products)
        )
    reads = {(source, stage_of[position]) for position, step in enumerate(graph.steps) for source in step.sources}
    for name, result in graph.outputs.items():
        reads |= {(step, len(stages)) for step in result.steps}
        stages.append(Stage("output", (name,), len(result.steps), 0, 0, (0, 0)))
    flows: dict[tuple[int, int], int] = defaultdict(int)
    for source, reader in sorted(reads):
        flows[stage_of[source], reader] += 1
    return Outline(stages, {pair: count for pair, count in flows.items() if pair[0] != pair[1]})
