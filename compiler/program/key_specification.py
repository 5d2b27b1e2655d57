"""Which keys a program needs. A key set serves every program whose specification it contains."""

from collections.abc import Container, Iterator, Sequence
from operator import not_
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.reuse import Reuse, StoredForm
from lathe.compiler.program.secrets import RING, Secret, kind_of, named, part_of
from lathe.compiler.storage import Record
from lathe.errors import InputError, require
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.steps import Computation, Step, Variant
from lathe.optimizer.conversions import SWITCH_ROWS
from lathe.optimizer.limbs import limb_count
from lathe.optimizer.method import LONGEST_BLOCK, WIDEST_UNFOLDING, KeyDistribution, Method
from lathe.optimizer.parameters import Parameters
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
            "its keys are not those of its stages",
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
            return None if self == needed else "this one is mixed, and needs keys of its own"
        if needed.secrets and not self.secrets:
            return "this one needs TFHE keys"
        if needed.ring and (problem := self.ring.shortfall(needed.ring) if self.ring else "this one needs BGV keys"):
            return problem
        for name, wanted in needed.secrets.items():
            if self.secrets.get(name) != wanted:
                shape = f"{wanted.rank} × {wanted.size} {wanted.distribution} coefficients"
                return f"it needs a {name} secret of {shape} and σ = 2^{wanted.log2_std:.4g}"
        if needed.slots and needed.slots != self.slots:
            return "it needs other keys for its ring of slots"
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


def specification(graph: FheGraph, *sets: Parameters, ring: BgvParameters | None = None) -> KeySpecification:
    """Lists the keys of a graph, given the parameters of each part, and those of its packed values."""
    if bool(ring) != bool(graph.ring_size):
        raise InputError("it needs BGV parameters if it has packed values, and only then")
    if len(sets) != len(graph.parts):
        raise InputError(f"its operations need {len(graph.parts)} parameter sets, and it has {len(sets)}")
    secrets: dict[Secret, SecretSpecification] = {}
    for number, (part, p) in enumerate(zip(graph.parts, sets, strict=True)):
        secrets |= _secrets(number, p, part.has_small, part.rotated)
    keys = [key for number, p in enumerate(sets) for key in _evaluation_keys(graph, number, p)]
    if graph.reuse and graph.reuse.stored and (trace := storage_key(graph.reuse.stored)) not in keys:
        require(all(key.kind != "trace" for key in keys), "its results are stored by another trace key than it has")
        keys.append(trace)
    packed = ring_keys(graph.computation, ring) if ring else None
    require(_slots(sets) or not graph.slots, "the program needs the parameters of a ring of slots")
    return KeySpecification(
        secrets=secrets, evaluation=tuple(keys), reproducible=_reproducible(sets), ring=packed, slots=_slots(sets)
    )


def storage_key(form: StoredForm) -> EvaluationKeySpecification:
    """Returns the trace key that packs a reusable program's results."""
    return EvaluationKeySpecification(
        kind="trace", source="large", target="large", base_log=form.base_log, level=form.level
    )


def check_specification(
    keys: KeySpecification, sets: Sequence[Parameters], ring: BgvParameters | None, reuse: Reuse | None
) -> None:
    """Refuses a secret or a key that no graph could ask of those parameters, so that rating them rates the keys."""
    fault, secrets = "its keys are not those of its parameters", dict[Secret, SecretSpecification]()
    rotated = {key.target: key.source for key in keys.evaluation if key.kind == "bootstrap"}
    for number, p in enumerate(sets):
        secrets |= _secrets(number, p, named("small", number) in keys.secrets, rotated.get(named("large", number)))
    require(keys.secrets == secrets and keys.reproducible == _reproducible(sets) and keys.slots == _slots(sets), fault)
    storing = [storage_key(reuse.stored)] if reuse and reuse.stored else []
    require(set(storing) <= set(keys.evaluation), fault)
    for key in set(keys.evaluation) - set(storing):
        require({key.source, key.target} <= secrets.keys(), fault)
        large, small = (named(kind, part_of(key.target)) for kind in ("large", "small"))
        sources = {"key_switch": secrets.keys() - {small}, "bootstrap": {large, small}}.get(key.kind, {large})
        require(key.source in sources and key.target == (small if key.kind == "key_switch" else large), fault)
        require(key == _key(sets[part_of(key.target)], key.kind, key.source, key.target, key.boxes), fault)
    require(len({(key.kind, key.source, key.target) for key in keys.evaluation}) == len(keys.evaluation), fault)
    names = set(keys.ring_keys)
    require(keys.ring == (ring and _ring_keys(names, ring)), fault)
    if ring:
        kinds = {"rotation", "relinearization"} if ring.digit_primes else set()
        kinds |= {"low_rotation", "to_subring", "from_subring"} if ring.refresh else set()
        require({name.kind for name in names} <= kinds | ({"equation"} if ring.variant == "qe" else set()), fault)
        require(all(name.distance < ring.slots for name in names), fault)


