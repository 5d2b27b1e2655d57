"""Inputs that are sent in the ring: packed into GLWE ciphertexts, or as GGSW bits."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.ciphertexts import Ciphertext
from lathe.backend.key_records import Seeded
from lathe.backend.keys import PublicKeys, SecretKeys, secrets_for
from lathe.backend.machine import machine, require_memory
from lathe.backend.public_keys import Coefficients, whole_glwes
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.program.port import IN_BITS
from lathe.compiler.program.secrets import part_of
from lathe.errors import InputError
from lathe.optimizer.parameters import Parameters


def packed_ciphertext(
    program: EitherProgram,
    keys: SecretKeys | PublicKeys,
    name: str,
    phases: NDArray[np.uint64],
    log2_std: float,
    threads: int | None,
) -> Ciphertext:
    port, under, p = program.ports.inputs[name], program.ports.input_secrets[name], _set_of(program, name)
    made = partial(Ciphertext, port=port, secret=under, log2_std=log2_std, gadget=_gadget(program, name))
    if isinstance(keys, PublicKeys):
        if port.form in IN_BITS:
            raise InputError(f"input {name} is sent as GGSW bits, which only the secret key can encrypt")
        require_memory(
            f"the ciphertexts of {name}",
            8 * (p.glwe_dimension + 2) * program.ports.sent_words(name, program.parameter_sets),
        )
        return made(coefficients=Coefficients(glwes=whole_glwes(keys, program.keys, under, phases, threads).ravel()))
    require_memory(f"the ciphertexts of {name}", 8 * 2 * program.ports.sent_words(name, program.parameter_sets))
    if port.form in IN_BITS:
        phases = phases >> np.uint64(63)
    if port.form == "packed-ggsw":
        shifts = np.array([64 - p.cbs_base_log * (level + 1) for level in range(p.cbs_level)], dtype=np.uint64)
        polynomials = np.pad(phases, (0, -len(phases) % p.polynomial_size)).reshape(-1, 1, p.polynomial_size)
        phases = (polynomials << shifts[:, None]).ravel()
    key, ring = secrets_for(keys, program.keys)[under], (p.glwe_dimension, p.polynomial_size)
    gadget = _gadget(program, name) if port.form == "ggsw" else None
    seed, bodies = _native.encrypt_packed(machine(threads), key, ring, gadget, phases, (p.noise, p.glwe_log2_std))
    return made(seeded=Seeded(seed=seed.hex(), bodies=bodies))


def _gadget(program: EitherProgram, name: str) -> tuple[int, int] | None:
    p = _set_of(program, name)
    return (p.cbs_base_log, p.cbs_level) if program.ports.inputs[name].form in IN_BITS else None


def _set_of(program: EitherProgram, name: str) -> Parameters:
    return program.parameter_sets[part_of(program.ports.input_secrets[name])]
