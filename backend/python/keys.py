"""Key sets: secrets for the client, and evaluation keys for whoever computes."""

import os
import secrets
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from lathe.backend import _native
from lathe.backend.bgv.kernels import scheme_of
from lathe.backend.key_records import Seeded, StoredEvaluation, StoredPublic, StoredSecrets
from lathe.backend.machine import instruction_set, machine, require_memory
from lathe.compiler import storage
from lathe.compiler.program.key_specification import (
    EvaluationKeySpecification,
    KeyName,
    KeySpecification,
    SecretSpecification,
)
from lathe.compiler.program.secrets import RING, Secret
from lathe.compiler.storage import Record
from lathe.errors import InputError
from lathe.optimizer.atomic_files import clear_unfinished, drafted, make_folder, publish_together
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.progress import Progress

SECRET_FILE, EVALUATION_FILE, PUBLIC_FILE = "secret.key", "evaluation.key", "public.key"


class _KeySet:
    def __init__(self, id: str, specification: KeySpecification) -> None:
        self.id, self._specification = id, specification

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def _require(self, needed: KeySpecification) -> None:
        if problem := self._specification.shortfall(needed):
            raise InputError(f"the key set {self.id} was made for another program: {problem}")


class SecretKeys(_KeySet):
    """What encrypts and decrypts. The secrets stay in the backend's memory, which is zeroed when they are dropped."""

    def __init__(
        self, id: str, specification: KeySpecification, keys: Mapping[str, Any], stages: Sequence["SecretKeys"] = ()
    ) -> None:
        super().__init__(id, specification)
        self._keys, self._stages = keys, stages

    def save(self, path: str | Path) -> None:
        """Only its owner can read the file."""
        with self._record() as stored:
            storage.save(path, "secret keys", stored)

    @contextmanager
    def _record(self) -> Iterator[Record]:
        """Lends a copy of the secrets, which is wiped afterwards."""
        stored = self._copy()
        try:
            yield stored
        finally:
            stored.wipe()

    def _copy(self) -> StoredSecrets:
        bits = {name: key.bytes() if name == RING else key.bits() for name, key in self._keys.items()}
        stages = tuple(each._copy() for each in self._stages)
        return StoredSecrets(id=self.id, specification=self._specification, bits=bits, stages=stages)


class EvaluationKeys(_KeySet):
    """What evaluates. It holds no secret."""

    def __init__(self, stored: StoredEvaluation) -> None:
        super().__init__(stored.id, stored.specification)
        self._stored, self._lock = stored, Lock()
        self._expanded: dict[Hashable, Any] = {}
        self._stages: list[EvaluationKeys] = list(map(EvaluationKeys, stored.stages))

    def save(self, path: str | Path) -> None:
        storage.save(path, "evaluation keys", self._stored)


class PublicKeys(_KeySet):
    """What lets others encrypt. It holds no secret."""

    def __init__(self, stored: StoredPublic) -> None:
        super().__init__(stored.id, stored.specification)
        self._stored = stored
        self._stages: list[PublicKeys] = list(map(PublicKeys, stored.stages))

    def _require(self, needed: KeySpecification) -> None:
        super()._require(needed.only(needed.evaluation))  # Encryption does not depend on a ring's evaluation keys.

    def save(self, path: str | Path) -> None:
        storage.save(path, "public keys", self._stored)


@dataclass(frozen=True)
class Keys:
    secret: SecretKeys
    evaluation: EvaluationKeys
    public: PublicKeys | None = field(default=None, repr=False)
    """Only for a program that was compiled to take them."""

    def save(self, folder: str | Path) -> None:
        """Writes `secret.key` and `evaluation.key`, and `public.key` if there is one: all of them, or none."""
        check_folder(folder := Path(folder))
        make_folder(folder)
        files = {EVALUATION_FILE: storage.serialized("evaluation keys", self.evaluation._stored)}
        if self.public:
            files[PUBLIC_FILE] = storage.serialized("public keys", self.public._stored)
        with self.secret._record() as secret, ExitStack() as held:
            files[SECRET_FILE] = storage.serialized("secret keys", secret)
            drafts = [held.enter_context(drafted(folder / name, files[name], name == SECRET_FILE)) for name in files]
            publish_together(folder, drafts, SECRET_FILE, _refuse_keys)


