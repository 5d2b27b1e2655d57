"""Turns a computation on floats, from integers to an integer, into one exact table.

If a float is computed element by element from a few narrow integers, NumPy itself can run on all their values. A
comparison or a rounding of it is then a table of exactly NumPy's results, and needs no tolerance.
"""

from collections.abc import Sequence, Set
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.frontends.python.dtypes import BOOLEAN, INTEGER, WHOLE, Kind
from lathe.compiler.frontends.python.recording import Formula, Operand, Recording
from lathe.compiler.frontends.python.tracer import Tracer, holding, lift, record
from lathe.compiler.graph import Array, Table
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.floats import Floats
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES
from lathe.compiler.reals.graph import RealNode, is_real
from lathe.errors import InputError

MOST_OF_ONE, MOST_OF_SEVERAL = 2**22, 2**16
"""The most entries of a table on one integer, and of a table on several."""
_MOST_STEPS = 32
_TOTAL = ELEMENTWISE.keys() - {"pow", "lshift", "rshift"}
"""The operations that take any integers."""


class _Axis(NamedTuple):
    """An integer node, and the values of it that are listed."""

    name: str
    low: int
    length: int


class Listing(NamedTuple):
    axes: tuple[_Axis, ...]
    values: Any
    """The results, with one dimension for each axis."""


def listing_of(recording: Recording, formula: Formula) -> Listing | None:
    """Runs a formula on every value of the integers that it comes from, unless it has a real input or too many."""
    found: dict[str, Listing | None] = {}
    steps = _Steps(recording)
    for name in in_order(steps, formula.names):
        if (listing := _listed(recording, name, found)) is None:
            return None
        found[name] = listing
    return _applied(recording, formula, found)


class _Steps(dict[str, Any]):
    """What each real value was computed from: the formula that the function wrote, if there is one."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __contains__(self, name: object) -> bool:
        return name in self._recording.real_nodes and is_real(self._recording, name)

    def __missing__(self, name: str) -> Formula | RealNode:
        return self._recording.formulas.get(name) or self._recording.real_nodes[name]


def _listed(recording: Recording, name: str, found: dict[str, Listing | None]) -> Listing | None:
    node = recording.real_nodes[name]
    if formula := recording.formulas.get(name):
        return _applied(recording, formula, found)
    if node.op == "constant" and node.value:
        return _of_constant(recording, node.value.values)
    if node.op == "lookup" and node.value:
        return Listing((_Axis(node.names[0], node.start or 0, node.value.values.size),), node.value.values)
    if node.op not in (*MOVES, "index", "choose"):
        return None
    count = len(node.args) if node.op in MOVES else 1
    parts = [_read(recording, each, found) for each in node.names[:count]]
    indices, tables = [], list[Any]()
    for each, part in zip(node.names, parts, strict=False):
        if part is None:
            return None
        index = np.broadcast_to(_packed(recording, part) + sum(map(len, tables)), recording.shapes[each])
        indices.append(index)
        tables.append(np.ravel(part.values).astype(np.float64))
    fields = {field: getattr(node.structure, field) for field in node.structure.model_fields_set - {"op", "args"}}
    others = [each if isinstance(each, str) else int(each) for each in node.args[count:]]
    moved = recording.add(node.op, [*(lift(recording, each).node for each in indices), *others], **fields)
    return Listing((_Axis(moved, 0, sum(map(len, tables))),), np.concatenate(tables))


def _read(recording: Recording, name: str, found: dict[str, Listing | None]) -> Listing | None:
    if is_real(recording, name):
        return found.get(name)
    if (node := recording.nodes.get(name)) and node.value is not None:
        return _of_constant(recording, node.value.values)
    low, high = recording.proven_range(name)
    if high - low >= MOST_OF_ONE or max(-low, high) >= 2**63:
        return None
    return Listing((_Axis(name, low, high - low + 1),), low + np.arange(high - low + 1))


def _of_constant(recording: Recording, values: Any) -> Listing | None:
    if values.dtype == object:
        return None
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) == 1:
        return Listing((), distinct.reshape(()))
    return Listing(
        (_Axis(recording.add("constant", value=Array(places.reshape(values.shape))), 0, len(distinct)),), distinct
    )


def _applied(recording: Recording, formula: Formula, found: dict[str, Listing | None]) -> Listing | None:
    parts = {name: part for name in formula.names if (part := _read(recording, name, found))}
    named = {axis.name: axis for part in parts.values() for axis in part.axes}
    derived = [name for name in named if _follows(recording, name, named.keys() - {name})]
    axes = tuple(axis for name, axis in named.items() if name not in derived)
    if len(parts) < len(set(formula.names)) or (axes[1:] and prod(axis.length for axis in axes) > MOST_OF_SEVERAL):
        return None
    positions = np.indices([axis.length for axis in axes], sparse=True)
    grids: dict[str | int, Any] = {axis.name: axis.low + each for axis, each in zip(axes, positions, strict=True)}
    for name in in_order(recording.nodes, derived, {axis.name for axis in axes}):
        node = recording.nodes[name]
        grids[name] = ELEMENTWISE[node.op].apply(
            *(np.array(grids.get(each, each), object, ndmin=1) for each in node.args)
        )

    def spread(operand: Operand) -> Any:
        own, values = parts[operand.name]
        places = (np.clip(grids[axis.name] - axis.low, 0, axis.length - 1).astype(np.intp) for axis in own)
        return np.asarray(values[tuple(places)]).astype(operand.dtype)

    with np.errstate(all="ignore"):
        values = formula.function(*(spread(each) if isinstance(each, Operand) else each for each in formula.operands))
    return Listing(axes, np.broadcast_to(values, [axis.length for axis in axes]))


def _follows(recording: Recording, name: str, others: Set[str]) -> bool:
    """Whether an integer follows from the others in a few elementwise steps, as `x != 0` does from `x`."""
    pending = [name]
    for each in pending:
        if each not in others:
            node = recording.nodes.get(each)
            if node is None or node.op not in _TOTAL or len(pending) > _MOST_STEPS:
                return False
            pending += node.names
    return len(pending) > 1


def _packed(recording: Recording, listing: Listing) -> Any:
    """Returns the position of each element's value in the flattened listing."""
    position: Any = 0
    for axis in listing.axes:
        own = holding(recording, axis.name, INTEGER) - axis.low
        position = own if axis is listing.axes[0] else position * axis.length + own
    return lift(recording, position)


