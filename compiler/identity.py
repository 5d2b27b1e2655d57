"""A program's identity: a digest of what its source computes. It is stored, and its results name it."""

import hashlib
import json
from collections.abc import Mapping

from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.graph import Graph


def identity_of(source: Graph | Circuit, declared: Mapping[str, tuple[int, int]] | None = None) -> str:
    """Returns the digest of a source. It ignores the source's name, file and line numbers, and how it is compiled.

    If the range of every output is `declared`, it digests only the name, the inputs and those ranges. It then cannot
    confirm a guess at the weights.
    """
    described: dict[str, object]
    if isinstance(source, Graph) and declared and declared.keys() == source.outputs.keys():
        described = source.model_dump(include={"name", "inputs", "input_scalings", "output_scalings"}) | {
            "outputs": sorted(declared.items())
        }
    elif isinstance(source, Graph):
        described = _described(source)
    else:
        logic = source.logic
        described = {
            "ports": [[(name, vars(bus)) for name, bus in ports.items()] for ports in (source.inputs, source.outputs)],
            "gates": list(logic.gates()),
            "outputs": logic.outputs.tolist(),
        }
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:32]


def _described(graph: Graph) -> dict[str, object]:
    own = graph.model_dump(
        exclude={"name": True, "lines": True, "model": True, "bodies": True, "nodes": {"__all__": {"source"}}}
    )
    return own | {"bodies": {name: _described(body) for name, body in graph.bodies.items()}}
