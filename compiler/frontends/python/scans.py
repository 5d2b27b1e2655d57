"""`scan`: a loop that is one node of the graph, however long it is."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from itertools import repeat
from operator import index
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.analysis.bounds import Range, declared_range, holds, hull, join
from lathe.compiler.analysis.induction import UNBOUNDED
from lathe.compiler.analysis.ranges import scanned
from lathe.compiler.analysis.reductions import across
from lathe.compiler.frontends.python import trees
from lathe.compiler.frontends.python.bodies import Body, Numbering, body_of
from lathe.compiler.frontends.python.dtypes import BOOLEAN, COUNT, INTEGER, WHOLE, Kind
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.refusals import ACTIVE, remembering
from lathe.compiler.frontends.python.tracer import Tracer, cast, find_recording, holding, lift
from lathe.compiler.graph import Int
from lathe.compiler.graph.declaration import check_spread
from lathe.compiler.graph.node import Loop
from lathe.errors import InputError

Step = Callable[[Any, Any], tuple[Any, Any]]

SINGLE_STEPS = 16
"""While the state feeds a table, its range is first followed one step at a time, for this many traces."""
PATIENT_TRACES = 24
"""After this many traces, a range that still grows is doubled."""
MOST_TRACES = 36


@remembering
def scan(
    step: Step, state: Any, xs: Any = None, within: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `state, y = step(state, x)` for each `x` along the first axis of `xs`, and gives the last state and the
    stacked `y`s, as `jax.lax.scan` does.

    Each of those may be nested tuples, lists and dicts of values, or None. Without `xs`, give the `length`.
    With `reverse`, the steps run from the last `x` to the first, and each `y` stays at the place of its `x`.
    Lathe proves a range for the state. If it finds none, give one as `within`: an `Int`, or one for each part.
    """
    xs = trees.mapped(lambda each: each if isinstance(each, Tracer) else np.asarray(each), xs, arrays=True)
    length = _length(trees.leaves(xs), length)
    if reverse:
        state, ys = scan(step, state, trees.mapped(_reversed, xs), within, length)
        return state, trees.mapped(_reversed, ys)
    recording = find_recording(trees.leaves([state, xs]))
    if recording is None and ACTIVE.get() is not None:  # The step may still read traced values from outside.
        recording = find_recording(trees.leaves(_looped(step, state, xs, 1)))
    if recording is not None:
        with suppress(_OnRealsError):
            return _Scan(recording, step, state, xs, within, length).recorded()
        if within is not None:
            raise InputError(
                "a scan on real values is unrolled, and its ranges follow from its steps\nLeave out within."
            )
    return _looped(step, state, xs, length)


class _OnRealsError(Exception):
    """Signals a scan on real values. That is unrolled, since each step has its own range and its own error."""


def _reversed(array: Any) -> Any:
    return array[::-1].copy()


def _length(arrays: list[Any], length: Any) -> int:
    if not all(each.shape for each in arrays):
        raise InputError("scan iterates over the first axis of each array in xs, but one of them is a single value")
    lengths = {each.shape[0] for each in arrays} | (set() if length is None else {index(length)})
    if not lengths:
        raise InputError("a scan without xs needs its length, as in lathe.scan(step, state, None, length=10)")
    if len(lengths) > 1:
        raise InputError(f"the xs and the length of a scan must agree, but have the lengths {sorted(lengths)}")
    if min(lengths) < 1:
        raise InputError(f"a scan needs one step or more, but has {min(lengths)}")
    return int(min(lengths))


def _stepped(step: Step, state: Any, x: Any) -> tuple[list[Any], Any]:
    """Runs one step, and returns the leaves of the next state, and y."""
    result = step(state, x)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError("the step of a scan must return a pair\nWrite `return state, y`, or `return state, None`.")
    return trees.matched(state, result[0], "the state of a scan"), result[1]


def _looped(step: Step, state: Any, xs: Any, length: int) -> tuple[Any, Any]:
    state, arrays, rows = trees.mapped(copy, state), trees.leaves(xs), list[Any]()
    for place in range(length):
        carries, y = _stepped(step, state, trees.rebuilt(xs, (each[place] for each in arrays)))
        state = trees.rebuilt(state, carries)
        rows.append(trees.mapped(copy, y))
    columns = zip(*(trees.matched(rows[0], row, "the y of a scan") for row in rows), strict=True)
    return state, trees.rebuilt(rows[0], map(np.array, columns))


