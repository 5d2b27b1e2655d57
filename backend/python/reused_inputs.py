"""The inputs of a reusable program, in whatever form they come: their noise, and their whole LWE ciphertexts."""

from collections.abc import Iterable

import numpy as np

from lathe.backend.ciphertexts import Ciphertext
from lathe.backend.compression import decompressed
from lathe.backend.kernels import expanded
from lathe.backend.machine import machine, require_memory
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.reuse import Weights
from lathe.errors import InputError


def reused_weights(program: EitherProgram, name: str, each: Ciphertext) -> Weights:
    """Bounds the noise of a ciphertext that could be an input of a reusable program, and refuses any other."""
    ports, secret = program.ports, program.keys.secrets["large"]
    assert ports.reuse
    if each.is_result and each.reusable_noise is None:
        raise InputError(f"{name} is a result of a program that is not reusable, so its noise is not known")
    sound = not each.coefficients or (ports.public_key and each.coefficients.holds(each.port.rows, secret))
    if each.secret != "large" or each.port.packing or not sound:
        raise InputError(f"the ciphertext of {name} was not made for a reusable program with these keys")
    return each.reusable_noise if each.is_result and each.reusable_noise is not None else ports.reuse.made


def reused_rows(program: EitherProgram, name: str, each: Ciphertext, threads: int | None = None) -> Rows:
    secret = program.keys.secrets["large"]
    require_memory(f"the ciphertexts of {name}", 16 * each.port.rows * (secret.dimension + 1))
    if fresh := each.seeded or each.coefficients:
        return expanded(fresh, secret, np.arange(each.port.rows), machine(threads))
    return np.concatenate(list(decompressed(program, name, each, threads)))


def result_weights(graph: FheGraph, name: str, inputs: Iterable[Ciphertext]) -> Weights | None:
    """Bounds the noise of an output. A digit that is an input keeps its noise, and any other has a result's."""
    if not graph.reuse:
        return None
    made = graph.reuse.made
    given = [each.reusable_noise or {} for each in inputs] if _may_be_an_input(graph, name) else []
    return {source: max(each.get(source, 0) for each in (made, *given)) for source in made}


def _may_be_an_input(graph: FheGraph, name: str) -> bool:
    """Whether some path leads to an output from an input, and passes no operation of the ring."""
    pending, seen = [graph.outputs[name].value], set[int]()
    while pending:
        if isinstance(operation := graph.operations[pending.pop()], ops.Input):
            return True
        if not isinstance(operation, ops.RingOp):
            pending += set(operation.reads) - seen
            seen.update(operation.reads)
    return False
