"""Runs netlists encrypted on their test vectors, and times them beside the tfhe crate's Boolean gates, on one thread.

    python benchmarks/circuits.py                              # the first run builds the peer: ten minutes
    python benchmarks/circuits.py --build-dir DIR --no-build   # DIR/target/release/peer exists
    python benchmarks/circuits.py --keep DIR add4 c432         # those designs; DIR keeps programs for the next run

The peer is charged one gate's time for each bootstrap of the best circuit that Yosys finds for its gates: NOT is free,
and MUX is two. That is the least over each structure that Lathe reads, before and after ABC, and over Yosys's own
`synth` of a Verilog source. Lathe has its defaults, so a whole run fails with probability 2^-128 at most. The peer runs
between the designs, and each figure is the least CPU time. Exits with status 1 on a wrong result or a missed goal.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from circuit_vectors import CIRCUITS, cases
from scoreboard import Scoreboard
from tfhe_rs_peer import add_peer_options, peer_from

import lathe
from lathe.building import build, read_source
from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.frontends.circuits.yosys.modules import Module, read_design
from lathe.compiler.frontends.circuits.yosys.resynthesis import TWO_INPUT_GATES, abc_gates
from lathe.compiler.frontends.circuits.yosys.running import working
from lathe.optimizer.quantities import format_bytes, format_seconds

MEAN_GOAL = 8
OTHERS = ("iscas85/c432.bench", "bristol/adder64.txt", "bristol/aes_128.txt.gz")
BOOTSTRAPS = {"$_NOT_": 0, "$_BUF_": 0, "$_MUX_": 2} | {f"$_{gate}_": 1 for gate in TWO_INPUT_GATES.split(",")}


def bootstraps(module: Module) -> int:
    return sum(BOOTSTRAPS[cell.type] for cell in module.cells.values() if cell.connections)


def peer_bootstraps(path: Path, circuit: Circuit) -> int:
    counts = [len(logic) for logic in circuit.structures.values()]
    with working(path.parent) as yosys:
        for gates in (TWO_INPUT_GATES, f"{TWO_INPUT_GATES},MUX"):
            counts += [bootstraps(abc_gates(yosys, logic, gates)) for logic in circuit.structures.values()]
            if path.suffix == ".v":
                (yosys.work / "design.v").write_bytes(path.read_bytes())
                script = ["read_verilog -sv {design.v}", "synth -flatten -auto-top", f"abc -g {gates}", "opt_clean"]
                yosys.run([*script, "write_json {synth.json}"])
                counts.append(bootstraps(read_design(yosys.work / "synth.json").top))
    return min(counts)


def prepare(path: Path, program: Path, facts: Path) -> None:
    """Writes whichever of the two files is missing."""
    circuit = read_source(path)
    assert isinstance(circuit, Circuit)
    if not program.exists():
        build(circuit, None, None, {}).save(program)
    if not facts.exists():
        facts.write_text(json.dumps({"bootstraps": peer_bootstraps(path, circuit), "cases": cases(path, circuit)}))


def timed(program: lathe.Program, vectors: list[list[dict[str, int]]], seconds: float) -> tuple[float, int, int]:
    """The least time of a run, how many vectors were run within about `seconds`, and how many of them failed."""
    keys, times, wrong = program.keygen(threads=1), list[float](), 0
    for inputs, outputs in reversed(vectors):  # The first are all zeros and all ones.
        encrypted, start = program.encrypt(keys, **inputs), process_time()
        results = program.evaluate(keys.evaluation, encrypted, threads=1)
        times.append(process_time() - start)
        wrong += program.decrypt(keys, results) != outputs
        if sum(times) > seconds:
            break
    return min(times), len(times), wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_options(parser)
    parser.add_argument("designs", nargs="*")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep programs and gate counts here, and reuse them")
    parser.add_argument("--prepare", action="store_true", help="only fill that folder")
    parser.add_argument("--seconds", type=float, default=5, help="start no more of a design's vectors after this long")
    options, board = parser.parse_args(), Scoreboard()
    known = {
        path.name.partition(".")[0]: path
        for path in [*sorted(CIRCUITS.glob("mono/*.v")), *map(CIRCUITS.joinpath, OTHERS)]
    }
    if not CIRCUITS.exists() or set(options.designs) - set(known):
        parser.error(f"the designs are {', '.join(known)}, in {CIRCUITS}")
    rows, gate_times = {}, []
    with TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        files = {name: (folder / f"{name}.lathe", folder / f"{name}.json") for name in options.designs or known}
        for name, both in files.items():
            if not all(map(Path.exists, both)):
                prepare(known[name], *both)
        if options.prepare:
            return 0
        peer = peer_from(parser, options)
        for number, (name, (stored, facts)) in enumerate(files.items()):
            if number % 4 == 0:
                gate_times.append(peer.run("boolean")["gate_ms_min"] / 1000)
            program, found = lathe.load(stored), json.loads(facts.read_text())
            rows[name] = program.report, found["bootstraps"], *timed(program, found["cases"], options.seconds)
    gate, ratios = min(gate_times), {}
    print(f"One gate of the peer takes {format_seconds(gate)}.")
    board.table("Design", "Vectors", "Rotations", "Keys", "Lathe", "The peer's bootstraps", "tfhe-rs", "Ratio")
    for name, (report, count, seconds, runs, wrong) in rows.items():
        ratios[name] = count * gate / seconds
        ours = runs, report.blind_rotations, format_bytes(report.evaluation_key_bytes), format_seconds(seconds)
        board.row(f"`{name}`", *ours, count, format_seconds(count * gate), f"{ratios[name]:.1f}×")
        board.require(not wrong, f"{name} is wrong")
    board.require_ratios(ratios, MEAN_GOAL, 0)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
