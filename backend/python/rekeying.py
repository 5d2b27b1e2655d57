"""Moves the stored ciphertexts of a reusable program to a new secret, without decrypting them.

The key is an LWE key switch from the old GLWE secret to the new one, with the new one's own noise. So it rests on the
same LWE problem as the new set's other keys, and has their rating. Whoever has it and the new secret can read the old.
"""

from functools import partial
from pathlib import Path
from typing import Self

from pydantic import PositiveInt, model_validator

from lathe.backend import _native
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, contents
from lathe.backend.key_records import KeyId, Seeded, StoredEvaluation
from lathe.backend.keys import EvaluationKeys, SecretKeys
from lathe.backend.machine import host, machine
from lathe.backend.records import handed, received, refusals
from lathe.backend.runtime import expanded_keys, loaded_client
from lathe.compiler import storage
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.program.key_specification import KeySpecification, SecretSpecification
from lathe.compiler.program.needed_keys import storage_key
from lathe.compiler.program.reuse import STEPS, Reuse, Weights
from lathe.compiler.storage import Record
from lathe.errors import InputError, require
from lathe.optimizer import stored_noise
from lathe.optimizer.method import CLASSIC
from lathe.optimizer.point import Gadget
from lathe.spelling import setting


class StoredRekeying(Record):
    old_id: KeyId
    base_log: PositiveInt
    level: PositiveInt
    switch: Seeded
    """For each coefficient of the old secret and each level, an LWE ciphertext under the new one."""
    new: StoredEvaluation
    """The new set's id and its GLWE secret's specification, with a trace key if results have a stored form."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.base_log * self.level <= 64, "its digits do not fit in a word")
        secret = self.new.specification.secrets.get("large")
        require(secret and len(self.switch.bodies) == secret.dimension * self.level, "its key does not fit its secret")
        return self


class RekeyingKeys:
    """The keys that move ciphertexts from the key set `old_id` to the key set `id`. They hold no secret."""

    def __init__(self, record: StoredRekeying, file: str | Path = "the key set") -> None:
        self._stored, self.old_id, self.id = record, record.old_id, record.new.id
        self._new = EvaluationKeys(record.new, file)

    def __reduce__(self) -> tuple[type["RekeyingKeys"], tuple[StoredRekeying]]:
        return RekeyingKeys, (self._stored,)

    def __repr__(self) -> str:
        return f"<RekeyingKeys from {self.old_id} to {self.id}>"

    def save(self, path: str | Path) -> None:
        storage.save(path, "rekeying keys", self._stored)


def load_rekeying_keys(path: str | Path) -> RekeyingKeys:
    return RekeyingKeys(storage.load(path, "rekeying keys", StoredRekeying), path)


def rekeying_keys(program: EitherProgram, old: SecretKeys, new: SecretKeys, threads: int | None = None) -> RekeyingKeys:
    """Makes the smallest key whose noise takes one step of the program's headroom."""
    reuse, p = reuse_of(program), program.parameter_sets[0]
    old._require(program.keys)
    new._require(program.keys)
    if old.id == new.id:
        raise InputError(f"the old and the new keys are the same set, {old.id}; make new ones with keygen")
    step = reuse.result_variance(p) * reuse.headroom / STEPS
    gadget, secret = stored_noise.smallest_gadget(partial(stored_noise.rekeying_variance, p), step), _secret(program)
    if not _share(program, gadget) <= reuse.headroom:
        raise InputError(
            f"with the parameters of {program.name}, a key switch adds more noise than its inputs may have"
        )

    def made(key: _native.KeySpec, source: SecretKeys) -> Seeded:
        ends = source._kernel_key("large"), new._kernel_key("large")
        seed, bodies = key.generate(machine(threads), *ends, secret.noise, secret.log2_std)
        return Seeded(seed=seed.hex(), bodies=bodies)

    traces = (storage_key(reuse.stored),) if reuse.stored else ()
    needed = KeySpecification(secrets={"large": secret}, evaluation=traces, reproducible=program.keys.reproducible)
    ring = secret.rank, secret.size
    kernels = (_native.KeySpec("trace", secret.dimension, ring, (key.base_log, key.level), False, 1) for key in traces)
    return RekeyingKeys(
        StoredRekeying(
            old_id=old.id,
            base_log=gadget.base_log,
            level=gadget.level,
            switch=made(_switch(secret, gadget), old),
            new=StoredEvaluation(id=new.id, specification=needed, keys=tuple(made(key, new) for key in kernels)),
        )
    )


