"""Takes the secret and the public key of packed values from a key set."""

from lathe.backend import _native
from lathe.backend.bgv.kernels import scheme_of
from lathe.backend.keys import PublicKeys, SecretKeys, public_key_for, refusal_of
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.program.key_specification import KeyName
from lathe.compiler.program.secrets import RING


def secret_for(keys: SecretKeys, program: EitherProgram) -> _native.BgvSecret:
    keys._require(program.keys)
    secret: _native.BgvSecret = keys._keys[RING]
    return secret


def expanded_public_key(keys: PublicKeys, program: EitherProgram, on: _native.Machine) -> _native.BgvKey:
    seeded = public_key_for(keys, program.keys, RING)
    with refusal_of("these keys cannot be used"):
        return scheme_of(program.ring).expand_key(on, KeyName("public"), bytes.fromhex(seeded.seed), seeded.bodies)
