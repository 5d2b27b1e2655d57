"""Compiles sets from `lathe export` against the tfhe crate, and runs them there.

    python benchmarks/tfhe_rs_export.py noise   # ten sets: right lookups, and variance within 15% of the prediction
    python benchmarks/tfhe_rs_export.py speed   # against the crate's defaults, at their own goals
    python benchmarks/tfhe_rs_export.py graph   # a graph on two sets: right lookups, and the noise of its conversions

Exits with status 1 if a set misses its mark.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tfhe_rs_harness import VERSION, add_target_option, built, processor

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
from lathe.optimizer.query import demand_of
from lathe.optimizer.targets import TFHE_RS

NOISE_TOLERANCE, SPEED_TOLERANCE = 0.15, 0.03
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
class Case:
    precision: int
    norm: int
    log2_p_fail: int
    pattern: str = "ks-pbs"
    ks32: bool = False
    gaussian: bool = False


CASES = (
    Case(1, 1, -40),
    Case(1, 100, -128, gaussian=True),
    Case(2, 3, -128),
    Case(2, 8, -64, pattern="pbs-ks"),
    Case(3, 7, -80, ks32=True),
    Case(3, 200, -32),
    Case(4, 5, -256),
    Case(5, 10, -40, ks32=True, gaussian=True),
    Case(6, 9, -64),
    Case(7, 2, -100),
)


def exported(chosen: ParameterSet, ks32: bool, *options: str) -> str:
    command = [sys.executable, "-m", "lathe", "export", "-", *options, *(["--ks32"] if ks32 else [])]
    return subprocess.run(command, input=chosen.model_dump_json(), stdout=subprocess.PIPE, text=True, check=True).stdout


def shape(chosen: ParameterSet | Audit) -> str:
    p = chosen.parameters
    gadgets = f"{p.pbs_base_log}×{p.pbs_level}, {p.ks_base_log}×{p.ks_level}"
    return f"{p.lwe_dimension}, {p.glwe_dimension}, {p.polynomial_size} | {gadgets}"


def optimized(case: Case) -> ParameterSet:
    p_fail = f"2^{case.log2_p_fail}"
    chosen = optimize(case.precision, case.norm, pattern=case.pattern, p_fail=p_fail, target="tfhe-rs")
    noise = "gaussian" if case.gaussian else "tuniform"
    return chosen.model_copy(update={"parameters": chosen.parameters.model_copy(update={"noise": noise})})


def noise(target: Path, samples: int) -> bool:
    sets, names = [optimized(case) for case in CASES], [f"SET_{index}" for index in range(len(CASES))]
    source = "".join(exported(s, case.ks32, "--name", name) for s, case, name in zip(sets, CASES, names, strict=True))
    passed = True
    with built(target, source, names) as harness:
        print("| Bits | Norm | Failure | Kind | n, k, N | PBS, KS | Wrong lookups | Bootstrap | Rounding |")
        print("|---" * 9 + "|")
        for index, (case, chosen) in enumerate(zip(CASES, sets, strict=True)):
            fields = json.loads(exported(chosen, case.ks32, "--json"))
            # Noise differs by a few percent from key to key. Large sets differ least, and take longest.
            keys = 4 if chosen.parameters.polynomial_size <= 2048 else 1
            runs = [harness.ask("verify", set=index, json=fields, rotations=150, samples=samples) for _ in range(keys)]
            passed &= report_noise(case, chosen, runs)
    print("\nThe last two columns are measured over predicted variance.")
    return passed


def report_noise(case: Case, chosen: ParameterSet, runs: list[dict[str, Any]]) -> bool:
    demand = demand_of(chosen)
    variances = JointDemand((demand,)).variances([chosen.parameters], Goal(target=TFHE_RS))
    predicted = {"bootstrap_variance": ROTATION @ variances, "rounding_variance": demand.checks[0].noise @ variances}
    ratios = [statistics.mean(run[name] for run in runs) / variance for name, variance in predicted.items()]
    wrong, lookups = (sum(run[name] for run in runs) for name in ("wrong", "lookups"))
    kind = ", ".join([case.pattern, *(["KS32"] * case.ks32), *(["Gaussian"] * case.gaussian)])
    print(
        f"| {case.precision} | {case.norm} | 2^{case.log2_p_fail} | {kind} | {shape(chosen)} | {wrong} of {lookups} "
        f"| {ratios[0]:.2f} | {ratios[1]:.2f} |",
        flush=True,
    )
    if not (same := all(run["same_as_json"] for run in runs)):
        print("The JSON export differs from the constant.")
    return same and not wrong and all(abs(ratio - 1) <= NOISE_TOLERANCE for ratio in ratios)


def graph(target: Path, runs: int = 150) -> bool:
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
    with built(target, exports.rust, ["SET_0", "SET_1"]) as harness:
        measured = harness.ask("graph", lookups=lookups, conversions=conversions, runs=runs)
    print("| Lookup | Bits | Set | Reads sets | n, k, N | PBS, KS | Wrong lookups | Variance |\n" + "|---" * 8 + "|")
    passed = bool(conversions)
    for (name, node), (wrong, variance) in zip(GRAPH.items(), measured, strict=True):
        own = found.assignment[name]
        origins = sorted({found.assignment.get(source, own) for source in node["reads"]})
        ratio = variance / incoming_variance(found, name, origins)
        print(
            f"| {name} | {node['precision']} | {own} | {', '.join(map(str, origins))} | {shape(found.sets[own])} "
            f"| {wrong} of {runs} | {ratio:.2f} |"
        )
        passed &= not wrong and abs(ratio - 1) <= GRAPH_TOLERANCE
    print("\nThe last column is measured over predicted, after the key switches.")
    return passed


def incoming_variance(found: GraphSolution, name: str, origins: list[int]) -> float:
    sets, own = [each.parameters for each in found.sets], found.assignment[name]
    goal = Goal(target=TFHE_RS)
    variances = [JointDemand((demand_of(each),)).variances([each.parameters], goal) for each in found.sets]
    switches = sum(sets[origin].dimension for origin in origins) / sets[own].dimension * (KEY_SWITCH @ variances[own])
    reads = ((found.assignment.get(source), norm) for source, norm in GRAPH[name]["reads"].items())
    return switches + sum(norm**2 * (ROTATION @ variances[number]) for number, norm in reads if number is not None)


def rival(name: str) -> ParameterSet:
    """The cheapest set that is at least as secure as a default, by the same tables, and fails as the crate promises."""
    default = check(name)
    assert default.lookup is not None
    return optimize(
        default.lookup.precision,
        default.lookup.norm,
        security=default.security_bits - 1e-3,
        p_fail_per_bootstrap="2^-128",
        target="tfhe-rs",
    )


def speed(target: Path, rounds: int) -> bool:
    rivals, source, constants = [rival(name) for name in DEFAULTS], "", []
    for index, (name, chosen) in enumerate(zip(DEFAULTS, rivals, strict=True)):
        constants.append(f"tfhe::shortint::parameters::v1_8::{published_sets()[name].origin.split()[-1]}")
        for ks32 in (False, True):
            constants.append(f"SET_{index}_{64 >> ks32}")
            source += exported(chosen, ks32, "--name", constants[-1])
    passed = True
    with built(target, source, constants) as harness:
        print(
            "| Bits | Set | n, k, N | PBS, KS | Security | Failure | ms | Time over the default's |\n"
            + "|---" * 8
            + "|"
        )
        for index, (name, chosen) in enumerate(zip(DEFAULTS, rivals, strict=True)):
            # Where a key lies in memory moves its time by a few percent, so each set has several.
            keys, count = (4, rounds) if chosen.precision < 6 else (2, max(rounds // 4, 1))
            turns = harness.ask(
                "race", sets=[3 * index + entry for _ in range(keys) for entry in range(3)], rounds=count
            )
            times = [[statistics.mean(turn[entry::3]) for turn in turns] for entry in range(3)]
            default = check(name)
            rows = (("default", default), ("exported", chosen), ("exported, `--ks32`", chosen))
            for (label, figures), seconds in zip(rows, times, strict=True):
                ratio = statistics.median(own / other for own, other in zip(seconds, times[0], strict=True))
                print(
                    f"| {chosen.precision} | {label} | {shape(figures)} | {figures.security_bits:.1f} "
                    f"| 2^{figures.log2_p_fail:.1f} | {1e3 * statistics.median(seconds):.1f} | {ratio:.3f} |",
                    flush=True,
                )
                passed &= ratio <= 1 + SPEED_TOLERANCE
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("noise", "speed", "graph"))
    parser.add_argument("--samples", type=int, default=1200, help="of the noise at the rounding, for each key")
    parser.add_argument("--rounds", type=int, default=80, help="of the timings")
    add_target_option(parser)
    options = parser.parse_args()
    checks = {
        "noise": partial(noise, samples=options.samples),
        "speed": partial(speed, rounds=options.rounds),
        "graph": graph,
    }
    passed = checks[options.what](options.target_dir)
    print(f"\n{VERSION} on {processor()}: {'passed' if passed else 'FAILED'}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
