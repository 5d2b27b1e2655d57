"""Makes the keys of a mixed program: a key set for each stage, and a key for each crossing."""

import secrets
from collections.abc import Sequence

from lathe.backend.bgv.kernels import scheme_of
from lathe.backend.key_records import Seeded, StoredEvaluation, StoredPublic
from lathe.backend.keys import EvaluationKeys, Keys, PublicKeys, SecretKeys
from lathe.backend.machine import machine
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.program.key_specification import CrossingKey
from lathe.compiler.program.secrets import RING


def joined_keys(program: EitherProgram, stages: Sequence[Keys], threads: int | None) -> Keys:
    """Makes one key set, under a new id, from those of the stages."""
    id, specification = secrets.token_hex(16), program.keys
    own = [SecretKeys(id, each.secret._specification, each.secret._keys) for each in stages]
    evaluation = StoredEvaluation(
        id=id,
        specification=specification,
        keys=tuple(_crossing_key(program, key, own, threads) for key in specification.crossings),
        stages=tuple(each.evaluation._stored.model_copy(update={"id": id}) for each in stages),
    )
    shared = tuple(
        StoredPublic(id=id, specification=keys, keys=each.public._stored.keys if each.public else {})
        for keys, each in zip(specification.stages, stages, strict=True)
    )
    public = PublicKeys(StoredPublic(id=id, specification=specification, keys={}, stages=shared))
    return Keys(
        SecretKeys(id, specification, {}, own), EvaluationKeys(evaluation), public if program.ports.public_key else None
    )


def _crossing_key(
    program: EitherProgram, key: CrossingKey, stages: Sequence[SecretKeys], threads: int | None
) -> Seeded:
    source, target, on = stages[key.source]._keys, stages[key.target]._keys, machine(threads)
    if RING in source:
        secret = program.stages[key.target].keys.secrets[key.secret]
        ring, noise = (secret.rank, secret.size), (secret.noise, secret.log2_std)
        seed, bodies = source[RING].ring_switch_key(on, target[key.secret], ring, noise)
    else:
        scheme = scheme_of(program.stages[key.target].ring)
        seed, bodies = scheme.encrypt_lwe_secret(on, target[RING], source[key.secret], (key.dimension, key.rows))
    return Seeded(seed=seed.hex(), bodies=bodies)
