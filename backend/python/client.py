"""Encryption and decryption. They split values into digits and join them again, and compute nothing else."""

from collections.abc import Mapping, Sequence
from math import log2

import numpy as np
from numpy.typing import NDArray

from lathe.backend.bgv import client as bgv
from lathe.backend.bind_inputs import gathered, needs_public_key
from lathe.backend.cases import Named, cases_of, runs_of
from lathe.backend.ciphertexts import (
    Bundle,
    Ciphertext,
    Ciphertexts,
    contents,
    require_fit,
    require_origin,
    results_of,
    too_noisy,
    wanted_outputs,
)
from lathe.backend.compression import decompressed
from lathe.backend.glwe_inputs import packed_ciphertext
from lathe.backend.key_records import Seeded
from lathe.backend.keys import PublicKeys, SecretKeys, secrets_for
from lathe.backend.machine import machine
from lathe.backend.public_keys import coefficients
from lathe.compiler.graph import Array
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.values import read_inputs
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.compiler.program.port import Port
from lathe.errors import InputError
from lathe.optimizer.noise_models.model import public_key_factor
from lathe.spelling import setting


def encrypt_cases(
    program: EitherProgram,
    keys: SecretKeys | PublicKeys,
    cases: Sequence[Named],
    many: bool,
    threads: int | None = None,
    ready: Mapping[str, Ciphertexts] | None = None,
) -> list[Ciphertexts]:
    """Encrypts cases that have been checked, and returns the inputs of each run. `ready` ciphertexts go in them all."""
    runs = runs_of(program, cases, many)
    return [encrypt(program, keys, {**run.values, **(ready or {})}, threads, run.cases) for run in runs]


def encrypt(
    program: EitherProgram,
    keys: SecretKeys | PublicKeys,
    values: Mapping[str, object],
    threads: int | None = None,
    cases: int | None = None,
) -> Ciphertexts:
    """Encrypts the secret inputs of one run. Any of a reusable program's inputs may be ciphertexts already."""
    ports = program.ports
    if isinstance(keys, PublicKeys) and not ports.public_key:
        raise InputError(needs_public_key())
    ready = ready_inputs(program, values)
    values = {name: value for name, value in values.items() if name not in ready}
    checked = read_inputs(program.inputs, values, ports.takes_inputs_apart) if values or not ready else {}
    if isinstance(program, CompiledProgram):
        program.check_assumptions(checked)
    encrypted = {
        name: _encrypted(program, keys, name, checked[name], threads) for name in ports.inputs if name in checked
    }
    public = {name: Array(checked[name]) for name in program.public_inputs if name in checked}
    own = Ciphertexts(Bundle(key_id=keys.id, encrypted=encrypted, public=public, cases=cases))
    return gathered(program, keys.id, [own], ready)


def ready_inputs(program: EitherProgram, values: Mapping[str, object]) -> dict[str, Ciphertexts]:
    """Picks the values that are ciphertexts already, which only a reusable program takes."""
    ready = {name: value for name, value in values.items() if isinstance(value, Ciphertexts)}
    if ready and not program.ports.reuse:
        advice = f"to feed results back, compile with {setting('reusable', True)}"
        raise InputError(f"input {min(ready)} is already encrypted; {advice}")
    return ready


def _encrypted(
    program: EitherProgram, keys: SecretKeys | PublicKeys, name: str, values: Values, threads: int | None
) -> Ciphertext:
    if program.stages:
        keys._require(program.keys)
        readers = (at for at, stage in enumerate(program.stages) if name in stage.inputs)
        first, *copies = (_encrypted(program.stages[at], keys._stages[at], name, values, threads) for at in readers)
        return first.model_copy(update={"copies": tuple(copies)})
    if program.ports.inputs[name].in_slots:
        return bgv.encrypted(program, keys, name, values, threads)
    port, under = program.ports.inputs[name], program.ports.input_secrets[name]
    phases, secret = port.phases(values), program.keys.secrets[under]
    log2_std = secret.log2_std + log2(public_key_factor(secret.dimension)) / 2 * isinstance(keys, PublicKeys)
    if port.packing:
        return packed_ciphertext(program, keys, name, phases, log2_std, threads)
    if isinstance(keys, PublicKeys):
        packed = coefficients(keys, program.keys, under, phases, threads)
        return Ciphertext(port=port, secret=under, log2_std=log2_std, coefficients=packed)
    key = secrets_for(keys, program.keys)[under]
    seed, bodies = key.encrypt(machine(threads), phases, secret.noise, secret.log2_std)
    return Ciphertext(port=port, secret=under, log2_std=log2_std, seeded=Seeded(seed=seed.hex(), bodies=bodies))


def decrypt_cases(
    program: EitherProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None = None
) -> list[Named]:
    """Decrypts the results of one run, and returns the outputs of each of its real cases."""
    return cases_of(program, decrypt(program, keys, results, threads), results._bundle.cases)


def decrypt(
    program: EitherProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None = None
) -> dict[str, Values]:
    """Decrypts `results`, which holds every output, or just one of them."""
    if program.stages:
        return _from_stages(program, keys, results, threads)
    held, secrets, values = results_of(program, keys.id, results), secrets_for(keys, program.keys), {}
    for name, result in held.items():
        if result.port.in_slots:
            values[name] = bgv.decrypted(program, keys, name, result, threads)
            continue
        tiles = decompressed(program, name, result, threads)
        phases = np.concatenate([secrets[result.secret].phases(machine(threads), rows) for rows in tiles])
        port = program.ports.outputs[name]
        values[name] = port.values(name, phases)
        if result.noise_limit is not None and _is_noisier(phases, port, result.noise_limit):
            raise too_noisy(name)
    return values


def _from_stages(
    program: EitherProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None
) -> dict[str, Values]:
    """Has each output decrypted by the stage that made it."""
    held, values = contents(results, keys.id).encrypted, dict[str, Values]()
    require_origin(program, held)
    require_fit(held, names := wanted_outputs(program.ports.outputs, held), lambda _: None, "output")
    keys._require(program.keys)
    stages: Sequence[EitherProgram] = program.stages
    for name in names:
        at = next(at for at, stage in enumerate(stages) if name in stage.ports.outputs)
        alone = Bundle(key_id=keys.id, encrypted={name: held[name].model_copy(update={"origin": None})})
        values |= decrypt(program.stages[at], keys._stages[at], Ciphertexts(alone), threads)
    return values


def _is_noisier(phases: NDArray[np.uint64], port: Port, limit: float) -> bool:
    """Whether any noise passes the limit by a thousandth of the margin, which allows for rounding and dithering."""
    moduli = np.array([each.modulus for each in port.encodings], np.uint64)
    margins = np.abs((phases.reshape(-1, len(moduli)) * moduli).view(np.int64) / 2.0**63)
    return bool((margins > 2 * limit * moduli + 2.0**-10).any())
