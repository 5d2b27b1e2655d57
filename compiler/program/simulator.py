"""Runs a graph without cryptography: each ciphertext is its phase alone, with no mask and no noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import operations as ops
from lathe.compiler.program.executor import run
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.interpreter import Frame, public_values


def simulate(graph: FheGraph, values: Mapping[str, Values]) -> dict[str, Values]:
    """Computes the outputs from `values`, which holds every input, already checked."""
    phases = {name: port.phases(values[name]) for name, port in graph.inputs.items()}
    results = run(graph, Simulator(phases), public_values(graph, {name: values[name] for name in graph.public.inputs}))
    return {name: graph.outputs[name].port.values(name, rows[:, 0]) for name, rows in results.items()}


@dataclass(frozen=True)
class Simulator:
    """Kernels that let each operation simulate itself."""

    inputs: Mapping[str, Any]
    threads: int = 1
    tile_scale: int = 64

    def run(self, op: ops.Op, frame: Frame, sources: Sequence[Any]) -> Any:
        return op.simulate(frame, *sources)
