"""Times the backend's kernels on one thread, and fits the profile that the optimizer prices parameters with.

    python benchmarks/profile.py -o datasets/profile-lathe.json    # fit, and write
    python benchmarks/profile.py                                   # only check the shipped profile

Rotations, key switches and linear maps are fitted. Wide extensions, packings, circuit bootstraps and vertical packings
only test the fit. Exits with status 1 if any prediction is more than 30% out. Keys and inputs are random words.
"""

import argparse
import json
import platform
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from time import process_time, sleep

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls

from lathe.backend import _native
from lathe.backend.machine import instruction_set, machine
from lathe.datasets.profiles import Profile, profile
from lathe.optimizer import operators
from lathe.optimizer.cost_models import MeasuredTime, total_cost
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.point import Floats, Gadget, Point

LOG2_SIZES = range(8, 19)
KEY_WORDS = 2**23
"""Bootstrap keys are given the n that makes them this large, so that they come from memory."""
TOLERANCE = 0.3
SMOOTHING = 0.5
"""A nanosecond between the prices of neighbouring N counts as this much relative error. Large N have too few shapes to
tell their three prices apart."""
REPEATS = 3
Kernel = Callable[[], object]
random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    name: str
    x: Point
    work: Work
    prepare: Callable[[Point], Kernel]
    fitted: bool = True

    def predicted(self, prices: Profile) -> float:
        return float(total_cost(MeasuredTime(prices), Demand((), self.work, self.x.conversion), self.x))

    def measured(self) -> float:
        kernel, seconds = self.prepare(self.x), []
        for _ in range(REPEATS):
            start = process_time()
            kernel()
            sleep(0.001)  # The worker's time is counted once it has stopped.
            seconds.append(process_time() - start)
        return min(seconds)


def words(*shape: int) -> np.ndarray:
    return random.integers(2**64, size=shape, dtype=np.uint64)


def indices(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.uint32)


@lru_cache(maxsize=2)
def key(kind: str, x: Point) -> _native.Key:
    large = x.k * x.N
    source, to, gadget, bodies = {
        "key_switch": (large, (1, x.n), x.ks, large),
        "bootstrap": (x.n, (x.k, x.N), x.pbs, x.n * (large + x.N)),
        "packing": (large, (x.k, x.N), x.pack, large * x.N),
        "functional": (large, (x.k, x.N), x.pack, (large + 1) * (large + x.N)),
        "trace": (large, (x.k, x.N), x.pack, (x.N.bit_length() - 1 + x.k) * large),
    }[kind]
    spec = _native.KeySpec(kind, source, to, (gadget.base_log, gadget.level), x.narrow, x.boxes)
    return spec.expand(machine(1), bytes(32), words(bodies * gadget.level))


def rotation(x: Point, count: int, extension: int) -> Kernel:
    inputs, rounding = (words(count, x.n + 1), indices(count)), (16, True, extension, 0, 1)
    return partial(_native.bootstrap, machine(1), key("bootstrap", x), inputs, rounding, words(1, 1, 16), 0 * inputs[1])


def key_switch(x: Point, count: int) -> Kernel:
    return partial(_native.key_switch, machine(1), key("key_switch", x), words(count, x.k * x.N + 1))


def linear_map(x: Point, rows: int, terms: int) -> Kernel:
    columns = random.integers(rows, size=rows * terms, dtype=np.uint32)
    entries = (indices(rows + 1) * np.uint32(terms), columns, words(rows * terms))
    return partial(_native.linear_map, machine(1), [words(rows, x.k * x.N + 1)], x.k * x.N, entries, words(rows))


def packing(x: Point, count: int) -> Kernel:
    rows = count * x.boxes
    return partial(_native.pack, machine(1), key("packing", x), words(rows, x.k * x.N + 1), indices(rows))


def circuit_bootstrap(x: Point, count: int) -> Callable[[], _native.Selectors]:
    keys = key("bootstrap", x), key("trace" if x.conversion == "refined" else "functional", x)
    gadget = x.cbs.base_log, x.cbs.level
    return partial(_native.circuit_bootstrap, machine(1), *keys, words(count, x.n + 1), True, gadget)


def vertical_packing(x: Point, bits: int) -> Kernel:
    selectors, table = circuit_bootstrap(replace(x, n=2), bits)(), random.integers(16, size=2**bits, dtype=np.uint16)
    return partial(_native.vertical_packing, machine(1), selectors, [list(range(bits))], [table], [2**60])


def rotation_case(x: Point, count: int, extension: int, fitted: bool = True) -> Case:
    name = f"{count} rotation(s), k={x.k} N={x.N} l={x.pbs.level}, extension {extension}"
    work = operators.Rounding(16, extension).work(count)
    return Case(name, x, work, partial(rotation, count=count, extension=extension), fitted)


