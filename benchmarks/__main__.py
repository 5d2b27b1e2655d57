"""Runs Lathe's benchmarks. docs/benchmarks.md describes each of them.

With no NAME it runs every measurement, and none of the long checks or tools. It exits with status 1 if a result is
wrong, a goal is missed or a case stops with an error. A case whose peer or files are absent is skipped.
"""

import argparse
import os
import sys
import textwrap
import traceback
from contextlib import closing
from dataclasses import fields
from pathlib import Path

from benchmarks.runner.cases import ROOT, Options
from benchmarks.runner.catalog import BENCHMARKS, SECTIONS
from benchmarks.runner.running import Worker, run, write_page

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME[:CASE,...]", help="a benchmark, or some of its cases")
    add("--list", action="store_true", help="list the benchmarks, and run none")
    add("--write", action="store_true", help="store each finished measurement, and generate docs/benchmarks.md again")
    add("--page", action="store_true", help="only generate docs/benchmarks.md again, from the stored results")
    add = parser.add_argument_group("peers").add_argument
    add("--concrete", type=Path, metavar="PYTHON", help="an interpreter that has concrete-python")
    add("--concrete-ml", type=Path, metavar="PYTHON", help="an interpreter that has concrete-ml")
    add("--openfhe", type=Path, metavar="PYTHON", help="an interpreter that has openfhe")
    add("--estimator", type=Path, metavar="DIR", help="a checkout of malb/lattice-estimator")
    add("--build-dir", type=Path, metavar="DIR", default=Options.build_dir, help="where tfhe-rs is built")
    add = parser.add_argument_group("random cases").add_argument
    add("--seed", type=int, default=0, metavar="N", help="the seed of the first program, design, mutant or key")
    add("--count", type=int, metavar="N", help="how many of those, or how many samples of noise, to draw")
    add("--keep", type=Path, metavar="DIR", help="where the fuzzer writes the first mutant that shows each fault")
    found = parser.parse_intermixed_args()
    if unknown := {name.partition(":")[0] for name in found.names} - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}; the benchmarks are {', '.join(BENCHMARKS)}")
    if found.count is not None and found.count < 1:
        parser.error("--count must be at least 1")
    return found


def print_list() -> None:
    for section, benchmarks in SECTIONS.items():
        print(f"{section}:")
        for each in benchmarks:
            needs = f" It needs {each.needs}." if each.needs else ""
            cases = ", ".join(name if usual else f"[{name}]" for name, usual in each.case_names().items())
            print(f"  {each.name:17}{each.title}, {each.duration}.{needs}")
            print(textwrap.indent(textwrap.fill(f"Cases: {cases}", 100, break_on_hyphens=False), " " * 19))
    print("A case in brackets runs only when it is named.")


def main() -> int:
    given, faults = arguments(), list[str]()
    os.environ.update(ONE_THREAD)  # NumPy and the peers inherit these.
    sys.path.append(str(ROOT / "tests"))  # Some benchmarks take generators and clusters from tests/support.
    if given.list or given.page:
        (print_list if given.list else write_page)()
        return 0
    options = Options(**{field.name: getattr(given, field.name) for field in fields(Options)})
    for request in given.names or [name for name, each in BENCHMARKS.items() if each.is_measurement]:
        name, _, cases = request.partition(":")
        print(f"\n## {BENCHMARKS[name].title}", flush=True)
        with closing(Worker()) as worker:
            try:
                found = run(BENCHMARKS[name], cases.split(",") if cases else [], options, given.write, worker)
            except Exception as error:
                traceback.print_exception(error)
                found = [f"it stopped with {type(error).__name__}: {error}"]
        faults += [f"Failed in {name}: {fault}" for fault in found]
    print("", *faults or ["Nothing failed."], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
