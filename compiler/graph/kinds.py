"""Boolean values: those that a graph marks as 0 or 1, and the rule by which each mark is checked."""

from collections.abc import Mapping

from lathe.compiler.graph.arrays import ends
from lathe.compiler.graph.node import Node
from lathe.compiler.graph.shapes import MOVES

TESTS = frozenset({"lt", "le", "gt", "ge", "eq", "ne", "any", "all"})
"""The operations that give a Boolean, whatever they read."""
_CLOSED = MOVES | {"and", "or", "xor", "mul", "abs", "min", "max", "smallest", "largest", "sort", "cummin", "cummax"}
_VALUES_READ = {
    **dict.fromkeys(_CLOSED, slice(None)),
    **dict.fromkeys(("index", "choose", "assume"), slice(1)),
    "where": slice(1, None),
}
"""The operations that give a Boolean if these arguments are Booleans."""


def gives_boolean(node: Node, nodes: Mapping[str, Node]) -> bool:
    """Whether the node is 0 or 1 by its operation and the kinds of its arguments."""

    def is_boolean(argument: str | int) -> bool:
        return (
            nodes[argument].kind == "boolean" if isinstance(argument, str) and argument in nodes else argument in (0, 1)
        )

    if node.value is not None:
        return set(ends(node.value.values)) <= {0, 1}
    if node.op == "sub":
        return node.args[0] == 1 and is_boolean(node.args[1])
    return node.op in TESTS or (node.op in _VALUES_READ and all(map(is_boolean, node.args[_VALUES_READ[node.op]])))
