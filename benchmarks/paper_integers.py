"""Measures Tables 3 to 5 of Bergerat et al. on Lathe: 16-bit and 32-bit integers in digits and in residues.

    python benchmarks/paper_integers.py

As in the paper, each bootstrap fails with probability 2^-13.9, so now and then a run is wrong. Such runs are counted,
and the exit status is 1 if half of an operation's runs are. Each figure is the least CPU time on one thread.
docs/benchmarks.md says how each operation differs from the paper's.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scoreboard import Scoreboard
from trials import Trial

import lathe
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.quantities import format_seconds

P_FAIL = "2^-13.9"
OPERANDS = 12
"""An addition takes less time than a call does, so a table of this many by this many sums is timed."""
SMALL_BASIS = (7, 8, 9, 11, 13)


@dataclass(frozen=True)
class Row:
    table: int
    representation: str
    label: str
    blocks: tuple[int, ...]
    """How many values each ciphertext holds."""
    paper: tuple[str, str, str, str]
    """The paper's sequential times: addition, multiplication, carry cleaning and lookup."""
    digit_bits: int | None = None

    @property
    def modulus(self) -> int:
        return prod(self.blocks)


def radix(bits: int, digit_bits: int, *paper: str) -> Row:
    addition, product, cleaning, lookup = paper
    blocks, label = (2**digit_bits,) * (bits // digit_bits), f"2^{bits}, {digit_bits}-bit digits"
    return Row(3, "radix", label, blocks, (addition, product, cleaning, lookup), digit_bits)


ROWS = (
    radix(16, 1, "12.8 µs", "29.0 s", "932 ms", "823 ms"),
    radix(16, 2, "6.67 µs", "5.73 s", "657 ms", "1.80 s"),
    radix(32, 1, "19.1 µs", "43.8 s", "685 ms", ""),
    radix(32, 2, "12.3 µs", "9.60 s", "514 ms", ""),
    radix(32, 4, "137 µs", "25.0 s", "6.32 s", ""),
    Row(4, "crt", "7·8·9·11·13", SMALL_BASIS, ("8.36 µs", "401 ms", "251 ms", "23.1 s")),
    Row(4, "hybrid", "2^5·3^5·5^4·7^4", (4, 4, 2, *[3] * 5, *[5] * 4, *[7] * 4), ("27.6 µs", "5.17 s", "2.40 s", "")),
    Row(5, "native-crt", "7·8·9·11·13", SMALL_BASIS, ("4.32 µs", "7.42 s", "", "3.81 s")),
    Row(5, "native-crt", "3·11·13·19·23·29·31·32", (3, 11, 13, 19, 23, 29, 31, 32), ("6.98 µs", "36.8 s", "", "")),
)


def modular(row: Row, operation: Callable[[Any, Any], Any]) -> Trial:
    """Digits are compiled for reuse, so that they arrive and leave at the row's size. Residues do so anyway."""
    word = lathe.Int(0, row.modulus - 1)
    function = lathe.function(x=word, y=word)(operation)
    forced = {"representation": row.representation, "digit_bits": row.digit_bits, "reusable": row.table == 3}
    return Trial(lathe.compile(function, p_fail_per_bootstrap=P_FAIL, **forced), function)


def lookup(row: Row) -> Trial:
    """An index that is only looked up would be encrypted in digits, so a sum keeps it in residues."""
    table = lathe.table(np.random.default_rng(16).permutation(row.modulus))
    return modular(row, (lambda x, y: table[x]) if row.table == 3 else (lambda x, y: table[(x + y) % row.modulus]))


def additions(row: Row, product: lathe.Program) -> Trial:
    """Block by block and with no bootstrap, on ciphertexts as long as those of the row's multiplication."""
    blocks = lathe.Int(0, max(row.blocks) - 1, shape=(OPERANDS, len(row.blocks)))
    function = lathe.function(x=blocks, y=blocks)(lambda x, y: x[:, None] + y)
    chosen = ParameterSet(pattern="ks-pbs", precision=1, norm=1, parameters=product.report.parameters)
    program = lathe.compile(function, parameters=chosen, representation="single", p_fail_per_bootstrap=P_FAIL)
    return Trial(program, function)


def measure(row: Row, board: Scoreboard) -> list[Trial]:
    product = modular(row, lambda x, y: x * y % row.modulus)
    trials = {
        "addition": additions(row, product.program),
        "multiplication": product,
        "carry cleaning": modular(row, lambda x, y: (x + y) % row.modulus) if row.paper[2] else None,
        "lookup": lookup(row) if row.paper[3] else None,
    }
    cells = []
    for (name, trial), theirs in zip(trials.items(), row.paper, strict=True):
        if trial is None:
            cells.append("")
            continue
        trial.repeat(0.3, at_least=2)
        if trial.wrong:
            trial.repeat(0, at_least=5)
        board.require(2 * trial.wrong < len(trial.times), f"{name} is wrong in {row.representation}, {row.label}")
        ours = f"{trial.seconds / OPERANDS**2 * 1e6:.0f} µs" if name == "addition" else format_seconds(trial.seconds)
        cells.append(f"{ours} ({theirs})")
    board.row(row.table, f"`{row.representation}`", row.label, *cells)
    return [trial for trial in trials.values() if trial]


def main() -> int:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    board, runs, wrong = Scoreboard(), 0, 0
    board.table("Table", "Representation", "Modulus", "Addition", "Multiplication", "Carry cleaning", "Lookup")
    for row in ROWS:
        for trial in measure(row, board):
            runs, wrong = runs + len(trial.times), wrong + trial.wrong
    print(f"\nThe paper's times are in brackets. {wrong} of {runs} runs were wrong.")
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
