"""Reads results in their compact form, and puts a moved one back in it."""

from collections.abc import Iterator

import numpy as np

from lathe.backend import _native
from lathe.backend.ciphertexts import Ciphertext, Compressed, whole_rows
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import machine
from lathe.backend.public_keys import Coefficients
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.program.compression import RUN, glwe_words
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.key_specification import SecretSpecification, storage_key
from lathe.compiler.program.views import Positions
from lathe.compiler.storage import changed
from lathe.errors import InputError

TILE_WORDS = 2**21
"""About how many words of whole ciphertexts exist at a time."""


def stored(
    program: EitherProgram, keys: EvaluationKeys, name: str, result: Ciphertext, threads: int | None
) -> Ciphertext:
    """Puts a reusable result in the form that programs read back, if they will still admit its noise."""
    reuse = program.ports.reuse
    if not (reuse and reuse.stored) or result.compressed or result.reusable_noise is None:
        return result
    if not reuse.admits(weights := reuse.louder(result.reusable_noise, reuse.stored.share)):
        return result
    secret, on, form = program.keys.secrets["large"], machine(threads), reuse.stored.compression
    needed = program.keys.model_copy(update={"secrets": {"large": secret}, "evaluation": (storage_key(reuse.stored),)})
    (key,) = expanded_for(keys, needed, threads).values()
    runs = _packed(on, key, whole_rows(program, name, result), secret)
    words = _native.compress(on, runs, form.bits, False).reshape(len(runs), -1)
    compressed = Compressed(**dict(form), words=words)
    return changed(result, rows=None, log2_std=None, compressed=compressed, reusable_noise=weights)


def decompressed(program: EitherProgram, name: str, result: Ciphertext, threads: int | None) -> Iterator[Rows]:
    """Yields whole LWE ciphertexts a tile at a time, whichever form a result is in."""
    if not (form := result.compressed):
        yield whole_rows(program, name, result)
        return
    secret, count, on = program.keys.secrets[result.secret], result.port.rows, machine(threads)
    if (form.packed and secret.size < RUN) or form.words.shape != form.shape(count, secret.rank, secret.size):
        raise InputError(f"the ciphertext of {name} is not a compressed result of this program")
    if form.packed:
        words = _native.decompress(on, form.words, RUN - 1, form.bits)[: glwe_words(count, secret.rank, secret.size)]
        glwes, step = Coefficients(glwes=words), secret.size // _boxes(count % secret.size)
    for tile in _tiles(count, secret.dimension + 1):
        if form.packed:
            yield glwes.extracted(secret, on, tile, step)
        else:
            yield _native.decompress(on, form.words[tile], secret.dimension, form.bits).reshape(len(tile), -1)


def _tiles(count: int, width: int) -> Iterator[Positions]:
    size = max(TILE_WORDS // width, 1)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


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