def check_folder(folder: Path) -> None:
    """Refuses a folder that a new key set cannot go in."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write keys to {folder}: {nearest} is not a folder that can be written to")
    clear_unfinished(folder)
    _refuse_keys(folder)


def _refuse_keys(folder: Path) -> None:
    for path in (folder / SECRET_FILE, folder / EVALUATION_FILE, folder / PUBLIC_FILE):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and Lathe never overwrites keys; delete it or choose another folder")


def generate(
    specification: KeySpecification,
    threads: int | None = None,
    progress: Progress | None = None,
    public: Sequence[Secret] = (),
    ring: BgvParameters | None = None,
) -> Keys:
    """Makes a key set. The secrets named in `public` get a public key. Packed values need their parameters, `ring`."""
    keys: dict[str, Any] = _secrets(specification) | ({RING: scheme_of(ring).generate_secret()} if ring else {})

    def made(key: EvaluationKeySpecification | KeyName) -> Seeded:
        if not isinstance(key, KeyName):
            return evaluation_key(specification, key, keys, threads)
        seed, bodies = scheme_of(ring).generate_key(machine(threads), keys[RING], key)
        return Seeded(seed=seed.hex(), bodies=bodies)

    seeded = []
    for key in specification.all_keys:
        seeded.append(made(key))
        if progress:
            progress(sum(each.bodies.nbytes for each in seeded), specification.stored_bytes)
    if specification.slots:
        noise = specification.secrets["large"].noise, specification.secrets["large"].log2_std
        parts = _native.SlotsKeys.generate(machine(threads), _slots_shape(specification), keys["large"], noise)
        seeded += [Seeded(seed=seed.hex(), bodies=bodies) for seed, bodies in parts]
        if progress:
            progress(specification.stored_bytes, specification.stored_bytes)
    stored = StoredEvaluation(id=secrets.token_hex(16), specification=specification, keys=tuple(seeded))
    rows = {
        name: made(KeyName("public")) if name == RING else _public_key(specification.secrets[name], keys[name], threads)
        for name in public
    }
    shared = PublicKeys(StoredPublic(id=stored.id, specification=specification, keys=rows)) if rows else None
    return Keys(SecretKeys(stored.id, specification, keys), EvaluationKeys(stored), shared)


def evaluation_key(
    specification: KeySpecification,
    key: EvaluationKeySpecification,
    keys: Mapping[Secret, _native.SecretKey],
    threads: int | None,
) -> Seeded:
    """Makes one key of a specification from its secrets."""
    target = specification.secrets[key.target]
    seed, bodies = _native_specification(specification, key).generate(
        machine(threads), keys[key.source], keys[key.target], target.noise, target.log2_std
    )
    return Seeded(seed=seed.hex(), bodies=bodies)


def _public_key(secret: SecretSpecification, key: _native.SecretKey, threads: int | None) -> Seeded:
    seed, bodies = _native.public_key(
        machine(threads), (secret.rank, secret.size), key, (secret.noise, secret.log2_std)
    )
    return Seeded(seed=seed.hex(), bodies=bodies)


def _secrets(specification: KeySpecification) -> dict[Secret, _native.SecretKey]:
    keys = {
        name: _native.SecretKey.generate_for(specification.method(name).kernel, secret.dimension)
        for name, secret in specification.secrets.items()
    }
    longer = {name: (each.prefix, each.dimension) for name, each in specification.secrets.items() if each.prefix}
    return keys | {name: keys[prefix].lengthened(dimension) for name, (prefix, dimension) in longer.items()}


@contextmanager
def refusal_of(subject: str) -> Iterator[None]:
    """Turns the ValueError with which a kernel refuses something into an `InputError` about `subject`."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{subject}: {error}") from None


def load_secret_keys(path: str | Path) -> SecretKeys:
    stored = storage.load(path, "secret keys", StoredSecrets)
    try:
        with refusal_of(f"{path} is not valid"):
            return _secret_keys(stored)
    finally:
        stored.wipe()


