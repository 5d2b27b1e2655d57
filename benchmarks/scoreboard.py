"""Prints Markdown tables, and keeps what a benchmark got wrong or missed for its exit status."""

from collections.abc import Mapping
from statistics import geometric_mean


class Scoreboard:
    def __init__(self) -> None:
        self._faults: list[str] = []
        self._lines: list[str] = []

    @property
    def text(self) -> str:
        """The tables and summaries that it has printed."""
        return "\n".join(self._lines)

    def _print(self, line: str) -> None:
        self._lines.append(line)
        print(line, flush=True)

    def table(self, *titles: str) -> None:
        self._print("")
        self.row(*titles)
        self._print("|---" * len(titles) + "|")

    def row(self, *cells: object) -> None:
        self._print(f"| {' | '.join(map(str, cells))} |")

    def require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            self._faults.append(otherwise)

    def require_ratios(self, ratios: Mapping[str, float], mean: float, least: float) -> None:
        if ratios:
            found = geometric_mean(ratios.values())
            self._print(f"\nThe geometric mean is {found:.1f}×, and the least ratio {min(ratios.values()):.1f}×.")
            self.require(found >= mean, f"the geometric mean is under {mean:g}×")
        for name, ratio in ratios.items():
            self.require(ratio >= least, f"{name} is under {least:g}×")

    def status(self) -> int:
        lines = [f"Failed: {fault}." for fault in self._faults] or ["Passed."]
        print("", *lines, sep="\n")
        return int(bool(self._faults))
