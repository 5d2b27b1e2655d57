"""Gives each block a level, and places the relinearizations and modulus switches between them.

A *time* counts half levels: 2l is settled at level l, and 2l + 1 is raised there. Products and rotations wait as long
as they can, since later levels have fewer primes. Sums do not wait, so that products are relinearized once, together.
"""

from collections.abc import Mapping

import numpy as np

from lathe.compiler.bgv.lowering import Lowered
from lathe.compiler.program.graph import FheGraph, Result
from lathe.compiler.program.operations.packed import MOST_STEPS, of_steps
from lathe.errors import NoSolutionError
from lathe.optimizer.bgv.steps import State, Step, Variant, state_after

MOST_ROTATION_KEYS = 32
"""With more distances than this, each rotation is made of powers of two."""


def placements(lowered: Lowered, ring_size: int, variant: Variant, public_key: bool) -> list[FheGraph]:
    """Returns the placements that are worth pricing."""
    first = placed(lowered, ring_size, variant, public_key, settles=False)
    last = State(*max(first.states)[:2])
    rotates = any(
        step.kind == "rotate" and state == last for step, state in zip(first.steps, first.states, strict=True)
    )
    if rotates and last.raised and variant != "ss":
        return [first, placed(lowered, ring_size, variant, public_key, settles=True)]
    return [first]


def placed(lowered: Lowered, ring_size: int, variant: Variant, public_key: bool, settles: bool) -> FheGraph:
    """Emits the operations. If it `settles`, the rotations that follow the last product come after one more switch."""
    blocks = lowered.blocks
    roots = [block for _, made in lowered.outputs.values() for block in made]
    depth = max((blocks.depths[root] for root in roots), default=0)
    deadlines = dict.fromkeys(roots, 2 * depth - (depth > 0 and not settles))
    for number in reversed(range(len(blocks.made))):
        if number in deadlines:
            block = blocks.made[number]
            due = deadlines[number] - 1 & ~1 if block.kind.startswith("multiply") else deadlines[number]
            deadlines |= {source: min(deadlines.get(source, due), due) for source in block.sources}
    live = sorted(deadlines)
    distances = {blocks.made[number].operand for number in live if blocks.made[number].kind == "rotate"}
    made, plaintexts, labels = dict[int, int](), dict[int, int](), dict[str, int]()
    steps = _Steps(ring_size, variant, len(distances) > MOST_ROTATION_KEYS, labels)
    for number in live:
        kind, sources, operand, weights = blocks.made[number]
        steps.label = labels.setdefault(blocks.sources[number], len(labels))
        read, due = [made[source] for source in sources], 0 if variant == "ss" else deadlines[number]
        ready = max(map(steps.time, read), default=0)
        if kind.endswith("plain"):
            operand = plaintexts.setdefault(operand, len(plaintexts))
        if kind == "rotate":
            made[number] = steps.rotated(steps.linear(steps.at(read[0], max(ready, due & ~1))), operand)
        elif kind.startswith("multiply"):
            factors = read if variant == "ss" else [steps.at(each, due - 1 & ~1) for each in read]
            made[number] = steps.add(Step(kind, tuple(map(steps.linear, factors)), operand))
        else:
            made[number] = steps.add(Step(kind, tuple(steps.at(each, ready) for each in read), operand, weights))
    results = {}
    for name, (port, held) in lowered.outputs.items():
        results[name] = Result(port=port, steps=tuple(steps.linear(made[block]) for block in held))
    public, positions = blocks.publics.finished([blocks.plaintexts[number] for number in plaintexts])
    return FheGraph(
        ring_size=ring_size,
        variant=variant,
        public_key=public_key,
        inputs=lowered.inputs,
        public=public,
        plaintexts=tuple(each.astype(np.uint32) for each in positions),
        operations=tuple(of_steps(steps.made, steps.labels, lowered.inputs)),
        labels=tuple(labels),
        outputs=results,
    )


class _Steps:
    """Each distinct step is made once."""

    def __init__(self, ring_size: int, variant: Variant, few_keys: bool, sources: Mapping[str, int]) -> None:
        self._sources = sources
        self._row, self._variant, self._few_keys = ring_size // 2, variant, few_keys
        self.made: list[Step] = []
        self.labels: list[int] = []
        self.label = 0
        self._states: list[State] = []
        self._numbers: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        if step not in self._numbers:
            self._states.append(state_after(step, [self._states[source] for source in step.sources], self._variant))
            if len(self.made) == MOST_STEPS:
                source = list(self._sources)[self.label]
                raise NoSolutionError(f"{source}: up to here BGV takes {MOST_STEPS:,} steps, which is the limit")
            self._numbers[step] = len(self.made)
            self.made.append(step)
            self.labels.append(self.label)
        return self._numbers[step]

    def time(self, step: int) -> int:
        return 2 * self._states[step].level + self._states[step].raised

    def linear(self, step: int) -> int:
        return self.add(Step("relinearize", (step,))) if self._states[step].quadratic else step

    def at(self, step: int, time: int) -> int:
        """The same values at a time that is no earlier than theirs."""
        step = self._numbers.get(Step("relinearize", (step,)), step)
        while (now := self.time(step)) < time:
            if now // 2 == time // 2:
                step = self.add(Step("raise", (step,)))
            else:
                step = self.add(Step("switch", (self.linear(step),), now // 2 + 1 if now % 2 else time // 2))
        return step

    def rotated(self, step: int, distance: int) -> int:
        """Rotates a value. With few keys it goes by signed digits, from the highest, so that near distances share
        most."""
        digits = [distance]
        if self._few_keys:
            digits, rest = [], distance % self._row
            while rest % self._row:
                digit = rest & -rest
                digit = -digit if rest & 2 * digit else digit
                digits, rest = [digit % self._row, *digits], rest - digit
            digits = [self._row] * (distance >= self._row) + digits
        for digit in digits:
            step = self.add(Step("rotate", (step,), digit))
        return step