class _Traced(NamedTuple):
    body: Body
    results: list[Tracer]
    """The next state, and then y."""
    y: Any


class _Scan:
    """Traces the step on a range for the state, and again on a wider one until the steps provably stay in it."""

    def __init__(self, recording: Recording, step: Step, state: Any, xs: Any, within: Any, length: int) -> None:
        self._recording, self._step, self._state, self._xs, self._length = recording, step, state, xs, length
        self._starts = [lift(recording, each).copy() for each in trees.leaves(state)]
        self._sliced = [lift(recording, each).copy() for each in trees.leaves(xs)]
        if any(each.kind.is_real for each in (*self._starts, *self._sliced)):
            raise _OnRealsError
        self._kinds, self._numbering = [each.kind for each in self._starts], Numbering(recording)
        is_one = within is None or isinstance(within, Int)
        self._within = [within] * len(self._starts) if is_one else trees.matched(state, within, "within")
        for start, given in zip(self._starts, self._within, strict=True):
            if not isinstance(given, Int | None):
                raise InputError(f"within takes lathe.Int(low, high), or one for each part of the state, not {given!r}")
            check_spread([given.shape if given else ()], start.shape)

    def recorded(self) -> tuple[Any, Any]:
        recording, earlier = self._recording, self._recording.refusal
        arguments = [each.node for each in (*self._starts, *self._sliced)]
        try:
            traced = self._settled()
        except InputError:
            before = list(map(recording.ranges.of, arguments))
            if all(map(holds, map(recording.ranges.tighten, arguments), before)):
                raise
            recording.refusal = earlier
            traced = self._settled()
        loop = self._loop(recording.add_body(traced.body.graph))
        node = recording.add("scan", [*arguments, *traced.body.invariants], **loop._asdict())
        results = [
            self._holding(recording.add("result", [node], index=place), each.kind)
            for place, each in enumerate(traced.results)
        ]
        return trees.rebuilt(self._state, results), trees.rebuilt(traced.y, results[loop.carries :])

    def _loop(self, body: str = "") -> Loop:
        return Loop(body, len(self._starts), len(self._sliced), self._length)

    def _settled(self) -> _Traced:
        ranges = self._recording.ranges
        carries = [self._first(*pair) for pair in zip(self._starts, self._within, strict=True)]
        for count in range(MOST_TRACES):
            traced = self._explained(carries, count)
            following = [each.node for each in traced.results[: len(carries)]]
            if traced.body.feeds_tables and count < min(SINGLE_STEPS, self._length - 1):
                grown = self._grown(carries, list(map(ranges.tighten, following)))
                if not all(map(holds, carries, grown)):
                    carries = grown
                    continue
            try:
                proven, finals = self._proven(traced.body)
            except InputError as error:
                if str(error) == UNBOUNDED:
                    self._check_within(following, None)
                raise
            if all(map(holds, carries, grown := self._grown(carries, proven))):
                self._check_within(following, list(map(join, proven, finals)))
                return self._repeatable(traced, carries)
            carries = grown if count < PATIENT_TRACES else list(map(_doubled, carries, grown))
        raise InputError(UNBOUNDED)

    def _repeatable(self, traced: _Traced, carries: list[Range]) -> _Traced:
        """Checks that two traces of the step agree, since one stands for every step. The first may differ, since it
        also narrows ranges.
        """
        for _ in range(2):
            earlier, traced = traced, self._traced(carries)
            if self._numbering.of_body(earlier.body) == self._numbering.of_body(traced.body):
                return earlier
        raise InputError(
            "the step of this scan computes something else each time that it is called\n"
            "Carry what changes in the state, or give it in xs."
        )

    def _first(self, start: Tracer, within: Int | None) -> Range:
        bounds = self._recording.ranges.of(start.node)
        if within and not holds(declared_range(within), bounds):
            low, high = hull(bounds)
            raise InputError(f"the state starts outside {within.low}..{within.high}\nIt spans {low}..{high}.")
        return declared_range(within) if within else bounds

    def _grown(self, carries: list[Range], found: list[Range]) -> list[Range]:
        return [old if given else join(old, new) for old, new, given in zip(carries, found, self._within, strict=True)]

    def _proven(self, body: Body) -> tuple[list[Range], list[Range]]:
        """Returns bounds on the state as a step begins, and at the end of the scan."""
        names = [*(each.node for each in (*self._starts, *self._sliced)), *body.invariants]
        found = scanned(body.graph, self._loop(), list(map(self._recording.ranges.of, names)))
        return found.inputs[: len(self._starts)], found.results[: len(self._starts)]

    def _check_within(self, following: list[str], proven: list[Range] | None) -> None:
        for name, within, bounds in zip(following, self._within, proven or repeat(None), strict=False):
            if within and not (bounds and holds(declared_range(within), bounds)):
                found = self._recording.ranges.tighten(name)
                if bounds or not holds(declared_range(within), found):
                    raise InputError(
                        f"cannot prove that the state stays within {within.low}..{within.high}\n"
                        "From there, a step gives {}..{}. ".format(*hull(found))
                        + "Widen the range, or bound the state in the step, with %, np.minimum or np.clip."
                    )

    def _explained(self, carries: list[Range], count: int) -> _Traced:
        try:
            return self._traced(carries)
        except InputError as error:
            if count and not all(self._within):
                spans = " and ".join("{}..{}".format(*hull(each)) for each in carries)
                advice = (
                    f"\n  The state of the scan may span {spans}. If it is narrower, give within=lathe.Int(low, high)."
                )
                for each in {error, self._recording.refusal or error}:
                    each.args = (f"{each}{advice}",)
            raise

    def _traced(self, carries: list[Range]) -> _Traced:
        recording, kinds = self._recording, list(self._kinds)
        first = len(recording.nodes)
        rows = [across(recording.ranges.of(each.node), each.ndim) for each in self._sliced]
        state = [
            recording.add_stand_in(Int(*bounds, each.shape)) for bounds, each in zip(carries, self._starts, strict=True)
        ]
        slices = [
            recording.add_stand_in(Int(*row, each.shape[1:])) for row, each in zip(rows, self._sliced, strict=True)
        ]
        x = trees.rebuilt(self._xs, map(self._holding, slices, (each.kind for each in self._sliced)))
        with recording.step(state + slices):
            known = len(recording.shapes)
            following, y = _stepped(self._step, trees.rebuilt(self._state, map(self._holding, state, kinds)), x)
            results = [lift(recording, each).copy() for each in (*following, *trees.leaves(y))]
            decides = recording.real_nodes and any(
                name in recording.real_nodes and name in recording.inputs
                for name in recording.computed_from(state + slices, known)
            )
            if decides or any(each.kind.is_real for each in results):
                raise _OnRealsError
            for place, result in enumerate(results[: len(state)]):
                self._match(place, result)
            outputs = [each.node for each in results]
        body = body_of(recording, first, state, slices, outputs)
        return _Traced(body, results, y) if kinds == self._kinds else self._traced(carries)

    def _match(self, place: int, result: Tracer) -> None:
        """Finds a kind for a part of the state that is right at every step."""
        start, kind = self._starts[place], self._kinds[place]
        if result.shape != start.shape:
            raise InputError(
                f"a step changes the shape of the state from {start.shape} to {result.shape}\n"
                f"Start it with np.zeros({result.shape}, int) or the like."
            )
        if kind == result.kind:
            return
        if not kind.is_narrow and not result.kind.is_narrow:
            self._kinds[place] = COUNT if BOOLEAN.dtype in (kind.dtype, result.kind.dtype) else WHOLE
        elif (
            kind == INTEGER and type(trees.leaves(self._state)[place]) is int and cast(start, result.kind) == start.node
        ):
            self._kinds[place] = result.kind
        else:
            raise InputError(
                f"a step changes the dtype of the state from {kind.dtype} to {result.kind.dtype}\n"
                "Give both the same, with .astype."
            )

    def _holding(self, name: str, kind: Kind) -> Tracer:
        """Returns a tracer of that kind for a node. A Boolean gets a comparison, since the graph marks one by the
        operation that gives it.
        """
        recording = self._recording
        return holding(recording, recording.add("ne", [name, 0], kind="boolean") if kind == BOOLEAN else name, kind)


def _doubled(old: Range, new: Range) -> Range:
    (low, high), (least, most) = hull(old), hull(new)
    return new if holds(old, new) else (least - (high - low) * (least < low), most + (high - low) * (most > high))
