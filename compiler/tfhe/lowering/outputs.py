"""Decides the layout of each output: digits where they come at no cost in noise, and one ciphertext otherwise."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lathe.compiler.network import Strategy
from lathe.compiler.tfhe.lowering.costs import price
from lathe.compiler.tfhe.lowering.expressions import Expressions
from lathe.compiler.tfhe.lowering.linear import Affine
from lathe.compiler.tfhe.lowering.methods import Method
from lathe.compiler.tfhe.lowering.nodes import Cut, Element, Entry


class OutputPlan(NamedTuple):
    low: int
    high: int
    in_digits: bool
    elements: Sequence[Affine | Cut]
    """In digits, an element is a cut, a secret input less its low end plus `low`, or a value with no secret."""


def plan_output(
    e: Expressions, strategy: Strategy, methods: Mapping[int, Method], elements: Sequence[Affine]
) -> OutputPlan:
    low, high = min((value.low for value in elements), default=0), max((value.high for value in elements), default=0)
    span = high - low + 1
    on_blocks = (
        isinstance(e.atoms[index], Entry)
        or (isinstance(method := methods.get(index), Cut) and price(e.atoms, strategy, method, 2).blocks)
        for value in elements
        for index, _ in value.terms
    )
    if span > strategy.widest or (span > strategy.result_radix and any(on_blocks)):
        planned = []
        for value in elements:
            if (element := _in_digits(e, methods, value, low)) is None:
                break
            planned.append(element)
        else:
            return OutputPlan(low, high, True, planned)
    return OutputPlan(low, high, False, elements)


def _in_digits(e: Expressions, methods: Mapping[int, Method], value: Affine, low: int) -> Affine | Cut | None:
    if not e.atoms.is_secret(value):
        return value
    (first, weight), *others = value.terms
    atom = e.atoms[first]
    if isinstance(atom, Element) and weight == 1 and not others:
        return value if atom.low + value.constant == low else None
    inner = {index: method for index, _ in value.terms if isinstance(method := methods.get(index), Cut)}
    if not inner:
        return None
    return e.cuts.through("identity", [value], inner, max(cut.table.size for cut in inner.values()))
