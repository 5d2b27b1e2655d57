"""Which keys a program needs. A key set serves every program whose specification it contains."""

from typing import Annotated, Literal

from pydantic import Field

from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.graph import FheGraph, Secret
from lathe.compiler.storage import Record
from lathe.optimizer.errors import InputError
from lathe.optimizer.parameters import Parameters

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
            return (target.rank + 1) * target.size * key.word_bits // 8

        return sum(self._rows(key) * row_bytes(key) for key in self.evaluation)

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


def specification(graph: FheGraph, parameters: Parameters) -> KeySpecification:
    p = parameters
    secrets: dict[Secret, SecretSpecification] = {
        "large": SecretSpecification(
            rank=p.glwe_dimension, size=p.polynomial_size, noise=p.noise, log2_std=p.glwe_log2_std
        )
    }
    keys = []

    def add(kind: KeyKind, gadget: str, source: Secret, target: Secret = "large", **fields: int) -> None:
        found = p.gadget(gadget)
        if not found.level:
            raise InputError(f"the program needs {gadget}_base_log and {gadget}_level")
        given = {"kind": kind, "source": source, "target": target, "base_log": found.base_log, "level": found.level}
        keys.append(EvaluationKeySpecification.model_validate(given | fields))

    if graph.switches or graph.secret == "small":
        secrets["small"] = SecretSpecification(rank=p.lwe_dimension, size=1, noise=p.noise, log2_std=p.lwe_log2_std)
        add("key_switch", "ks", "large", "small", word_bits=32 if p.narrow() else 64)
    if any(isinstance(op, ops.Rotation | ops.CircuitBootstrap) for op in graph.operations):
        add("bootstrap", "pbs", "small" if graph.switches else "large")
    if graph.packed_boxes:
        add("packing", "pack", "large", boxes=graph.packed_boxes)
    if graph.selects:
        add("functional" if p.circuit_bootstrap == "classic" else "trace", "pack", "large")
    return KeySpecification(secrets=secrets, evaluation=tuple(keys))
