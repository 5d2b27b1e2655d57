"""Keys as they are stored."""

from operator import not_
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lathe.compiler.program.key_specification import KeyName, KeySpecification
from lathe.compiler.program.secrets import RING, AnySecret
from lathe.compiler.storage import Bytes, Record, Words
from lathe.errors import InputError, require

KeyId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class Seeded(Record):
    """The bodies of some ciphertexts, and the public seed that their masks come from."""

    generator: Literal["chacha20"] = "chacha20"
    seed: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    bodies: Words


class _Stored(Record):
    id: KeyId
    specification: KeySpecification
    stages: "tuple[_Stored, ...]" = Field(default=(), exclude_if=not_)
    """For a mixed program, such a record for each stage."""

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        found = [(each.id, each.specification) for each in self.stages]
        if found != [(self.id, each) for each in self.specification.stages]:
            raise InputError("its keys are not those of its specification")
        return self


class StoredSecrets(_Stored):
    bits: dict[AnySecret, Bytes]
    stages: "tuple[StoredSecrets, ...]" = Field(default=(), exclude_if=not_)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.specification.dimensions != {name: len(bits) for name, bits in self.bits.items()}:
            raise InputError("its secrets are not those of its specification")
        for name, secret in self.specification.secrets.items():
            if secret.distribution != "ternary" and self.bits[name].max() > 1:
                raise InputError(f"its {name} secret holds a value that is not a bit")
        return self

    def wipe(self) -> None:
        for bits in self.bits.values():
            bits.fill(0)
        for stage in self.stages:
            stage.wipe()


class StoredEvaluation(_Stored):
    keys: tuple[Seeded, ...]
    """Those of the specification's `evaluation`, and then those of its ring, its crossings or its slots."""
    stages: "tuple[StoredEvaluation, ...]" = Field(default=(), exclude_if=not_)

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = {name for key in self.specification.evaluation for name in (key.source, key.target)}
        count, ring = len(self.specification.evaluation), self.specification.ring
        fault, specification = "its keys are not those of its specification", self.specification
        names |= {"large"} if specification.slots else set()
        require(len(self.keys) >= count and names <= set(specification.secrets), fault)
        words = list(map(ring.words, ring.evaluation)) if ring else specification.crossing_words
        require([len(key.bodies) for key in self.keys[count:]] == words + specification.slots_words, fault)
        return self


class StoredPublic(_Stored):
    keys: dict[AnySecret, Seeded]
    stages: "tuple[StoredPublic, ...]" = Field(default=(), exclude_if=not_)

    @model_validator(mode="after")
    def _check(self) -> Self:
        ring = self.specification.ring
        words = self.specification.dimensions | ({RING: ring.words(KeyName("public"))} if ring else {})
        if any(len(key.bodies) != words.get(name) for name, key in self.keys.items()):
            raise InputError("its keys are not those of its specification")
        return self