def _slots(sets: Sequence[Parameters]) -> SlotsParameters | None:
    require(not any(p.slots for p in sets[1:]), "only its first parameter set may have a ring of slots")
    return sets[0].slots if sets else None


def _reproducible(sets: Sequence[Parameters]) -> bool:
    if len({p.reproducible for p in sets}) > 1:
        raise InputError("either all of its parameter sets are reproducible, or none")
    return any(p.reproducible for p in sets)


def _secrets(number: int, p: Parameters, has_small: bool, rotated: Secret | None) -> dict[Secret, SecretSpecification]:
    """Returns the secrets of one part, whose bootstraps read ciphertexts under `rotated`."""
    large, small = named("large", number), named("small", number)
    if p.key_distribution != "binary" and not (has_small and rotated == small):
        raise InputError(f"{p.key_distribution} keys are for rotations by an LWE key, and the program has none")
    if has_small and not p.ks_level:  # A set without them has no LWE key, and none would be rated.
        raise InputError("the program needs ks_base_log and ks_level")
    secrets = {
        large: SecretSpecification(
            rank=p.glwe_dimension,
            size=p.polynomial_size,
            noise=p.noise,
            log2_std=p.glwe_log2_std,
            prefix=small if p.method.shared else None,
        )
    }
    if p.block_length > LONGEST_BLOCK:
        raise InputError(
            f"Lathe runs blocks of up to {LONGEST_BLOCK} bits; a block_length of {p.block_length} can only be checked"
        )
    if has_small:
        secrets[small] = SecretSpecification(
            rank=p.lwe_dimension,
            size=1,
            noise=p.noise,
            log2_std=p.lwe_log2_std,
            distribution=p.key_distribution,
            block_length=p.block_length,
        )
    return secrets


def key_for(step: Step, variant: Variant) -> KeyName | None:
    if step.kind == "rotate":
        return KeyName("rotation", step.operand)
    if step.kind == "relinearize":
        return KeyName("relinearization")
    return KeyName("equation") if (step.kind, variant) == ("multiply", "qe") else None


def ring_keys(computation: Computation, parameters: BgvParameters) -> RingKeys:
    keys = {key for step in computation.steps if (key := key_for(step, computation.variant))}
    keys |= {KeyName("rotation", distance) for distance in computation.other_rotations}
    if plan := computation.refresh:
        keys |= {KeyName("rotation", distance) for distance in plan.distances_up}
        keys |= {KeyName("low_rotation", distance) for distance in plan.distances_down}
        keys |= {KeyName("relinearization"), KeyName("to_subring"), KeyName("from_subring")}
    return _ring_keys(keys, parameters)


def _ring_keys(keys: set[KeyName], parameters: BgvParameters) -> RingKeys:
    shared = parameters.model_dump(exclude={"plaintext_primes", "levels"})
    return RingKeys(**shared, evaluation=tuple(sorted(keys)))


def _key(p: Parameters, kind: KeyKind, source: Secret, target: Secret, boxes: int = 1) -> EvaluationKeySpecification:
    """Returns a key of that kind under a secret of the set `p`."""
    name = {"key_switch": "ks", "bootstrap": "pbs"}.get(kind, "pack")
    if not (gadget := p.gadget(name)).level:
        raise InputError(f"the program needs {name}_base_log and {name}_level")
    fields = {
        "key_switch": {"word_bits": 32 if p.narrow() else 64, "degree": p.ks_degree, "seeded": p.seeded_keys > 0},
        "bootstrap": {"unfolding": p.unfolding, "seeded": p.seeded_keys > 1},
        "packing": {"boxes": boxes},
    }
    given = {"kind": kind, "source": source, "target": target, "base_log": gadget.base_log, "level": gadget.level}
    return EvaluationKeySpecification.model_validate(given | fields.get(kind, {}))


def _evaluation_keys(graph: FheGraph, number: int, p: Parameters) -> Iterator[EvaluationKeySpecification]:
    """Yields the keys that are encrypted under the secrets of one part."""
    part, large = graph.parts[number], named("large", number)
    for origin, target in graph.switches:
        if target == named("small", number):
            yield _key(p, "key_switch", origin, target)
    if part.rotated:
        yield _key(p, "bootstrap", part.rotated, large)
    conversion = part.conversion(p.circuit_bootstrap)
    if part.selects and not (conversion and p.cbs_level):
        raise InputError("the program needs circuit_bootstrap, cbs_base_log and cbs_level")
    if part.traces and conversion == "classic":
        raise InputError("packed GGSW bits need the trace key of the refined circuit bootstrap")
    if part.multiplies and part.selects and p.circuit_bootstrap != "refined":
        raise InputError("beside a tensor product, circuit_bootstrap must be refined")
    if part.packing == "packing":
        yield _key(p, "packing", large, large, part.packed_boxes)
    elif conversion not in (None, "sent"):
        yield _key(p, "functional" if conversion == "classic" else "trace", large, large)
