"""This benchmark times one lookup under each atomic pattern and each method of blind rotation, so that they can be
compared. Each row has the cheapest parameters that `lathe optimize` finds for it at norm 5. A lookup runs alone, and
its time includes its key switch.
"""

from collections.abc import Iterator
from typing import Any

import lathe
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.tables import Row
from lathe.optimizer.quantities import format_bytes, format_seconds

NORM = 5


def classic(**settings: Any) -> dict[str, Any]:
    return {"pattern": "ks-pbs", **settings}


LOOKUPS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "ks-pbs": ("The usual lookup", 4, {}),
    "pbs-ks": ("Inputs under the small key", 4, {}),
    "ks-free": ("No key switch", 4, {}),
    "tensor": ("A product of two ciphertexts after the lookup", 4, {}),
    "block-binary": ("Fewer transforms, on a further assumption", 4, classic(keys="block-binary")),
    "ternary": ("Ternary keys, by automorphisms", 4, classic(keys="ternary")),
    "unfolding": ("Half the transforms, for a larger key", 4, classic(bounds={"unfolding": 2})),
    "seeded": ("The least memory, with keys expanded as they are read", 4, classic(bounds={"seeded_keys": 2})),
    "lmp": ("No padding bit", 4, {}),
    "fdfb-chain": ("No padding bit", 4, {}),
    "fdfb-pubmux": ("No padding bit, on half of the ring", 4, {}),
    "fdfb-tensor": ("No padding bit, in one rotation", 4, {}),
    "many-lut": ("Four tables with the noise of one", 4, {"tables": 4}),
    "multi-value": ("Four tables with the precision of one", 4, {"tables": 4}),
    "multi-value-extract": ("The same, with less of the key's noise", 4, {"tables": 4}),
    "extended": ("More bits in one ciphertext, on small keys", 8, {}),
    "tree": ("Wider tables, with the index in digits", 8, {}),
    "tree-trace": ("The same, with small packing keys", 8, {}),
    "rgsw": ("Trees with many leaves", 8, {}),
    "wop": ("The widest tables", 8, {"circuit_bootstrap": "refined"}),
}
"""What each is for, its bits, and its settings. The pattern is the case's name unless the settings give one."""


def measure(name: str, options: Options) -> Iterator[Row]:
    purpose, bits, settings = LOOKUPS[name]
    found = lathe.bench(lathe.optimize(bits, NORM, **{"pattern": name} | settings), threads=1, progress=False)
    cells = {
        "Method": f"`{name}`",
        "What it gives": purpose,
        "Bits": bits,
        "Time": format_seconds(found.ms_per_lookup / 1e3),
        "Keys": format_bytes(found.evaluation_key_bytes),
    }
    yield Row(cells, found.correct)


CASES = cases_of(measure, LOOKUPS)
