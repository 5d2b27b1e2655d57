"""Rebuilds the tables from which keys are rated."""

import warnings
from pathlib import Path

from lathe.bars import reporting
from lathe.errors import check_count
from lathe.optimizer.security.generate import generate_tables
from lathe.optimizer.security.table import Table
from lathe.progress import Progress
from lathe.settings import FileName, spelled_out
from lathe.spelling import setting


@spelled_out
def security_table(
    output: FileName,
    *,
    large_moduli: bool = False,
    estimator: FileName | None = None,
    jobs: int = 1,
    time_limit: float = 300,
    progress: Progress | bool = True,
) -> Table:
    """Runs the lattice estimator for about half an hour of CPU time, writes its table to `output`, and returns it.

    `estimator` is a folder with a clone of malb/lattice-estimator, of which `jobs` processes run at once. Each attack
    may take `time_limit` seconds. Calling this again resumes a stopped run, and retries the attacks that timed out.
    With `large_moduli`, it builds the table for ternary keys and BGV's large moduli instead.
    """
    check_count("jobs", jobs, 1, 256)
    clone = Path(estimator) if estimator else None
    with reporting("Estimating", progress) as advance:
        made = generate_tables(Path(output), clone, jobs, time_limit, advance, large_moduli=large_moduli)
    if unfinished := sum(not point.finished for point in made.points):
        advice = f"run again with a longer {setting('time_limit')}"
        warnings.warn(
            f"{unfinished} points have an attack that timed out, which lowers the ratings; {advice}", stacklevel=3
        )
    return made