def _secret_keys(stored: StoredSecrets) -> SecretKeys:
    keys = {
        name: (_native.BgvSecret.from_bytes if name == RING else _native.SecretKey.from_bits)(bits)
        for name, bits in stored.bits.items()
    }
    return SecretKeys(stored.id, stored.specification, keys, list(map(_secret_keys, stored.stages)))


def load_evaluation_keys(path: str | Path) -> EvaluationKeys:
    return EvaluationKeys(storage.load(path, "evaluation keys", StoredEvaluation))


def load_public_keys(path: str | Path) -> PublicKeys:
    return PublicKeys(storage.load(path, "public keys", StoredPublic))


def public_key_for(keys: PublicKeys, needed: KeySpecification, secret: Secret) -> Seeded:
    keys._require(needed)
    if secret not in keys._stored.keys:
        raise InputError(f"the key set {keys.id} was made for another program: its {secret} secret has no public key")
    return keys._stored.keys[secret]


def secrets_for(keys: SecretKeys, needed: KeySpecification) -> Mapping[Secret, _native.SecretKey]:
    keys._require(needed)
    return keys._keys


def stored_for(keys: EvaluationKeys, needed: KeySpecification) -> Record:
    """Returns the keys in their seeded form, which is what travels."""
    keys._require(needed)
    return keys._stored


def expanded_for(
    keys: EvaluationKeys, needed: KeySpecification, threads: int | None, ring: BgvParameters | None = None
) -> dict[Any, Any]:
    """Returns the keys that a program needs, as this machine's kernels read them. Each is expanded once, on first use.

    Those of a ring go by their names, and the others by kind, source and target.
    """
    keys._require(needed)
    seeded = dict(zip(keys._specification.all_keys, keys._stored.keys, strict=False))
    kernels, on = (instruction_set(), needed.reproducible), machine(threads, needed.reproducible)
    with keys._lock, refusal_of("these keys cannot be used"):
        if missing := [key for key in needed.all_keys if (key, kernels) not in keys._expanded]:
            require_memory("these keys", needed.only(missing).expanded_bytes)
        for key in missing:
            stored = bytes.fromhex(seeded[key].seed), seeded[key].bodies
            keys._expanded[key, kernels] = (
                scheme_of(ring).expand_key(on, key, *stored)
                if isinstance(key, KeyName)
                else _native_specification(needed, key).expand(on, *stored)
            )
    found: dict[Any, Any] = {key: keys._expanded[key, kernels] for key in needed.ring_keys}
    return found | {(key.kind, key.source, key.target): keys._expanded[key, kernels] for key in needed.evaluation}


def expanded_slots(keys: EvaluationKeys, needed: KeySpecification, threads: int | None) -> "_native.SlotsKeys | None":
    """Does the same for the keys of a ring of slots, if the program has one."""
    if not needed.slots:
        return None
    keys._require(needed)
    with keys._lock, refusal_of("these keys cannot be used"):
        if (name := (needed.slots, instruction_set())) not in keys._expanded:
            require_memory("these keys", needed.only([needed.slots]).expanded_bytes)
            stored = keys._stored.keys[len(keys._specification.all_keys) :]
            parts = [(bytes.fromhex(part.seed), part.bodies) for part in stored]
            keys._expanded[name] = _native.SlotsKeys(machine(threads), _slots_shape(needed), parts)
    found: _native.SlotsKeys = keys._expanded[name]
    return found


def _slots_shape(specification: KeySpecification) -> tuple[str, int, int]:
    assert specification.slots
    return specification.slots.model_dump_json(), specification.glwe.rank, specification.glwe.size


def _native_specification(specification: KeySpecification, key: EvaluationKeySpecification) -> _native.KeySpec:
    source, target = specification.secrets[key.source], specification.secrets[key.target]
    gadget = key.base_log, key.level
    return _native.KeySpec(
        key.kind, source.dimension, (target.rank, target.size), gadget, key.word_bits == 32, key.boxes
    ).varied(specification.method(key.source, key.unfolding).kernel, specification.is_compact(key), key.seeded)
