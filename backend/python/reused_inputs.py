"""The inputs of a reusable program, in whatever form they come: their noise, and their whole LWE ciphertexts."""

import numpy as np

from lathe.backend import _native
from lathe.backend.ciphertexts import Ciphertext
from lathe.backend.compression import decompressed
from lathe.backend.machine import machine, require_memory
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.reuse import Weights
from lathe.errors import InputError


def reused_weights(program: EitherProgram, name: str, each: Ciphertext) -> Weights:
    """Bounds the noise of a ciphertext that could be an input of a reusable program, and refuses any other."""
    ports, secret = program.ports, program.keys.secrets["large"]
    assert ports.reuse
    if each.is_result and each.reusable_noise is None:
        raise InputError(f"{name} is a result of a program that is not reusable, so its noise is not known")
    sound = not each.coefficients or (ports.public_key and each.coefficients.holds(each.port.rows, secret))
    if each.secret != "large" or each.port.packing or not sound:
        raise InputError(f"the ciphertext of {name} was not made for a reusable program with these keys")
    return each.reusable_noise if each.is_result and each.reusable_noise is not None else ports.reuse.made


def reused_rows(program: EitherProgram, name: str, each: Ciphertext, threads: int | None = None) -> Rows:
    secret = program.keys.secrets["large"]
    require_memory(f"the ciphertexts of {name}", 16 * each.port.rows * (secret.dimension + 1))
    if seeded := each.seeded:
        words = _native.expand(machine(threads), bytes.fromhex(seeded.seed), seeded.bodies, secret.dimension)
        return words.reshape(each.port.rows, -1)
    if each.coefficients:
        return each.coefficients.extracted(secret, machine(threads), np.arange(each.port.rows))
    return np.concatenate(list(decompressed(program, name, each, threads)))
