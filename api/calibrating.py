"""Measures this machine, and fits a profile to it."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from lathe.bars import reporting
from lathe.datasets.profiles import Profile, profile
from lathe.destinations import PROFILE, write_file
from lathe.display import Caution, Displayed, Section, Table
from lathe.errors import check_count
from lathe.local_profile import replace_local_profile
from lathe.optimizer.verdict import Frozen
from lathe.progress import Progress, ignored
from lathe.settings import FileName, spelled_out
from lathe.spelling import setting

TOLERANCE = 0.3


class TimedCase(Frozen):
    name: str
    fitted: bool
    """Whether the profile was fitted to it."""
    seconds: float
    error: float
    """The new profile's prediction over the measured time, less 1."""
    shipped_error: float


class Calibration(Displayed, Frozen):
    """A profile of this machine, and how well it predicts the times that were measured. `profile=` takes it."""

    profile: Profile
    cases: list[TimedCase]

    def save(self, path: FileName) -> None:
        """Writes the profile. It replaces no file but an earlier one."""
        write_file(Path(path), PROFILE, self.profile.as_text().encode())

    def sections(self) -> Iterator[Section]:
        errors = {
            "fitted here": [case.error for case in self.cases],
            "shipped": [case.shipped_error for case in self.cases],
        }
        rows = [(name, f"{median(map(abs, each)):.0%}", f"{max(each, key=abs):+.0%}") for name, each in errors.items()]
        yield Table(
            f"How well each profile predicts {len(self.cases)} measured kernel times",
            rows,
            ("profile", "median error", "worst error"),
        )
        if abs((worst := max(self.cases, key=lambda case: abs(case.error))).error) > TOLERANCE:
            advice = f"if the machine was busy, try again with more {setting('rounds')}"
            yield Caution(f"the new profile's prediction is off by {worst.error:+.0%} for {worst.name}; {advice}")


@spelled_out
def calibrate(*, rounds: int = 2, progress: Progress | bool = True) -> Calibration:
    """Times Lathe's kernels on this machine, for about a minute, and returns a Calibration to give as `profile=`.

    Each kernel is measured `rounds` times. Use more rounds on a busy machine. From then on, reports
    predict the time on this machine by the new profile.
    """
    from lathe.backend import calibration, kernel_cases
    from lathe.backend.bgv.calibration import time_steps
    from lathe.optimizer.bgv.fitting import fit

    check_count("rounds", rounds, 1, 100)
    cases = kernel_cases.all_cases()
    with reporting("Timing the kernels", progress) as advance:
        fitted, timings = calibration.calibrate(cases, rounds, advance or ignored)
    with reporting("Timing BGV's steps", progress) as advance:
        fitted = fitted.model_copy(update={"bgv": fit(time_steps(rounds, advance or ignored))})
    timed = [
        TimedCase(
            name=case.name,
            fitted=case.fitted,
            seconds=timing.seconds,
            error=timing.ratio(fitted) - 1,
            shipped_error=timing.ratio(profile("lathe")) - 1,
        )
        for case, timing in zip(cases, timings, strict=True)
    ]
    replace_local_profile(fitted)
    return Calibration(profile=fitted, cases=timed)
