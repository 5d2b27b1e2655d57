"""Names the atomic patterns that a graph's operations make up."""

from collections.abc import Iterator

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.secrets import kind_of
from lathe.optimizer.atomic_patterns import TREES


def patterns_in(graph: FheGraph) -> list[str]:
    """In the order of their first use."""
    if whole := _full_domain(graph):
        return [whole]
    return list(dict.fromkeys(_half_domain(graph)))


def _half_domain(graph: FheGraph) -> Iterator[str]:
    trees = {packing: name for name, packing in TREES.items()}
    switched = {op.source for op in graph.operations if isinstance(op, ops.KeySwitch)}
    halves = any(isinstance(op, ops.Halve) for op in graph.operations)
    packed = {op.source for op in graph.operations if isinstance(op, ops.Pack)}
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.Rotate) and not (graph.parts[op.part].selects and op.boxes == 1):  # Those extract bits.
            free = kind_of(graph.batches[op.source].kind) == "large"
            classic = "lmp" if halves else "ks-free" if free else "pbs-ks" if position in switched else "ks-pbs"
            if classic != "ks-pbs":
                yield classic
            yield "extended" if op.extension > 1 else "many-lut" if op.results > 1 else classic
        elif isinstance(op, ops.MultiValue) and position in packed:
            yield trees[graph.parts[op.part].packing or "packing"]
        elif isinstance(op, ops.MultiValue):
            yield "multi-value-extract" if op.extract else "multi-value"
        elif isinstance(op, ops.TensorProduct):
            yield "tensor"
        elif isinstance(op, ops.VerticalPacking | ops.ReadTable):
            yield "wop"


def _full_domain(graph: FheGraph) -> str | None:
    """A program has one of these for all of its lookups, or for none. Each is told by where a sign goes."""
    made = graph.operations
    for op in made:
        if isinstance(op, ops.RotateEncrypted) and isinstance(pack := made[op.tables], ops.Pack):
            first = made[pack.source]
            if isinstance(first, ops.MultiValue) and first.source == op.source and first.rows[0] == op.rows[0]:
                return "fdfb-pubmux"  # It chooses a table, which its own argument reads.
        elif isinstance(op, ops.Linear) and len(op.sources) > 1:
            first, last = made[op.sources[0]], made[op.sources[-1]]
            if isinstance(first, ops.Linear) and isinstance(last, ops.Rotate) and not graph.selects:
                if ops.reads(made[last.source]) == op.sources[:1] and isinstance(made[last.source], ops.KeySwitch):
                    return "fdfb-chain"  # It is added to its own argument.
            elif isinstance(first, ops.MultiValue) and isinstance(last, ops.TensorProduct):
                # It is a factor, and the product is added to another result of the same rotation.
                signs = not first.steps[:, 0, 1:].any() and first.results == 1 + 2 * len(last.rows) // len(first.rows)
                if signs and ops.reads(made[last.source]) == op.sources[:1]:
                    return "fdfb-tensor"
    return None
