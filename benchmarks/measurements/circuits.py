"""This benchmark runs public netlists encrypted on their test vectors. The peer is charged the time of one Boolean gate
of tfhe-rs for each gate of the smallest circuit that Yosys finds for it, where NOT is free and MUX counts as two. One
of Lathe's circuit bootstraps may take several blind rotations.
"""

from collections.abc import Iterator

import lathe
from benchmarks.peers.netlists import gate_bootstraps, read_circuit, vectors
from benchmarks.peers.tfhe_rs import TFHE_RS, run_timer
from benchmarks.runner.cases import Options, cases_of, outside
from benchmarks.runner.goals import times
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from lathe.optimizer.quantities import format_bytes, format_seconds

MONO = "add3 add32 add4 calc const4 img-blur img-ricker img-sharp relu sqrt strrev structs1d structs3d sum3d"
FILES = {name: f"mono/{name}.v" for name in MONO.split()} | {
    "c432": "iscas85/c432.bench",
    "adder64": "bristol/adder64.txt",
    "aes_128": "bristol/aes_128.txt.gz",
}
MOST_SECONDS = 5
"""No more of a design's vectors are started after this long."""


def measure(name: str, options: Options) -> Iterator[Row]:
    path = outside("circuits") / FILES[name]
    gate_seconds, circuit = run_timer(options, "boolean")[0]["gate_ms_min"] / 1000, read_circuit(path)
    known = vectors(path, circuit)
    trial = Trial(lathe.compile(path), lambda **given: next(outputs for inputs, outputs in known if inputs == given))
    for inputs, _ in reversed(known):  # The first vectors are all zeros and all ones.
        if sum(trial.times) < MOST_SECONDS:
            trial.run([inputs])
    gates = gate_bootstraps(path, circuit)
    ratio = gates * gate_seconds / trial.seconds
    cells = {
        "Design": f"`{name}`",
        "Lathe's blind rotations": trial.program.report.blind_rotations,
        "Lathe's keys": format_bytes(trial.program.report.evaluation_key_bytes),
        "Lathe": format_seconds(trial.seconds),
        "The peer's bootstraps": gates,
        "tfhe-rs": format_seconds(gates * gate_seconds),
        "Speed-up": times(ratio),
    }
    yield Row(cells, trial.right, TFHE_RS, ratio)


CASES = cases_of(measure, FILES)
