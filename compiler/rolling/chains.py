"""Replaces each long chain of one associative operation by reductions of stacked terms."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import prod
from typing import Any, NamedTuple

from lathe.compiler.graph import Node
from lathe.compiler.graph.arithmetic import FOLDS
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.shapes import result_shape
from lathe.compiler.rolling.dataflow import (
    POSITION_BITS,
    POSITION_MASK,
    Dataflow,
    Operand,
    expanded,
    listed,
    owners,
    shortened,
    stacked,
)
from lathe.compiler.rolling.hulls import Hulls

FEWEST_TERMS = 8
"""The fewest terms of a chain that is reduced. A shorter chain is part of a loop's body rather than a loop."""

_FAMILIES = {"sub": "add", **{op: op for op in ("add", "mul", "min", "max", "and", "or", "xor")}}
_REDUCTIONS = {op: reduction for reduction, op in FOLDS.items()}
_ON_BITS = {"and": "all", "or": "any"}


class _Term(NamedTuple):
    operand: Operand
    shape: Shape
    weight: int = 1


def reduce_chains(flow: Dataflow, hulls: Hulls) -> None:
    """Rewrites the long chains of `flow` in place. A chain ends wherever a partial result has a second use."""
    chains, added = _Chains(flow, hulls), {}
    for root in reversed(flow.order):
        if chains.ops[flow.kind[root]] in _FAMILIES and root not in chains.absorbed:
            start = len(flow.kind)
            if chains.reduce(root):
                added[root] = range(start, len(flow.kind) - 1)
    if added:
        flow.order = [each for root in flow.order for each in (*added.get(root, ()), root)]
        flow.prune()


class _Chains:
    def __init__(self, flow: Dataflow, hulls: Hulls) -> None:
        self.flow, self.hulls = flow, hulls
        self.ops = [kind.node.op if kind.node else "" for kind in flow.kinds]
        self.absorbed: set[int] = set()
        self.source: str | None = None

    def reduce(self, root: int) -> bool:
        """Replaces the chain that ends at `root` by reductions, if it has enough terms of one kind. Returns whether it
        did.
        """
        flow, op = self.flow, _FAMILIES[self.ops[self.flow.kind[root]]]
        terms = self._terms(root, op)
        if len(terms) < FEWEST_TERMS:
            return False
        alike: dict[Hashable, list[_Term]] = defaultdict(list)
        for term in map(self._weighted, terms) if op == "add" else terms:
            alike[self._likeness(term)].append(term)
        if max(map(len, alike.values())) < FEWEST_TERMS:
            return False
        self.source = flow.graph.source(flow.names[root])
        parts = [part for group in alike.values() for part in self._reduced(op, group)]
        total = self._scaled(parts[0])
        for part in parts[1:]:
            total = self._add(op, total, self._scaled(part))
        flow.kind[root], flow.operands[root], flow.reads[root] = flow.kind[-1], flow.operands[-1], flow.reads[-1]
        return True

    def _private(self, operand: Operand, shape: Shape) -> int:
        """Returns the operation whose whole result is this operand, if nothing else reads it, and otherwise 0."""
        if not isinstance(operand, int) or operand & POSITION_MASK:
            return 0
        flow, owner = self.flow, operand >> POSITION_BITS
        return owner if flow.uses[owner] == 1 and flow.kinds[flow.kind[owner]].shape == shape else 0

    def _terms(self, root: int, op: str) -> list[_Term]:
        flow, terms = self.flow, []
        pending: list[tuple[Operand, Shape, int]] = [(root << POSITION_BITS, (), 1)]
        link = root
        while pending:
            operand, shape, sign = pending.pop()
            link = link or self._private(operand, shape)
            if _FAMILIES.get(own := self.ops[flow.kind[link]]) == op:
                self.absorbed.add(link)
                operands, shapes = flow.operands[link], flow.kinds[flow.kind[link]].shapes
                pending += (operands[1], shapes[1], -sign if own == "sub" else sign), (operands[0], shapes[0], sign)
            else:
                terms.append(_Term(operand, shape, sign))
            link = 0
        return terms

    def _weighted(self, term: _Term) -> _Term:
        """Moves a term's constant factor into its weight."""
        flow, owner = self.flow, self._private(term.operand, term.shape)
        if self.ops[flow.kind[owner]] == "mul":
            operands, shapes = flow.operands[owner], flow.kinds[flow.kind[owner]].shapes
            for side in (0, 1):
                if not shapes[side] and not (factor := int(operands[side])) >> POSITION_BITS:
                    return _Term(operands[1 - side], term.shape, term.weight * flow.pool[factor])
        return term

    def _likeness(self, term: _Term) -> Hashable:
        """Returns a key that the terms of one stack share. One line made them, or they are inputs that are all secret
        or all public.
        """
        flow = self.flow
        owner = max(owners(term.operand), default=0)
        kind = flow.kinds[flow.kind[owner]]
        return term.shape, flow.kind[owner] if kind.node or kind.shape or not owner else (kind.secret,)

    def _reduced(self, op: str, terms: Sequence[_Term]) -> Sequence[_Term]:
        """Reduces terms of one shape to a few terms that give the same result."""
        if len(terms) < FEWEST_TERMS:
            return terms
        count, shape, size = len(terms), terms[0].shape, prod(terms[0].shape)
        operands, weights = [term.operand for term in terms], tuple(term.weight for term in terms)
        stack = _Term(shortened(expanded(*stacked(operands, size))), (count, *shape))
        if set(weights) != {1}:
            matrix = stack._replace(shape=(count, size) if shape else (count,))
            return [self._shaped(self._add("matmul", _Term(self.flow.constant(weights), (count,)), matrix), shape)]
        if op in _REDUCTIONS:
            return [self._add(_REDUCTIONS[op], stack, axes=(0,))]
        if op in _ON_BITS and self.hulls.are_bits(listed(stack.operand, count * size)):
            return [self._add(_ON_BITS[op], stack, axes=(0,))]
        return self._halved(op, stack)

    def _shaped(self, term: _Term, shape: Shape) -> _Term:
        return term if term.shape == shape else self._add("reshape", term, shape=shape)

    def _halved(self, op: str, stack: _Term) -> list[_Term]:
        """Combines the two halves of the stack again and again. An odd row is left over each time."""
        shape, odd = stack.shape[1:], []
        while (count := stack.shape[0]) > 1:
            rows, half = listed(stack.operand, prod(stack.shape)).reshape(count, prod(shape)), count // 2
            if count % 2:
                odd.append(_Term(shortened(rows[-1]), shape))
            stack = self._add(op, *(_Term(shortened(rows[at : at + half]), (half, *shape)) for at in (0, half)))
        return [self._shaped(stack, shape), *odd]

    def _scaled(self, term: _Term) -> _Term:
        return term if term.weight == 1 else self._add("mul", term, _Term(self.flow.constant((term.weight,)), ()))

    def _add(self, op: str, *terms: _Term, **fields: Any) -> _Term:
        node = Node(op=op, args=(0,) * len(terms), source=self.source, **fields)
        shapes = tuple(term.shape for term in terms)
        shape = result_shape(node, shapes)
        address = self.flow.add(node, [term.operand for term in terms], shapes, shape, "")
        self.ops += [op] * (len(self.flow.kinds) - len(self.ops))
        return _Term(address, shape)
