"""The stored results, which are one line of JSON for each row of docs/benchmarks.md."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.runner.cases import ROOT
from benchmarks.runner.catalog import BENCHMARKS
from benchmarks.runner.tables import Row

FILE = ROOT / "benchmarks" / "results.jsonl"


@dataclass(frozen=True)
class Result:
    benchmark: str
    case: str
    processor: str
    row: Row


def load(file: Path = FILE) -> list[Result]:
    found = []
    for each in map(json.loads, file.read_text("utf-8").splitlines()):
        row = Row(each["cells"], peer=each.get("peer", ""), ratio=each.get("ratio"))
        found.append(Result(each["benchmark"], each["case"], each["processor"], row))
    return found


def save(results: Sequence[Result], file: Path = FILE) -> None:
    lines = []
    for each in results:
        origin = {"benchmark": each.benchmark, "case": each.case, "processor": each.processor, "peer": each.row.peer}
        figures = {
            "cells": {title: str(cell) for title, cell in each.row.cells.items()},
            "ratio": each.row.ratio and round(each.row.ratio, 4),
        }
        lines.append(json.dumps({key: value for key, value in (origin | figures).items() if value}, ensure_ascii=False))
    file.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def merged(old: Sequence[Result], new: Sequence[Result], cases: Sequence[str]) -> list[Result]:
    """Replaces the rows of one case. `cases` lists its benchmark's in order, and a case not among them is dropped."""
    benchmark, case = new[0].benchmark, new[0].case
    kept = [each for each in old if each.benchmark != benchmark or (each.case != case and each.case in cases)]

    def place(each: Result) -> tuple[int, int]:
        return list(BENCHMARKS).index(each.benchmark), cases.index(each.case) if each.benchmark == benchmark else 0

    return sorted([*kept, *new], key=place)
