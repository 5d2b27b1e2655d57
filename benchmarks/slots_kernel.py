"""Runs the kernel of the pattern `slots` alone, on secure keys at full size, against its noise and cost models.

python benchmarks/slots_kernel.py [--threads N] [CASE ...]
"""

import argparse
import time
from math import log2, sqrt

import numpy as np

from lathe.backend import _native
from lathe.backend.machine import machine, peak_memory
from lathe.optimizer import slots
from lathe.optimizer.goal import Goal
from lathe.optimizer.slots import Need, Request, usual_margin

FRESH = 2.0**-40
TILE = 8192
CASES = {
    "4-bit": Request(4, 0, (Need(1, 2.0**-5),), 65536, FRESH),
    "8-bit": Request(8, 0, (Need(1, 2.0**-9),), 65536, FRESH),
    "few": Request(6, 0, (Need(1, 2.0**-7),), 4096, FRESH),
    "sign": Request(1, 21, (Need(1 / 2, 1 / 4),), 50_000, usual_margin(22)),
    "clip": Request(9, 5, (Need(2.0**-10, usual_margin(14), 400, 40),), 65536, usual_margin(14)),
}
"""`clip` takes 14-bit sums to 4 bits, precisely enough for the next such sum."""


class Clock:
    """Adds up the processor time and the wall time of its blocks."""

    def __init__(self) -> None:
        self.seconds = np.zeros(2)

    def __enter__(self) -> None:
        self.seconds -= time.process_time(), time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.process_time(), time.perf_counter()

    def __str__(self) -> str:
        return "{:.2f} s of CPU ({:.2f} s)".format(*self.seconds)


def run(request: Request, threads: int) -> None:
    glwe, on, rng = slots.default_glwe(), machine(threads), np.random.default_rng(0)
    parameters, (lookup,), _ = slots.search([request], glwe, Goal())
    ((bias, variance),), _, seconds = slots.assess(parameters, glwe, lookup, Goal().log2_p_fail)
    key, (keygen, pack, evaluate, extract) = _native.SecretKey.generate(glwe.dimension), (Clock() for _ in range(4))
    with keygen:
        kernel = _native.SlotsKernel(on, parameters.model_dump_json(), glwe[:2], key, glwe.log2_std)

    # The table has only its two extreme entries, and every input lies at the edge of its margin.
    top, count, width = lookup.digits[-1], int(request.count), glwe.dimension + 1
    table = rng.integers(2, size=2**top.bits, dtype=np.uint64) * np.uint64(min(request.needs[0].span, 0.5) * 2**64)
    values = rng.integers(2**lookup.bits, size=count, dtype=np.uint64)
    offsets = rng.choice([-1, 1], count) * int(request.margin * 2**64)
    phases, packed = (values << np.uint64(64 - lookup.bits)) + offsets.view(np.uint64), []
    for start in range(0, count, TILE):
        seeded = key.encrypt(on, phases[start : start + TILE], "gaussian", glwe.log2_std)
        rows = _native.expand(on, *seeded, glwe.dimension).reshape(-1, width)
        with pack:
            packed.append(kernel.pack(on, rows))
    digits = [(digit.bits, digit.order, [table.tolist()] * len(digit.spans)) for digit in lookup.digits]
    with evaluate:
        (results,) = kernel.evaluate(on, np.concatenate(packed), digits)
    found = []
    for start in range(0, count, TILE):
        with extract:
            rows = kernel.extract(on, results, start, min(start + TILE, count)).reshape(-1, width)
        found.append(key.phases(on, rows))
    errors = (np.concatenate(found) - table[values >> np.uint64(lookup.bits - top.bits)]).view(np.int64) / 2.0**64

    print(f"  ring {parameters.ring_size}, {parameters.slots} slots, {len(parameters.chain)} primes,", end=" ")
    print(f"{parameters.log2_modulus:.0f} bits, digits {[digit.bits for digit in lookup.digits]}")
    print(f"  keys {keygen}, predicted {slots.keygen_seconds(parameters, glwe):.1f} s")
    print(f"  pack {pack}, bootstrap {evaluate}, extract {extract}; predicted {seconds:.2f} s in all")
    print(f"  keys {kernel.key_bytes / 1e9:.2f} GB, peak memory so far {peak_memory() / 1e9:.2f} GB")
    print(f"  error: deviation 2^{log2(errors.std()):.1f}, largest 2^{log2(np.abs(errors).max()):.1f};", end=" ")
    print(f"the model has deviation 2^{log2(variance) / 2:.1f} and bias 2^{log2(bias):.1f}", flush=True)
    if np.abs(errors).max() > bias + 6 * sqrt(variance):
        raise SystemExit("an error is above the model")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.cases or CASES:
        print(name)
        run(CASES[name], arguments.threads)
