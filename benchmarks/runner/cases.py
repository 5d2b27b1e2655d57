"""What a benchmark is made of, and what the runner gives it.

A benchmark is a module with a mapping `CASES`, from the name of each case to a function that takes the Options and
yields Rows. The cases in its optional set `NAMED_ONLY` run only when the command line names them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.runner.tables import Row

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Options:
    """The options of the command line, which explains each."""

    concrete: Path | None = None
    concrete_ml: Path | None = None
    openfhe: Path | None = None
    estimator: Path | None = None
    build_dir: Path = Path.home() / ".cache" / "lathe" / "tfhe-rs-peer"
    seed: int = 0
    count: int | None = None
    keep: Path | None = None

    def seeds(self, usual_count: int) -> range:
        return range(self.seed, self.seed + (self.count or usual_count))


Case = Callable[[Options], Iterable[Row]]


class AbsentError(Exception):
    """Says that a case needs something that this machine lacks. The runner then skips the case."""


def cases_of(measure: Callable[[str, Options], Iterable[Row]], names: Iterable[str]) -> dict[str, Case]:
    """Makes a case of each name, for a function that takes the name first."""
    return {name: partial(measure, name) for name in names}


def outside(name: str) -> Path:
    """Finds other people's files, which are kept in a folder `shared` beside the repository."""
    if not (path := ROOT.parent / "shared" / name).exists():
        raise AbsentError(f"../shared/{name} does not exist")
    return path
