"""This benchmark compiles the parameter sets that `lathe export` writes against the tfhe crate, and runs them there.
Each variance is shown as the measured one over the predicted one, and each decomposition as its bits × its levels.

The case `noise` looks up every message through the crate's shortint API, after a product with the largest norm. The
variances of a bootstrap's result and of what the next blind rotation reads must be within 15% of their predictions. The
case `graph` exports the two sets of a graph of lookups with their conversions, and runs the graph 150 times. The case
`speed` times the crate's default sets beside those that Lathe finds for the same norm, security and failure
probability. At 4 and 6 bits, the search arrives at the default itself.
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.peers.tfhe_rs import TFHE_RS as PEER
from benchmarks.peers.tfhe_rs import harness
from benchmarks.runner.cases import Options
from benchmarks.runner.goals import MISSED, Figure, at_most
from benchmarks.runner.tables import Row
from lathe.auditing import check
from lathe.datasets.published import published_sets
from lathe.exporting import export
from lathe.optimization import optimize
from lathe.optimizer.audit import Audit
from lathe.optimizer.goal import Goal
from lathe.optimizer.graphs import GraphSolution
from lathe.optimizer.joint import JointDemand
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.operators import KEY_SWITCH, ROTATION
from lathe.optimizer.quantities import format_seconds
from lathe.optimizer.query import demand_of
from lathe.optimizer.targets import TFHE_RS

NOISE_TOLERANCE, SPEED_TOLERANCE = 0.15, 0.03
SAMPLES, GRAPH_RUNS = 1200, 150
GRAPH_TOLERANCE = 0.35
"""Three deviations of a variance over 150 samples."""
GRAPH = {
    "features": {"precision": 2, "count": 4000, "reads": {"input": 12}},
    "hidden": {"precision": 5, "count": 128, "reads": {"features": 10}},
    "pooled": {"precision": 4, "count": 32, "reads": {"hidden": 3, "input": 2}},
    "sign": {"precision": 1, "count": 3000, "reads": {"pooled": 6, "features": 2}},
}
DEFAULTS = ("tfhe-rs-1-1", "tfhe-rs-2-2", "tfhe-rs-3-3")


@dataclass(frozen=True)
class Export:
    precision: int
    norm: int
    log2_p_fail: int
    pattern: str = "ks-pbs"
    ks32: bool = False
    gaussian: bool = False


EXPORTS = (
    Export(1, 1, -40),
    Export(1, 100, -128, gaussian=True),
    Export(2, 3, -128),
    Export(2, 8, -64, pattern="pbs-ks"),
    Export(3, 7, -80, ks32=True),
    Export(3, 200, -32),
    Export(4, 5, -256),
    Export(5, 10, -40, ks32=True, gaussian=True),
    Export(6, 9, -64),
    Export(7, 2, -100),
)


def exported(chosen: ParameterSet, ks32: bool, *flags: str) -> str:
    command = [sys.executable, "-m", "lathe", "export", "-", *flags, *(["--ks32"] if ks32 else [])]
    return subprocess.run(command, input=chosen.model_dump_json(), stdout=subprocess.PIPE, text=True, check=True).stdout


def shape(chosen: ParameterSet | Audit) -> dict[str, str]:
    p = chosen.parameters
    return {
        "n, k, N": f"{p.lwe_dimension}, {p.glwe_dimension}, {p.polynomial_size}",
        "PBS, key switch": f"{p.pbs_base_log}×{p.pbs_level}, {p.ks_base_log}×{p.ks_level}",
    }


def near_one(ratio: float, tolerance: float) -> Figure:
    met = bool(abs(ratio - 1) <= tolerance)
    return Figure(f"{ratio:.2f}" + f" ({MISSED})" * (not met), met)


def optimized(case: Export) -> ParameterSet:
    p_fail = f"2^{case.log2_p_fail}"
    chosen = optimize(case.precision, case.norm, pattern=case.pattern, p_fail=p_fail, target="tfhe-rs")
    noise = "gaussian" if case.gaussian else "tuniform"
    return chosen.model_copy(update={"parameters": chosen.parameters.model_copy(update={"noise": noise})})


def noise(options: Options) -> Iterator[Row]:
    sets, names = [optimized(case) for case in EXPORTS], [f"SET_{index}" for index in range(len(EXPORTS))]
    source = "".join(exported(s, case.ks32, "--name", name) for s, case, name in zip(sets, EXPORTS, names, strict=True))
    with harness(options, source, names) as ask:
        for index, (case, chosen) in enumerate(zip(EXPORTS, sets, strict=True)):
            fields, samples = json.loads(exported(chosen, case.ks32, "--json")), options.count or SAMPLES
            # Noise differs by a few percent from key to key. Large sets differ least, and take longest.
            keys = 4 if chosen.parameters.polynomial_size <= 2048 else 1
            yield noise_row(
                case,
                chosen,
                [ask("verify", set=index, json=fields, rotations=150, samples=samples) for _ in range(keys)],
            )


def noise_row(case: Export, chosen: ParameterSet, runs: list[dict[str, Any]]) -> Row:
    demand = demand_of(chosen)
    variances = JointDemand((demand,)).variances([chosen.parameters], Goal(target=TFHE_RS))
    bootstrap, rounding = (
        statistics.mean(run[f"{name}_variance"] for run in runs) for name in ("bootstrap", "rounding")
    )
    wrong, lookups = (sum(run[name] for run in runs) for name in ("wrong", "lookups"))
    cells = {
        "Bits": case.precision,
        "Norm": case.norm,
        "Failure probability": f"2^{case.log2_p_fail}",
        "Kind": ", ".join([case.pattern, *(["KS32"] * case.ks32), *(["Gaussian"] * case.gaussian)]),
        **shape(chosen),
        "Wrong lookups": f"{wrong} of {lookups}",
        "Variance of a result": near_one(bootstrap / (ROTATION @ variances), NOISE_TOLERANCE),
        "After the modulus switch": near_one(rounding / (demand.checks[0].noise @ variances), NOISE_TOLERANCE),
    }
    return Row(cells, not wrong and all(run["same_as_json"] for run in runs), PEER)


def graph(options: Options) -> Iterator[Row]:
    found, names = optimize(graph={"lookups": GRAPH}, target="tfhe-rs", max_keys=2), list(GRAPH)
    exports = export(found, name="SET")
    lookups = [
        [
            found.assignment[name],
            node["precision"],
            [[names.index(source) if source in GRAPH else None, norm] for source, norm in node["reads"].items()],
        ]
        for name, node in GRAPH.items()
    ]
    conversions = [[each["source"], each["target"], each["parameters"]] for each in exports.fields["conversions"]]
    with harness(options, exports.rust, ["SET_0", "SET_1"]) as ask:
        measured = ask("graph", lookups=lookups, conversions=conversions, runs=GRAPH_RUNS)
    for (name, node), (wrong, variance) in zip(GRAPH.items(), measured, strict=True):
        own = found.assignment[name]
        origins = sorted({found.assignment.get(source, own) for source in node["reads"]})
        cells = {
            "Lookup": name,
            "Bits": node["precision"],
            "Set": own,
            "Reads sets": ", ".join(map(str, origins)),
            **shape(found.sets[own]),
            "Wrong lookups": f"{wrong} of {GRAPH_RUNS}",
            "Variance after the key switches": near_one(
                variance / incoming_variance(found, name, origins), GRAPH_TOLERANCE
            ),
        }
        yield Row(cells, bool(conversions) and not wrong, PEER)


def incoming_variance(found: GraphSolution, name: str, origins: list[int]) -> float:
    sets, own = [each.parameters for each in found.sets], found.assignment[name]
    goal = Goal(target=TFHE_RS)
    variances = [JointDemand((demand_of(each),)).variances([each.parameters], goal) for each in found.sets]
    switches = sum(sets[origin].dimension for origin in origins) / sets[own].dimension * (KEY_SWITCH @ variances[own])
    reads = ((found.assignment.get(source), norm) for source, norm in GRAPH[name]["reads"].items())
    return switches + sum(norm**2 * (ROTATION @ variances[number]) for number, norm in reads if number is not None)


def rival(name: str) -> ParameterSet:
    """Finds the cheapest set that is as secure as a default, by the same tables, and fails as the crate promises."""
    default = check(name)
    assert default.lookup is not None
    return optimize(
        default.lookup.precision,
        default.lookup.norm,
        security=default.security_bits - 1e-3,
        p_fail_per_bootstrap="2^-128",
        target="tfhe-rs",
    )


def speed(options: Options) -> Iterator[Row]:
    rivals, source, constants = [rival(name) for name in DEFAULTS], "", []
    for index, (name, chosen) in enumerate(zip(DEFAULTS, rivals, strict=True)):
        constants.append(f"tfhe::shortint::parameters::v1_8::{published_sets()[name].origin.split()[-1]}")
        for ks32 in (False, True):
            constants.append(f"SET_{index}_{64 >> ks32}")
            source += exported(chosen, ks32, "--name", constants[-1])
    with harness(options, source, constants) as ask:
        for index, (name, chosen) in enumerate(zip(DEFAULTS, rivals, strict=True)):
            # Where a key lies in memory moves its time by a few percent, so each set has several.
            keys, rounds = (4, 80) if chosen.precision < 6 else (2, 20)
            turns = ask("race", sets=[3 * index + entry for _ in range(keys) for entry in range(3)], rounds=rounds)
            by_set = [[statistics.mean(turn[entry::3]) for turn in turns] for entry in range(3)]
            sets = {"default": check(name), "exported": chosen, "exported, `--ks32`": chosen}
            for (label, figures), seconds in zip(sets.items(), by_set, strict=True):
                ratio = statistics.median(own / other for own, other in zip(seconds, by_set[0], strict=True))
                cells = {
                    "Bits": chosen.precision,
                    "Set": label,
                    **shape(figures),
                    "Security": f"{figures.security_bits:.1f}",
                    "Failure probability": f"2^{figures.log2_p_fail:.1f}",
                    "Time": format_seconds(statistics.median(seconds)),
                    "Over the default's": at_most(ratio, 1 + SPEED_TOLERANCE, "{:.3f}".format),
                }
                yield Row(cells, peer=PEER)


CASES = {"noise": noise, "graph": graph, "speed": speed}
