"""Turns what several parts ask jointly into a demand on one set, which the search can meet.

Under a *contract*, a rounding that hears other parts leaves them a fixed share of the variance that it bears, in equal
slices. If each set keeps to its slices at some number of deviations, their sum keeps to the whole at the least of
those numbers. So the sets can be searched apart, and their failure probabilities added.

Once every part has a set, one can instead be searched again with the noise of the others as it really is.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from lathe.optimizer.cost_models import KeySize
from lathe.optimizer.demand import SOURCES, Check, Demand, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import KEY_SWITCH, Crossing, JointDemand
from lathe.optimizer.operators import EXTENSION_WORK
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats

LARGE_INPUT, SMALL_INPUT, PUBLIC_INPUT = map(SOURCES.index, ("large_input", "small_input", "public_input"))
SMALL_DIMENSION = 0.5
"""The assumed ratio of an LWE key's dimension to a GLWE key's, until they are known."""


class Block:
    """Consecutive parts that are to have one set.

    Until `sets` says otherwise, all GLWE keys are taken to be equally large, the parts before the block to share one
    set, and those after it another. Key switches that then have one origin are counted once.
    """

    def __init__(self, joint: JointDemand, members: range, sets: Sequence[Parameters] | None = None) -> None:
        self._joint, self.members, width = joint, members, len(SOURCES)
        self._owners = np.array([*np.arange(len(joint.parts)).repeat(width), *(c.target for c in joint.crossings)])
        own = [(Crossing(part, part), part * width + KEY_SWITCH, joint.parts[part].work) for part in members]
        numbered = enumerate(joint.crossings.items(), len(joint.parts) * width)
        crossed = [(crossing, column, work) for column, (crossing, work) in numbered]
        origins: dict[tuple[int, bool], list[tuple[Crossing, int, Work]]] = defaultdict(list)
        for crossing, column, work in own + crossed:
            inside = crossing.source in members
            if crossing.target in members and work["key_switch"] and not (inside and crossing.from_small):
                side = members.start if inside else crossing.source if sets else -1 - (crossing.source > members.start)
                origins[side, crossing.from_small].append((crossing, column, work))
        self._columns: list[tuple[float, list[int]]] = []
        self._switching = {"key_switch": 0.0, "key_switch_pass": 0.0}
        for (_, from_small), found in origins.items():
            ratio = SMALL_DIMENSION if from_small else 1.0
            if sets:
                ratio = found[0][0].loudness(sets)
            self._columns.append((ratio, [column for _, column, _ in found]))
            self._switching["key_switch_pass"] += ratio * max(work["key_switch_pass"] for _, _, work in found)
            for part in members:
                count = sum(work["key_switch"] for crossing, _, work in found if crossing.target == part)
                self._switching["key_switch"] += ratio * min(count, sum(c.count for c in joint.parts[part].checks))

    def contracted(self, variants: Sequence[Sequence[Demand]], foreign_share: float | None) -> list[Demand]:
        """Returns the block's demand under a contract, for each variant, which has a demand for each member. With no
        `foreign_share`, other parts are taken to add no noise.
        """

        def kept(part: int, checks: Sequence[Check]) -> list[Check]:
            if not checks:
                return []
            noise = np.array([check.noise for check in checks])
            shares = np.ones(len(checks)) if foreign_share is None else self._shares(noise, part, foreign_share)
            inside = part in self.members
            return [
                Check(check.label, check.margin * sqrt(share), heard, check.count, check.slack * sqrt(share) * inside)
                for check, heard, share in zip(checks, self._heard(noise), shares.tolist(), strict=True)
                if share and (inside or heard.any())
            ]

        outside = [check for part, demand in self._others() for check in kept(part, demand.checks)]
        return [
            self._joined(
                each,
                [c for pair in zip(self.members, each, strict=True) for c in kept(pair[0], pair[1].checks)] + outside,
            )
            for each in variants
        ]

    def given(self, variants: Sequence[Demand], sets: Sequence[Parameters], goal: Goal) -> list[Demand]:
        """Returns the demands of a block of one part, with every check of the whole computation, and the other parts'
        noise fixed by `sets`.
        """
        fixed = np.where(self._owners == self.members.start, 0, self._joint.variances(sets, goal, for_tails=True))

        def kept(checks: Sequence[Check], size: int | None) -> list[Check]:
            noise = np.array([check.noise for check in checks]).reshape(-1, len(fixed))
            found = zip(checks, self._heard(noise), (noise @ fixed).tolist(), strict=True)
            own = [replace(check, noise=heard, foreign=foreign) for check, heard, foreign in found]
            return [replace(c, margin=c.margin - c.slack / size, slack=0) for c in own] if size else own

        outside = [c for part, demand in self._others() for c in kept(demand.checks, sets[part].polynomial_size)]
        return [self._joined([each], kept(each.checks, None) + outside) for each in variants]

    def key_bytes(self, parameters: Parameters, demand: Demand) -> tuple[int, int]:
        """Returns the bytes of the block's keys twice: with all its key-switch keys, and as the search counts them,
        with just the one from its own GLWE key.
        """
        x = parameters.point(demand)
        ring, switch = KeySize().ring_prices(x)["keys"], parameters.switched * KeySize().switch_prices(x)["keys"]
        return round(ring + switch * sum(ratio for ratio, _ in self._columns)), round(ring + switch)

    def _others(self) -> list[tuple[int, Demand]]:
        return [(part, demand) for part, demand in enumerate(self._joint.parts) if part not in self.members]

    def _heard(self, noise: Floats) -> Floats:
        """Returns the weight of each of the block's noise sources in each check."""
        own = noise[:, self.members.start * len(SOURCES) : self.members.stop * len(SOURCES)]
        heard = own.reshape(len(noise), len(self.members), len(SOURCES)).sum(axis=1)
        heard[:, KEY_SWITCH] = sum(ratio * noise[:, columns].max(axis=1) for ratio, columns in self._columns)
        return np.asarray(heard)

    def _shares(self, noise: Floats, part: int, foreign_share: float) -> Floats:
        """Returns the block's share of the variance of each of one part's checks. A fresh encryption under a GLWE key
        is too quiet to need any.
        """
        audible = (noise > 0) & ~np.isin(self._joint.sources, (LARGE_INPUT, PUBLIC_INPUT))
        others = audible @ (self._owners[:, None] == np.arange(len(self._joint.parts)))
        others[:, part] = False
        slices = others * foreign_share / others.sum(axis=1, keepdims=True).clip(min=1)
        slices[:, part] = 1 - slices.sum(axis=1)
        return np.asarray(slices[:, self.members].sum(axis=1))

    def _joined(self, demands: Sequence[Demand], checks: list[Check]) -> Demand:
        work = Work.total(demand.work for demand in demands)
        return Demand(
            tuple(checks),
            replace(work, operations={**work.operations, **self._switching}),
            next((demand.conversion for demand in demands if demand.conversion), None),
            max(demand.boxes for demand in demands),
            max(demand.least_size for demand in demands),
            any(demand.switches for demand in demands),
        )


