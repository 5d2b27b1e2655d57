"""This benchmark times the search for parameters. The case `queries` asks for every precision from 1 to 24 bits at four
norms, within one process and with no cache of answers. The case `graphs` runs `lathe optimize --graph` on 10,000
lookups of 20 kinds, and its times include the start of Python.
"""

import json
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import lathe
from benchmarks.peers.tfhe_rs import TFHE_RS, peer_lookup
from benchmarks.runner.cases import Options
from benchmarks.runner.goals import at_most
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import timed, timed_command
from lathe.goals import goal_from
from lathe.optimizer.atomic_patterns import PATTERNS
from lathe.optimizer.quantities import format_seconds
from lathe.optimizer.query import Query, find

NORMS, BITS = (1, 16, 256, 4096), range(1, 25)
LOOKUPS, KINDS, MOST_PEER_LOOKUPS = 10_000, 20, 200


def queries(options: Options) -> Iterator[Row]:
    first, goal = timed(partial(lathe.optimize, 4, 5))[1], goal_from()
    curves = [
        [timed(partial(find, Query(bits, norm, pattern), goal))[1] for bits in BITS]
        for pattern in PATTERNS
        for norm in NORMS
    ]
    free = [timed(partial(lathe.optimize, bits, norm))[1] for norm in NORMS for bits in BITS]
    for name, times, limit in (
        ("The first query, which builds the tables", [first], None),
        ("A query with a pattern", [point for curve in curves for point in curve], 0.05),
        ("A query over all patterns", free, 0.05),
        ("One curve, 1 to 24 bits", [sum(curve) for curve in curves], 1),
        (f"All curves: {len(PATTERNS)} patterns, {len(NORMS)} norms", [sum(map(sum, curves))], 10),
    ):
        slowest = at_most(max(times), limit, format_seconds)
        yield Row({"Work": name, "Runs": len(times), "Median": format_seconds(median(times)), "Slowest": slowest})


def random_graphs() -> dict[str, dict[str, Any]]:
    """Makes two graphs whose kinds of lookup have 1 to 8 bits, and norms up to 256."""
    chance = random.Random(1)
    kinds = [(1 + place % 8, 2 ** chance.uniform(0, 8)) for place in range(KINDS)]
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
        bits, norm = chance.choice(kinds)
        sources = [f"node{each}" for each in chance.sample(range(place), 2)] if place > KINDS else ["input"]
        nodes[f"node{place}"] = {"precision": bits, "reads": dict.fromkeys(sources, norm / len(sources) ** 0.5)}
    return {"20 layers of 500": layers, "10,000 nodes, wired at random": nodes}


def graphs(options: Options) -> Iterator[Row]:
    unit = peer_lookup(options)
    with TemporaryDirectory() as folder:
        for name, lookups in random_graphs().items():
            (file := Path(folder, "graph.json")).write_text(json.dumps({"lookups": lookups}), "utf-8")
            for target in ("tfhe-rs", "lathe"):
                found, seconds, _ = timed_command("optimize", "--graph", file, "--target", target)
                cells = {
                    "Graph": name,
                    "Target": f"`{target}`",
                    "Parameter sets": len(found["sets"]),
                    "Cost over that of one set": f"{found['cost'] / found['one_set_cost']:.2f}",
                    "Time": format_seconds(seconds),
                    "Peer lookups": at_most(seconds / unit, MOST_PEER_LOOKUPS),
                }
                yield Row(cells, peer=TFHE_RS)


CASES = {"queries": queries, "graphs": graphs}
