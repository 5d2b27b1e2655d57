"""Runs one program in Concrete, as `python concrete_programs.py NAME`.

It compiles each version of the program under each choice of flags, makes keys for the best, and prints a line that
lists those. For each line of standard input it then runs them once, and prints their times.
"""

import importlib.util
import json
import random
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import combinations
from typing import Any
from unittest.mock import Mock

import numpy as np

if importlib.util.find_spec("torch") is None:
    sys.modules["torch"] = Mock()  # Concrete imports it, but uses it only for convolutions.

warnings.filterwarnings("ignore", "pkg_resources is deprecated")

from concrete import fhe  # noqa: E402
from concrete_versions import WORKLOADS, Workload  # noqa: E402

SETTINGS = {
    "p_error": 2**-40,
    "global_p_error": None,
    "loop_parallelize": False,
    "dump_artifacts_on_unexpected_failures": False,
}
STRATEGIES = {
    "comparison": {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"},
    "min_max": {"minimum", "maximum", "min", "max", "amin", "amax"},
    "bitwise": {"bitwise_and", "bitwise_or", "bitwise_xor"},
}
"""The operations that each strategy preference bears on."""
CLOSE = 1.25
"""The runner-up is timed too if its complexity is within this factor of the best."""


@dataclass(frozen=True)
class Version:
    label: str
    workload: Workload
    circuit: fhe.Circuit

    @property
    def key_bytes(self) -> int:
        """Counts from the parameters, since `size_of_bootstrap_keys` is k times too large and omits packing keys."""
        keys = self.circuit.server.program_info.get_keyset_info()
        words = sum(
            key.input_lwe_dimension() * key.level() * (key.glwe_dimension() + 1) ** 2 * key.polynomial_size()
            for key in keys.bootstrap_keys()
        )
        words += sum(
            (key.input_lwe_dimension() + 1) * key.level() * (key.glwe_dimension() + 1) ** 2 * key.polynomial_size()
            for key in keys.packing_keyswitch_keys()
        )
        return 8 * words + self.circuit.size_of_keyswitch_keys

    def run(self, idle: fhe.Circuit) -> dict[str, Any]:
        """Times one call, and also a call of a circuit that has no lookup, which gives the fixed cost of the keys."""
        values = random.choice(self.workload.inputset())
        encrypted, nothing = self.circuit.encrypt(*values), idle.encrypt(0)
        keys = self.circuit.client.evaluation_keys
        start = time.process_time()
        result = self.circuit.server.run(encrypted, evaluation_keys=keys)
        middle = time.process_time()
        idle.server.run(nothing, evaluation_keys=keys)
        end = time.process_time()
        right = bool(np.array_equal(self.circuit.decrypt(result), self.workload.plain(*values)))
        return {"call": middle - start, "fixed": end - middle, "right": right}


def compiled(name: str, workload: Workload) -> Iterator[Version]:
    """Compiles a workload under each set of the preferences that bear on it, and skips those that fail."""
    inputset, statuses = workload.inputset(), dict.fromkeys(workload.inputs, "encrypted")
    try:
        graph = fhe.Compiler(workload.function, statuses).trace(inputset[:1]).graph
    except (RuntimeError, ValueError):
        return
    used = {node.properties.get("name") for node in graph}
    relevant = [strategy for strategy, operations in STRATEGIES.items() if operations & used]
    for promoted in (each for count in range(len(relevant) + 1) for each in combinations(relevant, count)):
        flags = {f"{strategy}_strategy_preference": "one-tlu-promoted" for strategy in promoted}
        configuration = fhe.Configuration(**SETTINGS, **flags)
        try:
            circuit = fhe.Compiler(workload.function, statuses).compile(inputset, configuration)
        except (RuntimeError, ValueError, OverflowError):
            continue
        yield Version(" + ".join([f"`{name}`", *promoted]), workload, circuit)


def main() -> None:
    by_complexity: dict[float, Version] = {}
    for name, workload in WORKLOADS.items():
        if name.partition("_")[0] == sys.argv[1]:
            for each in compiled(name, workload):
                by_complexity.setdefault(each.circuit.complexity, each)
    least = min(by_complexity)
    chosen = [by_complexity[complexity] for complexity in sorted(by_complexity)[:2] if complexity <= CLOSE * least]
    for each in chosen:
        each.circuit.keygen()
    idle = fhe.Compiler(lambda x: x + 1, {"x": "encrypted"}).compile([0, 1], fhe.Configuration(**SETTINGS))
    versions = [{"label": each.label, "key_bytes": each.key_bytes} for each in chosen]
    print(json.dumps({"peer": f"Concrete {version('concrete-python')}", "versions": versions}), flush=True)
    for _ in sys.stdin:
        print(json.dumps([each.run(idle) for each in chosen]), flush=True)


if __name__ == "__main__":
    main()
