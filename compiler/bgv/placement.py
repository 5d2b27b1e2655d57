"""Gives each block a level, and places the relinearizations and modulus switches between them.

A *time* counts half levels: 2l is settled at level l, and 2l + 1 is raised there. Products and rotations wait as long
as they can, since later levels have fewer primes. Sums do not wait, so that products are relinearized once, together.
All refreshes start at one level, so that they share the levels after it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product, starmap
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.formulas import Weight
from lathe.compiler.bgv.lowering import Lowered
from lathe.compiler.bgv.publics import Cells
from lathe.compiler.program.graph import FheGraph, Result
from lathe.compiler.program.operations.packed import MOST_STEPS, of_steps
from lathe.compiler.program.reuse import Reuse
from lathe.errors import NoSolutionError
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.steps import Computation, State, Step, Variant, state_after

MOST_ROTATION_KEYS = 32
"""With more distances than this, each rotation is made of powers of two."""
_UNKNOWN_MODULUS = 2**127 - 1
"""A prime so large that a fraction's residue is priced as the noisiest weight that there is."""


class Timing(NamedTuple):
    """The two choices of a placement that only a price can settle."""

    settles: bool = False
    """Whether the rotations that follow the last product come after one more switch."""
    shares: bool = False
    """Whether a formula's product that several sums read is relinearized and switched once, before them."""


@dataclass(frozen=True)
class Placement:
    """The steps of a lowering in one ring. They can be priced before they are made into a program's operations."""

    lowered: Lowered
    timing: Timing
    computation: Computation
    states: list[State]
    labels: list[str]
    """The place in the source that each step comes from."""
    outputs: dict[str, tuple[int, ...]]
    plaintexts: list[Cells]
    few_keys: bool

    def in_ring(self, ring_size: int) -> "Placement":
        """Returns the same placement in another ring that the lowering serves."""
        computation = self.computation._replace(ring_size=ring_size)
        if self.few_keys:
            return placed(self.lowered, ring_size, computation.variant, computation.public_key, self.timing)
        return replace(self, computation=computation)

    def graph(self, plaintext_primes: tuple[int, ...], reuse: Reuse | None = None) -> FheGraph:
        """Emits the operations. Fractions among the weights become their residues modulo those primes."""
        lowered, final, computation = self.lowered, self, self.computation
        ring_size, variant, public_key = computation.slots, computation.variant, computation.public_key
        if lowered.blocks.has_fractions:
            final = placed(lowered, ring_size, variant, public_key, self.timing, plaintext_primes)
        public, positions = lowered.blocks.publics.finished(final.plaintexts)
        labels = {source: number for number, source in enumerate(dict.fromkeys(final.labels))}
        steps = of_steps(final.computation.steps, [labels[source] for source in final.labels], lowered.inputs)
        return FheGraph(
            ring_size=ring_size,
            variant=variant,
            plaintext_primes=final.computation.plaintext_primes,
            refresh=computation.refresh,
            reuse=reuse or (Reuse(noise={}, selects=False) if computation.reusable else None),
            public_key=public_key,
            inputs=lowered.inputs,
            public=public,
            plaintexts=tuple(each.astype(np.uint32) for each in positions),
            operations=tuple(steps),
            labels=tuple(labels),
            outputs={name: Result(port=port, steps=final.outputs[name]) for name, (port, _) in lowered.outputs.items()},
        )


def placements(lowered: Lowered, ring_size: int, variant: Variant, public_key: bool) -> list[Placement]:
    """Returns the placements that are worth pricing."""
    first, blocks = placed(lowered, ring_size, variant, public_key, Timing()), lowered.blocks
    last = State(*max(first.states)[:2])
    pairs = zip(first.computation.steps, first.states, strict=True)
    rotates = any(step.kind == "rotate" and state == last for step, state in pairs)
    settling = (False, True) if rotates and last.raised and variant != "ss" and not lowered.refreshing else (False,)
    sharing = (True, False) if _shared(blocks, range(len(blocks.made))) else (False,)
    return [
        placed(lowered, ring_size, variant, public_key, timing) if any(timing) else first
        for timing in starmap(Timing, product(settling, sharing))
    ]


