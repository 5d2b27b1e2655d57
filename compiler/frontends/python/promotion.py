"""Gives a computed value the dtype and the memory order that NumPy would, by running NumPy on miniature operands."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lathe.compiler.frontends.python.dtypes import (
    BOOLEAN,
    COUNT,
    INTEGER,
    WHOLE,
    Kind,
    constant_kind,
    count_as_mask,
    resulting,
)
from lathe.compiler.frontends.python.exact_tables import decision
from lathe.compiler.frontends.python.memory import order_of
from lathe.compiler.frontends.python.recording import Formula, Operand, Recording
from lathe.compiler.frontends.python.tracer import (
    Handler,
    TracedScalar,
    Tracer,
    argument,
    cast,
    holding,
    lift,
    spans_a_bit,
)
from lathe.compiler.graph.floats import floats
from lathe.compiler.graph.kinds import TESTS
from lathe.compiler.graph.node import Node
from lathe.compiler.graph.shapes import result_shape
from lathe.compiler.reals.graph import DECISIONS, RealNode, real_shape
from lathe.compiler.reals.ranges import ELEMENTWISE
from lathe.errors import InputError

_SUMS_OF_PRODUCTS = ("matmul", "correlate")


def computed(op: str, function: Handler, recording: Recording, *operands: Any, **fields: Any) -> Tracer:
    """Records `op`, which does on unbounded integers what NumPy's `function` does."""
    values, kinds = _lifted(recording, operands)
    if any(kind.is_real for kind in kinds):
        return computed_on_reals(op, function, recording, *values, **fields)
    arguments = [argument(recording, each) for each in values]
    try:
        like = _like(function, operands, values, kinds)
    except ValueError:  # NumPy's message would have the shapes of the miniatures.
        _check_shapes(op, function, values, arguments, fields)
        raise
    kind = BOOLEAN if op in TESTS else resulting(like.dtype, kinds[op == "where" :])
    if op in ("argmin", "argmax"):
        kind = INTEGER
    elif kind == BOOLEAN and (op == "add" or _may_be_pythons(values)):
        kind = COUNT
    elif kind == COUNT and op in ("and", "or", "xor") and not all(spans_a_bit(lift(recording, v)) for v in values):
        raise count_as_mask("a bitwise operation with a Boolean")
    needs_cast = kind.is_narrow or (kind == BOOLEAN and op in _SUMS_OF_PRODUCTS)
    try:
        name = recording.add(op, arguments, kind=None if needs_cast else kind.in_graph, **fields)
    except InputError:
        _check_shapes(op, function, values, arguments, fields)
        raise
    if needs_cast:
        name = cast(holding(recording, name, INTEGER), kind)
    return holding(recording, name, kind, order_of(like), isinstance(like, np.ndarray))


def _check_shapes(op: str, function: Any, values: list[Any], arguments: list[Any], fields: dict[str, Any]) -> None:
    """Refuses shapes that do not fit, under NumPy's name for the operation."""
    try:
        result_shape(Node(op=op, args=tuple(arguments), **fields), [np.shape(each) for each in values])
    except InputError as error:
        name = getattr(function, "func", function).__name__
        raise InputError(str(error).replace(repr(op), f"np.{name}" if hasattr(np, name) else "this")) from None


def computed_on_reals(op: str, function: Handler, recording: Recording, *operands: Any, **fields: Any) -> Tracer:
    """Records `op`, which does on real numbers what NumPy's `function` does on floats."""
    values, kinds = _lifted(recording, operands)
    if op == "where" and kinds[0].is_real:
        return computed(op, function, recording, values[0] != 0, *values[1:])
    args = [each.node if isinstance(each, Tracer) else floats(each, "a constant").item() for each in values]
    if op == "where" and not isinstance(args[0], str):
        args[0] = lift(recording, bool(args[0])).node
    if op == "matmul" and args[0] == args[1] and values[0].ndim == 1:
        return np.sum(values[0] * values[0])  # type: ignore[no-any-return]
    shape = real_shape(recording, RealNode(op=op, args=tuple(args), **fields))
    like = _like(function, operands, values, kinds)
    formula = formula_of(function, recording, tuple(values)) if op in ELEMENTWISE else None
    if op in DECISIONS:
        name, kind = decision(recording, op, args, formula, shape, **fields)
    else:
        name, kind = recording.add_real(op, args, formula, **fields), Kind(np.result_type(like.dtype, np.float16))
    return holding(recording, name, kind, order_of(like), isinstance(like, np.ndarray))


