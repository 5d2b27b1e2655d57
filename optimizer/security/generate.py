"""Makes the security tables with the lattice estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lathe.errors import InputError
from lathe.optimizer.security.estimate import ATTACKS, Estimate
from lathe.optimizer.security.lwe import (
    CHOSEN_LOG2_SIGMA,
    MINIMUM_DIMENSION,
    SECRETS,
    Lwe,
    Secret,
    block_length,
    tuniform_log2_std,
)
from lathe.optimizer.security.runner import EstimatorPool
from lathe.optimizer.security.table import Stamp, Table, read_table, write_table

# The grid has a row for each noise, closer together where the lines of equal security bend.
LOG2_STDS = (-4.0, -5.5, -7.0, -9.0, -11.5, -14.0, -17.0, -20.0, -23.0, -27.0, -32.0, -40.0, -50.0, -62.0)
# Security is nearly a function of n / (2.5 - log2_std), and these values of it span about 55 to 300 bits.
RATIOS = (15, 19, 23, 27, 31, 35, 39, 43, 48, 54, 61, 69, 78, 90)
# Block-binary secrets stretch the surface of binary ones, and need fewer points.
BLOCK_LOG2_STDS, BLOCK_RATIOS = (-11.5, -20.0, -62.0), (29, 45, 70)
CROSS_CHECK_TOLERANCE = 0.01
# The rows go on to the moduli of BGV, with little noise. Those of block-binary secrets stop at the first.
LARGE_LOG2_MODULI = (128, 384, 1024, 2048, 4096)
LARGE_RATIOS = {"ternary": (23, 30, 38, 47, 59, 74), "binary": (23, 30, 38, 47, 59, 76)}
LARGE_EQUIVALENCE = (
    "Costs depend on the noise and the modulus only through their ratio. The points are Gaussian, with a deviation "
    "of 4; the cross-check repeats a problem with another modulus."
)


def grid(secrets: Sequence[Secret], log2_std_range: tuple[float, float] | None) -> list[Lwe]:
    """The points of the rows that cover a range of noise."""
    low, high = log2_std_range or (LOG2_STDS[-1], LOG2_STDS[0])
    if not secrets or not low <= high:
        raise InputError("the grid is empty: it needs a kind of secret, and a range of log2_std from low to high")
    return [lwe for secret in dict.fromkeys(secrets) for lwe in _rows(secret, low, high)]


def _rows(secret: Secret, low: float, high: float) -> list[Lwe]:
    uniform = block_length(secret) == 1
    rows = LOG2_STDS if uniform else BLOCK_LOG2_STDS
    low = max((row for row in rows if row <= low), default=rows[-1])
    high = min((row for row in rows if row >= high), default=rows[0])
    return [
        Lwe(round(ratio * (2.5 - log2_std)), log2_std, secret=secret)
        for log2_std, quieter in zip(rows, (*rows[1:], rows[-1]), strict=True)
        if low <= log2_std <= high
        for ratio in (_ratios(quieter) if uniform else BLOCK_RATIOS)
    ]


def _ratios(quieter: float) -> list[int]:
    """Returns the ratios of one row of the grid. They start as far below the least dimension as interpolation toward
    the next row, whose noise is `quieter`, needs.
    """
    start = max((ratio for ratio in RATIOS if ratio * (2.5 - quieter) <= MINIMUM_DIMENSION), default=RATIOS[0])
    return [ratio for ratio in RATIOS if ratio >= start]


def large_grid() -> list[Lwe]:
    rows = [(float(CHOSEN_LOG2_SIGMA - log2_modulus), log2_modulus) for log2_modulus in LARGE_LOG2_MODULI]
    return [
        Lwe(round(ratio * (2.5 - log2_std)), log2_std, log2_modulus, secret)
        for secret in SECRETS
        for log2_std, log2_modulus in (rows if secret in LARGE_RATIOS else rows[:1])
        for ratio in LARGE_RATIOS.get(secret, BLOCK_RATIOS)
    ]


def _cross_checks(secrets: Sequence[Secret]) -> list[list[Lwe]]:
    """Groups of problems that differ only in their modulus and kind of noise, and so should cost the same."""
    return [
        [
            Lwe(dimension, log2_std, secret=secret),
            Lwe(dimension, log2_std, 64, secret, "tuniform"),
            Lwe(dimension, log2_std, 32, secret),
            Lwe(dimension, log2_std, 32, secret, "tuniform"),
        ]
        for secret in dict.fromkeys(secrets)
        if block_length(secret) == 1
        for dimension, log2_std in ((700, tuniform_log2_std(20, 32)), (1200, tuniform_log2_std(4, 32)))
    ]


def generate_tables(
    output: Path,
    estimator: Path | None = None,
    jobs: int = 1,
    time_limit: float = 300.0,
    progress: Callable[[int, int], None] | None = None,
    *,
    secrets: Sequence[Secret] = SECRETS,
    log2_std_range: tuple[float, float] | None = None,
    large_moduli: bool = False,
) -> Table:
    """Runs the attacks over the grid, or the part of it that is asked for, and writes a table to `output`.

    The file is written after each point. A second call takes up what the first left undone, and tries again where
    an attack timed out or crashed. `time_limit` is in seconds for each attack. `progress` gets (done, total).
    With `large_moduli`, the table is the second one, which continues the first below log2_std -62.
    """
    points, groups = grid(secrets, log2_std_range), _cross_checks(secrets)
    if large_moduli:
        points, groups = large_grid(), [[Lwe(4864, -126.0, log2_modulus, "ternary") for log2_modulus in (128, 256)]]
    checks = [lwe for group in groups for lwe in group]
    earlier = read_table(output) if output.exists() else None
    with EstimatorPool(estimator, jobs, time_limit) as pool:
        stamp = Stamp(attacks=ATTACKS, **pool.description)
        if large_moduli:
            stamp = replace(stamp, equivalence=LARGE_EQUIVALENCE)
        if earlier and earlier.stamp != stamp:
            raise InputError(f"{output} was made with another estimator or model; remove it, or write to a new file")
        known = {e.lwe: e for e in (*earlier.points, *earlier.cross_checks)} if earlier else {}
        dropped = known.keys() - {*points, *checks}
        if dropped:
            raise InputError(f"{output} holds {len(dropped)} points outside this grid; write to a new file")

        def save(complete: bool) -> None:
            found = (tuple(known[lwe] for lwe in lwes if lwe in known) for lwes in (points, checks))
            write_table(Table(stamp, complete, *found), output)

        todo = [lwe for lwe in points + checks if lwe not in known or _worth_retrying(known[lwe])]
        total, report = len(points + checks), progress or (lambda done, total: None)
        save(complete=False)
        report(total - len(todo), total)
        for done, estimate in enumerate(pool.estimate(todo), total - len(todo) + 1):
            known[estimate.lwe] = estimate
            save(complete=False)
            report(done, total)
    for group in groups:
        _check_equivalence(group, known)
    save(complete=True)
    return read_table(output)


def _worth_retrying(estimate: Estimate) -> bool:
    return any(cost in ("timeout", "error") for cost in estimate.attacks.values())


def _check_equivalence(group: Sequence[Lwe], known: Mapping[Lwe, Estimate]) -> None:
    for lwe in group:
        if reason := known[lwe].why_unrated:
            raise InputError(f"the table is unfinished: a cross-check has {reason}. Run again with more time")
        if (gap := abs(known[lwe].bits - known[group[0]].bits)) > CROSS_CHECK_TOLERANCE:
            raise InputError(
                f"this estimator puts {lwe} {gap:.2f} bits from the same ratio of Gaussian noise modulo "
                f"2^{group[0].log2_modulus}, so one table cannot serve both"
            )
