"""Runs of a BGV program: the inputs that it admits, the memory that it takes, and its steps."""

from typing import NamedTuple

from lathe.backend import _native
from lathe.backend.bgv.ciphertexts import SlotCiphertext, Whole, limbs_of
from lathe.backend.bgv.flooding import flooded
from lathe.backend.bgv.kernels import Kernels, deaths, residues_of
from lathe.backend.bgv.keys import expanded_for
from lathe.backend.bind_inputs import needs_public_key, public_inputs, require_all
from lathe.backend.ciphertexts import Ciphertexts, contents, require_fit, require_independent
from lathe.backend.key_records import Seeded
from lathe.backend.keys import EvaluationKeys, refusal_of
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.interpreter import Progress
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import State
from lathe.optimizer.errors import InputError


class SlotCase(NamedTuple):
    """The inputs of one run, which the program has admitted."""

    blocks: list[Seeded | Whole]
    public: Values


def admitted(program: BgvProgram, key_id: str, inputs: Ciphertexts) -> SlotCase:
    """Only fresh ciphertexts have the noise that its failure probability counts."""
    graph, p, bundle = program.graph, program.parameters, contents(inputs, key_id)
    held = bundle.of_kind(SlotCiphertext)
    if results := [name for name, each in held.items() if each.is_result]:
        raise InputError(f"{results[0]} is a result, with more noise than a BGV program admits; encrypt it afresh")
    require_all(program, held)
    require_fit(held, graph.inputs, lambda name: held[name].mismatch(graph.inputs[name], p), "input")
    for name, block in ((name, block) for name, each in held.items() for block in each.blocks):
        if isinstance(block, Whole) and not graph.public_key:
            raise InputError(f"input {name} is under the public key, and {needs_public_key()}")
        if limbs_of(block, p) != len(p.primes) or (isinstance(block, Whole) and set(block.factor) != {1}):
            raise InputError(f"the ciphertext of {name} was not made with these keys")
    require_independent({name: each.masks for name, each in held.items()})
    blocks = [block for name in graph.inputs for block in held[name].blocks]
    return SlotCase(blocks, graph.public_values(public_inputs(program, bundle)))


def run(
    program: BgvProgram, keys: EvaluationKeys, case: SlotCase, threads: int | None, progress: Progress | None
) -> dict[str, SlotCiphertext]:
    graph, p = program.graph, program.parameters
    kernels, public = Kernels(p, expanded_for(keys, program, threads), threads), residues_of(case.public, p)
    scheme, on = kernels.scheme, kernels.on

    def opened(number: int) -> _native.BgvCiphertext:
        with refusal_of("an input's ciphertext is not valid"):
            if isinstance(block := case.blocks[number], Seeded):
                return scheme.expand(on, bytes.fromhex(block.seed), block.bodies)
            return scheme.read(on, block.words, len(p.primes))

    outputs, written = set(graph.computation.outputs), dict[int, Whole]()
    steps = kernels.run(graph.computation, opened, lambda number: public.take(graph.plaintexts[number], axis=1))
    for position, (state, made) in enumerate(steps):
        if position in outputs:
            words = flooded(scheme.write(on, made), p, program.result_noises[position].flood_variance)
            written[position] = Whole(words=words, factor=tuple(kernels.factor(state)))
        if progress:
            progress(position + 1, len(graph.steps))
    return {
        name: SlotCiphertext(
            port=result.port,
            plaintext_primes=p.plaintext_primes,
            is_result=True,
            origin=program.origin,
            blocks=tuple(written[step] for step in result.steps),
        )
        for name, result in graph.outputs.items()
    }


def ciphertext_bytes(parameters: BgvParameters, state: State = State()) -> int:  # noqa: B008  (it is frozen)
    limbs = len(parameters.plaintext_primes) * (2 + state.quadratic) * parameters.levels[state.level]
    return 8 * limbs * parameters.ring_size


def result_bytes(program: BgvProgram) -> int:
    graph = program.graph
    return sum(
        ciphertext_bytes(program.parameters, graph.states[step])
        for each in graph.outputs.values()
        for step in each.steps
    )


def working_bytes(program: BgvProgram) -> int:
    """The most that is alive at one time: ciphertexts, results, the tables of the primes, and one step's scratch."""
    p, graph = program.parameters, program.graph
    sizes, alive, most = [ciphertext_bytes(p, state) for state in graph.states], 0, 0
    for size, dying in zip(sizes, deaths(graph.computation), strict=True):
        most = max(most, alive + size)
        alive += size - sum(sizes[value] for value in dying)
    extended, copies = len(p.primes + p.special_primes), len(p.plaintext_primes)
    limbs = 5 * (extended + copies) + 10 * copies * extended
    return most + result_bytes(program) + 8 * limbs * p.ring_size
