"""Finds the nodes whose values are known while compiling."""

import numpy as np

from lathe.compiler.graph.arrays import Values, squeezed
from lathe.compiler.graph.model import Draft, in_order
from lathe.compiler.graph.shapes import MOVES, move


class Constants:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._found = draft, dict[str, Values | None]()

    def get(self, argument: str | int) -> Values | None:
        """Returns the value of a constant, or of a move of constants. A broadcast takes no memory."""
        if isinstance(argument, int):
            return np.array(argument, np.int64 if argument.bit_length() < 63 else object)
        for name in in_order(self._draft.nodes, [argument], self._found):
            node = self._draft.nodes[name]
            known = [each for each in map(self.get, node.args if node.op in MOVES else ()) if each is not None]
            if node.value is not None:
                self._found[name] = node.value.values
            else:
                self._found[name] = move(node, known) if len(known) == len(node.args) else None
        return self._found.get(argument)

    def is_zero(self, argument: str | int) -> bool:
        return (values := self.get(argument)) is not None and not squeezed(values).any()
