"""Makes an XOR-AND graph gate by gate, folding constants and sharing equal gates."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress

import numpy as np

from lathe.compiler.frontends.circuits.limits import MAX_GATES, check_count
from lathe.compiler.frontends.circuits.model import FALSE, TRUE, Logic


class Builder:
    """Builds a `Logic`. Every method takes and returns literals, and `literal ^ 1` is the complement."""

    def __init__(self, inputs: int, source: str = "") -> None:
        self.inputs = range(2, 2 + 2 * inputs, 2)
        self.source = source
        """The source line that the next gates are attributed to."""
        self._first = 1 + inputs
        self._literals: dict[tuple[bool, int, int], int] = {}
        self._gates: list[tuple[bool, int, int]] = []
        self._sources: list[str] = []

    def and_(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        if a in (TRUE, b):
            return b
        if a in (FALSE, b ^ 1):
            return FALSE
        if a & b & 1 and a >> 1 >= self._first:
            # Formats without XOR write it as "neither p and q, nor their complements".
            xor, p, q = self._gates[(a >> 1) - self._first]
            if not xor and self._gates[(b >> 1) - self._first] == (False, p ^ 1, q ^ 1):
                return self.xor(p, q)
        return self._gate((False, a, b))

    def or_(self, a: int, b: int) -> int:
        return self.and_(a ^ 1, b ^ 1) ^ 1

    def xor(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        flip, a, b = (a ^ b) & 1, a & ~1, b & ~1
        return flip ^ (a ^ b if a in (FALSE, b) else self._gate((True, a, b)))

    def mux(self, select: int, low: int, high: int) -> int:
        """`high` if `select`, and `low` if not."""
        if low == high:
            return low
        if low <= TRUE:
            return self.and_(select, high ^ low) ^ low
        if high <= TRUE:
            return self.and_(select ^ 1, low ^ high) ^ high
        return self.or_(self.and_(select, high), self.and_(select ^ 1, low))

    def all(self, literals: Iterable[int]) -> int:
        return _tree(self.and_, list(literals) or [TRUE])

    def any(self, literals: Iterable[int]) -> int:
        return _tree(self.or_, list(literals) or [FALSE])

    def parity(self, literals: Iterable[int]) -> int:
        return _tree(self.xor, list(literals) or [FALSE])

    def copy(self, logic: Logic, inputs: Sequence[int]) -> list[int]:
        """Adds the gates of `logic`, reading `inputs`, and returns its outputs."""
        made = [FALSE, *inputs]
        for (xor, left, right), self.source in zip(logic.gates(), logic.sources, strict=True):
            gate = self.xor if xor else self.and_
            made.append(gate(made[left >> 1] ^ left & 1, made[right >> 1] ^ right & 1))
        return [made[literal >> 1] ^ literal & 1 for literal in logic.outputs.tolist()]

    def support(self, literal: int, seen: set[int]) -> list[int]:
        """Returns the numbers of the inputs that `literal` depends on. It skips the nodes in `seen`, and adds those
        that it visits.
        """
        found, pending = [], [literal >> 1]
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                if node >= self._first:
                    _, left, right = self._gates[node - self._first]
                    pending += (right >> 1, left >> 1)
                elif node:
                    found.append(node - 1)
        return found

    def finish(self, outputs: Sequence[int]) -> Logic:
        """Returns the logic with those outputs, and only the gates that they need."""
        needed = [True] * self._first + [False] * len(self._gates)
        for literal in outputs:
            needed[literal >> 1] = True
        for node, (_, left, right) in zip(range(len(needed) - 1, -1, -1), reversed(self._gates), strict=False):
            if needed[node]:
                needed[left >> 1] = needed[right >> 1] = True
        kept = needed[self._first :]
        renamed = (2 * (np.cumsum(needed) - 1)[:, None] + [0, 1]).ravel().astype(np.int32)
        xor, lefts, rights = np.array(list(compress(self._gates, kept)), dtype=np.int32).reshape(-1, 3).T
        sources = list(compress(self._sources, kept))
        return Logic(len(self.inputs), xor == 1, renamed[lefts], renamed[rights], renamed[list(outputs)], sources)

    def _gate(self, gate: tuple[bool, int, int]) -> int:
        if (literal := self._literals.get(gate)) is None:
            check_count(len(self._gates) + 1, MAX_GATES, "gates")
            literal = self._literals[gate] = 2 * (self._first + len(self._gates))
            self._gates.append(gate)
            self._sources.append(self.source)
        return literal


def _tree(gate: Callable[[int, int], int], literals: list[int]) -> int:
    while len(literals) > 1:
        literals = [*map(gate, literals[::2], literals[1::2]), *literals[len(literals) & ~1 :]]
    return literals[0]
