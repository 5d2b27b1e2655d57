"""Results in the compact form that their program was compiled to allow."""

import numpy as np

from lathe.backend import _native
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, Compressed, results_of, whole_rows
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import machine
from lathe.backend.public_keys import Coefficients
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.compression import RUN, glwe_words
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.key_specification import SecretSpecification
from lathe.errors import InputError


def compress(
    program: CompiledProgram, keys: EvaluationKeys, results: Ciphertexts, threads: int | None = None
) -> Ciphertexts:
    """Puts results in their compact form. The program's failure probability counts the noise that this adds.

    A result stays whole if it has no room for more noise, may be fed back, or is in slots.
    """
    secrets, on = program.graph.compressed_secrets, machine(threads)

    def compressed(name: str, result: Ciphertext) -> Ciphertext:
        form, secret = program.graph.outputs[name].compression, secrets[name]
        if form is None or result.compressed:
            return result
        rows = whole_rows(program, name, result)
        if result.log2_std != program.output_log2_std[name]:
            raise InputError(f"{name} is a result of another program, whose noise this one does not allow for")
        if form.switched or form.packed:
            needed = ("trace" if form.packed else "key_switch", result.secret, secret)
            only = tuple(key for key in program.keys.evaluation if (key.kind, key.source, key.target) == needed)
            (key,) = expanded_for(keys, program.keys.only(only), threads).values()
            if form.packed:
                rows = _packed(on, key, rows, program.keys.secrets[secret])
            else:
                rows = _native.key_switch(on, key, rows).reshape(len(rows), -1)
        words = _native.compress(on, rows, form.bits, not form.packed).reshape(len(rows), -1)
        return Ciphertext(
            port=result.port,
            secret=secret,
            log2_std=None,
            origin=result.origin,
            noise_limit=program.noise_limits[name].compressed,
            compressed=Compressed(**dict(form), words=words),
        )

    held = results_of(program, keys.id, results)
    return Ciphertexts(Bundle(key_id=keys.id, encrypted={name: compressed(name, each) for name, each in held.items()}))


def decompressed(program: CompiledProgram, name: str, result: Ciphertext, threads: int | None) -> Rows:
    """Whole LWE ciphertexts, whichever form a result is in."""
    if not (form := result.compressed):
        return whole_rows(program, name, result)
    secret, count, on = program.keys.secrets[result.secret], result.port.rows, machine(threads)
    planned = program.graph.outputs[name].compression
    if not planned or form.packed != planned.packed or form.words.shape != form.shape(count, secret.rank, secret.size):
        raise InputError(f"the ciphertext of {name} is not a compressed result of this program")
    if not form.packed:
        return _native.decompress(on, form.words, secret.dimension, form.bits).reshape(-1, secret.dimension + 1)
    words = _native.decompress(on, form.words, RUN - 1, form.bits)[: glwe_words(count, secret.rank, secret.size)]
    return Coefficients(glwes=words).extracted(secret, on, secret.size // _boxes(count % secret.size))


def _packed(on: _native.Machine, key: _native.Key, rows: Rows, secret: SecretSpecification) -> Rows:
    """The words of `Coefficients`, in runs. Fewer than N results take fewer steps, and end up spread over the body."""
    rest = len(rows) % secret.size
    numbers = np.arange(len(rows), dtype=np.uint32)
    parts = [_native.pack_by_traces(on, key, rows, numbers[: len(rows) - rest].reshape(-1, secret.size), False)]
    if rest:
        last = _native.pack_by_traces(on, key, rows, np.resize(numbers[-rest:], (1, _boxes(rest))), False)
        parts += [last[: secret.dimension], last[secret.dimension :: secret.size // _boxes(rest)][:rest]]
    words = np.concatenate(parts)
    return np.pad(words, (0, -len(words) % RUN)).reshape(-1, RUN)


def _boxes(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()
