"""Makes BGV's key sets, and readies them for the kernels."""

import secrets

from lathe.backend import _native
from lathe.backend.bgv.kernels import scheme_of
from lathe.backend.key_records import BgvRows, Seeded
from lathe.backend.keys import (
    EvaluationKeys,
    Keys,
    PublicKeys,
    SecretKeys,
    refusal_of,
)
from lathe.backend.machine import machine, require_memory
from lathe.compiler.bgv.keys import KeyName
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.program.interpreter import Progress

PUBLIC = KeyName("public")


def generate(program: BgvProgram, threads: int | None, progress: Progress | None) -> Keys:
    scheme, specification, id = scheme_of(program.parameters), program.keys, secrets.token_hex(16)
    secret, made = scheme.generate_secret(), list[Seeded]()

    def key(name: KeyName) -> Seeded:
        seed, bodies = scheme.generate_key(machine(threads), secret, name)
        return Seeded(seed=seed.hex(), bodies=bodies)

    for name in specification.evaluation:
        made.append(key(name))
        if progress:
            progress(len(made), len(specification.evaluation))
    evaluation, public = BgvRows(id=id, specification=specification, keys=tuple(made)), None
    if program.graph.public_key:
        only = specification.model_copy(update={"evaluation": (PUBLIC,)})
        public = PublicKeys(BgvRows(id=id, specification=only, keys=(key(PUBLIC),)))
    return Keys(SecretKeys(id, specification, secret), EvaluationKeys(evaluation), public)


def secret_for(keys: SecretKeys, program: BgvProgram) -> _native.BgvSecret:
    keys._require(program.keys)
    assert isinstance(keys._keys, _native.BgvSecret)
    return keys._keys


def public_key_for(keys: PublicKeys, program: BgvProgram, threads: int | None) -> _native.BgvKey:
    keys._require(program.keys.model_copy(update={"evaluation": (PUBLIC,)}))
    return _expanded(keys, program, PUBLIC, threads)


def expanded_for(keys: EvaluationKeys, program: BgvProgram, threads: int | None) -> dict[KeyName, _native.BgvKey]:
    """They are expanded once, on first use."""
    keys._require(needed := program.keys)
    with keys._lock:
        missing = tuple(name for name in needed.evaluation if name not in keys._expanded)
        require_memory("these keys", needed.model_copy(update={"evaluation": missing}).expanded_bytes)
        for name in missing:
            keys._expanded[name] = _expanded(keys, program, name, threads)
    return {name: keys._expanded[name] for name in needed.evaluation}


def _expanded(
    keys: EvaluationKeys | PublicKeys, program: BgvProgram, name: KeyName, threads: int | None
) -> _native.BgvKey:
    assert isinstance(keys._stored, BgvRows)
    seeded = keys._stored.keys[keys._stored.specification.evaluation.index(name)]
    with refusal_of("these keys cannot be used"):
        return scheme_of(program.parameters).expand_key(
            machine(threads), name, bytes.fromhex(seeded.seed), seeded.bodies
        )
