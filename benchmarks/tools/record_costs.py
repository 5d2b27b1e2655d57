"""This tool writes today's predicted times to `benchmarks/checks/costs.json`, with which the check `costs` compares
later versions. Run it when making a release, and after changing the shipped profile.
"""

import json
from collections.abc import Iterator

from benchmarks.checks.costs import NAMES, RECORDED, predicted_seconds
from benchmarks.runner.cases import Options, outside
from benchmarks.runner.tables import Row


def record(options: Options) -> Iterator[Row]:
    outside("circuits")
    costs = {name: float(f"{predicted_seconds(name):.6g}") for name in NAMES}
    RECORDED.write_text(json.dumps(costs, indent=2) + "\n", "utf-8")
    for name, seconds in costs.items():
        yield Row({"Program": f"`{name}`", "Predicted seconds": seconds})


CASES = {"record": record}
