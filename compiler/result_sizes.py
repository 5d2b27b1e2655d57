"""How much a TFHE program's results take, whole or compressed."""

from math import prod

from lathe.compiler.program.compiled import CompiledProgram


def result_bytes(program: CompiledProgram, compressed: bool = False) -> int:
    graph, total = program.graph, 0
    for name, secret in (graph.compressed_secrets if compressed else graph.output_secrets).items():
        result, key = graph.outputs[name], program.keys.secrets[secret]
        shape = result.port.rows, key.dimension + 1
        total += 8 * prod(
            result.compression.shape(shape[0], key.rank, key.size) if compressed and result.compression else shape
        )
    return total
