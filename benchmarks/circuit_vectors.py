"""Compiles each netlist that has test vectors, and simulates the program on them.

    python benchmarks/circuit_vectors.py                      # every file in ../shared/circuits, in every format
    python benchmarks/circuit_vectors.py 'mono/*' '*/c432.*'  # those that match
    python benchmarks/circuit_vectors.py --gates              # evaluate the gates that were read, and compile nothing

Exits with status 1 if any vector fails.
"""

import argparse
import json
import sys
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from scoreboard import Scoreboard

from lathe import Program
from lathe.building import build, read_source
from lathe.compiler.frontends.circuits import Bus, Circuit, Logic
from lathe.compiler.frontends.circuits.model import spans
from lathe.compiler.frontends.circuits.reading import format_of_file
from lathe.compiler.graph import present

CIRCUITS = Path(__file__).resolve().parents[2] / "shared" / "circuits"
Case = tuple[dict[str, int], dict[str, int]]


def vector_file(path: Path) -> Path:
    return path.with_name(f"{path.name.partition('.')[0]}.vectors.json")


def cases(path: Path, circuit: Circuit) -> list[Case]:
    """The inputs and the outputs of each vector, by port."""
    vectors = json.loads(vector_file(path).read_text())
    return [
        (
            _values(circuit.inputs, vectors["inputs"], case["in"], "_I"),
            _values(circuit.outputs, vectors["outputs"], case["out"], "_O"),
        )
        for case in vectors["cases"]
    ]


def _values(ports: Mapping[str, Bus], names: Sequence[str], bits: str, ending: str) -> dict[str, int]:
    """By position, except in Verilog that has the names of the BENCH file after an N, in an order of its own."""
    renamed = [f"N{name}{ending}" if f"N{name}{ending}" in ports else f"N{name}" for name in names]
    if set(renamed) == set(ports):
        return dict(zip(renamed, map(int, bits), strict=True))
    assert len(bits) == sum(bus.bits for bus in ports.values())
    return {name: ports[name].join(list(map(int, bits[span]))).item() for name, span in spans(ports).items()}


def by_gates(circuit: Circuit, logic: Logic, /, **values: int) -> Any:
    return present("dict", Circuit(circuit.name, circuit.inputs, circuit.outputs, {"": logic}).evaluate(values))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*/*"])
    parser.add_argument("--gates", action="store_true")
    options, board = parser.parse_args(), Scoreboard()
    found = sorted({path for pattern in options.patterns for path in CIRCUITS.glob(pattern)})
    if not (paths := [path for path in found if vector_file(path).exists() and format_of_file(path)]):
        parser.error(f"no such netlist with vectors is in {CIRCUITS}")
    board.table("File", "Gates", "Rotations", "Vectors passed", "CPU in Lathe, s")
    for path in paths:
        start, circuit = time.process_time(), read_source(path)
        assert isinstance(circuit, Circuit)
        program = None if options.gates else Program(build(circuit, None, None, {}))
        ways = (
            [program.simulate]
            if program
            else [partial(by_gates, circuit, each) for each in circuit.structures.values()]
        )
        passed = [all(way(**inputs) == outputs for way in ways) for inputs, outputs in cases(path, circuit)]
        name, rotations = path.relative_to(CIRCUITS), program.report.blind_rotations if program else "-"
        board.row(
            name, len(circuit.logic), rotations, f"{sum(passed)} of {len(passed)}", f"{time.process_time() - start:.1f}"
        )
        board.require(all(passed), f"{name} is wrong")
    print(f"\n{len(paths)} files.")
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