def fitted_cases() -> Iterator[Case]:
    for size in (2**power for power in LOG2_SIZES):
        ranks = {256: (4, 6), 512: (3, 4), 1024: (1, 2, 3), 2048: (1, 2), 4096: (1, 2)}.get(size, (1,))
        for k, level in ((k, level) for k in ranks for level in (1, 2, 4)):
            x = Point(n=max(KEY_WORDS // ((k + 1) ** 2 * level * size), 8), k=k, N=size, pbs=Gadget(10, level))
            yield rotation_case(x, 1, 1)
            if size <= 8192:
                yield rotation_case(x, min(2**15 // ((k + 1) * size), 8), 1)
            if size <= 32768:  # Past that, n is too small for the exponents to be typical.
                yield rotation_case(x, 1, 2)
    for narrow, level in ((True, 6), (True, 10), (False, 4), (False, 6)):
        x = Point(n=900, N=4096, ks=Gadget(3, level), narrow=narrow)  # Several times the last cache.
        for count in (1, 8, 64):
            name = f"{count} key switch(es), {32 if narrow else 64} bits, l={level}"
            yield Case(name, x, operators.key_switch_work(count), partial(key_switch, count=count))
    kernel = partial(linear_map, rows=512, terms=16)
    yield Case("512 sums of 16 ciphertexts", Point(N=2048), operators.addition_work(512 * 16), kernel)


def held_out_cases() -> Iterator[Case]:
    for level, extension in ((1, 8), (2, 4), (2, 32)):
        yield rotation_case(Point(n=900, N=2048, pbs=Gadget(15, level)), 1, extension, fitted=False)
    for k, size in ((1, 2048), (2, 1024), (4, 512)):
        x, ring = Point(n=640, k=k, N=size, pbs=Gadget(15, 2), pack=Gadget(15, 1), boxes=16), f"k={k} N={size}"
        for count in (1, 8):
            work, kernel = operators.packing_work(count), partial(packing, count=count)
            yield Case(f"{count} packing(s), {ring}", replace(x, conversion="packing"), work, kernel, False)
        classic = replace(x, conversion="classic", pack=Gadget(15, 2), cbs=Gadget(7, 2))
        refined = replace(x, conversion="refined", pack=Gadget(12, 3), cbs=Gadget(5, 3))
        for y, count in ((y, count) for y in (classic, refined) for count in (1, 8)):
            work, kernel = operators.circuit_bootstrap_work(count), partial(circuit_bootstrap, count=count)
            yield Case(f"{count} {y.conversion} circuit bootstrap(s), {ring}", y, work, kernel, False)
        for bits in (16, 20):
            work, kernel = Work(selections={bits: 1}), partial(vertical_packing, bits=bits)
            yield Case(f"a vertical packing of {bits} bits, {ring}", refined, work, kernel, False)


def as_profile(prices: Floats, origin: str = "") -> Profile:
    rounded = [float(f"{price:.3g}") for price in prices]
    by_size = (tuple(rounded[part * len(LOG2_SIZES) :][: len(LOG2_SIZES)]) for part in range(3))
    return Profile(origin, LOG2_SIZES[0], *by_size, *rounded[-4:])


def fit(cases: list[Case], seconds: Floats) -> Profile:
    """Predictions are linear in the prices, so those with the least relative error are a least-squares solution."""
    units = [as_profile(unit) for unit in np.eye(3 * len(LOG2_SIZES) + 4)]
    amounts = np.array([[case.predicted(unit) for unit in units] for case in cases]) / seconds[:, None]
    chosen = 1e-9 * amounts[[case.fitted for case in cases]]
    steps = np.diff(np.eye(len(LOG2_SIZES)), axis=0)
    penalties = SMOOTHING * block_diag(steps, steps, steps, np.zeros((1, 4)))
    nanoseconds, _ = nnls(np.vstack([chosen, penalties]), np.r_[np.ones(len(chosen)), np.zeros(len(penalties))])
    method = "least squares on the least CPU time of several runs, by benchmarks/profile.py"
    return as_profile(1e-9 * nanoseconds, f"One thread of {processor()} with {instruction_set()}; {method}")


def processor() -> str:
    details = Path("/proc/cpuinfo").read_text(encoding="utf-8") if Path("/proc/cpuinfo").exists() else ""
    found = re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)", details)
    return f"{found[3]} (family {found[1]}, model {found[2]})" if found else platform.processor() or platform.machine()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, help="where to write the fitted profile")
    parser.add_argument("--rounds", type=int, default=2, help="passes over all the cases; more outlast a busy spell")
    options = parser.parse_args()
    cases = [*fitted_cases(), *held_out_cases()]
    seconds = np.min([[case.measured() for case in cases] for _ in range(options.rounds)], axis=0)
    prices = fit(cases, seconds) if options.output else profile("lathe")
    if options.output:
        fields = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in asdict(prices).items())
        options.output.write_text("{\n" + ",\n".join(fields) + "\n}\n", encoding="utf-8")
    errors = np.array([case.predicted(prices) for case in cases]) / seconds - 1
    print("| Case | Fitted | Measured, ms | Error of the prediction |\n" + "|---" * 4 + "|")
    for case, measured, error in zip(cases, seconds, errors, strict=True):
        print(f"| {case.name} | {'yes' if case.fitted else 'no'} | {measured * 1e3:.2f} | {error:+.0%} |")
    print(f"\nThe median error is {np.median(np.abs(errors)):.1%}, and the worst {np.abs(errors).max():.1%}.")
    return int(np.abs(errors).max() > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
