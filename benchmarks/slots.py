"""Times lookups that share rings of slots: against OpenFHE's functional bootstrap, and in lookups of tfhe-rs.

    python benchmarks/slots.py --openfhe PYTHON      # all of them
    python benchmarks/slots.py similar_50000 lenet   # only these

PYTHON is an interpreter that has the `openfhe` package, whose wheel needs Python 3.10. A table is timed with no flag
and with `--pattern slots`, and the other programs with no flag but their batch. Each runs encrypted in a process of its
own, whose peak memory includes making its keys, and every result is held to NumPy. A time is that of one evaluation
after the keys are expanded, with its packing and extraction: CPU time on one thread, and wall-clock time on more.
OpenFHE's is that of its bootstrap alone. Exits with status 1 if a result is wrong or a goal is missed. The workloads
and the peers lie in ../shared.
"""

import argparse
import json
import multiprocessing
import runpy
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from tfhe_rs_peer import add_peer_options, output, peer_from
from trials import WORKLOADS, cpu_time

import lathe
from lathe.backend.evaluation import prepared
from lathe.backend.machine import peak_memory, processor

OPENFHE = WORKLOADS.parent / "peers" / "openfhe_lookup.py"
TABLES = {"lut4_65536": (4, 3), "lut8_65536": (8, 4)}
"""The bits of each, and how many times as fast as OpenFHE it must be."""
PROGRAMS = {"similar_50000": (1, 5000), "lenet": (100, 300), "mlp4": (1000, None)}
"""The batch of each, and the most peer lookups that a case may take."""


class Measured(NamedTuple):
    method: str
    seconds: float
    predicted_seconds: float
    key_seconds: float
    key_bytes: int
    peak_bytes: int
    right: bool

    def __str__(self) -> str:
        sizes = f"{self.key_bytes / 1e9:.2f} | {self.peak_bytes / 1e9:.2f}"
        times = f"{self.seconds:.3g} | {self.predicted_seconds:.3g} | {self.key_seconds:.3g}"
        return f"{self.method} | {times} | {sizes} | {'yes' if self.right else 'NO'}"


COLUMNS = "Method | Seconds | Predicted | Keys, s | Keys, GB | Peak, GB | Right"


def measure(name: str, threads: int, options: dict[str, Any]) -> Measured:
    workloads = runpy.run_path(str(WORKLOADS / "applications.py")) | runpy.run_path(str(WORKLOADS / "networks.py"))
    program, chance = lathe.compile(workloads[name], **options), np.random.default_rng(0)
    cases = [
        {port: chance.integers(each.low, each.high + 1, each.shape) for port, each in program.inputs.items()}
        for _ in range(program.batch)
    ]
    clock, report = cpu_time if threads == 1 else time.perf_counter, program.report
    start, keys = clock(), program.keygen(threads=threads)
    key_seconds, inputs = clock() - start, program.encrypt(keys, cases)
    start = clock()
    evaluate = prepared(program._compiled, keys.evaluation, inputs, threads)
    key_seconds, start = key_seconds + clock() - start, clock()
    results = evaluate(None)
    seconds, found = clock() - start, program.decrypt(keys, results)
    right = np.array_equal(found, [workloads[name].__wrapped__(**case) for case in cases])
    method = ", ".join(report.patterns) or report.scheme.upper()
    sizes = report.evaluation_key_bytes, peak_memory()
    return Measured(method, seconds, report.predicted_seconds, key_seconds, *sizes, right)


def apart(name: str, threads: int, **options: Any) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name, threads, options).result()


def against_openfhe(names: list[str], python: str, threads: int) -> bool:
    print(f"| Program | Flag | {COLUMNS} | Times as fast | Goal |\n" + "|---" * 11 + "|")
    met = True
    for name in names:
        bits, goal = TABLES[name]
        peer = json.loads(output(python, OPENFHE, bits, 16, OMP_NUM_THREADS="1"))
        peak = peer["peak_megabytes"] * 2**20
        own = f"{peer['seconds']:.3g} | | {peer['setup_seconds']:.3g} | | {peak / 1e9:.2f}"
        print(f"| `{name}` | | OpenFHE | {own} | {'NO' if peer['wrong'] else 'yes'} | | |", flush=True)
        for flag, options in {"none": {}, "`--pattern slots`": {"pattern": "slots"}}.items():
            found = apart(name, threads, **options)
            print(f"| `{name}` | {flag} | {found} | {peer['seconds'] / found.seconds:.3g} | {goal} |", flush=True)
            met &= found.right and peer["seconds"] >= goal * found.seconds and found.peak_bytes <= peak
    return met


def in_peer_lookups(names: list[str], unit: float, threads: int) -> bool:
    print(f"| Program | Batch | {COLUMNS} | Peer lookups a case | Goal |\n" + "|---" * 11 + "|")
    met = True
    for name in names:
        batch, goal = PROGRAMS[name]
        found = apart(name, threads, batch=batch)
        lookups = found.seconds / batch / unit
        print(f"| `{name}` | {batch:,} | {found} | {lookups:,.1f} | {goal or ''} |", flush=True)
        met &= found.right and lookups <= (goal or np.inf)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--openfhe", metavar="PYTHON", help="an interpreter that has the openfhe package")
    parser.add_argument("--threads", type=int, default=1, help="Lathe's threads; the peers always have one")
    add_peer_options(parser)
    options, known, met = parser.parse_args(), [*TABLES, *PROGRAMS], []
    if unknown := set(options.names) - set(known):
        parser.error(f"no program is named {min(unknown)}; they are {', '.join(known)}")
    tables, programs = ([name for name in options.names or known if name in each] for each in (TABLES, PROGRAMS))
    if tables and not options.openfhe:
        parser.error(f"{tables[0]} needs --openfhe")
    print(f"{processor()}\n")
    if tables:
        met.append(against_openfhe(tables, options.openfhe, options.threads))
    if programs:
        unit = peer_from(parser, options).lookup_seconds()
        print(f"\nOne lookup of tfhe-rs takes {unit * 1e3:.1f} ms.\n")
        met.append(in_peer_lookups(programs, unit, options.threads))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
