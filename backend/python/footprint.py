"""The memory that a run's ciphertexts take."""

import numpy as np

from lathe.backend.machine import thread_count
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.executor import Tiling
from lathe.compiler.program.graph import Region
from lathe.compiler.program.interpreter import last_reads
from lathe.compiler.program.operations import Rotate
from lathe.compiler.program.secrets import named
from lathe.compiler.program.types import Packed
from lathe.optimizer.point import Floats


def run_bytes(program: CompiledProgram, compress: bool = False) -> int:
    """The most that the ciphertexts of a run take, with its results and the tiles that wait for a reader."""
    graph = program.graph
    if graph.regions == (Region(),) and graph.cases == 1:
        return working_bytes(program)
    tiling, sizes = Tiling(graph), _lane_bytes(program)
    tiles = [
        tiling.cases * min(lanes, region.lanes) * sizes[exported].sum()
        for lanes, region, exported in zip(tiling.sizes, graph.regions, tiling.exported, strict=True)
    ]
    held = most = 0.0
    for region, change in tiling.lifetimes():
        most = max(most, held := held + change * tiles[region])
    return working_bytes(program) + int(most) + program.result_bytes(compress)


def _lane_bytes(program: CompiledProgram) -> Floats:
    """The size of each value in one lane."""
    words = {name: secret.dimension + 1 for name, secret in program.keys.secrets.items()}
    words["plain"] = max(words.values(), default=0)  # A linear map gives them masks of zeros.
    for part, p in enumerate(program.parameter_sets):
        glwe = words[named("glwe", part)] = (p.glwe_dimension + 1) * p.polynomial_size
        # A GGSW ciphertext exists twice while it is transformed.
        words[named("ggsw", part)] = 2 * glwe * (p.glwe_dimension + 1) * p.cbs_level
    sizes: Floats = 8.0 * np.array(
        [
            program.ring.ciphertext_words(each) if isinstance(each, Packed) else words[each.kind] * each.rows
            for each in program.graph.batches
        ]
    )
    return sizes


def working_bytes(program: CompiledProgram) -> int:
    """The most that the ciphertexts of one tile take while it is made. A run takes at least this much."""
    graph = program.graph
    lanes = [
        min(most, region.lanes * graph.cases) for most, region in zip(graph.tile_lanes, graph.regions, strict=True)
    ]
    sizes = _lane_bytes(program) * np.array(lanes)[graph.region_of]
    deaths = last_reads(dict(enumerate(graph.operations))) | dict.fromkeys(graph.results, len(sizes))
    ends = np.array([deaths.get(position, position) + 1 for position in range(len(sizes))], dtype=np.intp)
    freed = np.bincount(ends, sizes, len(sizes) + 2)
    # Each thread holds the accumulators of one extended rotation.
    extended = [op for op in program.graph.operations if isinstance(op, Rotate) and op.extension > 1]
    glwes = [8 * (p.glwe_dimension + 1) * p.polynomial_size for p in program.parameter_sets]
    accumulators = max((op.extension * glwes[op.part] for op in extended), default=0)
    at_once = min(max(lanes) * sum(len(op.rows) for op in extended), thread_count(None))
    return int(np.cumsum(sizes - freed[: len(sizes)]).max(initial=0)) + at_once * accumulators + _ring_bytes(program)


def _ring_bytes(program: CompiledProgram) -> int:
    """Bounds what packed values take besides: the written results, the tables of the primes, and one step's scratch."""
    if not (p := program.ring_parameters):
        return 0
    extended, copies = len(p.primes + p.special_primes), len(p.plaintext_primes)
    return program.result_bytes() + 8 * (5 * (extended + copies) + 10 * copies * extended) * p.ring_size
