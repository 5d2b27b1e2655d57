"""Encryption under a public key. A GLWE ciphertext holds N torus words, one in each coefficient."""

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.keys import PublicKeys, public_key_for
from lathe.backend.machine import machine
from lathe.compiler.fhe.interpreter import Rows
from lathe.compiler.fhe.secrets import Secret
from lathe.compiler.key_specification import KeySpecification, SecretSpecification
from lathe.compiler.storage import Record, Words


class Coefficients(Record):
    """GLWE ciphertexts, one after another. The body of the last ends with the last coefficient that is used."""

    glwes: Words

    def holds(self, count: int, secret: SecretSpecification) -> bool:
        return len(self.glwes) == _length(count, secret)

    def extracted(self, secret: SecretSpecification, on: _native.Machine) -> Rows:
        """An LWE ciphertext for each coefficient."""
        return _native.unpack(on, (secret.rank, secret.size), self.glwes).reshape(-1, secret.dimension + 1)


def whole_glwes(
    keys: PublicKeys, needed: KeySpecification, name: Secret, words: NDArray[np.uint64], threads: int | None
) -> Rows:
    """A row of (k + 1) N words for each N of `words`, under the secret `name`."""
    key, secret = public_key_for(keys, needed, name), needed.secrets[name]
    ring, noise = (secret.rank, secret.size), (secret.noise, secret.log2_std)
    glwes = _native.public_encrypt(machine(threads), ring, (bytes.fromhex(key.seed), key.bodies), words, noise)
    return glwes.reshape(-1, secret.dimension + secret.size)


def coefficients(
    keys: PublicKeys, needed: KeySpecification, name: Secret, words: NDArray[np.uint64], threads: int | None
) -> Coefficients:
    glwes = whole_glwes(keys, needed, name, words, threads).ravel()
    return Coefficients(glwes=glwes[: _length(len(words), needed.secrets[name])])


def _length(count: int, secret: SecretSpecification) -> int:
    return -(-count // secret.size) * secret.dimension + count
