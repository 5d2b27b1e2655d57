"""A program's identity: a digest of what its source computes. It is stored, and its results name it."""

import hashlib
import json

from lathe.compiler.circuits import Circuit
from lathe.compiler.graph import Graph


def identity_of(source: Graph | Circuit) -> str:
    """It does not depend on the source's name, file or line numbers, nor on how it is compiled."""
    if isinstance(source, Graph):
        described = source.model_dump(exclude={"name": True, "lines": True, "nodes": {"__all__": {"source"}}})
    else:
        logic = source.logic
        described = {
            "ports": [[(name, vars(bus)) for name, bus in ports.items()] for ports in (source.inputs, source.outputs)],
            "gates": list(logic.gates()),
            "outputs": logic.outputs.tolist(),
        }
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:32]
