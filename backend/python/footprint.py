"""The memory that a run's ciphertexts take."""

import numpy as np

from lathe.backend.bgv import runs as bgv
from lathe.backend.machine import thread_count
from lathe.compiler import result_sizes
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.program.compiled import AnyProgram
from lathe.compiler.program.interpreter import last_reads
from lathe.compiler.program.operations import Rotate
from lathe.compiler.program.secrets import named


def result_bytes(program: AnyProgram) -> int:
    """Before any compression."""
    return bgv.result_bytes(program) if isinstance(program, BgvProgram) else result_sizes.result_bytes(program)


def working_bytes(program: AnyProgram) -> int:
    """The most that the ciphertexts alive at one time take."""
    if isinstance(program, BgvProgram):
        return bgv.working_bytes(program)
    words = {name: secret.dimension + 1 for name, secret in program.keys.secrets.items()}
    words["plain"] = max(words.values())  # A linear map gives them masks of zeros.
    for part, p in enumerate(program.parameter_sets):
        glwe = words[named("glwe", part)] = (p.glwe_dimension + 1) * p.polynomial_size
        # A GGSW ciphertext exists twice while it is transformed.
        words[named("ggsw", part)] = 2 * glwe * (p.glwe_dimension + 1) * p.cbs_level
    sizes = np.array([8.0 * words[kind] * rows for kind, rows in program.graph.batches])
    deaths = last_reads(dict(enumerate(program.graph.operations))) | dict.fromkeys(program.graph.results, len(sizes))
    ends = np.array([deaths.get(position, position) + 1 for position in range(len(sizes))], dtype=np.intp)
    freed = np.bincount(ends, sizes, len(sizes) + 2)
    # Each thread holds the accumulators of one extended rotation.
    extended = [op for op in program.graph.operations if isinstance(op, Rotate) and op.extension > 1]
    accumulators = max((8 * op.extension * words[named("glwe", op.part)] for op in extended), default=0)
    at_once = min(sum(len(op.rows) for op in extended), thread_count(None))
    return int(np.cumsum(sizes - freed[: len(sizes)]).max(initial=0)) + at_once * accumulators
