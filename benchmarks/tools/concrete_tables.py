"""This tool runs Lathe's search on Concrete's formulas, and compares the results with the 507 rows of Concrete's
optimizer tables. It prints the last table of [Lathe beside the paper](reference/paper.md), and fails if Lathe's set is
dearer on any row or misses the failure probability.

The files `concrete_ks_pbs_128.csv` and `concrete_wop_128.csv` are from `v0-parameters/ref` of zama-ai/concrete at
ebef4fb6. The script `concrete_model.py` beside them recomputes their columns, and it judges the sets of both sides.
"""

import csv
import runpy
from collections.abc import Iterator
from dataclasses import dataclass
from math import erfc, log2, sqrt
from pathlib import Path

import numpy as np

from benchmarks.runner.cases import Options, outside
from benchmarks.runner.tables import Row
from lathe.optimizer.cost_models import CostModel, OperationCount
from lathe.optimizer.demand import Check, Demand, Work, noise
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models import BergeratNoise
from lathe.optimizer.operators import CMUX, KEY_SWITCH, ROTATION
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats, Gadget, Number, Point
from lathe.optimizer.search import cheapest
from lathe.optimizer.targets import Target

P_FAIL = erfc(4 / sqrt(2))
"""Four deviations: 6.3e-5."""
STEP_SQUARE = 2.0**-128
AFTER_SWITCH = KEY_SWITCH + noise(modulus_switch=1)


@dataclass(frozen=True)
class ConcreteNoise(BergeratNoise):
    def external_product(self, x: Point, gadget: Gadget, selected: float) -> tuple[Number, Number, Number]:
        key, rounding, fft = super().external_product(x, gadget, selected)
        integer_rounding = (x.k * x.N / 32 + (1 - x.k * x.N) ** 2 / 64) * STEP_SQUARE
        return key, rounding + integer_rounding, fft * 2 ** (22 - 2.57722494 - 19.4)

    def conversion(self, x: Point) -> Number:
        size = x.k * x.N
        variance = (size + 1) * x.pack.digits * x.glwe_variance + (size + 5) / 4 * x.pack.dropped
        return (x.k + 1) * x.N * (variance + (size + (1 - size / 2) ** 2) / 16 * STEP_SQUARE)

    def ggsw(self, x: Point) -> Number:
        return (x.k + 1) * x.N * x.n / 2 * sum(self.external_product(x, x.pbs, selected=0.5)) + self.conversion(x)


@dataclass(frozen=True)
class ConcreteCount(OperationCount):
    """Lathe's count, but for the dot product and the first addition of each key switch."""

    def ring_prices(self, x: Point) -> dict[str, Number]:
        prices, size = super().ring_prices(x), x.k * x.N
        if x.conversion is not None:
            theirs, ours = size * (x.pack.level * (2 * size + 3) - 1), 2 * (size + 1) * x.pack.level * (size + x.N)
            prices["circuit_bootstrap"] = prices["circuit_bootstrap"] + x.cbs.level * (x.k + 1) * (theirs - ours)
        return prices | {"addition": size, "key_switch": -x.n}


class ConcreteGoal(Goal):
    @property
    def costs(self) -> CostModel:
        return ConcreteCount()


def security_line(dimensions: Floats) -> Floats:
    return np.where(dimensions < 450, np.inf, np.maximum(2.675931372549016 - 0.025696778711484593 * dimensions, -62))


TARGET = Target("concrete", ConcreteNoise(), modulus_switch="plain", narrow_switch=False, security_line=security_line)
GOAL = ConcreteGoal(log2_p_fail=log2(P_FAIL), per_bootstrap=True, cost_model="operations", target=TARGET)


def classic_demand(precision: int, log2_norm: int) -> Demand:
    check = Check("lookup", 2.0 ** -(precision + 2), 4.0**log2_norm * ROTATION + AFTER_SWITCH)
    return Demand((check,), Work({"rotation": 1, "key_switch": 1, "addition": 4096}))


def wop_demand(moduli: list[int], log2_norm: int) -> Demand:
    widths = [(modulus - 1).bit_length() for modulus in moduli]
    bits = sum(widths)
    check = Check("lookup", 1 / (4 * max(moduli)), 4.0 ** (log2_norm + max(widths) - 1) * bits * CMUX + AFTER_SWITCH)
    extracted = bits - len(moduli)
    work = Work({"rotation": extracted, "key_switch": extracted + bits, "circuit_bootstrap": bits}, {bits: 1})
    return Demand((check,), work, "classic")


def columns(found: Parameters) -> dict[str, int]:
    row = {"k": found.glwe_dimension, "log2_N": found.polynomial_size.bit_length() - 1, "n": found.lwe_dimension}
    for theirs, ours in (("br", "pbs"), ("ks", "ks"), ("cb", "cbs"), ("pp", "pack")):
        if (gadget := found.gadget(ours)).level:
            row |= {f"{theirs}_l": gadget.level, f"{theirs}_b": gadget.base_log}
    return row


@dataclass(frozen=True)
class Comparison:
    table: str
    cost_ratio: float
    """Lathe's cost over Concrete's."""
    p_fail: float
    same_shape: bool


def comparisons(reference: Path) -> Iterator[Comparison]:
    model = runpy.run_path(str(reference / "concrete_model.py"))
    for table, judge in (("ks_pbs", model["classic"]), ("wop", model["wop"])):
        for record in csv.DictReader((reference / f"concrete_{table}_128.csv").read_text().splitlines()):
            row = {name: int(value) for name, value in record.items() if name not in ("cost", "p_error")}
            bits, log2_norm = row["precision"], row["log_norm2"]
            demand = wop_demand(model["CRT"][bits], log2_norm) if table == "wop" else classic_demand(bits, log2_norm)
            if (solution := cheapest([demand], GOAL)) is None:
                yield Comparison(table, np.inf, 1.0, False)
                continue
            ours = row | columns(solution.parameters)
            cost, p_fail = judge(**ours)
            same_shape = all(ours[name] == row[name] for name in ("k", "log2_N"))
            yield Comparison(table, cost / judge(**row)[0], p_fail, same_shape)


def measure(options: Options) -> Iterator[Row]:
    found = list(comparisons(outside("reference/concrete_model.py").parent))
    for table in ("ks_pbs", "wop"):
        rows = [each for each in found if each.table == table]
        ratios, worst = np.array([each.cost_ratio for each in rows]), max(each.p_fail for each in rows)
        cells = {
            "Table": f"`{table}`",
            "Rows": len(rows),
            "Same cost": sum(ratios == 1),
            "Cheaper": sum(ratios < 1),
            "With another (k, N)": sum(each.cost_ratio < 1 and not each.same_shape for each in rows),
            "Dearer": sum(ratios > 1),
            "Least cost ratio": f"{ratios.min():.3f}",
            "Worst failure": f"{worst:.3e}",
        }
        yield Row(cells, ratios.max() <= 1 and worst <= P_FAIL)


CASES = {"tables": measure}
