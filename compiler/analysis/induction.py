"""Proves bounds on the carries of a scan, at a cost that does not depend on its length.

Suppose that the carries have lain within some bounds up to a step. Then the next ones lie within what the body gives on
those bounds. A carry to which the body only adds bounded amounts also stays near its start: within the length times
those. Bounds that hold what follows from them in this way hold at every step, by induction. Candidates come from a
few steps of iteration, from what the body declares, and from widening. None is used until it is proven.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple, Protocol

from lathe.compiler.analysis.bounds import Range, declared_range, elementwise, holds, hull, join, meet, settled
from lathe.compiler.graph import Graph
from lathe.compiler.graph.limits import MAX_BITS
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.node import Loop
from lathe.compiler.graph.shapes import MOVES
from lathe.errors import InputError

FIRST_STEPS = 4
NARROWINGS = 8
FEW_NODES, MOST_NODES_FOLLOWED = 2**9, 2**16
"""A scan is followed step by step if all its steps have at most FEW_NODES nodes, or at most MOST_NODES_FOLLOWED if
nothing else gives a proof.
"""

UNBOUNDED = (
    "cannot prove a range for the state of this scan\n"
    "Bound it in the step, with %, np.minimum or np.clip, or give a range that every step keeps it in, "
    "as within=lathe.Int(low, high)."
)


class BodyRanges(Protocol):
    def of(self, argument: str | int) -> Range: ...
    def tighten(self, name: str, thorough: bool = False) -> Range: ...


class _Growth(NamedTuple):
    """How a value relates to a carry: it is the carry plus `step`, or else lies in `fresh`. If it has `moved`, it may
    come from any element of the carry.
    """

    step: Range
    fresh: Range | None = None
    moved: bool = False


class Induction:
    def __init__(
        self, body: Graph, loop: Loop, starts: Sequence[Range], analyse: Callable[[Sequence[Range]], BodyRanges]
    ) -> None:
        """`analyse` gives the ranges in the body from bounds on its carries."""
        self._body, self._length, self._starts, self._analyse = body, loop.length, list(starts), analyse
        self._names = list(zip(body.inputs, body.outputs.values(), strict=False))[: loop.carries]
        self.tightens = False

    def carries(self) -> list[Range]:
        """Bounds on each carry as any step begins."""
        reached, proven = self._followed(FIRST_STEPS)
        if not proven and self._length * len(self._body.nodes) <= FEW_NODES:
            with suppress(InputError):
                reached, proven = self._followed(self._length)
        hint = [declared_range(self._body.inputs[name]) for name, _ in self._names]
        if _all_hold(hint, self._starts) and not (proven and _all_hold(hint, reached)):
            for self.tightens in (False, True):
                if self._is_inductive(hint):
                    return self._narrowed(hint)
        if proven:
            return reached
        for self.tightens in (False, True):
            with suppress(InputError):
                return self._narrowed(self._widened(reached))
        self.tightens = False
        with suppress(InputError):
            if self._length * len(self._body.nodes) <= MOST_NODES_FOLLOWED:
                return self._followed(self._length)[0]
        raise InputError(UNBOUNDED)

    def _followed(self, steps: int) -> tuple[list[Range], bool]:
        """Bounds on the carries of the first steps, and whether they hold for all."""
        carries = self._starts
        for _ in range(min(steps, self._length - 1)):
            found = self._following(carries)
            if _all_hold(carries, found):
                return carries, True
            carries = list(map(join, carries, found))
        return carries, steps >= self._length - 1

    def _following(self, carries: Sequence[Range]) -> list[Range]:
        ranges, found = self._analyse(carries), []
        for (carry, result), start in zip(self._names, self._starts, strict=True):
            bounds = join(start, ranges.tighten(result) if self.tightens else ranges.of(result))
            if growth := self._growth(ranges, carry, result):
                base, step = join(start, growth.fresh or start), growth.step
                base, step = (hull(base), hull(step)) if growth.moved else (base, step)
                bounds = meet(bounds, elementwise("add", base, elementwise("mul", step, (0, self._length - 1))))
            found.append(bounds)
        return found

    def _growth(self, ranges: BodyRanges, carry: str, result: str) -> _Growth | None:
        found: dict[str | int, _Growth] = {carry: _Growth((0, 0))}
        for name in in_order(self._body.nodes, [result]):
            node = self._body.nodes[name]
            args = node.args[1:] if node.op == "where" else node.args
            if not (parts := [found[each] for each in args if each in found]):
                continue
            first, other = parts[0], args[-1] if args[0] in found else args[0]
            if node.op == "add" or (node.op == "sub" and args[0] in found):
                step, fresh = (each and elementwise(node.op, each, ranges.of(other)) for each in first[:2])
                found[name] = first._replace(step=step, fresh=fresh)  # type: ignore[arg-type]
            elif node.op == "mul" and holds((0, 1), ranges.of(other)):
                found[name] = first._replace(fresh=join(first.fresh or (0, 0), (0, 0)))
            elif node.op in ("where", "min", "max", "assume", *MOVES):  # It is one of its arguments.
                steps = [part.step for part in parts]
                others = [part.fresh for part in parts if part.fresh] + [ranges.of(a) for a in args if a not in found]
                if node.op in MOVES:
                    steps, others = list(map(hull, steps)), list(map(hull, others))
                moved = node.op in MOVES or any(part.moved for part in parts)
                found[name] = _Growth(reduce(join, steps), reduce(join, others) if others else None, moved)
        return found.get(result)

    def _is_inductive(self, carries: Sequence[Range], proven: Sequence[Range] | None = None) -> bool:
        with suppress(InputError):
            found = self._following(carries)
            return _all_hold(carries, found if proven is None else list(map(meet, proven, found)))
        return False

    def _widened(self, carries: list[Range]) -> list[Range]:
        """Widens bounds until they are inductive. Each end that moves jumps further every time."""
        jump = 1
        while not _all_hold(carries, found := self._following(carries)):
            if jump > MAX_BITS:
                raise InputError(UNBOUNDED)
            for place, (old, new) in enumerate(zip(carries, found, strict=True)):
                low, high = hull(join(old, new))
                low = old[0] if holds((old[0], high), new) else min(low, 0) << jump
                high = old[1] if holds((low, old[1]), new) else max(high, 0) << jump
                carries = [*carries[:place], settled(low, high), *carries[place + 1 :]]
            jump += 1 + jump // 2
        return carries

    def _narrowed(self, carries: list[Range]) -> list[Range]:
        """Narrows proven bounds. It first iterates the body, since what follows from proven bounds is proven too, and
        then bisects each end that iteration cannot move.
        """
        carries = self._descended(carries)
        for place, start in enumerate(self._starts):
            for side in (0, 1):
                carries = self._bisected(carries, place, side, hull(start)[side])
        return self._descended(carries)

    def _descended(self, carries: list[Range]) -> list[Range]:
        for _ in range(NARROWINGS):
            before, carries = carries, list(map(meet, carries, self._following(carries)))
            if _all_hold(carries, before):
                break
        return carries

    def _bisected(self, carries: list[Range], place: int, side: int, start: int) -> list[Range]:
        inward = -1 if side else 1
        good, bad = hull(carries[place])[side], start + inward
        end = good + inward  # Most ends cannot move at all, which one trial shows.
        while end not in (good, bad):
            low, high = hull(carries[place])
            trial = [*carries[:place], meet(carries[place], (low, end) if side else (end, high)), *carries[place + 1 :]]
            if self._is_inductive(trial, carries):
                carries, good = trial, end
            else:
                bad = end
            end = (good + bad) // 2
        return carries


def _all_hold(outer: Sequence[Range], inner: Sequence[Range]) -> bool:
    return all(map(holds, outer, inner))
