"""The keys that a BGV program needs. They do not depend on its plaintext primes or its levels."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from lathe.compiler.storage import Record
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import Computation, Step, Variant

Number = Annotated[int, Field(ge=0, lt=2**63)]


class KeyName(NamedTuple):
    kind: Literal["relinearization", "rotation", "equation", "public"]
    """An equation is that of King's QE variant."""
    distance: Number = 0


class BgvKeySpecification(Record):
    ring_size: Number
    primes: tuple[Number, ...]
    special_primes: tuple[Number, ...]
    digit_primes: Number
    noise_std: float
    variant: Variant
    evaluation: tuple[KeyName, ...]

    def shortfall(self, needed: "BgvKeySpecification") -> str | None:
        """Why these keys do not serve a program that needs those."""
        for field, wanted in needed:
            if field != "evaluation" and getattr(self, field) != wanted:
                return f"it has other parameters ({field})"
        for kind, distance in sorted(set(needed.evaluation) - set(self.evaluation)):
            return f"it needs the {kind} key" + f" for the distance {distance}" * (kind == "rotation")
        return None

    def words(self, key: KeyName) -> int:
        """Of its bodies."""
        if key.kind in ("equation", "public"):
            return len(self.primes) * self.ring_size
        digits = -(-len(self.primes) // max(self.digit_primes, 1))
        return digits * len(self.primes + self.special_primes) * self.ring_size

    @property
    def stored_bytes(self) -> int:
        """Of the evaluation keys on disk, where a seed stands for the masks."""
        return 8 * sum(map(self.words, self.evaluation))

    @property
    def expanded_bytes(self) -> int:
        return 2 * self.stored_bytes


def key_for(step: Step, variant: Variant) -> KeyName | None:
    if step.kind == "rotate":
        return KeyName("rotation", step.operand)
    if step.kind == "relinearize":
        return KeyName("relinearization")
    return KeyName("equation") if (step.kind, variant) == ("multiply", "qe") else None


def specification(computation: Computation, parameters: BgvParameters) -> BgvKeySpecification:
    keys = {key for step in computation.steps if (key := key_for(step, computation.variant))}
    shared = parameters.model_dump(exclude={"plaintext_primes", "levels"})
    return BgvKeySpecification(**shared, evaluation=tuple(sorted(keys)))