def placed(
    lowered: Lowered,
    ring_size: int,
    variant: Variant,
    public_key: bool,
    timing: Timing,
    plaintext_primes: tuple[int, ...] = (),
) -> Placement:
    """Makes the steps. Until the plaintext primes are known, steps with fractions can be priced but not run."""
    blocks, primes = lowered.blocks, (lowered.modulus,) if lowered.modulus else plaintext_primes
    deadlines, modulus = _deadlines(lowered, timing.settles), prod(primes) if primes else _UNKNOWN_MODULUS
    live = sorted(deadlines)
    shared = _shared(blocks, live) if timing.shares else set()
    distances = {blocks.made[number].operand for number in live if blocks.made[number].kind == "rotate"}
    made, plaintexts, few_keys = dict[int, int](), dict[int, int](), len(distances) > MOST_ROTATION_KEYS
    plan, last = lowered.refreshing or (None, 0)
    steps = _Steps(ring_size, variant, few_keys, plan, bool(lowered.reused))
    for number in live:
        kind, sources, operand, weights = blocks.made[number]
        steps.label = blocks.sources[number]
        read, due = [made[source] for source in sources], 0 if variant == "ss" else deadlines[number]
        ready = max(map(steps.time, read), default=0)
        if kind.endswith("plain"):
            operand = plaintexts.setdefault(operand, len(plaintexts))
        if kind == "refresh":
            made[number] = steps.add(Step(kind, (steps.at(read[0], 2 * last),)))
        elif kind == "rotate":
            made[number] = steps.rotated(steps.linear(steps.at(read[0], max(ready, due & ~1))), operand)
        elif kind.startswith("multiply"):
            factors = read if variant == "ss" else [steps.at(each, due - 1 & ~1) for each in read]
            made[number] = steps.add(Step(kind, tuple(map(steps.linear, factors)), operand))
            if number in shared:
                made[number] = steps.at(steps.linear(made[number]), due)
        else:
            integers = tuple(_residue(weight, modulus) for weight in weights)
            if integers == (modulus + 1,):  # It stands for a conversion's constant, which comes after all else.
                read = list(map(steps.linear, read))
            made[number] = steps.add(Step(kind, tuple(steps.at(each, ready) for each in read), operand, integers))
    outputs = {name: tuple(steps.linear(made[block]) for block in held) for name, (_, held) in lowered.outputs.items()}
    cells = [blocks.plaintexts[number] for number in plaintexts]
    computation = Computation(
        plan.ring_size if plan else ring_size,
        tuple(steps.made),
        outputs=sorted({step for held in outputs.values() for step in held}),
        span=lowered.span,
        scalar_plaintexts=frozenset(number for number, each in enumerate(cells) if len(each) == 1),
        variant=variant,
        public_key=public_key,
        plaintext_primes=primes,
        plaintext_bits=lowered.plaintext_bits,
        refresh=plan,
        reusable=bool(lowered.reused),
    )
    return Placement(lowered, timing, computation, steps.states, steps.labels, outputs, cells, few_keys)


def _deadlines(lowered: Lowered, settles: bool) -> dict[int, int]:
    """Returns the latest time of each block that an output needs."""
    blocks, roots = lowered.blocks, [block for _, made in lowered.outputs.values() for block in made]
    depth = lowered.refreshing.last if lowered.refreshing else max((blocks.depths[root] for root in roots), default=0)
    deadlines = dict.fromkeys(roots, 2 * depth - (depth > 0 and not settles))
    for number in reversed(range(len(blocks.made))):
        if number in deadlines:
            block = blocks.made[number]
            due = deadlines[number] - 1 & ~1 if block.kind.startswith("multiply") else deadlines[number]
            due = 2 * depth if block.kind == "refresh" else due
            deadlines |= {source: min(deadlines.get(source, due), due) for source in block.sources}
    return deadlines


def _shared(blocks: Blocks, live: Iterable[int]) -> set[int]:
    """Finds the products of formulas that several of the live blocks read."""
    readers = Counter(source for number in live for source in blocks.made[number].sources)
    return {number for number in blocks.monomials if readers[number] > 1}


def _residue(weight: Weight, modulus: int) -> int:
    """Returns the integer nearest 0 that stands for a fraction. An integer stands for itself."""
    if weight.denominator == 1:
        return int(weight)
    return (weight.numerator * pow(weight.denominator, -1, modulus) + modulus // 2) % modulus - modulus // 2


class _Steps:
    """Collects the steps of a placement, and makes each distinct step only once."""

    def __init__(self, ring_size: int, variant: Variant, few_keys: bool, plan: Refresh | None, reusable: bool) -> None:
        self._row, self._variant, self._few_keys = ring_size // 2, variant, few_keys
        self._plan, self._reusable = plan, reusable
        self.made: list[Step] = []
        self.labels: list[str] = []
        self.label = ""
        self.states: list[State] = []
        self._numbers: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        if step not in self._numbers:
            sources = [self.states[source] for source in step.sources]
            self.states.append(state_after(step, sources, self._variant, self._plan, self._reusable))
            if len(self.made) == MOST_STEPS:
                raise NoSolutionError(
                    f"{self.label}: the program is too long for BGV: by this line it has reached the limit of "
                    f"{MOST_STEPS:,} steps"
                )
            self._numbers[step] = len(self.made)
            self.made.append(step)
            self.labels.append(self.label)
        return self._numbers[step]

    def time(self, step: int) -> int:
        return 2 * self.states[step].level + self.states[step].raised

    def linear(self, step: int) -> int:
        return self.add(Step("relinearize", (step,))) if self.states[step].quadratic else step

    def at(self, step: int, time: int) -> int:
        """Brings a value forward to a time, by raising it and switching its modulus."""
        step = self._numbers.get(Step("relinearize", (step,)), step)
        while (now := self.time(step)) < time:
            if now // 2 == time // 2:
                step = self.add(Step("raise", (step,)))
            else:
                step = self.add(Step("switch", (self.linear(step),), now // 2 + 1 if now % 2 else time // 2))
        return step

    def rotated(self, step: int, distance: int) -> int:
        """Rotates a value. With few keys, the distance is split into signed powers of two, the highest first, so that
        nearby distances share most of their rotations.
        """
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
