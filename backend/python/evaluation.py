"""Makes a program's keys, and runs it on ciphertexts, in the Rust runtime."""

import pickle
from collections.abc import Callable, Sequence
from math import inf

from lathe.backend import _native
from lathe.backend.ciphertexts import Bundle, Ciphertexts
from lathe.backend.key_records import StoredEvaluation, StoredPublic
from lathe.backend.keys import EvaluationKeys, Keys, PublicKeys, SecretKeys
from lathe.backend.machine import host, require_memory, thread_count
from lathe.backend.records import handed, received, refusals
from lathe.backend.runtime import expanded_keys, loaded, loaded_client
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.progress import Progress


def working_bytes(program: CompiledProgram) -> int:
    """Returns the most bytes that the ciphertexts of one tile take while it is made. A run takes at least this much."""
    return loaded(program).working_bytes(thread_count(None))


@refusals()
def run_bytes(program: CompiledProgram, compress: bool = False) -> int:
    """Returns the most bytes that the ciphertexts of a run take, with its results and the tiles
    that wait for a reader.
    """
    return loaded(program).run_bytes(host(None), compress)


@refusals()
def keys_for(program: EitherProgram, threads: int | None, progress: Progress | None = None) -> Keys:
    """Makes a key set. Given a whole program, which may be run here, it refuses keys that would not fit in memory when
    they are used.
    """
    keys = program.keys
    use = keys.expanded_bytes + working_bytes(program) if isinstance(program, CompiledProgram) else 0
    require_memory("these keys and ciphertexts", keys.stored_bytes + use)
    secret, evaluation, public = loaded_client(program).keygen(host(threads), progress)
    shared = PublicKeys(received(StoredPublic, public)) if public else None
    return Keys(SecretKeys(secret, keys), EvaluationKeys(received(StoredEvaluation, evaluation)), shared)


@refusals()
def admitted(program: CompiledProgram, key_id: str, inputs: Ciphertexts, threads: int | None = None) -> _native.Run:
    """Has the runtime admit the inputs to a run. It refuses any that do not fit the program, or whose noise its failure
    probability does not count.
    """
    return loaded(program).admit(host(threads), key_id, handed(inputs._bundle))


def evaluate(
    program: CompiledProgram,
    keys: EvaluationKeys,
    inputs: Ciphertexts,
    threads: int | None = None,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Ciphertexts:
    return prepared(program, keys, [inputs], threads, scheduler)(progress)[0]


@refusals()
def prepared(
    program: CompiledProgram,
    keys: EvaluationKeys,
    inputs: Sequence[Ciphertexts],
    threads: int | None,
    scheduler: str | None = None,
    worker_memory: float = inf,
    compress: bool = False,
) -> Callable[[Progress | None], list[Ciphertexts]]:
    """Checks that the program, the keys and the inputs belong together, and expands the keys. Returns a function that
    does a run for each of `inputs`.

    With the address of a Dask `scheduler`, its workers expand the keys and do the runs, each within `worker_memory`
    bytes. With `compress`, results are compressed as they are made.
    """
    runs = [admitted(program, keys.id, each, threads) for each in inputs]
    if scheduler is None:
        expanded = expanded_keys(program, keys, threads)
        loaded(program).require_room(on := host(threads), len(runs), compress)

        @refusals()
        def here(progress: Progress | None) -> list[Ciphertexts]:
            return list(map(ciphertexts_of, loaded(program).evaluate(on, expanded, runs, compress, progress)))

        return here

    from lathe.backend.cluster import cluster_runner

    pickled = [pickle.dumps(handed(each._bundle)) for each in inputs]
    runner = cluster_runner(program, keys, pickled, scheduler, worker_memory)

    def on_the_cluster(progress: Progress | None) -> list[Ciphertexts]:
        outputs = runner(progress)
        with refusals():
            made = [ciphertexts_of(run.results(host(threads), each)) for run, each in zip(runs, outputs, strict=True)]
        return [compressed(program, keys, each, threads) for each in made] if compress else made

    return on_the_cluster


@refusals()
def compressed(
    program: CompiledProgram, keys: EvaluationKeys, results: Ciphertexts, threads: int | None = None
) -> Ciphertexts:
    """Puts results in their compact form. The program's failure probability counts the noise that this adds.

    A result stays whole if it has no room for more noise, or is in slots.
    """
    graph, needed = program.graph, set[tuple[str, str, str]]()
    for name, secret in graph.compressed_secrets.items():
        if (form := graph.compact_form(name)) and (form.packed or form.switched):
            needed.add(("trace" if form.packed else "key_switch", graph.output_secrets[name], secret))
    only = program.keys.only([key for key in program.keys.evaluation if (key.kind, key.source, key.target) in needed])
    expanded = expanded_keys(program, keys, threads, only)
    return ciphertexts_of(loaded(program).compress(host(threads), keys.id, expanded, handed(results._bundle)))


def ciphertexts_of(parts: "_native.Parts") -> Ciphertexts:
    return Ciphertexts(received(Bundle, parts))
