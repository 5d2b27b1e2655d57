"""Decides which outputs to split into digits. That is done only where the digits cost no extra noise."""

from collections.abc import Mapping

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Output, Strategy
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.nodes import Cut, Element, Entry
from lathe.compiler.tfhe.lowering.costs import price
from lathe.compiler.tfhe.lowering.methods import Method

Splittable = LinearCombination | Cut
"""A value whose digits are easy to get: a cut, a secret input less its low end, or a value with no secret."""


def all_digits(output: Output) -> list[LinearCombination]:
    """Lists the lowest digit of every element, then the next digit of every element, and so on."""
    return [digit for place in zip(*output.digits, strict=True) for digit in place]


def splittable_elements(
    e: Expressions, strategy: Strategy, methods: Mapping[int, Method], output: Output
) -> list[Splittable]:
    """Restates each element of a wide output so that it can be split. Returns none if the output stays as it is."""
    if output.layout.moduli or len(output.layout.radices) > 1:
        return []
    span, values = output.layout.capacity, all_digits(output)
    multi_input = (
        isinstance(e.nodes[index], Entry)
        or (isinstance(method := methods.get(index), Cut) and price(e.nodes, strategy, method, 2).inputs)
        for value in values
        for index, _ in value.terms
    )
    if span <= strategy.widest and not (span > strategy.result_radix and any(multi_input)):
        return []
    elements = []
    for value in values:
        if (element := _splittable(e, methods, value)) is None:
            return []
        elements.append(element)
    return elements


def _splittable(e: Expressions, methods: Mapping[int, Method], value: LinearCombination) -> Splittable | None:
    if not e.nodes.is_secret(value):
        return value
    (first, weight), *others = value.terms
    node = e.nodes[first]
    if isinstance(node, Element) and weight == 1 and not others:
        return value if node.low + value.constant == 0 else None
    inner = {index: method for index, _ in value.terms if isinstance(method := methods.get(index), Cut)}
    if not inner:
        return None
    return e.cuts.through("identity", [value], inner, max(cut.table.size for cut in inner.values()))
