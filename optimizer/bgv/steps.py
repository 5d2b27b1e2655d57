"""The steps of a packed computation. Each makes one ciphertext, or one for each plaintext prime.

Level 0 has the whole modulus, and no later level has more primes. Switching to a smaller modulus multiplies the
slots by a constant, so every ciphertext holds its values times a factor that its state fixes. With D the primes that
level l + 1 lacks, F(0) = 1 and F(l + 1) = F(l)² / D. A *settled* ciphertext has the factor F(l), and a *raised* one,
such as a product, has F(l)².
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from lathe.errors import InputError, require
from lathe.optimizer.bgv.primes import FULL_BITS
from lathe.optimizer.bgv.refresh import Refresh

Variant = Literal["standard", "ss", "qe"]
"""King's variants, ss and qe, multiply without relinearization."""

Kind = Literal[
    "input", "combine", "add_plain", "multiply_plain", "multiply", "raise", "relinearize", "rotate", "switch", "refresh"
]


class Step(NamedTuple):
    """What the noise and the cost of one operation depend on.

    The `operand` numbers an input or a plaintext, or is the distance of a rotation, or the level that a switch reaches.
    A raised source is switched one level down, and a settled one any number. A refresh takes a settled source, and
    makes one that is settled at the level which its plan names.
    """

    kind: Kind
    sources: tuple[int, ...] = ()
    operand: int = 0
    weights: tuple[int, ...] = ()


class State(NamedTuple):
    level: int = 0
    raised: bool = False
    quadratic: bool = False
    """Whether the ciphertext has three polynomials, as a product does until it is relinearized."""


class Computation(NamedTuple):
    """What the optimizer knows of a program."""

    ring_size: int
    steps: Sequence[Step]
    outputs: Sequence[int]
    span: int
    """The plaintext primes must multiply to this, or more."""
    scalar_plaintexts: frozenset[int] = frozenset()
    """The plaintext operands that have one value in every slot, and so are constant polynomials."""
    variant: Variant = "standard"
    public_key: bool = False
    plaintext_primes: tuple[int, ...] = ()
    """The only plaintext primes that give the right results, or none if any do."""
    plaintext_bits: float = FULL_BITS
    """The most bits, approximately, that a plaintext prime may have."""
    refresh: Refresh | None = None
    reusable: bool = False
    """Whether an input may be a result. Inputs are then at the level of a refresh, and have its noise."""
    other_rotations: frozenset[int] = frozenset()
    """Further rotation distances that need keys, because other programs share the key set."""

    @property
    def slots(self) -> int:
        return self.refresh.slots if self.refresh else self.ring_size


def joined(computations: Sequence[Computation]) -> Computation:
    """Returns one computation that does them all. They may differ only in their steps, outputs and plaintexts."""
    steps, outputs, scalars = list[Step](), list[int](), set[int]()
    for each in computations:
        start = len(steps)
        for step in each.steps:
            operand = step.operand + start * (step.kind in ("input", "add_plain", "multiply_plain"))
            steps.append(step._replace(sources=tuple(start + source for source in step.sources), operand=operand))
        outputs += [start + output for output in each.outputs]
        scalars |= {start + plaintext for plaintext in each.scalar_plaintexts}
    span = max(each.span for each in computations)
    return computations[0]._replace(steps=steps, outputs=outputs, span=span, scalar_plaintexts=frozenset(scalars))


def state_after(
    step: Step, sources: Sequence[State], variant: Variant, refresh: Refresh | None = None, reusable: bool = False
) -> State:
    """Returns the state of a step's result. Raises InputError if the step cannot read sources in those states."""
    count = {"input": 0, "multiply": 2, "combine": max(len(step.weights), 1)}.get(step.kind, 1)
    require(len(sources) == count and bool(step.weights) == (step.kind == "combine"), "it has the wrong operands")
    if step.kind == "refresh" or (step.kind == "input" and reusable):
        if not refresh or variant != "standard":
            raise InputError("the program has no plan for a refresh")
        require(
            not any(source.raised or source.quadratic for source in sources),
            "its source needs a relinearization or a modulus switch first",
        )
        return State(refresh.top)
    if step.kind == "input":
        return State()
    level, raised, _ = sources[0]
    quadratic = any(source.quadratic for source in sources)
    require(all(source.level == level for source in sources), "its sources are at different levels")
    if step.kind in ("combine", "add_plain"):
        require(all(source.raised == raised for source in sources), "its sources have different factors")
        return State(level, raised, quadratic)
    require(quadratic == (step.kind == "relinearize"), "its source has the wrong number of polynomials")
    if step.kind in ("relinearize", "rotate"):
        return State(level, raised)
    if step.kind == "switch":
        require(variant != "ss", "the ss variant cannot switch modulus")
        require(level < step.operand and (not raised or step.operand == level + 1), "it cannot reach that level")
        return State(step.operand)
    # At level 0 both factors are 1.
    require(not (level and any(source.raised for source in sources)), "a source needs a modulus switch first")
    return State(level, raised=True, quadratic=step.kind == "multiply" and variant == "standard")
