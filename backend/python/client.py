"""Encryption and decryption. They split values into digits and join them again, and compute nothing else."""

from collections.abc import Mapping
from math import log2

import numpy as np
from numpy.typing import NDArray

from lathe.backend.bgv import client as bgv
from lathe.backend.bind_inputs import gathered, needs_public_key
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, results_of, too_noisy
from lathe.backend.compression import decompressed
from lathe.backend.glwe_inputs import packed_ciphertext
from lathe.backend.key_records import Seeded
from lathe.backend.keys import PublicKeys, SecretKeys, secrets_for
from lathe.backend.machine import machine
from lathe.backend.public_keys import coefficients
from lathe.compiler.graph import Array, check_inputs
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.port import Port
from lathe.errors import InputError
from lathe.optimizer.noise_models.model import public_key_factor
from lathe.spelling import setting


def encrypt(
    program: CompiledProgram, keys: SecretKeys | PublicKeys, values: Mapping[str, object], threads: int | None = None
) -> Ciphertexts:
    """Encrypts the secret inputs. Any of a reusable program's inputs may be ciphertexts already."""
    graph = program.graph
    if isinstance(keys, PublicKeys) and not graph.public_key:
        raise InputError(needs_public_key())
    ready = {name: value for name, value in values.items() if isinstance(value, Ciphertexts)}
    if ready and not graph.reuse:
        advice = f"to feed results back, compile with {setting('reusable', True)}"
        raise InputError(f"input {min(ready)} is already encrypted; {advice}")
    values = {name: value for name, value in values.items() if name not in ready}
    checked = check_inputs(program.inputs, values, graph.takes_inputs_apart) if values or not ready else {}
    program.check_assumptions(checked)
    encrypted = {
        name: _encrypted(program, keys, name, checked[name], threads) for name in graph.inputs if name in checked
    }
    public = {name: Array(checked[name]) for name in graph.public.inputs if name in checked}
    return gathered(program, keys.id, [Ciphertexts(Bundle(key_id=keys.id, encrypted=encrypted, public=public))], ready)


def _encrypted(
    program: CompiledProgram, keys: SecretKeys | PublicKeys, name: str, values: Values, threads: int | None
) -> Ciphertext:
    if program.graph.inputs[name].in_slots:
        return bgv.encrypted(program, keys, name, values, threads)
    port, under = program.graph.inputs[name], program.graph.input_secrets[name]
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


def decrypt(
    program: CompiledProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None = None
) -> dict[str, Values]:
    """Decrypts `results`, which holds every output, or just one of them."""
    held, secrets, values = results_of(program, keys.id, results), secrets_for(keys, program.keys), {}
    for name, result in held.items():
        if result.port.in_slots:
            values[name] = bgv.decrypted(program, keys, name, result, threads)
            continue
        phases = secrets[result.secret].phases(machine(threads), decompressed(program, name, result, threads))
        port = program.graph.outputs[name].port
        values[name] = port.values(name, phases)
        if result.noise_limit is not None and _is_noisier(phases, port, result.noise_limit):
            raise too_noisy(name)
    return values


def _is_noisier(phases: NDArray[np.uint64], port: Port, limit: float) -> bool:
    """Whether any noise passes the limit by a thousandth of the margin, which allows for rounding and dithering."""
    moduli = np.array([each.modulus for each in port.encodings], np.uint64)
    margins = np.abs((phases.reshape(-1, len(moduli)) * moduli).view(np.int64) / 2.0**63)
    return bool((margins > 2 * limit * moduli + 2.0**-10).any())
