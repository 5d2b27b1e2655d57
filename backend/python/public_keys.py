"""Encryption under a public key. A GLWE ciphertext holds N torus words, one in each coefficient."""

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.keys import PublicKeys, public_key_for
from lathe.backend.machine import machine
from lathe.compiler.program.compression import glwe_words
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.key_specification import KeySpecification, SecretSpecification
from lathe.compiler.program.secrets import Secret
from lathe.compiler.storage import Record, Words


class Coefficients(Record):
    """GLWE ciphertexts, one after another. The last has only the coefficients of its body that are used."""

    glwes: Words

    def holds(self, count: int, secret: SecretSpecification) -> bool:
        return len(self.glwes) == glwe_words(count, secret.rank, secret.size)

    def extracted(
        self, secret: SecretSpecification, on: _native.Machine, rows: NDArray[np.int64], step: int = 1
    ) -> Rows:
        """Extracts an LWE ciphertext for each of those values. Those of a last, shortened body are `step` apart."""
        width, (numbers, places) = secret.dimension + secret.size, np.divmod(rows, secret.size)
        read, ranks = np.unique(numbers, return_inverse=True)
        glwes = np.zeros((len(read), width), np.uint64)
        for glwe, number in zip(glwes, read.tolist(), strict=True):
            mask, body = np.split(self.glwes[number * width : (number + 1) * width], [secret.dimension])
            apart = step if len(body) < secret.size else 1
            glwe[: secret.dimension], glwe[secret.dimension :: apart][: len(body)] = mask, body
            places[numbers == number] *= apart
        positions = (ranks * secret.size + places).astype(np.uint32)
        words = _native.extract_packed(on, ((secret.rank, secret.size), None, glwes.ravel()), positions)
        return words.reshape(-1, secret.dimension + 1)


def whole_glwes(
    keys: PublicKeys, needed: KeySpecification, name: Secret, words: NDArray[np.uint64], threads: int | None
) -> Rows:
    """Encrypts each N of `words` as a row of (k + 1) N words, under the secret `name`."""
    key, secret = public_key_for(keys, needed, name), needed.secrets[name]
    ring, noise = (secret.rank, secret.size), (secret.noise, secret.log2_std)
    glwes = _native.public_encrypt(machine(threads), ring, (bytes.fromhex(key.seed), key.bodies), words, noise)
    return glwes.reshape(-1, secret.dimension + secret.size)


def coefficients(
    keys: PublicKeys, needed: KeySpecification, name: Secret, words: NDArray[np.uint64], threads: int | None
) -> Coefficients:
    glwes, secret = whole_glwes(keys, needed, name, words, threads).ravel(), needed.secrets[name]
    return Coefficients(glwes=glwes[: glwe_words(len(words), secret.rank, secret.size)])
