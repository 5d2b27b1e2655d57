"""Keys as they are stored."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lathe.compiler.bgv.keys import BgvKeySpecification
from lathe.compiler.program.key_specification import KeySpecification
from lathe.compiler.program.secrets import Secret
from lathe.compiler.storage import Bytes, Record, Words
from lathe.optimizer.errors import InputError

KeyId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class Seeded(Record):
    """The bodies of some ciphertexts, and the public seed that their masks come from."""

    generator: Literal["chacha20"] = "chacha20"
    seed: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    bodies: Words


class _Stored(Record):
    id: KeyId
    specification: KeySpecification


class StoredSecrets(_Stored):
    bits: dict[Secret, Bytes]

    @model_validator(mode="after")
    def _check(self) -> Self:
        dimensions = {name: secret.dimension for name, secret in self.specification.secrets.items()}
        if dimensions != {name: len(bits) for name, bits in self.bits.items()}:
            raise InputError("its secrets are not those of its specification")
        for name, secret in self.specification.secrets.items():
            if secret.distribution != "ternary" and self.bits[name].max() > 1:
                raise InputError(f"its {name} secret holds a value that is not a bit")
        return self

    def wipe(self) -> None:
        for bits in self.bits.values():
            bits.fill(0)


class StoredEvaluation(_Stored):
    keys: tuple[Seeded, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = {name for key in self.specification.evaluation for name in (key.source, key.target)}
        if len(self.keys) != len(self.specification.evaluation) or not names <= set(self.specification.secrets):
            raise InputError("its keys are not those of its specification")
        return self


class StoredPublic(_Stored):
    keys: dict[Secret, Seeded]

    @model_validator(mode="after")
    def _check(self) -> Self:
        dimensions = {name: each.dimension for name, each in self.specification.secrets.items()}
        if any(len(key.bodies) != dimensions.get(name) for name, key in self.keys.items()):
            raise InputError("its keys are not those of its specification")
        return self


class _StoredBgv(Record):
    scheme: Literal["bgv"] = "bgv"
    id: KeyId
    specification: BgvKeySpecification


class BgvSecret(_StoredBgv):
    values: Bytes

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.values) != self.specification.ring_size:
            raise InputError("its secret is not that of its specification")
        return self

    def wipe(self) -> None:
        self.values.fill(0)


class BgvRows(_StoredBgv):
    """Evaluation keys, or a public key."""

    keys: tuple[Seeded, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [len(key.bodies) for key in self.keys] != list(map(self.specification.words, self.specification.evaluation)):
            raise InputError("its keys are not those of its specification")
        return self
