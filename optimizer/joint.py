"""What a computation asks of several parameter sets at once (Bergerat §5.6).

Each part has a set and keys of its own. A ciphertext passes from one part to another by a *crossing*: a key switch to
the other's LWE key, with that set's decomposition. So a check hears the sources of every part, and every crossing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lathe.optimizer.cost_models import CostModel, total_cost
from lathe.optimizer.cost_models.model import priced
from lathe.optimizer.demand import SOURCES, Demand, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import SELECTOR, tail_inflation
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats, Point
from lathe.optimizer.slot_figures import SlotFigures, slot_figures, table_count
from lathe.optimizer.slots import key_bytes

KEY_SWITCH, SLOTS = map(SOURCES.index, ("key_switch", "slots"))


class Crossing(NamedTuple):
    source: int
    target: int
    from_small: bool = False
    """Whether it starts from the source's LWE key, and not from its GLWE key."""

    def dimension(self, sets: Sequence[Parameters]) -> int:
        """Returns the number of mask coefficients that this key switch decomposes."""
        source = sets[self.source]
        if self.from_small:
            return source.lwe_dimension
        return source.switched if self.source == self.target else source.dimension

    def loudness(self, sets: Sequence[Parameters]) -> float:
        """Bounds the variance of this key switch, as a multiple of the target set's own. The bits that the
        decomposition drops are multiplied by the source's key, so a ternary one is noisier.
        """
        ternary = self.from_small and sets[self.source].key_distribution == "ternary"
        return self.dimension(sets) / sets[self.target].switched * (4 / 3 if ternary else 1)


@dataclass(frozen=True)
class JointDemand:
    """The demands of several parameter sets, and the key switches between them.

    The noise of each check has a *column* for every source of every part in turn, and then one for each crossing. Those
    of the first part's lookups in slots come last.
    """

    parts: tuple[Demand, ...]
    crossings: Mapping[Crossing, Work] = field(default_factory=dict)

    @property
    def sources(self) -> list[int]:
        """The source of each column."""
        slots = [SLOTS] * 2 * table_count(self.parts[0].slots)
        return [*range(len(SOURCES))] * len(self.parts) + [KEY_SWITCH] * len(self.crossings) + slots

    def slot_figures(self, sets: Sequence[Parameters], goal: Goal) -> SlotFigures:
        return slot_figures(sets[0], self.parts[0].slots, goal)

    def biases(self, sets: Sequence[Parameters], goal: Goal) -> Floats:
        """Returns, for each column, a bound on the error that is not centred."""
        own = self.slot_figures(sets, goal).biases
        return np.append(np.zeros(len(self.sources) - len(own)), own)

    def points(self, sets: Sequence[Parameters], goal: Goal) -> list[Point]:
        for each in sets:
            goal.target.check_method(each.method)
        points = [each.point(part, goal.target.narrow_switch) for each, part in zip(sets, self.parts, strict=True)]
        # Another library would run the plain key switch, which has the same noise.
        return points if goal.target.all_methods else [replace(x, ks_degree=1) for x in points]

    def variances(self, sets: Sequence[Parameters], goal: Goal, for_tails: bool = False) -> Floats:
        """Returns the variance of each column. `for_tails` inflates noise that is not Gaussian, until a Gaussian bounds
        its tail.
        """
        own = np.zeros((len(self.parts), len(SOURCES)))
        for row, x, part in zip(own, self.points(sets, goal), self.parts, strict=True):
            found = goal.target.noise.variances(x)
            row[:] = [found.get(source, 0.0) for source in SOURCES]
            if for_tails and goal.tail_depth is not None and part.work.selections:
                row[SELECTOR] *= tail_inflation(part.selector_bits * x.cbs.level, goal.tail_depth)
        crossed = [own[c.target, KEY_SWITCH] * c.loudness(sets) for c in self.crossings]
        return np.concatenate([own.ravel(), crossed, self.slot_figures(sets, goal).variances])

    def costs(self, model: CostModel, sets: Sequence[Parameters], goal: Goal) -> list[float]:
        """Returns the cost of each part, including the crossings that lead to it."""
        points = self.points(sets, goal)
        costs = [float(total_cost(model, part, x)) for part, x in zip(self.parts, points, strict=True)]
        for crossing, work in self.crossings.items():
            prices = model.switch_prices(points[crossing.target])
            costs[crossing.target] += crossing.dimension(sets) * float(priced(prices, {"keys": 1, **work.operations}))
        if slots := sets[0].slots:
            seconds = sum(self.slot_figures(sets, goal).seconds) * self.parts[0].slots_share
            costs[0] += model.slots_price(seconds, key_bytes(slots, sets[0].glwe))
        return costs


@dataclass(frozen=True)
class Fit:
    """A parameter set for each part."""

    sets: tuple[Parameters, ...]
    choices: tuple[int, ...]
    """The variant of each part."""

    def changed(self, part: int, parameters: Parameters, choice: int) -> "Fit":
        sets, choices = list(self.sets), list(self.choices)
        sets[part], choices[part] = parameters, choice
        return Fit(tuple(sets), tuple(choices))
