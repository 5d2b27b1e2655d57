"""Describes a set of keys, and counts its bytes. A key set serves every program whose specification it contains.

The runtime has the same records, since it makes keys without Python. The compiler needs sizes and cannot import it.
tests/backend/test_lathe_run.py holds the two counts together.
"""

from collections.abc import Container
from operator import not_
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from lathe.compiler.program.secrets import RING, Secret, kind_of
from lathe.compiler.storage import Record
from lathe.errors import InputError, require
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.steps import Variant
from lathe.optimizer.conversions import SWITCH_ROWS
from lathe.optimizer.limbs import limb_count
from lathe.optimizer.method import LONGEST_BLOCK, WIDEST_UNFOLDING, KeyDistribution, Method
from lathe.optimizer.point import Gadget, Point
from lathe.optimizer.slots import Glwe, SlotsParameters, key_bytes, key_words

KeyKind = Literal["key_switch", "bootstrap", "packing", "functional", "trace"]
Count = Annotated[int, Field(ge=1, le=2**21)]
Number = Annotated[int, Field(ge=0, lt=2**63)]


class SecretSpecification(Record):
    """`rank` polynomials of `size` coefficients, and the noise of whatever is encrypted under them."""

    rank: Count
    size: Count
    distribution: KeyDistribution = "binary"
    block_length: Annotated[int, Field(ge=1, le=LONGEST_BLOCK)] = 1
    prefix: Secret | None = None
    """The secret whose coefficients this one starts with, if any. The rest has its own distribution."""
    noise: Literal["gaussian", "tuniform"]
    log2_std: Annotated[float, Field(lt=0)]

    @property
    def dimension(self) -> int:
        return self.rank * self.size


class EvaluationKeySpecification(Record):
    """An encryption of the secret `source` under the secret `target`."""

    kind: KeyKind
    source: Secret
    target: Secret
    base_log: Count
    level: Count
    word_bits: Literal[32, 64] = 64
    degree: Literal[1, 16, 32, 64] = Field(default=1, exclude_if=lambda degree: degree == 1)
    """The degree of the ring in which a key switch multiplies."""
    boxes: Count = 1
    unfolding: Annotated[int, Field(ge=1, le=WIDEST_UNFOLDING)] = 1
    seeded: bool = False
    """Whether it is expanded only as it is used."""


class KeyName(NamedTuple):
    kind: Literal["relinearization", "rotation", "equation", "public", "low_rotation", "to_subring", "from_subring"]
    """An equation is that of King's QE variant. The last three are for a refresh: its rotations on the last levels, and
    its switches to the subring's key and back."""
    distance: Number = 0


