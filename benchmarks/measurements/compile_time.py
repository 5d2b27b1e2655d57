"""This benchmark runs `lathe compile` on large programs from `benchmarks/workloads`, each in a new process and with no
flag. A program with no blind rotation is in BGV, whose file lists what each slot holds and so grows with its arrays.
The programs `sum_100000`, `filled_200` and `machine_100000` are Python loops, which are traced once for each iteration.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.peers.tfhe_rs import TFHE_RS, peer_lookup
from benchmarks.runner.cases import ROOT, Options, cases_of
from benchmarks.runner.goals import at_most
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import timed_command
from lathe.optimizer.quantities import format_bytes, format_seconds

PROGRAMS = {
    "repetitive": "table_1000 scan automaton",
    "applications": "lut4_ten_million lut8_65536 q6_100000 group_100000 similar_50000 matmul_64 sum_100000 filled_200 "
    "machine_100000",
    "networks": "labels_1000 mlp4 deep20 lenet vgg9",
}
FILES = {name: file for file, names in PROGRAMS.items() for name in names.split()}
MOST_LOOKUPS, MOST_BYTES = 1500, 2e9
LONGER = {"vgg9": 5000, "machine_100000": 5000}


def measure(name: str, options: Options) -> Iterator[Row]:
    unit, source = peer_lookup(options), ROOT / "benchmarks" / "workloads" / f"{FILES[name]}.py"
    with TemporaryDirectory() as folder:
        report, seconds, peak = timed_command("compile", f"{source}:{name}", "-o", output := Path(folder, "program"))
        size = output.stat().st_size
    cells = {
        "Program": f"`{name}`",
        "Blind rotations": f"{report['blind_rotations']:,}",
        "Time": format_seconds(seconds),
        "Peer lookups": at_most(seconds / unit, LONGER.get(name, MOST_LOOKUPS)),
        "Peak memory": at_most(peak, MOST_BYTES, format_bytes),
        "File": format_bytes(size),
    }
    yield Row(cells, peer=TFHE_RS)


CASES = cases_of(measure, FILES)