def formula_of(function: Handler, recording: Recording, operands: tuple[Any, ...]) -> Formula:
    """Notes an elementwise call, so that an exact table can repeat it in the same dtypes."""
    values, kinds = _lifted(recording, operands)
    dtypes = [{WHOLE: np.dtype(float), COUNT: INTEGER.dtype}.get(kind, kind.dtype) for kind in kinds]
    noted = [
        Operand(each.node, dtype) if isinstance(each, Tracer) else each
        for each, dtype in zip(values, dtypes, strict=True)
    ]
    with np.errstate(all="ignore"):
        like = function(*(np.ones(1, each.dtype) if isinstance(each, Operand) else each for each in noted))
    return Formula(function, tuple(noted), like.dtype)


def shaped_like(result: Tracer, function: Handler, *operands: Any) -> Tracer:
    """Gives a result that took several steps the dtype and the memory order that `function` gives in one."""
    values, kinds = _lifted(result.recording, operands)
    like = _like(function, operands, values, kinds)
    kind = resulting(like.dtype, kinds)
    return holding(result.recording, cast(result, kind), kind, order_of(like))


def common_kind(recording: Recording, operands: Sequence[Any]) -> Kind:
    """The kind of a choice among the operands, in which Python's own numbers take the dtype of the others."""
    values, kinds = _lifted(recording, tuple(operands))
    weak = [
        type(each)() if type(each) in (int, float) else kind.dtype for each, kind in zip(values, kinds, strict=True)
    ]
    return resulting(np.result_type(*weak), kinds)


def _lifted(recording: Recording, operands: tuple[Any, ...]) -> tuple[list[Any], list[Kind]]:
    values = [each if _is_literal(each) else lift(recording, each) for each in operands]
    return values, [each.kind if isinstance(each, Tracer) else constant_kind(each) for each in values]


def _may_be_pythons(values: list[Any]) -> bool:
    """Whether they may all be Python's own numbers, as from `tolist`, whose comparison has a negative `~`."""
    traced = [each for each in values if isinstance(each, Tracer)]
    return bool(traced) and all(type(each) is TracedScalar and each.kind == WHOLE for each in traced)


def _is_literal(operand: Any) -> bool:
    return not isinstance(operand, Tracer) and isinstance(operand, int | float | np.number | np.bool_)


def _like(function: Handler, operands: tuple[Any, ...], values: list[Any], kinds: list[Kind]) -> Any:
    """Returns NumPy's result on miniature zeros. Where it has none for Booleans, as for `a - b`, they are Python's 0
    and 1.
    """
    narrow = any(kind.is_narrow for kind in kinds) and WHOLE not in kinds

    def run(dtypes: list[np.dtype[Any]]) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(partial(_miniature, narrow=narrow), operands, values, dtypes))

    try:
        return run([kind.dtype for kind in kinds])
    except TypeError:
        return run([kind.dtype if kind.is_narrow else INTEGER.dtype for kind in kinds])


def _miniature(operand: Any, value: Any, dtype: np.dtype[Any], narrow: bool) -> Any:
    """Zeros with at most two elements on each axis, whose strides are in the order of the operand's."""
    if type(value) is int:  # It takes the dtype of the other operands, and must fit one that is narrow.
        return value if narrow else 0
    if not isinstance(value, Tracer):
        return 0.0 if type(value) is float and dtype.kind == "f" else dtype.type(0)
    shape = [min(length, 2) for length in value.shape]
    if value.in_c_order or value.ndim < 2:
        return np.zeros(shape, dtype)
    steps = np.abs((operand if type(operand) is np.ndarray else value.layout).strides)
    strides = np.where(steps, dtype.itemsize << np.searchsorted(np.sort(steps), steps), 0)
    return as_strided(np.zeros(value.ndim << value.ndim, dtype), shape, strides.tolist())
