"""Narrows each side of a `where` by what its condition says there.

A condition is restated as cases, in each of which some linear forms are not negative. If a value is a multiple of such
a form plus a rest, then the rest bounds it on one side. Nodes that compute the same thing count as one unknown.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from lathe.compiler.analysis.bounds import Range, elementwise, hull, is_uniform, join, meet, settled
from lathe.compiler.graph import Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.model import Draft, argument_shapes, in_order

MOST_TERMS = 8
MOST_CASES = 8
VALUE_DEPTH = 3
MOST_CONDITIONS = 64
"""How many parts of one condition are looked into."""

_OPPOSITE = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}
_CONNECTIVES = {"and": True, "mul": True, "min": True, "or": False, "max": False}
"""The operations that act as AND (True) or as OR (False) on bits."""


class Form(NamedTuple):
    """constant + Σ weight * node, element by element."""

    terms: tuple[tuple[str, int], ...]
    constant: int


Cases = list[list[Form]]


def _combined(parts: Iterable[tuple[int, Form]], constant: int = 0) -> Form:
    weights: dict[str, int] = {}
    for scale, form in parts:
        constant += scale * form.constant
        for name, weight in form.terms:
            weights[name] = weights.get(name, 0) + scale * weight
    return Form(tuple(sorted(term for term in weights.items() if term[1])), constant)


class Guards:
    def __init__(
        self, draft: Draft, known: Callable[[str | int], Range], rule: Callable[[Node, Sequence[Range]], Range]
    ) -> None:
        """`known` gives the proven bounds of an argument, and `rule` those of an elementwise node
        from its arguments'.
        """
        self._draft, self._known, self._rule = draft, known, rule
        self._forms: dict[str, Form] = {}
        self._unknowns: dict[Hashable, str] = {}
        self._reach = 0

    def narrowed(self, value: str | int, condition: str | int, truth: bool) -> Range:
        """Bounds on the elements of a value at which the condition has that truth."""
        if isinstance(value, int) or isinstance(condition, int):
            return self._known(value)
        for name in in_order(self._draft.nodes, (value, condition), self._forms):
            self._forms[name] = self._stated(name)
        self._reach = MOST_CONDITIONS
        found = [self._given(value, facts, VALUE_DEPTH) for facts in self._cases(condition, truth)]
        return reduce(join, found) if found else self._known(value)

    def _form(self, argument: str | int) -> Form:
        if isinstance(argument, int):
            return Form((), argument)
        return self._forms.get(argument) or Form(((argument, 1),), 0)

    def _linear(self, node: Node) -> Form | None:
        if node.op not in ("add", "sub", "neg", "invert", "mul"):
            return None
        a, b = self._form(node.args[0]), self._form(node.args[-1])
        if node.op == "mul":
            return None if a.terms and b.terms else _combined([(b.constant, a) if a.terms else (a.constant, b)])
        if node.op in ("neg", "invert"):
            return _combined([(-1, a)], -(node.op == "invert"))
        return _combined([(1, a), (1 if node.op == "add" else -1, b)])

    def _stated(self, name: str) -> Form:
        node, bounds = self._draft.nodes[name], self._known(name)
        if node.body is None and is_uniform(bounds) and bounds[0] == bounds[1]:
            return Form((), bounds[0])
        if (linear := self._linear(node)) and len(linear.terms) <= MOST_TERMS:
            return linear
        fields = [value for field, value in vars(node).items() if field not in ("args", "source")]
        key = (*map(self._form, node.args), *argument_shapes(node, self._draft.shapes), *fields)
        return Form(((self._unknowns.setdefault(key, name), 1),), 0)

    def _cases(self, condition: str | int, truth: bool) -> Cases:
        self._reach -= 1
        node = self._draft.nodes.get(condition) if isinstance(condition, str) and self._reach > 0 else None
        if node and node.op in ("eq", "ne") and node.args[1] == 0:
            return self._cases(node.args[0], truth == (node.op == "ne"))
        if node and node.op in _OPPOSITE:
            a, b = map(self._form, node.args)
            return self._compared(node.op if truth else _OPPOSITE[node.op], _combined([(1, a), (-1, b)]))
        if node and len(node.args) == 2 and all(set(hull(self._known(each))) <= {0, 1} for each in node.args):
            ones = [self._form(each) == Form((), 1) for each in node.args]
            if (node.op == "sub" and ones[0]) or (node.op == "xor" and any(ones)):
                return self._cases(node.args[ones[0]], not truth)
            if node.op in _CONNECTIVES:
                left, right = (self._cases(each, truth) for each in node.args)
                cases = [a + b for a in left for b in right] if truth == _CONNECTIVES[node.op] else left + right
                return cases if len(cases) <= MOST_CASES else [[]]
        return self._compared("ne" if truth else "eq", self._form(condition))

    def _compared(self, op: str, difference: Form) -> Cases:
        """Returns the cases in which `difference op 0` is true."""
        if op == "ne":
            cases = self._compared("lt", difference) + self._compared("gt", difference)
            return [facts for facts in cases if hull(self._bounds(facts[0]))[1] >= 0]
        signs = (1, -1) if op == "eq" else (1,) if op in ("gt", "ge") else (-1,)
        return [[_combined([(sign, difference)], -(op in ("lt", "gt"))) for sign in signs]]

    def _bounds(self, form: Form) -> Range:
        total: Range = form.constant, form.constant
        for name, weight in form.terms:
            total = elementwise("add", total, elementwise("mul", self._known(name), (weight, weight)))
        return total

    def _given(self, value: str | int, facts: list[Form], depth: int) -> Range:
        """Bounds on a value where none of the facts is negative."""
        bounds, form = self._known(value), self._form(value)
        if not form.terms or not facts:
            return bounds
        node = self._draft.nodes.get(str(value))
        if node and depth and (node.op in ELEMENTWISE or node.op == "lookup"):
            operands = [self._given(each, facts, depth - 1) for each in node.args]
            if any(
                found is not self._known(each)
                for found, each in zip(operands, node.args, strict=True)
                if isinstance(each, str)
            ):
                bounds = meet(bounds, self._rule(node, operands))
        forms = {form, (node and self._linear(node)) or form}
        for each, fact in ((each, fact) for each in sorted(forms) for fact in facts):
            weights = dict(each.terms)
            for scale, factor in {(abs(w), weights[name] * w // abs(w)) for name, w in fact.terms if name in weights}:
                # scale * value = factor * fact + rest
                rest = self._bounds(_combined([(scale, each), (-factor, fact)], (scale - 1) * (factor > 0)))
                low, high = elementwise("floordiv", rest, (scale, scale))
                bounds = meet(bounds, _one_sided(low, bounds, True) if factor > 0 else _one_sided(high, bounds, False))
        return bounds


def _one_sided(end: object, bounds: Range, is_low: bool) -> Range:
    """Returns `bounds` with its low or its high end replaced by `end`."""
    return settled(end, hull(bounds)[1]) if is_low else settled(hull(bounds)[0], end)
