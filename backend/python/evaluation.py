"""Runs a program on ciphertexts. Nothing here sees a secret."""

from collections.abc import Callable, Sequence

from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts, opened
from lathe.backend.feeding import refused_result
from lathe.backend.keys import EvaluationKeys, Keys, Seeded, generate
from lathe.backend.machine import require_memory
from lathe.backend.runs import Case, threaded_runner, working_bytes
from lathe.compiler.fhe.interpreter import Progress, Rows, public_values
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
    scheduler: str | None = None,
) -> Ciphertexts:
    return prepared(program, keys, [inputs], threads, scheduler)(progress)[0]


def prepared(
    program: CompiledProgram,
    keys: EvaluationKeys,
    inputs: Sequence[Ciphertexts],
    threads: int | None,
    scheduler: str | None = None,
) -> Callable[[Progress | None], list[Ciphertexts]]:
    """Checks that the three belong together, expands the keys, and returns what is left to do: a run for each of
    `inputs`. With the address of a Dask `scheduler`, its workers expand the keys and do the runs."""
    graph, cases = program.graph, [_case(program, keys, each) for each in inputs]
    if scheduler is None:
        runner = threaded_runner(program, keys, cases, threads)
    else:
        from lathe.backend.cluster import cluster_runner

        runner = cluster_runner(program, keys, cases, scheduler)

    def result(name: str, rows: Rows) -> Ciphertext:
        port, log2_std = graph.outputs[name].port, program.output_log2_std[name]
        secret, reusable = graph.output_secrets[name], graph.reuse.noise if graph.reuse else None
        return Ciphertext(port=port, secret=secret, log2_std=log2_std, reusable_noise=reusable, rows=rows)

    def finish(progress: Progress | None) -> list[Ciphertexts]:
        return [
            Ciphertexts(Bundle(key_id=keys.id, encrypted={name: result(name, rows) for name, rows in outputs.items()}))
            for outputs in runner(progress)
        ]

    return finish


def _case(program: CompiledProgram, keys: EvaluationKeys, inputs: Ciphertexts) -> Case:
    graph = program.graph
    _check_feeding(program, inputs._bundle)
    bundle = opened(inputs, keys.id, graph.inputs, graph.input_secrets, "input")
    public = check_inputs(graph.public.inputs, {name: array.values for name, array in bundle.public.items()})
    return Case(admitted_inputs(program, bundle), public_values(graph, public))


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
