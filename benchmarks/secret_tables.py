"""Times the workload secret_table beside lut16, whose table is clear, with the index sent in each form.

    python benchmarks/secret_tables.py

Times are the least of several runs in turn, in CPU time on one thread. Exits with status 1 if a result is wrong, or if
the secret table takes twice as long as the clear one.
"""

import argparse
import runpy
import sys
from pathlib import Path

from scoreboard import Scoreboard
from trials import WORKLOADS, Trial

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds

FORMS = ("lwe", "glwe", "packed-ggsw", "ggsw")
MOST_RATIO, RUNS = 2, 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=Path, default=WORKLOADS / "programs.py")
    programs, board = runpy.run_path(str(parser.parse_args().programs)), Scoreboard()
    board.table("Index sent as", "`secret_table`", "`lut16`", "Ratio", "Index", "Table", "Evaluation keys")
    for form in FORMS:
        send = None if form == "lwe" else {"x": form}
        functions = programs["secret_table"], programs["lut16"]
        secret, clear = trials = [
            Trial(lathe.compile(function, send=send, scheme="tfhe"), function) for function in functions
        ]
        for trial in trials * RUNS:
            trial.run()
        report, ratio = secret.program.report, secret.seconds / clear.seconds
        packed = {name: each.seeded_bytes for name, each in report.packed_inputs.items()}
        index = packed.get("x", 8 * len(report.input_layouts["x"].radices))
        sizes = map(format_bytes, (index, packed["table"], report.stored_key_bytes))
        board.row(f"`{form}`", format_seconds(secret.seconds), format_seconds(clear.seconds), f"{ratio:.2f}", *sizes)
        board.require(not secret.wrong + clear.wrong, f"a result is wrong with {form}")
        board.require(ratio < MOST_RATIO, f"the secret table takes {MOST_RATIO} times as long with {form}")
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