def relaxed(joint: JointDemand, part: int, variants: Sequence[Demand], goal: Goal) -> list[Demand]:
    """Returns the least that a part asks of its set, whichever others share it. The costs of these add up to a lower
    bound.

    Other parts are silent. Key switches and sums are free, and every pass over a key is shared. A crossing brings
    only the least noise that a key switch can have: digits of mean square 1/2, for the shortest key there is.
    """
    least = min(goal.target.lwe_dimensions[0], 2 ** goal.target.log2_sizes[0]) / 2
    floors = [(c.target == part) * (1 if c.from_small else least) for c in joint.crossings]

    def eased(check: Check, own: bool) -> Check:
        heard = check.noise[part * len(SOURCES) :][: len(SOURCES)].copy()
        if not heard[KEY_SWITCH]:
            crossed = check.noise[len(joint.parts) * len(SOURCES) :].clip(max=1) * floors
            heard[SMALL_INPUT] = max(heard[SMALL_INPUT], crossed.max(initial=0))
        return Check(check.label, check.margin, heard, check.count, check.slack * own)

    def least_work(work: Work) -> Work:
        names = ("rotation", *EXTENSION_WORK, "repeated_input", "shared_pass", "pack", "circuit_bootstrap")
        kept = {name: work[name] for name in names}
        return Work(kept | {"shared_pass": work["shared_pass"] + work["rotation_pass"]}, work.selections)

    outside = [eased(check, False) for other, each in enumerate(joint.parts) if other != part for check in each.checks]
    outside = [check for check in outside if check.noise.any()]
    return [
        replace(each, checks=(*(eased(check, True) for check in each.checks), *outside), work=least_work(each.work))
        for each in variants
    ]
