"""How far to extend each rotation of a parameter set.

All rotations share one N. So there is one thing to choose, the *reach*: how many boxes a rotation may have before it
is extended. Each rotation then takes the cheapest rounding that is as safe as a classic one on that many boxes.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import inf, sqrt

from lathe.optimizer.goal import Goal
from lathe.optimizer.operators import Rounding

Extender = Callable[[Rounding], Rounding]
LEAST_REACH, MOST_REACH = 3, 300

_SHAPES = [(1, 0), *((2**power, companion) for power in range(1, 13) for companion in range(4))]


def extenders(boxes: Counter[int], goal: Goal, forced: bool) -> list[Extender]:
    """Returns the choices of extension worth searching, each as a function from a classic rounding to its replacement.

    `boxes` counts the rotations by their number of table entries. If `forced`, the widest is always extended.
    """
    if not boxes:
        return [lambda rounding: rounding]
    widest, heaviest = max(boxes), max(boxes, key=lambda size: size * boxes[size])
    least = min(LEAST_REACH, widest / 2 if forced else inf)
    reaches = {reach for size in (widest, heaviest) for reach, _ in _options(size) if least <= reach <= MOST_REACH}
    found: dict[tuple[Rounding, ...], Extender] = {}
    for reach in sorted({widest, *reaches}, reverse=True):
        chosen = {size: _cheapest(size, reach) for size in boxes}
        top = chosen[widest]
        allowed = goal.allows("extension", top.extension) and goal.allows("companion", top.companion)
        if allowed and (top.extension > 1 or not forced):
            found.setdefault(tuple(chosen.values()), lambda rounding, chosen=chosen: chosen[rounding.boxes])  # type: ignore[misc]
    return list(found.values())


@cache
def _options(boxes: int) -> list[tuple[float, Rounding]]:
    """Every rounding on that many boxes, with the reach that it needs, the cheapest first."""
    plain = Rounding(boxes)
    roundings = [replace(plain, extension=extension, companion=companion) for extension, companion in _SHAPES]
    return [(boxes * sqrt(each.noise.sum()), each) for each in sorted(roundings, key=lambda each: each.products())]


def _cheapest(boxes: int, reach: float) -> Rounding:
    options = _options(boxes)
    return next((rounding for needed, rounding in options if needed <= reach), options[-1][1])
