"""Measured noise against the model, for every pattern at full size, and observed failures against predicted ones.

python benchmarks/noise.py [--samples S] [--only TEXT]
"""

import argparse
from math import log2, sqrt
from typing import Any

import numpy as np

import lathe
from lathe.backend.measurement import first_rotation, mean_square, sample_errors
from lathe.compiler.autotune import single_lookup
from lathe.compiler.report import predicted_variances
from lathe.parameter_files import load_parameter_set

KEY_SETS = 5


def shape(k: int, size: int) -> dict[str, Any]:
    return {"pattern": "ks-pbs", "bounds": {"glwe_dimension": k, "polynomial_size": size}}


QUERIES: list[tuple[int, float, dict[str, Any], float]] = [
    (1, 1, shape(6, 256), 1),
    (1, 3, shape(3, 512), 1),
    (2, 3, shape(2, 1024), 1),
    (4, 500, shape(1, 2048), 1),
    (5, 5, shape(1, 4096), 1),
    (6, 9, shape(1, 8192), 0.5),
    (2, 3, {"pattern": "pbs-ks"}, 0.5),
    (2, 3, {"pattern": "ks-free"}, 0.5),
    (3, 3, {"pattern": "ks-pbs", "message_modulus": 7}, 0.5),
    (6, 9, {"pattern": "extended"}, 0.5),
    (4, 1, {"pattern": "extended", "bounds": {"companion": 2}}, 0.5),
    (3, 1, {"pattern": "many-lut"}, 0.5),
    (3, 1, {"pattern": "multi-value"}, 0.5),
    (3, 3, {"pattern": "lmp"}, 0.5),
    (6, 1, {"pattern": "tree"}, 0.2),
    (12, 1, {"pattern": "wop", "circuit_bootstrap": "refined"}, 0.1),
    (6, 1, {"pattern": "wop", "circuit_bootstrap": "classic"}, 0.1),
]
"""Precision, norm, options, and the share of the samples that it gets."""


def describe(chosen: lathe.ParameterSet) -> str:
    p = chosen.parameters
    notes = [f"×{chosen.extension}"] * (chosen.extension > 1) + ["companion"] * bool(chosen.companion)
    notes += [f"{chosen.message_modulus} messages"] if chosen.message_modulus else []
    pattern = ", ".join([f"`{chosen.pattern}`", *notes, *filter(None, [p.circuit_bootstrap])])
    return (
        f"{pattern} | {p.lwe_dimension} | {p.glwe_dimension} × {p.polynomial_size} | {p.pbs_level} × {p.pbs_base_log}"
    )


def compare(chosen: lathe.ParameterSet, samples: int) -> str:
    batch = min(50, samples // KEY_SETS)
    program = single_lookup(chosen, batch)
    errors = sample_errors(program, KEY_SETS, samples // KEY_SETS // batch, None)
    cells = []
    predictions = predicted_variances(program, first_rotation(program))
    for predicted, found in zip(predictions, (errors.outputs, errors.roundings), strict=True):
        if predicted is None:
            cells.append("")
            continue
        lookups = np.concatenate(found).reshape(KEY_SETS * (samples // KEY_SETS // batch) * batch, -1)
        squares = (lookups**2).mean(axis=1) / predicted
        cells.append(f"{mean_square(found) / predicted:.2f} ± {squares.std() / sqrt(len(squares)):.2f}")
    return f"| {describe(chosen)} | {' | '.join(cells)} |"


def failures(samples: int) -> str:
    """A compiled program on parameters that fail once in 100. Its table is a permutation, so each failure shows.

    Its 17 entries take 16 boxes. Boxes that do not divide N have edges out of place, which the model only bounds.
    """
    size, table = 250, lathe.table(np.random.default_rng(0).permutation(17))

    @lathe.function(x=lathe.Int(0, 16, shape=size))
    def lookups(x: Any) -> Any:
        return table[x]

    weak = lathe.optimize(4, 1, pattern="ks-pbs", p_fail_per_bootstrap=0.01)
    program = lathe.compile(lookups, parameters=weak, pattern="ks-pbs", p_fail_per_bootstrap=0.02)
    compiled, runs = program._compiled, max(samples // size // KEY_SETS, 1)
    errors = np.concatenate(sample_errors(compiled, KEY_SETS, runs, None).outputs)
    wrong = np.count_nonzero(abs(errors) > 1 / (2 * compiled.graph.outputs["out"].port.encodings[0].modulus))
    chance = 2**program.report.log2_p_fail_per_bootstrap
    expected = chance * len(errors)
    predicted = f"{expected:.0f} ± {sqrt(expected):.0f}"
    return f"At 2^{log2(chance):.2f}: {wrong} of {len(errors)} lookups failed; predicted {predicted}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--only", default="", help="the patterns whose name holds this text, or 'failures'")
    arguments = parser.parse_args()
    print("Measured mean square error over predicted variance, with its standard error.\n")
    print("| Pattern | n | k × N | Digits | Result | After the modulus switch |\n|---|---|---|---|---|---|")
    sets = [(load_parameter_set("tfhe-rs-2-2"), 1.0)]
    sets += [(lathe.optimize(precision, norm, **options), share) for precision, norm, options, share in QUERIES]
    for chosen, share in sets:
        if arguments.only in chosen.pattern:
            print(compare(chosen, max(round(arguments.samples * share), KEY_SETS)), flush=True)
    if arguments.only in "failures":
        print("\n" + failures(10 * arguments.samples))


if __name__ == "__main__":
    main()
