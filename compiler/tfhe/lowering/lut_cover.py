"""Chooses a method for each secret node, as technology mapping chooses gates.

Every node starts as a lookup of its own. In order, each then tries fused cuts and rewrite rules. Reference counts keep
the exact cost of all that the outputs need, and a change stays only if that total does not rise.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from lathe.compiler.graph.limits import describe_range, describe_table
from lathe.compiler.linear import ZERO, LinearCombination
from lathe.compiler.network import Strategy
from lathe.compiler.scalar.expressions import MAX_TERMS, Expressions
from lathe.compiler.scalar.nodes import Call, Cut
from lathe.compiler.tfhe.clearing import Cleared
from lathe.compiler.tfhe.lowering.costs import FREE, IMPOSSIBLE, LARGEST_TABLE, LOOKUP, Price, price
from lathe.compiler.tfhe.lowering.methods import Method, Scaling, arguments
from lathe.compiler.tfhe.lowering.rewrite_rules import REWRITE_RULES, RewriteRule, two_squares

_ROOMY_TABLE = 2**16
"""Fusion may grow a table to this size. Past it, compile time and memory cost more than the lookups saved."""


class _Choice(NamedTuple):
    method: Method
    price: Price
    reads: list[int]


class LutCover:
    def __init__(
        self,
        expressions: Expressions,
        strategy: Strategy,
        roots: Sequence[LinearCombination],
        cleared: Mapping[int, Cleared],
    ) -> None:
        self._cleared = cleared
        self._e, self._nodes, self._strategy = expressions, expressions.nodes, strategy
        self._choices: dict[int, _Choice] = {}
        self._readers: dict[int, int] = defaultdict(int)
        self._index_readers: Counter[tuple[LinearCombination, ...]] = Counter()
        self._total = 0
        self._has_public = not all(node.secret for node in self._nodes)
        self._fusable: dict[int, _Choice] = {}
        """The best single lookup for each node that has been decided and has one."""
        self._decided: set[int] = set()
        self._winners: dict[Hashable, tuple[RewriteRule, ...]] = {}
        self._count(_Choice(ZERO, FREE, self._calls(roots)), 1)
        self._decide_all(sorted(self._choices))

    @property
    def methods(self) -> dict[int, Method]:
        """The method of each secret call that the roots need."""
        return {index: choice.method for index, choice in self._choices.items() if self._readers[index]}

    def first_failure(self) -> tuple[str, str] | None:
        """Returns the source of the first node that no method can compute, and the reason."""
        if self._total < IMPOSSIBLE:
            return None
        call = self._call(min(i for i, c in self._choices.items() if self._readers[i] and c.price.own >= IMPOSSIBLE))
        spans = [describe_range(value.low, value.high) for value in call.operands if value.terms]
        subject = "Its argument spans" if len(spans) == 1 else "Its arguments span"
        details = f"{subject} {' and '.join(spans)}.\n{describe_table(call.cut.table.size)}"
        return call.source, f"this operation is too wide for a lookup\n{details}"

    def _call(self, index: int) -> Call:
        call = self._nodes[index]
        assert isinstance(call, Call)
        return call

    def _calls(self, values: Iterable[LinearCombination]) -> list[int]:
        nodes = self._nodes
        return [i for value in values for i, _ in value.terms if nodes[i].secret and isinstance(nodes[i], Call)]

    def _choice(self, call: Call, method: Method) -> _Choice:
        cost = price(self._nodes, self._strategy, method, call.span) if isinstance(method, Cut) else FREE
        return _Choice(method, cost, self._calls(arguments(method)))

    def _first_choice(self, index: int) -> _Choice:
        if plan := self._cleared.get(index):
            return _Choice(plan, Price(plan.rotations * LOOKUP), self._calls([plan.sum]))
        call = self._call(index)
        if call.operation == "mul":
            factor, operand = sorted(call.operands, key=self._nodes.is_secret)
            if not self._nodes.is_secret(factor):
                return self._choice(call, Scaling(factor, operand))
        if self._strategy.tensor and (factors := self._nodes.secret_factors(call)) and not self._reads_a_product(call):
            return self._choice(call, Scaling(*factors))
        return self._choice(call, call.cut)

    def _reads_a_product(self, call: Call) -> bool:
        """Says whether an operand holds a tensor product, whose noise is too great for it to be a factor of another."""
        inner = map(self._call, self._calls(call.operands))
        return any(self._nodes.secret_factors(each) for each in inner)

    def _count(self, choice: _Choice, step: int) -> None:
        """Adds a choice to the total (step 1) or takes it out (step -1), with all that only it needs."""
        edge = max(step, 0)  # The count that something has once it has just come into use, or gone out of it.
        pending, readers = [choice], self._readers
        while pending:
            _, cost, reads = pending.pop()
            self._total += step * cost.own
            if cost.inputs:
                self._index_readers[cost.inputs] += step
                if self._index_readers[cost.inputs] == edge:
                    self._total += step * cost.shared
            for index in reads:
                readers[index] = count = readers[index] + step
                if count == edge:
                    if index not in self._choices:
                        self._choices[index] = self._first_choice(index)
                    pending.append(self._choices[index])

    def _swap(self, index: int, choice: _Choice) -> _Choice:
        """Changes a node's choice, and returns the old one. Counting the new one first skips all that both need."""
        old, self._choices[index] = self._choices[index], choice
        self._count(choice, 1)
        self._count(old, -1)
        return old

    def _decide_all(self, indices: Iterable[int]) -> None:
        for index in indices:
            if self._readers[index] and index not in self._decided:
                self._decided.add(index)
                call = self._call(index)
                self._fuse(index, call)
                self._rewrite(index, call)

    def _fuse(self, index: int, call: Call) -> None:
        best = self._choices[index]
        if not isinstance(best.method, Cut):
            if call.cut.table.size <= _ROOMY_TABLE:
                self._fusable[index] = self._choice(call, call.cut)
            return
        leaves = len(best.method.leaves)
        for cut, may_be_multi_input in self._cuts(call, best):
            if cut == best.method:
                continue
            choice, before = self._choice(call, cut), self._total
            if choice.price.own >= IMPOSSIBLE or (choice.price.inputs and not may_be_multi_input):
                continue
            self._swap(index, choice)
            # On a tie, fusing shortens the chain, and frees an inner node once all its readers have fused.
            no_wider = len(cut.leaves) == 1 or (len(cut.leaves) <= leaves and choice.price.own <= best.price.own)
            if self._total < before or (self._total == before and no_wider):
                best, leaves = choice, len(cut.leaves)
            else:
                self._swap(index, best)
        if best.price.own < IMPOSSIBLE:
            self._fusable[index] = best

    def _cuts(self, call: Call, direct: _Choice) -> list[tuple[Cut, bool]]:
        """Lists other cuts for a node, each with whether it replaces a multi-input lookup and so may be one."""
        stuck = direct.price.own >= IMPOSSIBLE
        wide = stuck or bool(direct.price.inputs)
        operands = [value for value in call.operands if len(value.terms) <= MAX_TERMS]
        inner = {i: self._fusable[i] for i in self._calls(operands) if i in self._fusable}
        freed = [i for i in inner if wide or self._readers[i] == direct.reads.count(i)]
        groups = [[i] for i in freed] if 1 < len(inner) <= 3 else []
        if inner or (len(call.cut.leaves) > 1 and direct.price != Price(LOOKUP)):
            groups.append(list(inner))
        # A cut that frees no other lookup can win only by being no larger.
        room = LARGEST_TABLE if stuck else max(call.cut.table.size, _ROOMY_TABLE if freed else self._strategy.capacity)
        found = [(call.cut, wide)]
        for group in groups:
            cuts = {i: method for i in group if isinstance(method := inner[i].method, Cut)}
            limit = max([room, *(cuts[i].table.size for i in group if i in freed)])
            if cut := self._e.cuts.through(call.operation, call.operands, cuts, limit):
                found.append((cut, wide or any(inner[i].price.inputs for i in group)))
        if call.view and call.view.table.size <= room and all(call.view != cut for cut, _ in found):
            found.append((call.view, wide))
        if self._has_public:
            found += [(apart, multi_input) for cut, multi_input in found if (apart := self._separate_public(cut))]
        return found[1:]

    def _separate_public(self, cut: Cut) -> Cut | None:
        """Moves the public terms of the leaves into a selector, so that they no longer widen the lookup."""
        nodes = self._nodes
        if cut.table.size > _ROOMY_TABLE or all(nodes[i].secret for leaf in cut.leaves for i, _ in leaf.terms):
            return None
        separated = self._e.cuts.direct(cut.table, cut.leaves, lambda index: nodes[index].secret)
        return (
            separated if len(separated.leaves) > len(cut.leaves) and separated.table.size <= 4 * _ROOMY_TABLE else None
        )

    def _rewrite(self, index: int, call: Call) -> None:
        best = self._choices[index]
        if call.operation not in REWRITE_RULES or (best.price.own <= 2 * LOOKUP and not best.price.inputs):
            return
        if len(call.cut.leaves) < 2 or not all(map(self._nodes.is_secret, call.operands)):
            return
        # Like operations on like ranges have one winner, so arrays explore the alternatives only once.
        key = call.operation, call.cut.table, best.price.own, bool(best.price.inputs)
        winner: tuple[RewriteRule, ...] = ()
        for rule in self._winners.get(key, self._rules(call)):
            self._e.source, first_new, before = call.source, len(self._nodes), self._total
            if (value := rule(self._e, call)) is None:
                continue
            choice = self._choice(call, value)
            self._swap(index, choice)
            self._decide_all(sorted({*choice.reads, *range(first_new, len(self._nodes))}))
            if self._total < before:
                best, winner = choice, (rule,)
            else:
                self._swap(index, best)
        self._winners.setdefault(key, winner)

    def _rules(self, call: Call) -> tuple[RewriteRule, ...]:
        """Returns the rewrite rules that a node may try.

        A rule gives one wide sum, which may be too noisy, where a multi-input lookup gives clean digits. So a wide
        result is rewritten only as two squares that fit `widest`, or if its table is too large to exist.
        """
        rules = REWRITE_RULES[call.operation]
        widest, table = self._strategy.widest, call.cut.table
        if call.span <= widest:
            return rules
        if two_squares in rules:
            return (two_squares,) if sum(table.shape) - 1 <= widest or table.size > LARGEST_TABLE else ()
        return rules if table.size > LARGEST_TABLE else ()
