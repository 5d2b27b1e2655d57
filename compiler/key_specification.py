"""Which keys a program needs. A key set serves every program whose specification it contains."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.fhe.secrets import Secret, named
from lathe.compiler.storage import Record
from lathe.optimizer.errors import InputError
from lathe.optimizer.limbs import limb_count
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Gadget, Point

KeyKind = Literal["key_switch", "bootstrap", "packing", "functional", "trace"]
Count = Annotated[int, Field(ge=1, le=2**21)]


class SecretSpecification(Record):
    """`rank` polynomials of `size` coefficients, and the noise of whatever is encrypted under them."""

    rank: Count
    size: Count
    distribution: Literal["binary"] = "binary"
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
    boxes: Count = 1


class KeySpecification(Record):
    secrets: dict[Secret, SecretSpecification]
    evaluation: tuple[EvaluationKeySpecification, ...]
    reproducible: bool = False
    """Whether they are expanded for exact products. Stored keys serve either way."""

    def traces(self, secret: Secret) -> bool:
        """Whether that secret has a trace key."""
        return any((key.kind, key.target) == ("trace", secret) for key in self.evaluation)

    def shortfall(self, needed: "KeySpecification") -> str | None:
        """Why these keys do not serve a program that needs those."""
        for name, wanted in needed.secrets.items():
            if self.secrets.get(name) != wanted:
                shape = f"{wanted.rank} × {wanted.size} coefficients and σ = 2^{wanted.log2_std:.4g}"
                return f"it needs a {name} secret of {shape}"
        for key in needed.evaluation:
            if key not in self.evaluation:
                return f"it needs a {key.kind.replace('_', '-')} key with {key.level} × {key.base_log} bits of digits"
        return None

    @property
    def stored_bytes(self) -> int:
        """Of the evaluation keys on disk, where a seed stands for the masks."""
        return sum(8 * self._rows(key) * self.secrets[key.target].size for key in self.evaluation)

    @property
    def expanded_bytes(self) -> int:
        def row_bytes(key: EvaluationKeySpecification) -> int:
            target = self.secrets[key.target]
            return (target.rank + 1) * target.size * key.word_bits // 8 * self._limbs(key)

        return sum(self._rows(key) * row_bytes(key) for key in self.evaluation)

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
        for_each_level = {
            "key_switch": source.dimension,
            "bootstrap": source.dimension * (rank + 1),
            "packing": source.dimension,
            "functional": (source.dimension + 1) * (rank + 1),
            "trace": (source.size.bit_length() - 1 + rank) * rank,
        }
        return key.level * for_each_level[key.kind]


def specification(graph: FheGraph, *sets: Parameters) -> KeySpecification:
    """`sets` has the parameters of each part."""
    if len(sets) != len(graph.parts):
        raise InputError(f"its operations need {len(graph.parts)} parameter sets, and it has {len(sets)}")
    if len({p.reproducible for p in sets}) > 1:
        raise InputError("either all of its parameter sets are reproducible, or none")
    secrets: dict[Secret, SecretSpecification] = {}
    for number, (part, p) in enumerate(zip(graph.parts, sets, strict=True)):
        secrets[named("large", number)] = SecretSpecification(
            rank=p.glwe_dimension, size=p.polynomial_size, noise=p.noise, log2_std=p.glwe_log2_std
        )
        if part.has_small:
            if not p.ks_level:  # A set without them has no LWE key, and none would be rated.
                raise InputError("the program needs ks_base_log and ks_level")
            secrets[named("small", number)] = SecretSpecification(
                rank=p.lwe_dimension, size=1, noise=p.noise, log2_std=p.lwe_log2_std
            )
    keys = (key for number, p in enumerate(sets) for key in _evaluation_keys(graph, number, p))
    return KeySpecification(secrets=secrets, evaluation=tuple(keys), reproducible=sets[0].reproducible)


def _evaluation_keys(graph: FheGraph, number: int, p: Parameters) -> Iterator[EvaluationKeySpecification]:
    """Those that are encrypted under the secrets of one part."""
    part, large = graph.parts[number], named("large", number)

    def key(kind: KeyKind, gadget: str, source: Secret, target: Secret, **fields: int) -> EvaluationKeySpecification:
        found = p.gadget(gadget)
        if not found.level:
            raise InputError(f"the program needs {gadget}_base_log and {gadget}_level")
        given = {"kind": kind, "source": source, "target": target, "base_log": found.base_log, "level": found.level}
        return EvaluationKeySpecification.model_validate(given | fields)

    for origin, target in graph.switches:
        if target == named("small", number):
            yield key("key_switch", "ks", origin, target, word_bits=32 if p.narrow() else 64)
    if part.rotated:
        yield key("bootstrap", "pbs", part.rotated, large)
    conversion = part.conversion(p.circuit_bootstrap)
    if part.selects and not (conversion and p.cbs_level):
        raise InputError("the program needs circuit_bootstrap, cbs_base_log and cbs_level")
    if part.traces and conversion == "classic":
        raise InputError("packed GGSW bits need the trace key of the refined circuit bootstrap")
    if part.multiplies and part.selects and p.circuit_bootstrap != "refined":
        raise InputError("beside a tensor product, circuit_bootstrap must be refined")
    if part.packing == "packing":
        yield key("packing", "pack", large, large, boxes=part.packed_boxes)
    elif conversion not in (None, "sent"):
        yield key("functional" if conversion == "classic" else "trace", "pack", large, large)