class RingKeys(Record):
    """The keys of packed values. They do not depend on the plaintext primes or the levels."""

    ring_size: Number
    primes: tuple[Number, ...]
    special_primes: tuple[Number, ...]
    digit_primes: Number
    noise_std: float
    variant: Variant
    evaluation: tuple[KeyName, ...]
    refresh: Refresh | None = Field(default=None, exclude_if=lambda plan: plan is None)

    def shortfall(self, needed: "RingKeys") -> str | None:
        """Why these keys do not serve a program that needs those."""
        for field, wanted in needed:
            if field != "evaluation" and getattr(self, field) != wanted:
                return f"it has other parameters ({field})"
        for kind, distance in sorted(set(needed.evaluation) - set(self.evaluation)):
            return f"it needs the {kind} key" + f" for the distance {distance}" * kind.endswith("rotation")
        return None

    def words(self, key: KeyName) -> int:
        """Counts the words of a key's bodies."""
        if key.kind in ("equation", "public"):
            return len(self.primes) * self.ring_size
        if key.kind == "to_subring":
            return self.refresh.subring_digits * self.ring_size if self.refresh else 0
        primes = self.primes[: self.refresh.low_primes] if self.refresh and key.kind == "low_rotation" else self.primes
        digits = -(-len(primes) // max(self.digit_primes, 1))
        return digits * len(primes + self.special_primes) * self.ring_size


class CrossingKey(Record):
    """An encryption of a secret of the stage `source`, in a mixed program, under one of the stage `target`."""

    source: Number
    target: Number
    secret: Secret
    """The name of the TFHE secret, in whichever of the two stages is TFHE's."""
    dimension: Number
    rows: Number
    """For a crossing to BGV, the secret is padded to `dimension`, and laid out to decrypt this many ciphertexts at
    once.
    """
    plaintext_primes: tuple[Number, ...]


class KeySpecification(Record):
    secrets: dict[Secret, SecretSpecification]
    evaluation: tuple[EvaluationKeySpecification, ...]
    reproducible: bool = False
    """Whether they are expanded for exact products. Stored keys serve either way."""
    ring: RingKeys | None = Field(default=None, exclude_if=lambda ring: ring is None)
    slots: SlotsParameters | None = Field(default=None, exclude_if=lambda slots: slots is None)
    """The parameters of the keys with which lookups under the first GLWE secret share a ring of slots."""
    stages: tuple["KeySpecification", ...] = Field(default=(), exclude_if=not_)
    crossings: tuple[CrossingKey, ...] = Field(default=(), exclude_if=not_)
    """The key of each crossing. A mixed program has only these and the keys of its stages."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        nested = any(each.stages for each in self.stages)
        require(
            not (self.stages and (self.secrets or self.ring or self.slots or nested)),
            "the keys that it lists are not those that its stages need",
        )
        _ = self.crossing_words
        return self

    @property
    def crossing_words(self) -> list[int]:
        """The words of the key of each crossing. They are expanded only while they are used."""
        return list(map(self._crossing_words, self.crossings))

    def _crossing_words(self, key: CrossingKey) -> int:
        fault = "the key of a crossing does not fit its stages"
        require(key.source < key.target < len(self.stages), fault)
        source, target = self.stages[key.source], self.stages[key.target]
        if source.ring and key.secret in target.secrets and kind_of(key.secret) == "large":
            return SWITCH_ROWS * max(source.ring.ring_size, target.secrets[key.secret].size)
        if not (
            target.ring and key.secret in source.secrets and key.dimension.bit_count() == 1 == key.rows.bit_count()
        ):
            raise InputError(fault)
        size = target.ring.ring_size
        require(source.secrets[key.secret].dimension <= key.dimension < size and key.rows <= size, fault)
        return len(key.plaintext_primes) * len(target.ring.primes) * size

    @property
    def glwe(self) -> Glwe:
        """The GLWE secret of the ciphertexts that the ring of slots takes and gives."""
        secret = self.secrets["large"]
        return Glwe(secret.rank, secret.size, secret.log2_std)

    @property
    def slots_words(self) -> list[int]:
        """The words of each stored part of the keys of the ring of slots."""
        return key_words(self.slots, self.glwe) if self.slots else []

    @property
    def ring_keys(self) -> tuple[KeyName, ...]:
        return self.ring.evaluation if self.ring else ()

    @property
    def dimensions(self) -> dict[str, int]:
        """The coefficients of each secret."""
        return {name: each.dimension for name, each in self.secrets.items()} | (
            {RING: self.ring.ring_size} if self.ring else {}
        )

    def only(self, keys: Container[object]) -> "KeySpecification":
        """Returns the same secrets, with no other evaluation keys than those."""
        ring = self.ring and self.ring.model_copy(
            update={"evaluation": tuple(filter(keys.__contains__, self.ring_keys))}
        )
        evaluation, slots = (
            tuple(filter(keys.__contains__, self.evaluation)),
            self.slots if self.slots in keys else None,
        )
        return self.model_copy(update={"evaluation": evaluation, "ring": ring, "slots": slots})

    def traces(self, secret: Secret) -> bool:
        """Whether that secret has a trace key."""
        return any((key.kind, key.target) == ("trace", secret) for key in self.evaluation)

    def shortfall(self, needed: "KeySpecification") -> str | None:
        """Why these keys do not serve a program that needs those."""
        if needed.stages:
            return None if self == needed else "this program is mixed, and needs keys of its own"
        if needed.secrets and not self.secrets:
            return "this program needs TFHE keys"
        if needed.ring and (
            problem := self.ring.shortfall(needed.ring) if self.ring else "this program needs BGV keys"
        ):
            return problem
        for name, wanted in needed.secrets.items():
            if self.secrets.get(name) != wanted:
                shape = f"{wanted.rank} × {wanted.size} {wanted.distribution} coefficients"
                return f"it needs a {name} secret of {shape} and σ = 2^{wanted.log2_std:.4g}"
        if needed.slots and needed.slots != self.slots:
            return "it needs different keys for the pattern slots"
        for key in needed.evaluation:
            if key not in self.evaluation:
                digits = f"{key.level} × {key.base_log} bits of digits{', seeded' * key.seeded}"
                unfolded = f", unfolded by {key.unfolding}" * (key.unfolding > 1)
                degree = f", of degree {key.degree}" * (key.degree > 1)
                return f"it needs a {key.kind.replace('_', '-')} key with {digits}{degree}{unfolded}"
        return None

    def method(self, secret: Secret, unfolding: int = 1) -> Method:
        """Returns the method of the rotations by a secret."""
        return Method(self.secrets[secret].distribution, self.secrets[secret].block_length, unfolding)

    def is_compact(self, key: EvaluationKeySpecification) -> bool:
        """Whether it switches from a secret to its prefix."""
        return key.kind == "key_switch" and self.secrets[key.source].prefix == key.target

    @property
    def stored_bytes(self) -> int:
        """The size of the evaluation keys on disk, where a seed stands for the masks."""
        if self.stages:
            return sum(each.stored_bytes for each in self.stages) + 8 * sum(self.crossing_words)
        words = sum(self._rows(key) * self.secrets[key.target].size for key in self.evaluation)
        return 8 * (words + self._ring_words + sum(self.slots_words))

    @property
    def _ring_words(self) -> int:
        return sum(map(self.ring.words, self.ring_keys)) if self.ring else 0

    @property
    def expanded_bytes(self) -> int:
        if self.stages:
            return sum(each.expanded_bytes for each in self.stages) + 8 * sum(self.crossing_words)

        def row_bytes(key: EvaluationKeySpecification) -> int:
            target = self.secrets[key.target]
            if key.seeded:
                return 8 * target.size
            if key.degree > 1:  # Beside its body, a row has its share of a mask, in a double for each 32 bits.
                return 8 + target.rank // key.degree * key.word_bits // 4
            return (target.rank + 1) * target.size * key.word_bits // 8 * self._limbs(key)

        slots = key_bytes(self.slots, self.glwe) if self.slots else 0
        return sum(self._rows(key) * row_bytes(key) for key in self.evaluation) + 16 * self._ring_words + slots

    def _limbs(self, key: EvaluationKeySpecification) -> int:
        target = self.secrets[key.target]
        if key.kind in ("key_switch", "functional"):  # Those are multiplied as integers.
            return 1
        inputs = {"bootstrap": target.rank + 1, "packing": target.dimension}.get(key.kind, target.rank)
        ring = Point(k=target.rank, N=target.size, exact=self.reproducible)
        return int(limb_count(ring, Gadget(key.base_log, key.level), inputs))

    def _rows(self, key: EvaluationKeySpecification) -> int:
        """How many ciphertexts the key holds."""
        source, rank = self.secrets[key.source], self.secrets[key.target].rank
        method, size = self.method(key.source, key.unfolding), self.secrets[key.target].size
        automorphisms = rank + 1 + (2 * max(size // 128, 1) + 1) * rank if method.key_distribution == "ternary" else 0
        for_each_level = {
            "key_switch": source.dimension - self.is_compact(key) * rank,
            "bootstrap": source.dimension // method.width * method.terms * (rank + 1) + automorphisms,
            "packing": source.dimension,
            "functional": (source.dimension + 1) * (rank + 1),
            "trace": (source.size.bit_length() - 1 + rank) * rank,
        }
        return key.level * for_each_level[key.kind]
