"""Encryption and decryption. They lay values in slots and take their residues, and compute nothing else."""

from math import prod

from lathe.backend.bgv.ciphertexts import SlotCiphertext, Whole, limbs_of
from lathe.backend.bgv.kernels import recombined, residues_of, scheme_of
from lathe.backend.bgv.keys import public_key_for, secret_for
from lathe.backend.bgv.runs import ciphertext_bytes
from lathe.backend.ciphertexts import Ciphertexts, contents, require_fit, wanted_outputs
from lathe.backend.key_records import Seeded
from lathe.backend.keys import PublicKeys, SecretKeys, refusal_of
from lathe.backend.machine import machine, require_memory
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
    names = wanted_outputs(outputs, held)
    require_fit(held, names, lambda name: held[name].mismatch(outputs[name].port, program.parameters), "output")
    if fresh := [name for name in names if not held[name].is_result]:
        raise InputError(f"the ciphertext of {fresh[0]} is not the result of an evaluation under these keys")
    return {name: held[name] for name in names}


def decrypt(program: BgvProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None) -> dict[str, Values]:
    held, secret = results_of(program, keys.id, results), secret_for(keys, program)
    p, on = program.parameters, machine(threads)
    scheme, modulus = scheme_of(p), prod(p.plaintext_primes)

    def slots(block: Seeded | Whole, length: int) -> Values:
        assert isinstance(block, Whole)
        inverse = [pow(factor, -1, t) for factor, t in zip(block.factor, p.plaintext_primes, strict=True)]
        residues = scheme.decrypt(on, secret, scheme.read(on, block.words, limbs_of(block, p)), inverse)
        return recombined(residues.reshape(len(inverse), -1)[:, :length], p.plaintext_primes)

    values = {}
    for name, result in held.items():
        port = program.graph.outputs[name].port
        with refusal_of(f"the ciphertext of {name} is not valid"):
            values[name] = port.values(name, list(map(slots, result.blocks, map(len, port.blocks))), modulus)
    return values
