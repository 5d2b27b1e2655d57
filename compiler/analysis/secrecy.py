"""Finds which values of a graph depend on a secret input."""

from lathe.compiler.graph import Node
from lathe.compiler.graph.model import Draft, in_order


class Secrets:
    def __init__(self, draft: Draft, inputs: set[str] | None = None) -> None:
        """If `inputs` is given, those are the secret inputs, whatever the graph declares."""
        self._draft = draft
        self._found = {} if inputs is None else {name: name in inputs for name in draft.inputs}
        self._results: dict[str | int, list[bool]] = {}
        self.in_bodies: dict[str, set[str]] = {}
        """The secret inputs of each scan's body."""

    def has(self, name: str | int) -> bool:
        if isinstance(name, int):
            return False
        if name not in self._found:
            if name in self._draft.inputs:
                return self._draft.inputs[name].secret
            for each in in_order(self._draft.nodes, [name], self._found):
                node = self._draft.nodes[each]
                if node.body is not None:
                    self._follow(each, node)
                is_result = node.index is not None
                self._found[each] = (
                    self._results[node.args[0]][node.index or 0] if is_result else any(map(self.has, node.args))
                )
        return self._found[name]

    def _follow(self, name: str, scan: Node) -> None:
        body, before = self._draft.bodies[scan.loop.body], None
        secret = {each for each, argument in zip(body.inputs, scan.args, strict=True) if self.has(argument)}
        while secret != before:
            results = self._results[name] = list(map(Secrets(body, secret).has, body.outputs.values()))
            carried = zip(body.inputs, results[: scan.loop.carries], strict=False)
            before, secret = secret, secret | {each for each, is_secret in carried if is_secret}
        self.in_bodies[name] = secret
