"""Finds source lines for the nodes of a circuit that has been rewritten."""

from collections.abc import Iterable, Sequence

from lathe.compiler.frontends.circuits.model import Logic

CASES = 256
_ONES = (1 << CASES) - 1


def sources_for(
    originals: Sequence[Logic], values: Sequence[int], reads: Sequence[Iterable[int]], outputs: Iterable[Iterable[int]]
) -> list[str]:
    """Returns a source line for each node: that of a gate which seems to have its value or its complement, or else that
    of a reader.

    For each node in order, `values` has its signature on the originals' `trials(CASES)`, and `reads` the nodes that it
    reads. `outputs` has those that each output bit reads. A node that only constants or inputs explain gets "".
    """
    first, known = originals[0], dict[int, str]()
    for logic in reversed(originals):
        gates = logic.signatures(first.trials(CASES), CASES)[logic.first_gate :]
        known |= {min(value, value ^ _ONES): source for value, source in zip(gates, logic.sources, strict=True)}
    known.pop(0, None)  # What is seldom true tells nothing.
    sources = [known.get(min(value, value ^ _ONES), "") for value in values]

    def hand_down(source: str, nodes: Iterable[int]) -> None:
        for node in nodes:
            sources[node] = sources[node] or source

    for literal, nodes in zip(first.outputs.tolist(), outputs, strict=True):
        if (gate := literal // 2 - first.first_gate) >= 0:
            hand_down(first.sources[gate], nodes)
    for node in reversed(range(len(sources))):
        hand_down(sources[node], reads[node])
    return sources
