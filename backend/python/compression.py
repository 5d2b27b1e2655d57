"""Results in the compact form that their program was compiled to allow."""

from collections.abc import Iterator

import numpy as np

from lathe.backend import _native
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, Compressed, results_of, whole_rows
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import machine
from lathe.backend.public_keys import Coefficients
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.compiler.program.compression import RUN, glwe_words
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.key_specification import SecretSpecification, storage_key
from lathe.compiler.program.views import Positions
from lathe.compiler.storage import changed
from lathe.errors import InputError

TILE_WORDS = 2**21
"""About how many words of whole ciphertexts exist at a time."""


def compress(
    program: CompiledProgram, keys: EvaluationKeys, results: Ciphertexts, threads: int | None = None
) -> Ciphertexts:
    """Puts results in their compact form. The program's failure probability counts the noise that this adds.

    A result stays whole if it has no room for more noise, or is in slots.
    """

    def compressed(name: str, result: Ciphertext) -> Ciphertext:
        if program.graph.reuse:
            return stored(program, keys, name, result, threads)
        if program.graph.outputs[name].compression is None or result.compressed:
            return result
        rows = whole_rows(program, name, result)
        if result.log2_std != program.output_log2_std[name]:
            raise InputError(f"{name} is a result of another program, whose noise this one does not allow for")
        compressor = Compressor(program, keys, name, threads)
        for tile in _tiles(len(rows), rows.shape[1]):
            compressor.add(tile, rows[tile])
        return compressed_result(program, name, compressor.finish())

    held = {name: compressed(name, each) for name, each in results_of(program, keys.id, results).items()}
    return Ciphertexts(Bundle(key_id=keys.id, encrypted=held, cases=results._bundle.cases))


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


class Compressor:
    """Compresses an output whose rows come a tile at a time, in any order."""

    def __init__(self, program: CompiledProgram, keys: EvaluationKeys, name: str, threads: int | None) -> None:
        graph, self._on = program.graph, machine(threads)
        form, secret = graph.outputs[name].compression, graph.compressed_secrets[name]
        assert form
        self._form, self._secret, self._count = form, program.keys.secrets[secret], graph.outputs[name].port.rows
        self._words = np.zeros(form.shape(self._count, self._secret.rank, self._secret.size), np.uint64)
        self._waiting: dict[int, list[tuple[Positions, Rows]]] = {}
        """For each GLWE ciphertext that is not yet full, the rows that it has."""
        if form.switched or form.packed:
            needed = ("trace" if form.packed else "key_switch", graph.output_secrets[name], secret)
            only = tuple(key for key in program.keys.evaluation if (key.kind, key.source, key.target) == needed)
            (self._key,) = expanded_for(keys, program.keys.only(only), threads).values()

    def add(self, positions: Positions, rows: Rows) -> None:
        if self._form.packed:
            numbers = positions // self._secret.size
            for number in np.unique(numbers).tolist():
                self._pack(number, positions[numbers == number], rows[numbers == number])
            return
        if self._form.switched:
            rows = _native.key_switch(self._on, self._key, rows).reshape(len(rows), -1)
        self._words[positions] = _native.compress(self._on, rows, self._form.bits, True).reshape(len(rows), -1)

    def finish(self) -> Rows:
        assert not self._waiting
        return self._words

    def _pack(self, number: int, positions: Positions, rows: Rows) -> None:
        """Packs a GLWE ciphertext once it has all its rows. It starts a run of words, since RUN divides N."""
        secret, parts = self._secret, self._waiting.setdefault(number, [])
        parts.append((positions, rows))
        if sum(len(each) for each, _ in parts) == min(secret.size, self._count - number * secret.size):
            positions, rows = map(np.concatenate, zip(*self._waiting.pop(number), strict=True))
            runs = _packed(self._on, self._key, rows[np.argsort(positions)], secret)
            words = _native.compress(self._on, runs, self._form.bits, False).reshape(len(runs), -1)
            self._words[number * (secret.dimension + secret.size) // RUN :][: len(runs)] = words


def compressed_result(program: CompiledProgram, name: str, words: Rows) -> Ciphertext:
    """Labels what a `Compressor` made."""
    result = program.graph.outputs[name]
    assert result.compression
    return Ciphertext(
        port=result.port,
        secret=program.graph.compressed_secrets[name],
        origin=program.origin,
        noise_limit=program.noise_limits[name].compressed,
        compressed=Compressed(**dict(result.compression), words=words),
    )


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
