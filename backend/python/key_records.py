"""Keys as they are stored. The runtime checks them against their specification."""

from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from lathe.compiler.program.key_specification import KeySpecification
from lathe.compiler.program.secrets import AnySecret
from lathe.compiler.storage import Bytes, Record, Words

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


class StoredSecrets(_Stored):
    bits: dict[AnySecret, Bytes]
    stages: "tuple[StoredSecrets, ...]" = Field(default=(), exclude_if=not_)

    def wipe(self) -> None:
        for bits in self.bits.values():
            bits.fill(0)
        for stage in self.stages:
            stage.wipe()


class StoredEvaluation(_Stored):
    keys: tuple[Seeded, ...]
    """The keys of the specification's `evaluation`, and then those of its ring, its crossings or its slots."""
    stages: "tuple[StoredEvaluation, ...]" = Field(default=(), exclude_if=not_)


class StoredPublic(_Stored):
    keys: dict[AnySecret, Seeded]
    stages: "tuple[StoredPublic, ...]" = Field(default=(), exclude_if=not_)
