"""Encryption and decryption. They split values into digits and join them again, and compute nothing else."""

from collections.abc import Mapping

from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, opened
from lathe.backend.keys import SecretKeys, Seeded, secrets_for
from lathe.backend.machine import machine
from lathe.compiler.graph import Array, check_inputs
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.errors import InputError


def encrypt(
    program: CompiledProgram, keys: SecretKeys, values: Mapping[str, object], threads: int | None = None
) -> Ciphertexts:
    checked, graph = check_inputs(program.inputs, values), program.graph
    held, encrypted = secrets_for(keys, program.keys), {}
    for name, port in graph.inputs.items():
        key, secret = held[graph.input_secrets[name]], program.keys.secrets[graph.input_secrets[name]]
        seed, bodies = key.encrypt(machine(threads), port.phases(checked[name]), secret.noise, secret.log2_std)
        seeded = Seeded(seed=seed.hex(), bodies=bodies)
        encrypted[name] = Ciphertext(
            port=port, secret=graph.input_secrets[name], log2_std=secret.log2_std, seeded=seeded
        )
    public = {name: Array(checked[name]) for name in graph.public.inputs}
    return Ciphertexts(Bundle(key_id=keys.id, encrypted=encrypted, public=public))


def decrypt(
    program: CompiledProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None = None
) -> dict[str, Values]:
    graph, values = program.graph, {}
    ports = {name: result.port for name, result in graph.outputs.items()}
    bundle, held = opened(results, keys.id, ports, graph.output_secrets, "output"), secrets_for(keys, program.keys)
    for name, port in ports.items():
        rows, secret = bundle.encrypted[name].rows, graph.output_secrets[name]
        if rows is None or rows.shape[1] != program.keys.secrets[secret].dimension + 1:
            raise InputError(f"the ciphertext of {name} is not the result of an evaluation under these keys")
        values[name] = port.values(name, held[secret].phases(machine(threads), rows))
    return values
