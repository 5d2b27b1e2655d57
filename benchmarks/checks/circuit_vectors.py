"""This check compiles every public netlist that has test vectors, in each of its formats, and simulates the program on
those vectors. Each case is one collection of netlists.
"""

from collections.abc import Iterator

import lathe
from benchmarks.peers.netlists import read_circuit, vector_file, vectors
from benchmarks.runner.cases import Options, cases_of, outside
from benchmarks.runner.tables import Row
from lathe.compiler.frontends.circuits.reading import format_of_file


def measure(collection: str, options: Options) -> Iterator[Row]:
    for path in sorted(outside(f"circuits/{collection}").iterdir()):
        if vector_file(path).exists() and format_of_file(path):
            program = lathe.compile(path)
            passed = [program.simulate(**inputs) == outputs for inputs, outputs in vectors(path, read_circuit(path))]
            cells = {
                "File": f"`{collection}/{path.name}`",
                "Blind rotations": f"{program.report.blind_rotations:,}",
                "Vectors passed": f"{sum(passed)} of {len(passed)}",
            }
            yield Row(cells, all(passed))


CASES = cases_of(measure, ("mono", "iscas85", "iscas89", "epfl", "bristol"))
