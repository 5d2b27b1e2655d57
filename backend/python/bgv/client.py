"""Encryption and decryption. They lay values in slots and take their residues, and compute nothing else."""

from math import log2, prod

from lathe.backend.bgv.ciphertexts import Whole, limbs_of
from lathe.backend.bgv.kernels import Kernels, recombined, residues_of, scheme_of
from lathe.backend.bgv.keys import expanded_public_key, secret_for
from lathe.backend.ciphertexts import Ciphertext, too_noisy
from lathe.backend.key_records import Seeded
from lathe.backend.keys import PublicKeys, SecretKeys, refusal_of
from lathe.backend.machine import machine, require_memory
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.compiler.program.port import stray_slots
from lathe.compiler.program.secrets import RING
from lathe.errors import InputError
from lathe.optimizer.bgv.steps import State


def encrypted(
    program: EitherProgram, keys: SecretKeys | PublicKeys, name: str, values: Values, threads: int | None
) -> Ciphertext:
    p, port, on = program.ring, program.ports.inputs[name], machine(threads)
    require_memory(f"the ciphertexts of {name}", len(port.blocks) * 8 * p.ciphertext_words(State()))
    scheme, slots = scheme_of(p), (residues_of(block, p) for block in port.slots(values))
    blocks: list[Seeded | Whole]
    if isinstance(keys, PublicKeys):
        key, one = expanded_public_key(keys, program, on), (1,) * len(p.plaintext_primes)
        blocks = [Whole(words=scheme.write(on, scheme.public_encrypt(on, key, each)), factor=one) for each in slots]
    else:
        secret = secret_for(keys, program)
        blocks = [
            Seeded(seed=seed.hex(), bodies=bodies)
            for seed, bodies in (scheme.encrypt(on, secret, each) for each in slots)
        ]
    return Ciphertext(port=port, secret=RING, plaintext_primes=p.plaintext_primes, blocks=tuple(blocks))


def decrypted(program: EitherProgram, keys: SecretKeys, name: str, result: Ciphertext, threads: int | None) -> Values:
    """Decrypts an output. A whole program also knows the modulus, the factor and the most noise of each block."""
    p, secret, kernels = program.ring, secret_for(keys, program), Kernels(program.ring, {}, threads)
    scheme, on, port = kernels.scheme, kernels.on, program.ports.outputs[name]
    whole = program if isinstance(program, CompiledProgram) else None

    def slots(number: int, block: Seeded | Whole) -> Values:
        """Decrypts one period of a block's slots."""
        assert isinstance(block, Whole)
        if whole:
            state = whole.graph.states[step := whole.graph.outputs[name].steps[number]]
            if (limbs_of(block, p), list(block.factor)) != (p.levels[state.level], kernels.factor(state)):
                fault = "does not have the modulus and factor of this program's result"
                raise InputError(f"the ciphertext of {name} {fault}")
        with refusal_of(f"the ciphertext of {name} is not valid"):
            ciphertext = scheme.read(on, block.words, limbs_of(block, p))
        inverse = [pow(factor, -1, t) for factor, t in zip(block.factor, p.plaintext_primes, strict=True)]
        periods = scheme.decrypt(on, secret, ciphertext, inverse).reshape(len(inverse), -1, len(port.blocks[number]))
        if (periods != periods[:, :1]).any():
            raise stray_slots(name)
        if whole and log2(max(kernels.noise(secret, ciphertext, state).max(), 1)) > whole.result_limits[step]:
            raise too_noisy(name)
        return recombined(periods[:, 0], p.plaintext_primes)

    blocks = [slots(number, block) for number, block in enumerate(result.blocks)]
    return port.from_slots(name, blocks, prod(p.plaintext_primes))
