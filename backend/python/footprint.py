"""The memory that a run's ciphertexts take."""

import numpy as np

from lathe.backend.machine import thread_count
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import last_reads
from lathe.compiler.program.operations import Rotate
from lathe.compiler.program.secrets import named
from lathe.compiler.program.types import Packed


def working_bytes(program: CompiledProgram) -> int:
    """The most that the ciphertexts alive at one time take."""
    words = {name: secret.dimension + 1 for name, secret in program.keys.secrets.items()}
    words["plain"] = max(words.values(), default=0)  # A linear map gives them masks of zeros.
    for part, p in enumerate(program.parameter_sets):
        glwe = words[named("glwe", part)] = (p.glwe_dimension + 1) * p.polynomial_size
        # A GGSW ciphertext exists twice while it is transformed.
        words[named("ggsw", part)] = 2 * glwe * (p.glwe_dimension + 1) * p.cbs_level
    sizes = 8.0 * np.array(
        [
            program.ring.ciphertext_words(each) if isinstance(each, Packed) else words[each.kind] * each.rows
            for each in program.graph.batches
        ]
    )
    deaths = last_reads(dict(enumerate(program.graph.operations))) | dict.fromkeys(program.graph.results, len(sizes))
    ends = np.array([deaths.get(position, position) + 1 for position in range(len(sizes))], dtype=np.intp)
    freed = np.bincount(ends, sizes, len(sizes) + 2)
    # Each thread holds the accumulators of one extended rotation.
    extended = [op for op in program.graph.operations if isinstance(op, Rotate) and op.extension > 1]
    accumulators = max((8 * op.extension * words[named("glwe", op.part)] for op in extended), default=0)
    at_once = min(sum(len(op.rows) for op in extended), thread_count(None))
    return int(np.cumsum(sizes - freed[: len(sizes)]).max(initial=0)) + at_once * accumulators + _ring_bytes(program)


def _ring_bytes(program: CompiledProgram) -> int:
    """Bounds what packed values take besides: the written results, the tables of the primes, and one step's scratch."""
    if not (p := program.ring_parameters):
        return 0
    extended, copies = len(p.primes + p.special_primes), len(p.plaintext_primes)
    return program.result_bytes() + 8 * (5 * (extended + copies) + 10 * copies * extended) * p.ring_size
