"""Compiles the workloads and a few circuits, and compares their predicted costs with those of the last release.

    python benchmarks/costs.py                # all of them: a minute or two
    python benchmarks/costs.py lut8 mul16     # only these
    python benchmarks/costs.py --record       # run with a release installed, to write costs.json anew

Costs come from the shipped profile, so they are the same on every machine. Exits with status 1 if any has risen by more
than 2%. The sources lie in ../shared, and those that are absent are skipped.
"""

import argparse
import json
import runpy
import sys
from pathlib import Path

import lathe
from lathe.compiler.frontends import Function

SHARED = Path(__file__).resolve().parents[2] / "shared"
RECORDED = Path(__file__).with_suffix(".json")
CIRCUITS = (
    "iscas85/c17.bench",
    "iscas85/c432.bench",
    "iscas85/c880.bench",
    "epfl/ctrl.aig",
    "epfl/int2float.aig",
    "bristol/adder64.txt",
    "bristol/zero_equal.txt",
)
ALSO_IN_TFHE = ("mul8", "mul16", "mul32", "hamming64")
"""BGV wins on these, which would hide a rise in what they cost in TFHE."""
TOLERANCE = 0.02


def sources() -> dict[str, tuple[Function | Path, str | None]]:
    """Finds each program that is present, with the scheme to force on it."""
    programs = SHARED / "workloads" / "programs.py"
    defined = runpy.run_path(str(programs)) if programs.exists() else {}
    functions = {name: (each, None) for name, each in defined.items() if isinstance(each, Function)}
    forced = {f"{name}-tfhe": (defined[name], "tfhe") for name in ALSO_IN_TFHE if name in defined}
    paths = [SHARED / "circuits" / name for name in CIRCUITS]
    return {**functions, **forced} | {path.stem: (path, None) for path in paths if path.exists()}


def main() -> int:
    recorded = json.loads(RECORDED.read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--record", action="store_true", help="store the costs in place of comparing them")
    options, found, within = parser.parse_args(), sources(), True
    if unknown := set(options.names) - {*found, *recorded}:
        parser.error(f"no program is named {min(unknown)}")
    print("| Program | Release, ms | Now, ms | Change |\n" + "|---" * 4 + "|")
    for name in options.names or {**recorded, **found}:
        if name not in found:
            print(f"| {name} | | | skipped: not in {SHARED} |")
            continue
        source, scheme = found[name]
        cost = lathe.compile(source, scheme=scheme).report.predicted_seconds
        if options.record:
            recorded[name] = float(f"{cost:.6g}")
            RECORDED.write_text(json.dumps(recorded, indent=2) + "\n", encoding="utf-8")
        before = recorded.get(name, cost)
        print(f"| {name} | {1e3 * before:,.2f} | {1e3 * cost:,.2f} | {cost / before - 1:+.2%} |", flush=True)
        within &= cost <= before * (1 + TOLERANCE)
    return int(not within)


if __name__ == "__main__":
    sys.exit(main())
