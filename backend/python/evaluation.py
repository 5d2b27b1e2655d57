"""Runs a program on ciphertexts. Nothing here sees a secret."""

from collections.abc import Callable

import numpy as np

from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, opened
from lathe.backend.feeding import refused_result
from lathe.backend.kernels import NativeKernels
from lathe.backend.keys import EvaluationKeys, Keys, Seeded, generate
from lathe.backend.machine import require_memory
from lathe.compiler.fhe.interpreter import Progress, Rows, last_reads, run
from lathe.compiler.fhe.secrets import named
from lathe.compiler.graph import check_inputs
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.errors import InputError


def keys_for(program: CompiledProgram, threads: int | None, progress: Progress | None = None) -> Keys:
    """Refuses at once what could be made but not used."""
    keys = program.keys
    require_memory("these keys and ciphertexts", keys.stored_bytes + keys.expanded_bytes + working_bytes(program))
    return generate(keys, threads, progress)


def evaluate(
    program: CompiledProgram,
    keys: EvaluationKeys,
    inputs: Ciphertexts,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Ciphertexts:
    return prepared(program, keys, inputs, threads)(progress)


def prepared(
    program: CompiledProgram, keys: EvaluationKeys, inputs: Ciphertexts, threads: int | None
) -> Callable[[Progress | None], Ciphertexts]:
    """Checks that the three belong together, expands the keys, and returns what is left to do."""
    graph = program.graph
    _check_feeding(program, inputs._bundle)
    bundle = opened(inputs, keys.id, graph.inputs, graph.input_secrets, "input")
    public = check_inputs(graph.public.inputs, {name: array.values for name, array in bundle.public.items()})
    kernels = NativeKernels(program, keys, admitted_inputs(program, bundle), threads)
    require_memory("this program's ciphertexts", working_bytes(program))

    def result(name: str, rows: Rows) -> Ciphertext:
        port, log2_std = graph.outputs[name].port, program.output_log2_std[name]
        secret, reusable = graph.output_secrets[name], graph.reuse.noise if graph.reuse else None
        return Ciphertext(port=port, secret=secret, log2_std=log2_std, reusable_noise=reusable, rows=rows)

    def finish(progress: Progress | None) -> Ciphertexts:
        outputs = run(graph, kernels, public, progress)
        return Ciphertexts(
            Bundle(key_id=keys.id, encrypted={name: result(name, rows) for name, rows in outputs.items()})
        )

    return finish


def _check_feeding(program: CompiledProgram, bundle: Bundle) -> None:
    """Says what to do about results that were fed back, before their names and layouts are compared."""
    ports, results = program.graph.inputs, [name for name, each in bundle.encrypted.items() if each.seeded is None]
    for name in results:
        if program.graph.reuse is None or bundle.encrypted[name].reusable_noise is None:
            raise refused_result(name)
        own, port = bundle.encrypted[name].port, ports.get(name)
        if port and not port.low <= own.low <= own.high <= port.high:
            raise InputError(
                f"the result given for input {name} has the range {own.low}..{own.high}, which is not within "
                f"{port.low}..{port.high}; clip or wrap it in the function that makes it"
            )
    if program.graph.reuse and (missing := [name for name in ports if name not in bundle.encrypted]):
        advice = "a result goes to the input of its own name, and any other is given by name"
        raise InputError(f"no ciphertext for input {', '.join(missing)}; {advice}")


def admitted_inputs(program: CompiledProgram, bundle: Bundle) -> dict[str, Seeded | Rows]:
    """The failure probability holds for fresh encryptions, and for the noise that a reusable program allows for."""
    reuse, found, seeds = program.graph.reuse, dict[str, Seeded | Rows](), dict[str, str]()
    for name, each in bundle.encrypted.items():
        if each.seeded is not None:
            if reuse is None and (twin := seeds.setdefault(each.seeded.seed, name)) != name:
                raise InputError(f"inputs {twin} and {name} are one ciphertext, which only a reusable program admits")
            found[name] = each.seeded
            continue
        if reuse is None or each.reusable_noise is None:
            raise refused_result(name)
        if any(weight > reuse.noise.get(source, 0) for source, weight in each.reusable_noise.items()):
            raise InputError(f"input {name} has more noise than this program admits; compile both programs together")
        if each.rows is None or each.rows.shape[1] != program.keys.secrets[each.secret].dimension + 1:
            raise InputError(f"the ciphertext of {name} is not the result of an evaluation under these keys")
        found[name] = each.rows
    return found


def working_bytes(program: CompiledProgram) -> int:
    """The most that the ciphertexts alive at one time take."""
    words = {name: secret.dimension + 1 for name, secret in program.keys.secrets.items()}
    words["plain"] = max(words.values())  # A linear map gives them masks of zeros.
    for part, p in enumerate(program.parameter_sets):
        glwe = words[named("glwe", part)] = (p.glwe_dimension + 1) * p.polynomial_size
        # A GGSW ciphertext exists twice while it is transformed.
        words[named("ggsw", part)] = 2 * glwe * (p.glwe_dimension + 1) * p.cbs_level
    sizes = np.array([8.0 * words[kind] * rows for kind, rows in program.graph.batches])
    freed = np.bincount(np.array(last_reads(program.graph), dtype=np.intp) + 1, sizes, len(sizes) + 2)
    return int(np.cumsum(sizes - freed[: len(sizes)]).max(initial=0))
