"""This check compares 100 random sequential designs, as Lathe reads them, with Icarus Verilog's simulation. They have
initial values, resets, submodules and memories. They reach Lathe in turn as Verilog, and as the JSON, BLIF and AIGER
that Yosys writes from it. `--seed` and `--count` choose the designs, and each one that differs is printed.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from support.random_verilog import ROUTES, RandomDesign, differences

from benchmarks.runner.cases import AbsentError, Options
from benchmarks.runner.tables import Row


def measure(options: Options) -> Iterator[Row]:
    if not shutil.which("iverilog"):
        raise AbsentError("iverilog is not on the path")
    files, seeds, failed = [each for file in ROUTES for each in ("top.v", file)][1:], options.seeds(100), []
    for seed in seeds:
        with TemporaryDirectory() as folder:
            if found := differences(seed, file := files[seed % len(files)], Path(folder)):
                print(f"Seed {seed} differs as {file}:", RandomDesign(seed, file).text, *found, sep="\n", flush=True)
                failed.append(str(seed))
    yield Row({"Designs": len(seeds), "Seeds that failed": ", ".join(failed) or "none"}, not failed)


CASES = {"designs": measure}
