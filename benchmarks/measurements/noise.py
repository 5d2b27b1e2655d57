"""This benchmark measures the noise of lookups on secure keys of full size, and divides each measured variance by the
one that the model predicts. A ratio under 1 errs on the safe side. Each row has 200 to 2,000 lookups over five key
sets, and each ratio is shown with its standard error. The last column is measured on a fresh input after the modulus
switch, which is where a lookup goes wrong. The first set is the default of tfhe-rs, and the others are Lathe's own.

The model counts each CMux of a vertical packing in full, though the first adds almost no noise when the table is
public. It is therefore well above the noise of a `wop` on very few bits.

The case `failures` runs a program on parameters that are weakened until about one lookup in a hundred fails, and counts
the failures. The case `slots` needs 6 GB of memory, and runs only when it is named. A case fails if a measurement is
more than four standard errors above its prediction, with a further 5% allowed for the differences between keys.
"""

from collections.abc import Iterator
from math import sqrt
from typing import Any

import numpy as np

import lathe
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.goals import Figure, within_errors
from benchmarks.runner.tables import Row
from lathe.parameter_files import load_parameter_set

KEY_SETS, SAMPLES, KEY_SPREAD = 5, 2000, 0.05


def ring(k: int, size: int) -> dict[str, Any]:
    return {"pattern": "ks-pbs", "bounds": {"glwe_dimension": k, "polynomial_size": size}}


QUERIES: dict[str, tuple[int, float, dict[str, Any], float]] = {
    "ring-256": (1, 1, ring(6, 256), 1),
    "ring-512": (1, 3, ring(3, 512), 1),
    "ring-1024": (2, 3, ring(2, 1024), 1),
    "ring-2048": (4, 500, ring(1, 2048), 1),
    "ring-4096": (5, 5, ring(1, 4096), 1),
    "ring-8192": (6, 9, ring(1, 8192), 0.5),
    "pbs-ks": (2, 3, {"pattern": "pbs-ks"}, 0.5),
    "ks-free": (2, 3, {"pattern": "ks-free"}, 0.5),
    "seven-messages": (3, 3, {"pattern": "ks-pbs", "message_modulus": 7}, 0.5),
    "extended": (6, 9, {"pattern": "extended"}, 0.5),
    "companion": (4, 1, {"pattern": "extended", "bounds": {"companion": 2}}, 0.5),
    "many-lut": (3, 1, {"pattern": "many-lut"}, 0.5),
    "multi-value": (3, 1, {"pattern": "multi-value"}, 0.5),
    "lmp": (3, 3, {"pattern": "lmp"}, 0.5),
    "tree": (6, 1, {"pattern": "tree"}, 0.2),
    "wop": (12, 1, {"pattern": "wop", "circuit_bootstrap": "refined"}, 0.1),
    "wop-classic": (6, 1, {"pattern": "wop", "circuit_bootstrap": "classic"}, 0.1),
    "slots": (6, 1, {"pattern": "slots", "batch": 4096}, 1),
}
"""The precision, the norm and the settings of each case, and the share of the samples that it gets."""
NAMED_ONLY = {"slots"}


def ratio(measured_log2_std: float | None, predicted_log2_std: float | None, samples: int) -> Figure | str:
    if measured_log2_std is None or predicted_log2_std is None:
        return ""
    found = 4 ** (measured_log2_std - predicted_log2_std)
    return within_errors(found, sqrt(2 / samples), 0, 1 + KEY_SPREAD)


def measure(name: str, options: Options) -> Iterator[Row]:
    if name in QUERIES:
        precision, norm, settings, share = QUERIES[name]
        chosen = lathe.optimize(precision, norm, **settings)
    else:
        chosen, share = load_parameter_set(name), 1
    found = lathe.noise(
        chosen, samples=max(round(share * (options.count or SAMPLES)), 1), key_sets=KEY_SETS, progress=False
    )
    p = chosen.parameters
    cells = {
        "Case": f"`{name}`",
        "n": p.lwe_dimension,
        "k × N": f"{p.glwe_dimension} × {p.polynomial_size}",
        "Levels × bits of the PBS": f"{p.pbs_level} × {p.pbs_base_log}",
        "In a result": ratio(found.measured_log2_std, found.predicted_log2_std, found.samples),
        "After the modulus switch": ratio(
            found.measured_rounding_log2_std, found.predicted_rounding_log2_std, found.samples
        ),
    }
    yield Row(cells, not found.wrong_results)


def failures(options: Options) -> Iterator[Row]:
    """The table is a permutation, so that each failure shows. Its inputs avoid both ends, so that a failure still reads
    an entry of it, and the result can be decrypted."""
    size, entries = 250, np.random.default_rng(0).permutation(16)
    table, weak = lathe.table(entries), lathe.optimize(4, 1, pattern="ks-pbs", p_fail_per_bootstrap=0.01)
    function = lathe.function(x=lathe.Int(0, 15, shape=size))(lambda x: table[x])
    program = lathe.compile(function, parameters=weak, pattern="ks-pbs", p_fail_per_bootstrap=0.02)
    inputs = np.random.default_rng(1).integers(2, 14, (max(10 * (options.count or SAMPLES) // size, 1), size))
    wrong = sum(np.count_nonzero(program.run(x=x) != entries[x]) for x in inputs)
    log2_chance = program.report.log2_p_fail_per_bootstrap
    expected = inputs.size * 2**log2_chance
    cells = {
        "Failure probability": f"2^{log2_chance:.2f}",
        "Lookups": f"{inputs.size:,}",
        "Predicted failures": f"{expected:.0f}",
        "Counted failures": within_errors(wrong, sqrt(expected), 0, (1 + KEY_SPREAD) * expected, digits=0),
    }
    yield Row(cells)


CASES = cases_of(measure, ("tfhe-rs-2-2", *QUERIES)) | {"failures": failures}
