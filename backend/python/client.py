"""Encryption and decryption. They split values into digits and join them again, and compute nothing else."""

from collections.abc import Mapping

from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, opened
from lathe.backend.feeding import gathered
from lathe.backend.keys import SecretKeys, Seeded, secrets_for
from lathe.backend.machine import machine
from lathe.compiler.graph import Array, check_inputs
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.errors import InputError


def encrypt(
    program: CompiledProgram, keys: SecretKeys, values: Mapping[str, object], threads: int | None = None
) -> Ciphertexts:
    """A reusable program's inputs may be encrypted apart, and any of them may be ciphertexts already."""
    graph, declared = program.graph, program.inputs
    ready = {name: value for name, value in values.items() if isinstance(value, Ciphertexts)}
    if ready and not graph.reuse:
        raise InputError(f"input {min(ready)} is already encrypted; to feed results back, compile with --reusable")
    if graph.reuse:
        values = {name: value for name, value in values.items() if name not in ready}
        declared = {name: each for name, each in declared.items() if name in values or not set(values) <= set(declared)}
    checked = check_inputs(declared, values)
    if len(checked) == len(program.inputs):
        program.check_assumptions(checked)
    held, encrypted = secrets_for(keys, program.keys), {}
    for name, port in ((name, port) for name, port in graph.inputs.items() if name in checked):
        key, secret = held[graph.input_secrets[name]], program.keys.secrets[graph.input_secrets[name]]
        seed, bodies = key.encrypt(machine(threads), port.phases(checked[name]), secret.noise, secret.log2_std)
        seeded = Seeded(seed=seed.hex(), bodies=bodies)
        encrypted[name] = Ciphertext(
            port=port, secret=graph.input_secrets[name], log2_std=secret.log2_std, seeded=seeded
        )
    public = {name: Array(checked[name]) for name in graph.public.inputs if name in checked}
    return gathered(program, keys.id, Ciphertexts(Bundle(key_id=keys.id, encrypted=encrypted, public=public)), ready)


def decrypt(
    program: CompiledProgram, keys: SecretKeys, results: Ciphertexts, threads: int | None = None
) -> dict[str, Values]:
    """`results` holds every output, or just one of them."""
    graph, values = program.graph, {}
    ports = {name: result.port for name, result in graph.outputs.items()}
    if len(given := results._bundle.encrypted) == 1:
        ports = {name: port for name, port in ports.items() if name in given} or ports
    bundle, held = opened(results, keys.id, ports, graph.output_secrets, "output"), secrets_for(keys, program.keys)
    for name, port in ports.items():
        rows, secret = bundle.encrypted[name].rows, graph.output_secrets[name]
        if rows is None or rows.shape[1] != program.keys.secrets[secret].dimension + 1:
            raise InputError(f"the ciphertext of {name} is not the result of an evaluation under these keys")
        values[name] = port.values(name, held[secret].phases(machine(threads), rows))
    return values
