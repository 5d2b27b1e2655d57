"""What exact products cost, and whether each instruction set gives the same bits at full size.

python benchmarks/reproducible.py [--precisions 2 4 6 8]
"""

import argparse
import os
import time

import numpy as np

import lathe
from lathe.backend import _native
from lathe.backend.machine import INSTRUCTION_SET_VARIABLE
from lathe.backend.measurement import random_inputs
from lathe.compiler.autotune import single_lookup

NORM, BATCHES, ROUNDS = 5, (1, 8), 3


class Lookups:
    """The cheapest set for one lookup, with keys, and a program for each size of batch."""

    def __init__(self, precision: int, reproducible: bool) -> None:
        self.chosen = lathe.optimize(precision, NORM, reproducible=reproducible)
        self._programs = {batch: lathe.Program(single_lookup(self.chosen, batch)) for batch in BATCHES}
        self._keys, random = self._programs[1].keygen(threads=1), np.random.default_rng(0)
        self._inputs = {
            batch: program.encrypt(self._keys, **random_inputs(program._compiled, random))
            for batch, program in self._programs.items()
        }

    def result(self, batch: int) -> bytes:
        found = self._programs[batch].evaluate(self._keys.evaluation, self._inputs[batch], threads=1)
        return found._bundle.encrypted["out"].rows.tobytes()

    def milliseconds(self, batch: int) -> float:
        """Of CPU time, for each lookup."""
        start = time.process_time()
        self.result(batch)
        return 1e3 * (time.process_time() - start) / batch

    def agrees(self) -> bool:
        results = set()
        for name in _native.instruction_sets():
            os.environ[INSTRUCTION_SET_VARIABLE] = name
            results.add(self.result(1))
        del os.environ[INSTRUCTION_SET_VARIABLE]
        return len(results) == 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", type=int, nargs="+", default=[2, 4, 6, 8])
    print("| Bits | Pattern | Alone, ms | In a batch of 8, ms | Predicted ratio | Keys, MB | Same bits |")
    print("|---" * 7 + "|")
    differing = 0
    for precision in parser.parse_args().precisions:
        sides = [Lookups(precision, reproducible) for reproducible in (False, True)]
        times = np.array([[[side.milliseconds(b) for side in sides] for b in BATCHES] for _ in range(1 + ROUNDS)])
        plain, exact = (side.chosen for side in sides)
        differing += not (agrees := sides[1].agrees())
        cells = [
            str(precision),
            " → ".join(dict.fromkeys([plain.pattern, exact.pattern])),
            *(f"{before:.1f} → {after:.1f} ({after / before:.1f}×)" for before, after in times.min(axis=0)),
            f"{exact.cost / plain.cost:.1f}×",
            f"{plain.evaluation_key_bytes / 1e6:.0f} → {exact.evaluation_key_bytes / 1e6:.0f}",
            "yes" if agrees else "NO",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    return differing


if __name__ == "__main__":
    raise SystemExit(main())
