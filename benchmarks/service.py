"""Times the HTTP service against its goals, or tries it with Schemathesis. Prints the table of docs/benchmarks.md.

python benchmarks/service.py [--schemathesis EXAMPLES]
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from scoreboard import Scoreboard

import lathe
from lathe.backend.machine import processor, thread_count

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.servers import eventually, schemathesis, serving

BITS, CACHED_REQUESTS = range(1, 25), 3000
MEDIAN_SECONDS, CACHED_RATE, BUSY_SECONDS = 0.05, 500, 0.2


def timed(connection: HTTPConnection, queries: list[tuple[int, float]]) -> Iterator[float]:
    for precision, norm in queries:
        start = perf_counter()
        connection.request("POST", "/v1/optimize", json.dumps({"precision": precision, "norm": norm}).encode())
        assert json.load(connection.getresponse())["precision"] == precision
        yield perf_counter() - start


def in_process(queries: list[tuple[int, float]]) -> Iterator[float]:
    for query in queries:
        start = perf_counter()
        lathe.optimize(*query)
        yield perf_counter() - start


def long_job(threads: int) -> tuple[lathe.Program, lathe.EvaluationKeys, lathe.Ciphertexts]:
    size, table = 4000 * threads, lathe.table(np.random.default_rng(0).permutation(16))
    program = lathe.compile(lathe.function(x=lathe.Int(0, 15, size))(lambda x: table[x]), scheme="tfhe")
    keys = program.keygen()
    return program, keys.evaluation, program.encrypt(keys, x=np.arange(size) % 16)


def speed() -> int:
    board, threads = Scoreboard(), thread_count(None)
    work, queries = long_job(threads), [(bits, norm) for norm in (1, 16, 256, 4096) for bits in BITS]
    with (
        serving(threads=threads) as server,
        closing(HTTPConnection(server.url.removeprefix("http://"))) as connection,
        lathe.Server(server.url, "") as client,
    ):
        list(timed(connection, [(4, 5)]))
        uncached, cached = list(timed(connection, queries)), list(timed(connection, queries[:1] * CACHED_REQUESTS))
        job = client.submit(*work)
        eventually(lambda: client.job(job).progress)
        busy = list(timed(connection, [(bits, norm) for norm in (3, 300) for bits in BITS]))
        board.require(client.job(job).state == "running", "the job did not run throughout")
    print(f"{processor()}, {threads} cores")
    board.table("`/v1/optimize`, 1 to 24 bits, all patterns", "Requests", "Median", "Slowest", "A second")
    for name, times in (
        ("The same searches in Python", list(in_process(queries))),
        ("Uncached", uncached),
        ("Cached", cached),
        ("Uncached, while a job runs on every core", busy),
    ):
        cells = (f"{1e3 * each:.3g} ms" for each in (median(times), max(times)))
        board.row(name, f"{len(times):,}", *cells, f"{len(times) / sum(times):,.0f}")
    board.require(median(uncached) < MEDIAN_SECONDS, "the uncached median is over 50 ms")
    board.require(len(cached) / sum(cached) > CACHED_RATE, "cached requests are under 500 a second")
    board.require(max(busy) < BUSY_SECONDS, "an answer took over 200 ms while a job ran")
    return board.status()


def conformance(examples: int) -> int:
    with serving() as server, tempfile.TemporaryDirectory() as folder:
        outcome = schemathesis(server, Path(folder), examples)
        print(outcome.stdout, outcome.stderr, server.log)
        return outcome.returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--schemathesis", type=int, metavar="EXAMPLES", help="random requests for each route")
    examples = parser.parse_args().schemathesis
    sys.exit(conformance(examples) if examples else speed())
