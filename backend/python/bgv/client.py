"""Encryption and decryption. They lay values in slots and take their residues, and compute nothing else."""

from math import log2, prod

from lathe.backend.bgv.ciphertexts import SlotCiphertext, Whole, limbs_of
from lathe.backend.bgv.kernels import Kernels, recombined, residues_of, scheme_of
from lathe.backend.bgv.keys import public_key_for, secret_for
from lathe.backend.bgv.runs import ciphertext_bytes
from lathe.backend.ciphertexts import Ciphertexts, contents, require_fit, require_origin, too_noisy, wanted_outputs
from lathe.backend.key_records import Seeded
from lathe.backend.keys import PublicKeys, SecretKeys, refusal_of
from lathe.backend.machine import machine, require_memory
from lathe.compiler.bgv.ports import stray_slots
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.graph.arrays import Values
from lathe.optimizer.errors import InputError


def encrypted(
    program: BgvProgram, keys: SecretKeys | PublicKeys, name: str, values: Values, threads: int | None
) -> SlotCiphertext:
    p, port, on = program.parameters, program.graph.inputs[name], machine(threads)
    require_memory(f"the ciphertexts of {name}", len(port.blocks) * ciphertext_bytes(p))
    scheme, slots = scheme_of(p), (residues_of(block, p) for block in port.slots(values))
    blocks: list[Seeded | Whole]
    if isinstance(keys, PublicKeys):
        key, one = public_key_for(keys, program, threads), (1,) * len(p.plaintext_primes)
        blocks = [Whole(words=scheme.write(on, scheme.public_encrypt(on, key, each)), factor=one) for each in slots]
    else:
        secret = secret_for(keys, program)
        blocks = [
            Seeded(seed=seed.hex(), bodies=bodies)
            for seed, bodies in (scheme.encrypt(on, secret, each) for each in slots)
        ]
    return SlotCiphertext(port=port, plaintext_primes=p.plaintext_primes, blocks=tuple(blocks))


def results_of(program: BgvProgram, key_id: str, results: Ciphertexts) -> dict[str, SlotCiphertext]:
    held, outputs = contents(results, key_id).of_kind(SlotCiphertext), program.graph.outputs
    require_origin(program, held)
    names = wanted_outputs(outputs, held)
    require_fit(held, names, lambda name: held[name].mismatch(outputs[name].port, program.parameters), "output")
    if fresh := [name for name in names if not held[name].is_result]:
        raise InputError(f"the ciphertext of {fresh[0]} is not the result of an evaluation under these keys")
    return {name: held[name] for name in names}


def decrypt(program: BgvProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None) -> dict[str, Values]:
    held, secret = results_of(program, keys.id, results), secret_for(keys, program)
    p, kernels = program.parameters, Kernels(program.parameters, {}, threads)
    scheme, on = kernels.scheme, kernels.on

    def slots(name: str, block: Seeded | Whole, step: int, length: int) -> Values:
        """One period of a block's slots."""
        assert isinstance(block, Whole)
        state = program.graph.states[step]
        if (limbs_of(block, p), list(block.factor)) != (p.levels[state.level], kernels.factor(state)):
            raise InputError(f"the ciphertext of {name} does not have the modulus and factor of this program's result")
        with refusal_of(f"the ciphertext of {name} is not valid"):
            ciphertext = scheme.read(on, block.words, limbs_of(block, p))
        inverse = [pow(factor, -1, t) for factor, t in zip(block.factor, p.plaintext_primes, strict=True)]
        periods = scheme.decrypt(on, secret, ciphertext, inverse).reshape(len(inverse), -1, length)
        if (periods != periods[:, :1]).any():
            raise stray_slots(name)
        if log2(max(kernels.noise(secret, ciphertext, state).max(), 1)) > program.result_noises[step].log2_limit:
            raise too_noisy(name)
        return recombined(periods[:, 0], p.plaintext_primes)

    values = {}
    for name, result in held.items():
        port, steps = program.graph.outputs[name].port, program.graph.outputs[name].steps
        blocks = [slots(name, *each) for each in zip(result.blocks, steps, map(len, port.blocks), strict=True)]
        values[name] = port.values(name, blocks, prod(p.plaintext_primes))
    return values
