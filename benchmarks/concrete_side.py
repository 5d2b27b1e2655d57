"""Concrete's half of versus_concrete.py, run by Concrete's own interpreter as `concrete_side.py FILE NAME MEMORY`.

It compiles each version of the program under each choice of flags, makes keys for the best that fit in MEMORY bytes,
and prints a line that lists them all. For each line of standard input it then runs those once, and prints the times.
"""

import importlib.util
import json
import random
import runpy
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any
from unittest.mock import Mock

import numpy as np

if importlib.util.find_spec("torch") is None:
    sys.modules["torch"] = Mock()  # Concrete imports it, but uses it only for convolutions.

from concrete import fhe

Workload = dict[str, Any]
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
MEMORY_PER_KEY_BYTE = 2
"""The keys, and their Fourier transforms."""
CLOSE = 1.25
"""The runner-up is timed too if its complexity is within this factor of the best."""


@dataclass(frozen=True)
class Version:
    label: str
    workload: Workload
    circuit: fhe.Circuit

    @property
    def key_bytes(self) -> int:
        """From the parameters: `size_of_bootstrap_keys` is k times too large, and no size covers packing keys."""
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

    def describe(self) -> dict[str, Any]:
        return {"label": self.label, "complexity": self.circuit.complexity, "key_bytes": self.key_bytes}

    def run(self, idle: fhe.Circuit) -> dict[str, Any]:
        """`fixed` is what a call costs before it computes: that of a circuit with no lookup, given these keys."""
        values = random.choice(self.workload["inputset"]())
        encrypted, nothing = self.circuit.encrypt(*values), idle.encrypt(0)
        keys = self.circuit.client.evaluation_keys
        start = time.process_time()
        result = self.circuit.server.run(encrypted, evaluation_keys=keys)
        middle = time.process_time()
        idle.server.run(nothing, evaluation_keys=keys)
        end = time.process_time()
        right = bool(np.array_equal(self.circuit.decrypt(result), self.workload["ref"](*values)))
        return {"call": middle - start, "fixed": end - middle, "right": right}


def compiled(name: str, workload: Workload) -> Iterator[Version]:
    """Under each set of the preferences that bear on it, leaving out those with which it does not compile."""
    inputset, statuses = workload["inputset"](), dict.fromkeys(workload["args"], "encrypted")
    try:
        graph = fhe.Compiler(workload["fn"], statuses).trace(inputset[:1]).graph
    except (RuntimeError, ValueError):
        return
    used = {node.properties.get("name") for node in graph}
    relevant = [strategy for strategy, operations in STRATEGIES.items() if operations & used]
    for promoted in (each for count in range(len(relevant) + 1) for each in combinations(relevant, count)):
        flags = {f"{strategy}_strategy_preference": "one-tlu-promoted" for strategy in promoted}
        configuration = fhe.Configuration(**SETTINGS, **flags, **workload["config"])
        try:
            circuit = fhe.Compiler(workload["fn"], statuses).compile(inputset, configuration)
        except (RuntimeError, ValueError, OverflowError):
            continue
        yield Version(" + ".join([f"`{name}`", *promoted]), workload, circuit)


def main() -> None:
    file, name, memory = sys.argv[1:]
    workloads = {key: each for key, each in runpy.run_path(file)["W"].items() if key.partition("_")[0] == name}
    by_complexity: dict[float, Version] = {}
    for key, workload in workloads.items():
        for version in compiled(key, workload):
            by_complexity.setdefault(version.circuit.complexity, version)
    versions = [by_complexity[complexity] for complexity in sorted(by_complexity)]
    chosen, room = list[Version](), int(memory) / MEMORY_PER_KEY_BYTE
    for version in versions:
        close = not chosen or version.circuit.complexity <= CLOSE * chosen[0].circuit.complexity
        if close and len(chosen) < 2 and version.key_bytes <= room:
            version.circuit.keygen()
            chosen.append(version)
            room -= version.key_bytes
    idle = fhe.Compiler(lambda x: x + 1, {"x": "encrypted"}).compile([0, 1], fhe.Configuration(**SETTINGS))
    listing = {"compiled": [each.describe() for each in versions], "chosen": [each.describe() for each in chosen]}
    print(json.dumps(listing), flush=True)
    for _ in sys.stdin:
        print(json.dumps([version.run(idle) for version in chosen]), flush=True)


if __name__ == "__main__":
    main()
