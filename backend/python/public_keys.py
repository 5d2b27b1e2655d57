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

    def extracted(self, secret: SecretSpecification, on: _native.Machine, step: int = 1) -> Rows:
        """Extracts an LWE ciphertext for each coefficient. Those of a last, shortened body are `step` apart."""
        whole, rest = divmod(len(self.glwes), secret.dimension + secret.size)
        places = np.arange(max(rest - secret.dimension, 0)) * step
        glwes, body = self.glwes, np.zeros(secret.size, np.uint64)
        if places.size:
            body[places] = glwes[-places.size :]
            glwes = np.concatenate([glwes[: -places.size], body])
        positions = np.concatenate([np.arange(whole * secret.size), whole * secret.size + places]).astype(np.uint32)
        words = _native.extract_packed(on, ((secret.rank, secret.size), None, glwes), positions)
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
