"""Key sets: secrets for the client, and evaluation keys for whoever computes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lathe.backend import _native
from lathe.backend.key_records import StoredEvaluation, StoredPublic, StoredSecrets
from lathe.backend.records import handed, received, refusals, title_of
from lathe.compiler import storage
from lathe.compiler.program.key_specification import KeySpecification
from lathe.compiler.program.secrets import Secret
from lathe.compiler.storage import Record
from lathe.errors import InputError
from lathe.optimizer.atomic_files import clear_unfinished, drafted, make_folder, publish_together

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
    """The keys that encrypt and decrypt. They stay in the backend's memory, which is zeroed when they are dropped."""

    def __init__(self, held: _native.SecretKeys, specification: KeySpecification) -> None:
        super().__init__(held.id, specification)
        self._held = held

    def save(self, path: str | Path) -> None:
        """Writes the keys to a file that only its owner can read."""
        with self._record() as stored:
            storage.save(path, "secret keys", stored)

    @contextmanager
    def _record(self) -> Iterator[StoredSecrets]:
        """Lends a copy of the secrets, which is wiped afterwards."""
        stored = received(StoredSecrets, self._held.copy())
        try:
            yield stored
        finally:
            stored.wipe()

    def _kernel_key(self, name: Secret) -> _native.SecretKey:
        """Returns one of TFHE's secrets as the kernels take it, to measure noise or to make a rekeying key."""
        with self._record() as stored:
            return _native.SecretKey.from_bits(stored.bits[name])


class EvaluationKeys(_KeySet):
    """The keys with which a server evaluates a program, such as the bootstrapping key. They hold no secret."""

    @refusals()
    def __init__(self, stored: StoredEvaluation, file: str | Path = "the key set") -> None:
        super().__init__(stored.id, stored.specification)
        self._stored, self._held = stored, _native.EvaluationKeys(handed(stored), title_of(file))

    def save(self, path: str | Path) -> None:
        """Writes the keys to a file, which `lathe.load` reads."""
        storage.save(path, "evaluation keys", self._stored)


class PublicKeys(_KeySet):
    """The keys with which others can encrypt inputs. They hold no secret."""

    @refusals()
    def __init__(self, stored: StoredPublic, file: str | Path = "the key set") -> None:
        super().__init__(stored.id, stored.specification)
        self._stored, self._held = stored, _native.PublicKeys(handed(stored), title_of(file))

    def __reduce__(self) -> tuple[type["PublicKeys"], tuple[StoredPublic]]:
        return PublicKeys, (self._stored,)

    def _require(self, needed: KeySpecification) -> None:
        super()._require(needed.only(needed.evaluation))  # Encryption does not depend on a ring's evaluation keys.

    def save(self, path: str | Path) -> None:
        """Writes the keys to a file, which `lathe.load` reads."""
        storage.save(path, "public keys", self._stored)


@dataclass(frozen=True)
class Keys:
    """A key set: `secret` stays with the client, `evaluation` goes to the server, and `public` is for others who
    encrypt.

    `public` is None unless the program was compiled with `public_key=True`.
    """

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


@refusals()
def load_secret_keys(path: str | Path) -> SecretKeys:
    stored = storage.load(path, "secret keys", StoredSecrets)
    try:
        return SecretKeys(_native.SecretKeys(handed(stored), title_of(path)), stored.specification)
    finally:
        stored.wipe()


def load_evaluation_keys(path: str | Path) -> EvaluationKeys:
    return EvaluationKeys(storage.load(path, "evaluation keys", StoredEvaluation), path)


def load_public_keys(path: str | Path) -> PublicKeys:
    return PublicKeys(storage.load(path, "public keys", StoredPublic), path)


def stored_for(keys: EvaluationKeys, needed: KeySpecification) -> Record:
    """Returns the keys in their seeded form, which is what travels."""
    keys._require(needed)
    return keys._stored
