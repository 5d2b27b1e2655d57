"""Makes the table for a function of one fixed-point value, and proves its error.

Each index stands for a *cell*: the exact arguments that can lead to it. Intervals bound the function on every cell, and
the entry is the middle of those bounds. So the proof covers all arguments, and needs no derivative.
"""

from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.reals.cones import Curve, Enclosure
from lathe.compiler.reals.fixed import Emitter, Errors, Fixed, doubt
from lathe.compiler.reals.intervals import Box, magnitude

MOST_ENTRIES = 2**22
_FEW_ENTRIES = 256
"""While precisions are searched, a longer table's error is estimated from about this many of its cells."""
_PARTS = 4
"""The number of parts that a cell is cut into where interval arithmetic is loose."""
_CHUNK = 2**16


class Tabulated(NamedTuple):
    value: Fixed
    entries: float
    bands: dict[str, float]
    """The width of the band of each decision at which the function jumps."""


def tabulated(emit: Emitter, curve: Curve, index: Fixed, step: float, box: Box) -> Tabulated:
    """Returns a lookup of the function at `index`, with its error.

    `index` has one scale and one offset. The entries are multiples of `step`, and `box` bounds the exact result.
    """
    first, last = _positions(index, np.array(curve.domain))
    count = last - first + 1
    is_whole = count <= (MOST_ENTRIES if emit.builder else _FEW_ENTRIES)
    if is_whole:
        positions = np.arange(first, last + 1)
    else:
        places = np.append(np.linspace(*curve.domain, _FEW_ENTRIES // 2), curve.steepest)
        positions = np.clip(_positions(index, places)[:, None] + [0, 1], first, last).ravel()
    parts = [
        _entries(curve, index, step, positions[at : at + _CHUNK], is_whole) for at in range(0, len(positions), _CHUNK)
    ]
    entries, usuals, worsts, widths = zip(*parts, strict=True)
    slack = doubt() * (step + float(np.max(magnitude(box))))
    usual, worst = max(usuals) + slack, max(worsts) + slack
    bands = {name: width for name in widths[0] if (width := max(each[name] for each in widths)) >= 0}
    q = _looked_up(emit, index, int(first), np.concatenate(entries)) if is_whole and emit.builder else index.q
    errors = Errors(usual, usual if worst == usual else worst)
    return Tabulated(Fixed(q, index.shape, np.float64(step), np.float64(0), box, errors), count, bands)


def _positions(index: Fixed, places: Any) -> Any:
    return np.rint((places - index.offset) / index.scale)


def _entries(
    curve: Curve, index: Fixed, step: float, positions: Any, is_whole: bool
) -> tuple[Any, float, float, dict[str, float]]:
    """Returns the entries, their usual and their worst error, and the widths of the bands."""
    centres = np.clip(positions * index.scale + index.offset, *curve.domain)
    slack = doubt() * float(np.max(index.size(index.scale)))
    near, far = (float(np.max(each)) + slack for each in index.errors)
    (low, high), steps = enclosure = _on_cells(curve, index, positions, near)
    steps = steps if curve.has_jumps else {}
    at_jump = enclosure.has_step & curve.has_jumps
    aims = (low + high) / 2
    if at_jump.any():  # The middle of a jump is a value of neither side.
        aims[at_jump] = curve.enclose((centres[at_jump],) * 2).box[0]
    entries = np.rint(aims / step)
    values, spare = (entries * step, 0.0) if is_whole else (aims, step / 2)

    def distances(box: Box) -> Any:
        return np.maximum(box[1] - values, values - box[0]) + spare

    usual = distances((low, high))[~at_jump].max(initial=0)
    worst = distances((enclosure if far == near else _on_cells(curve, index, positions, far)).box).max()
    return entries, float(usual), float(worst), {name: float(each.max()) for name, each in steps.items()}


def _on_cells(curve: Curve, index: Fixed, positions: Any, reach: float) -> Enclosure:
    """Bounds the function wherever the exact argument can be. An index past the table reads its end, whose cell
    therefore goes on to the end of the domain."""
    centres, (first, last) = positions * index.scale + index.offset, _positions(index, np.array(curve.domain))
    low = np.clip(np.where(positions == first, -np.inf, centres - reach), *curve.domain)
    high = np.clip(np.where(positions == last, np.inf, centres + reach), *curve.domain)
    if curve.is_on_integers:
        return curve.enclose((np.minimum(np.ceil(low), np.floor(high)), np.floor(high)))
    if curve.is_chain or curve.has_jumps or len(positions) > _CHUNK // _PARTS:
        return curve.enclose((low, high))
    points = np.linspace(low, high, _PARTS + 1)
    least, most = curve.enclose((points[:-1], points[1:])).box
    return Enclosure((least.min(axis=0), most.max(axis=0)), {})


def _looked_up(emit: Emitter, index: Fixed, first: int, entries: Any) -> Any:
    """Emits the lookup. It clips off the ends of the table where the function is flat, as a sigmoid's are."""
    changes = np.flatnonzero(entries[1:] != entries[:-1])
    if not changes.size:
        return emit.spread(emit.constant(entries[0]), index.shape)
    start, stop = int(changes[0]), int(changes[-1]) + 1
    return emit.lookup(emit.clip(index.q, first + start, first + stop), first + start, entries[start : stop + 1])
