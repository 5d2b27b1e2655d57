"""Decides the layout of each output: digits where they come at no cost in noise, and one ciphertext otherwise."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Strategy
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.nodes import Cut, Element, Entry
from lathe.compiler.tfhe.lowering.costs import price
from lathe.compiler.tfhe.lowering.methods import Method


class OutputPlan(NamedTuple):
    low: int
    high: int
    in_digits: bool
    elements: Sequence[LinearCombination | Cut]
    """In digits, an element is a cut, a secret input less its low end plus `low`, or a value with no secret."""


def plan_output(
    e: Expressions, strategy: Strategy, methods: Mapping[int, Method], elements: Sequence[LinearCombination]
) -> OutputPlan:
    low, high = min((value.low for value in elements), default=0), max((value.high for value in elements), default=0)
    span = high - low + 1
    multi_input = (
        isinstance(e.nodes[index], Entry)
        or (isinstance(method := methods.get(index), Cut) and price(e.nodes, strategy, method, 2).inputs)
        for value in elements
        for index, _ in value.terms
    )
    if span > strategy.widest or (span > strategy.result_radix and any(multi_input)):
        planned = []
        for value in elements:
            if (element := _in_digits(e, methods, value, low)) is None:
                break
            planned.append(element)
        else:
            return OutputPlan(low, high, True, planned)
    return OutputPlan(low, high, False, elements)


def _in_digits(
    e: Expressions, methods: Mapping[int, Method], value: LinearCombination, low: int
) -> LinearCombination | Cut | None:
    if not e.nodes.is_secret(value):
        return value
    (first, weight), *others = value.terms
    node = e.nodes[first]
    if isinstance(node, Element) and weight == 1 and not others:
        return value if node.low + value.constant == low else None
    inner = {index: method for index, _ in value.terms if isinstance(method := methods.get(index), Cut)}
    if not inner:
        return None
    return e.cuts.through("identity", [value], inner, max(cut.table.size for cut in inner.values()))
