"""Concrete's half of wide_lookups.py, run by Concrete's own interpreter as `concrete_side.py WORKLOADS NAME`.

Each line of standard input is a list of three inputs. The reply is a line with the results and the seconds of a run
on the first, and of a run on all three.
"""

import importlib.util
import json
import runpy
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import numpy as np

if importlib.util.find_spec("torch") is None:
    sys.modules["torch"] = Mock()  # Concrete imports it, but uses it only for convolutions.


def prepared(workload: dict[str, Any], inputset: list[Any]) -> Any:
    """The circuit with its keys. The failure probability is for each lookup, so both circuits get like parameters."""
    from concrete import fhe

    compiler = fhe.Compiler(workload["fn"], {"x": "encrypted"})
    settings = {"p_error": 2**-40, "global_p_error": None, "loop_parallelize": False, **workload["config"]}
    circuit = compiler.compile(inputset, fhe.Configuration(**settings))
    circuit.keygen()
    return circuit


def timed(circuit: Any, x: Any) -> tuple[Any, float]:
    encrypted = circuit.encrypt(x)
    start = time.perf_counter()
    result = circuit.run(encrypted)
    seconds = time.perf_counter() - start
    return np.asarray(circuit.decrypt(result)).tolist(), seconds


def main() -> None:
    workload = runpy.run_path(str(Path(sys.argv[1], "concrete_versions.py")))["W"][sys.argv[2]]
    inputset = workload["inputset"]()
    one, several = prepared(workload, inputset), prepared(workload, [np.full(3, x) for (x,) in inputset])
    timed(one, 0)
    timed(several, np.zeros(3, dtype=int))
    for line in sys.stdin:
        xs = json.loads(line)
        reply = {}
        for name, circuit, x in (("one", one, xs[0]), ("several", several, np.array(xs))):
            reply[name], reply[f"{name}_seconds"] = timed(circuit, x)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
