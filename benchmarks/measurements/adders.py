"""This benchmark adds 512 pairs of 32-bit numbers in BGV, bit by bit, with each of the five adders of King's thesis.
All five fit in one modulus, and so need no refresh. King's ring has 24,000 coefficients, so an adder that takes Lathe's
largest ring is also compiled with `--max-ciphertext-size 10MB`. That keeps it to a ring of 32,768, where its refreshes
can be compared with his.
"""

from collections.abc import Iterator

import lathe
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from benchmarks.workloads.programs import packed_add32
from lathe.optimizer.quantities import format_bytes, format_seconds

KINGS = {"ripple": 6, "kogge-stone": 1, "packed-ripple": 10, "packed-kogge-stone": 1, "packed-lookahead": 2}
"""The refreshes in one of his sums, from chapter 3."""


def measure(adder: str, options: Options) -> Iterator[Row]:
    for limit in None, "10MB":
        program = lathe.compile(packed_add32, layout="bits", adder=adder, max_ciphertext_size=limit)
        trial, report = Trial(program, packed_add32.__wrapped__), program.report
        cells = {
            "Adder": f"`{adder}`" + f", ciphertexts of {limit}" * bool(limit),
            "Products": report.products,
            "Rotations": report.rotations,
            "Refreshes": report.refreshes,
            "King's refreshes": KINGS[adder],
            "N": f"{report.parameters.ring_size:,}",
            "Keys": format_bytes(report.evaluation_key_bytes),
            "Predicted": format_seconds(report.predicted_seconds),
            "Measured": format_seconds(trial.repeat(3)),
        }
        yield Row(cells, trial.right)
        if report.parameters.ring_size < 2**16:
            break


CASES = cases_of(measure, KINGS)
