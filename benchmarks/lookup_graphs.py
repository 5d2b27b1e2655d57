"""Times `lathe optimize --graph` on 10,000 lookups of 20 kinds, in lookups of tfhe-rs on the same machine.

    python benchmarks/lookup_graphs.py

Each search is a process of its own, and its CPU time includes Python's start. Exits with status 1 if one takes more
than 200 lookups.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tfhe_rs_peer import add_peer_options, peer_from

LOOKUPS, KINDS, ALLOWED = 10_000, 20, 200


def graphs(seed: int = 1) -> dict[str, dict]:
    """The kinds have 1 to 8 bits, and norms up to 256."""
    rng = random.Random(seed)
    kinds = [(1 + place % 8, 2 ** rng.uniform(0, 8)) for place in range(KINDS)]
    layers = {
        f"layer{place}": {
            "precision": bits,
            "count": LOOKUPS // KINDS,
            "reads": {f"layer{place - 1}" if place else "input": norm},
        }
        for place, (bits, norm) in enumerate(kinds)
    }
    nodes = {}
    for place in range(LOOKUPS):
        bits, norm = rng.choice(kinds)
        sources = [f"node{each}" for each in rng.sample(range(place), 2)] if place > KINDS else ["input"]
        nodes[f"node{place}"] = {"precision": bits, "reads": dict.fromkeys(sources, norm / len(sources) ** 0.5)}
    return {"20 layers of 500": layers, "10,000 nodes, wired at random": nodes}


def measure(file: Path, target: str) -> tuple[dict, float]:
    """Returns the answer, and the CPU seconds."""
    command = [sys.executable, "-m", "lathe", "optimize", "--graph", file, "--target", target, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        answer = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    return answer, usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_options(parser)
    lookup, slowest = peer_from(parser, parser.parse_args()).lookup_seconds(), 0.0
    print("| Graph | Target | CPU, s | Peer lookups | Sets | Cost over one set's |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as folder:
        for name, lookups in graphs().items():
            (file := Path(folder, "graph.json")).write_text(json.dumps({"lookups": lookups}), encoding="utf-8")
            for target in ("tfhe-rs", "lathe"):
                answer, seconds = measure(file, target)
                slowest, share = max(slowest, seconds / lookup), answer["cost"] / answer["one_set_cost"]
                cells = name, target, f"{seconds:.1f}", round(seconds / lookup), len(answer["sets"]), f"{share:.2f}"
                print("|", *(f"{cell} |" for cell in cells), flush=True)
    print(f"\nA lookup of tfhe-rs took {1e3 * lookup:.1f} ms.")
    return int(slowest > ALLOWED)


if __name__ == "__main__":
    sys.exit(main())