def integer_table(recording: Recording, listing: Listing, shape: Sequence[int]) -> str:
    """Returns a node for a listing of Booleans or of whole floats."""
    values, index = np.ravel(listing.values), _packed(recording, listing)
    if values.dtype == bool:
        changes = np.flatnonzero(values[1:] != values[:-1])
        if len(changes) == 1:
            result = index <= int(changes[0]) if values[0] else index > int(changes[0])
        else:
            result = _looked_up(index, values) != 0
    else:
        _refuse_gaps(listing, ~(np.abs(values) < 2.0**63), "an integer")
        result = _looked_up(index, values)
    return str(np.broadcast_to(result, shape).node if result.shape != tuple(shape) else result.node)  # type: ignore[attr-defined]


def _looked_up(index: Tracer, values: Any) -> Tracer:
    table = index.recording.add_table(Table(values=Array(values.astype(np.int64))))
    return record(index.recording, "lookup", index, table=table, outside="clamp")


def real_table(recording: Recording, listing: Listing, shape: Sequence[int]) -> str:
    """Returns a real node for a listing of floats."""
    _refuse_gaps(listing, ~np.isfinite(values := np.ravel(listing.values)), "a real number")
    index = np.broadcast_to(_packed(recording, listing), shape)
    return recording.add_real("lookup", [lift(recording, index).node], value=Floats(values))


def _refuse_gaps(listing: Listing, gaps: Any, wanted: str) -> None:
    if gaps.any():
        place = np.unravel_index(gaps.argmax(), np.shape(listing.values))
        where = " and ".join(str(axis.low + at) for axis, at in zip(listing.axes, place, strict=True))
        raise InputError(
            f"this can be {listing.values[place]}, which is not {wanted}\n"
            f"That happens when it is computed from {where or 'constants'}. Narrow the range, or choose with np.where."
        )


def rounded_quotient(recording: Recording, op: str, name: str) -> Any:
    """Rounds a quotient of integers of any width by integer division.

    Below 2^52, the float quotient is whole, or halfway, only if the exact one is, so NumPy gives the same.
    """
    formula = recording.formulas.get(name)
    if not formula or formula.function is not np.true_divide or formula.dtype != np.float64:
        return None
    sides: list[Any] = []
    for each in formula.operands:
        if is_real(recording, each.name) if isinstance(each, Operand) else each % 1:
            return None
        sides.append(holding(recording, each.name, INTEGER) if isinstance(each, Operand) else int(each))
    (least, most), (low, high) = (
        recording.proven_range(each.node) if isinstance(each, Tracer) else (each, each) for each in sides
    )
    if max(-least, most, -low, high) >= 2**52 or low <= 0 <= high:
        return None
    a, b = sides if low > 0 else (-sides[0], -sides[1])
    if op == "trunc" and min(least * low, most * low) < 0:
        return np.where(a < 0, -(-a // b), a // b)
    if op == "rint":
        return (2 * a + b - 1 + (a // b & 1)) // (2 * b)
    return -(-a // b) if op == "ceil" else a // b


def decision(
    recording: Recording,
    op: str,
    args: Sequence[str | float],
    formula: Formula | None,
    shape: Sequence[int],
    **fields: Any,
) -> tuple[str, Kind]:
    """Records a comparison or a rounding of floats: exactly if it can, and otherwise as a real node. Returns its node
    and its kind.
    """
    kind = INTEGER if op.startswith("arg") else WHOLE if len(args) == 1 else BOOLEAN
    if kind == WHOLE and (quotient := rounded_quotient(recording, op, str(args[0]))) is not None:
        return quotient.node, kind
    if formula and (listing := listing_of(recording, formula)):
        return integer_table(recording, listing, shape), kind
    return recording.add_real(op, args, **fields), kind
