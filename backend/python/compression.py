"""Results in the compact form that their program was compiled to allow."""

from lathe.backend import _native
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, Compressed, results_of, whole_rows
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import machine
from lathe.compiler.fhe.interpreter import Rows
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.errors import InputError


def compress(
    program: CompiledProgram, keys: EvaluationKeys, results: Ciphertexts, threads: int | None = None
) -> Ciphertexts:
    """The program's failure probability counts the noise that this adds. A result that has no room for any, or that
    may be fed back, stays whole."""

    def compressed(name: str, result: Ciphertext) -> Ciphertext:
        compression, secret = program.graph.outputs[name].compression, program.graph.compressed_secrets[name]
        if compression is None or result.compressed:
            return result
        rows = whole_rows(program, name, result)
        if result.log2_std != program.output_log2_std[name]:
            raise InputError(f"{name} is a result of another program, whose noise this one does not allow for")
        if compression.switched:
            key = expanded_for(keys, program.keys, threads)["key_switch", result.secret, secret]
            rows = _native.key_switch(machine(threads), key, rows).reshape(len(rows), -1)
        words = _native.compress(machine(threads), rows, compression.bits).reshape(len(rows), -1)
        packed = Compressed(bits=compression.bits, words=words)
        return Ciphertext(port=result.port, secret=secret, log2_std=None, compressed=packed)

    held = results_of(program, keys.id, results)
    return Ciphertexts(Bundle(key_id=keys.id, encrypted={name: compressed(name, each) for name, each in held.items()}))


def decompressed(program: CompiledProgram, name: str, result: Ciphertext, threads: int | None) -> Rows:
    """Whole LWE ciphertexts, whichever form a result is in."""
    if not (packed := result.compressed):
        return whole_rows(program, name, result)
    dimension = program.keys.secrets[result.secret].dimension
    if packed.words.shape[1] != -(-(dimension + 1) * packed.bits // 64):
        raise InputError(f"the ciphertext of {name} is not a compressed result under these keys")
    return _native.decompress(machine(threads), packed.words, dimension, packed.bits).reshape(-1, dimension + 1)
