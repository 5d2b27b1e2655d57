"""The file that holds the security tables: the estimator's raw costs, and a stamp that says how they were made."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from lathe.errors import InputError
from lathe.optimizer.atomic_files import write_atomically
from lathe.optimizer.security.estimate import Cost, Estimate
from lathe.optimizer.security.lwe import Lwe

FORMAT = {"format": "lathe-security-tables", "version": 1}


@dataclass(frozen=True)
class Stamp:
    """The estimator and the model behind a table."""

    commit: str
    source_sha256: str
    cost_model: str
    shape_model: str
    attacks: tuple[str, ...]
    samples: str = "unlimited"
    equivalence: str = (
        "Costs depend on the noise and the modulus only through their ratio. The points are Gaussian, modulo 2^64; "
        "the cross-checks repeat some with TUniform noise and modulo 2^32."
    )


@dataclass(frozen=True)
class Table:
    """The estimator's results. Ratings come from `points`, and `cross_checks` support the stamp's `equivalence`. A
    table whose generation was interrupted is not `complete`.
    """

    stamp: Stamp
    complete: bool
    points: tuple[Estimate, ...]
    cross_checks: tuple[Estimate, ...]


def write_table(table: Table, path: Path) -> None:
    """Writes JSON with one estimate a line, atomically."""

    def lines(estimates: tuple[Estimate, ...]) -> str:
        rows = (json.dumps({**asdict(estimate.lwe), "bits": _rounded(estimate)}) for estimate in estimates)
        return "[\n" + ",\n".join(rows) + "\n]"

    fields = {key: json.dumps(value, indent=2) for key, value in FORMAT.items()} | {
        "stamp": json.dumps(asdict(table.stamp), indent=2),
        "complete": json.dumps(table.complete),
        "cross_checks": lines(table.cross_checks),
        "points": lines(table.points),
    }
    members = ",\n".join(f'"{key}": {text}' for key, text in fields.items())
    write_atomically(path, [f"{{\n{members}\n}}\n".encode()])


def read_table(path: Path) -> Table:
    try:
        data = json.loads(path.read_text("utf-8"))
        if any(data[key] != value for key, value in FORMAT.items()):
            raise ValueError("unknown format or version")
        stamp = Stamp(**{**data["stamp"], "attacks": tuple(data["stamp"]["attacks"])})
        points, checks = (tuple(_estimate(stamp, **row) for row in data[key]) for key in ("points", "cross_checks"))
        return Table(stamp, data["complete"] is True, points, checks)
    except OSError as error:
        raise InputError(f"cannot read the security table {path}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a security table that Lathe can read: {problem}") from error


def _rounded(estimate: Estimate) -> dict[str, Cost]:
    return {attack: cost if isinstance(cost, str) else round(cost, 3) for attack, cost in estimate.attacks.items()}


def _estimate(stamp: Stamp, bits: dict[str, Cost], **problem: object) -> Estimate:
    lwe = Lwe(**problem)  # type: ignore[arg-type]  # Lwe validates its fields.
    costs = {attack: bits[attack] for attack in stamp.attacks}
    if not costs or not all(cost in ("inf", "timeout", "error") or math.isfinite(cost) for cost in costs.values()):
        raise ValueError(f"bad costs {costs}")
    return Estimate(lwe, lwe, costs)