def rekeying_share(program: EitherProgram, keys: RekeyingKeys) -> float:
    """The variance that moving a ciphertext adds, over that of a result. It is derived, and never read from a file."""
    return _share(program, Gadget(keys._stored.base_log, keys._stored.level))


@refusals()
def moved(program: EitherProgram, keys: RekeyingKeys, held: Ciphertexts, threads: int | None = None) -> Ciphertexts:
    """Moves results or inputs to the new keys. Whole ones stay whole, and the others take the stored form."""
    reuse, secret, record, on = reuse_of(program), _secret(program), keys._stored, machine(threads)
    if record.new.specification.secrets["large"] != secret:
        raise InputError(f"these rekeying keys were made for another program than {program.name}")
    bundle, client = contents(held, keys.old_id), loaded_client(program)
    seeded = bytes.fromhex(record.switch.seed), record.switch.bodies
    switch = _switch(secret, Gadget(record.base_log, record.level)).expand(on, *seeded)

    def one(name: str, each: Ciphertext) -> Ciphertext:
        weights = reuse.louder(_weights(reuse, program, name, each), rekeying_share(program, keys))
        if not reuse.admits(weights):
            advice = "evaluate a function on it first, whose bootstraps reset its noise"
            raise InputError(f"{name} has no room for the noise of another key switch; {advice}")
        rows = client.whole_rows(host(threads), handed(bundle), name).reshape(each.port.rows, -1)
        rows = _native.key_switch(on, switch, rows).reshape(each.port.rows, -1)
        kept = {field: getattr(each, field) for field in ("port", "secret", "origin", "noise_limit", "checked_with")}
        log2_std = None if each.rows is None else each.log2_std
        whole = Ciphertext(**kept, log2_std=log2_std, reusable_noise=weights, rows=rows)
        if each.rows is not None:
            return whole
        trace = expanded_keys(program, keys._new, threads, record.new.specification)
        alone = handed(Bundle(key_id=keys.id, encrypted={name: whole}))
        return received(Bundle, client.store(host(threads), trace, alone)).encrypted[name]

    encrypted = {name: one(name, each) for name, each in bundle.encrypted.items()}
    return Ciphertexts(Bundle(key_id=keys.id, encrypted=encrypted, public=bundle.public, cases=bundle.cases))


def _weights(reuse: Reuse, program: EitherProgram, name: str, each: Ciphertext) -> Weights:
    """Returns a bound on the noise of a ciphertext that could be an input of a reusable program,
    and refuses any other.
    """
    if each.is_result and each.reusable_noise is None:
        raise InputError(f"{name} is a result of a program that is not reusable, so its noise is not known")
    if each.secret != "large" or each.port.packing or (each.coefficients and not program.ports.public_key):
        raise InputError(f"the ciphertext of {name} was not made for a reusable program with these keys")
    return each.reusable_noise if each.is_result and each.reusable_noise is not None else reuse.made


def reuse_of(program: EitherProgram) -> Reuse:
    """Returns a program's `Reuse`. It refuses one whose failure probability has no room for the noise of a move."""
    if program.ring_parameters:
        raise InputError(f"{program.name} is in BGV, whose values cannot be moved; decrypt them and encrypt them again")
    if not (reuse := program.ports.reuse):
        advice = f"compile it with {setting('reusable', True)}, or decrypt them and encrypt them again"
        raise InputError(
            f"{program.name} is not reusable, so it has no room for the noise of moving ciphertexts to new keys; "
            f"{advice}"
        )
    if not reuse.headroom:
        advice = f"move them with a function that is compiled with {setting('compatible_with')}, if its keys leave room"
        raise InputError(
            f"{program.name} has no room for noise beyond that of its results, and moving them to new keys adds some; "
            f"{advice}"
        )
    return reuse


def _secret(program: EitherProgram) -> SecretSpecification:
    return program.keys.secrets["large"]


def _share(program: EitherProgram, gadget: Gadget) -> float:
    p = program.parameter_sets[0]
    return stored_noise.rekeying_variance(p, gadget) / reuse_of(program).result_variance(p)


def _switch(secret: SecretSpecification, gadget: Gadget) -> _native.KeySpec:
    """Returns the specification of the key switch. It stays seeded: expanded, it has the square of the secret's
    dimension in words for each level.
    """
    size, digits = secret.dimension, (gadget.base_log, gadget.level)
    return _native.KeySpec("key_switch", size, (size, 1), digits, False, 1).varied(CLASSIC.kernel, False, True)
