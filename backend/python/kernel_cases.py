"""The kernel calls that a calibration times. Their keys and inputs are random words, which cost what real ones do.

Rotations, key switches and linear maps are fitted. Wide extensions, the other methods of rotation, packings, circuit
bootstraps and vertical packings only test the fit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.machine import machine
from lathe.optimizer import operators
from lathe.optimizer.cost_models.fitting import LOG2_SIZES
from lathe.optimizer.cost_models.model import bootstrap_words
from lathe.optimizer.demand import Work
from lathe.optimizer.method import Method
from lathe.optimizer.point import KS_DEGREES, Gadget, Point

KEY_WORDS = 2**23
"""Bootstrap keys are given the n that makes them this large, so that they come from memory."""

Kernel = Callable[[], object]
random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    name: str
    x: Point
    work: Work
    prepare: Callable[[Point], Kernel]
    fitted: bool = True


def all_cases() -> list[Case]:
    return [*fitted_cases(), *held_out_cases()]


def forget_keys() -> None:
    key.cache_clear()


def words(*shape: int) -> NDArray[np.uint64]:
    return random.integers(2**64, size=shape, dtype=np.uint64)


def indices(count: int) -> NDArray[np.uint32]:
    return np.arange(count, dtype=np.uint32)


@lru_cache(maxsize=2)
def key(kind: str, x: Point) -> _native.Key:
    large = x.k * x.N
    source, to, gadget, bodies = {
        "key_switch": (large, (x.n // x.ks_degree, x.ks_degree), x.ks, large),
        "bootstrap": (x.n, (x.k, x.N), x.pbs, round(bootstrap_words(x) / (x.k + 1) / max(x.pbs.level, 1))),
        "packing": (large, (x.k, x.N), x.pack, large * x.N),
        "functional": (large, (x.k, x.N), x.pack, (large + 1) * (large + x.N)),
        "trace": (large, (x.k, x.N), x.pack, (x.N.bit_length() - 1 + x.k) * large),
    }[kind]
    spec = _native.KeySpec(kind, source, to, (gadget.base_log, gadget.level), x.narrow, x.boxes)
    spec = spec.varied(x.method.kernel, False, x.method.seeded_keys > 1)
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


def circuit_bootstrap(x: Point, count: int) -> Callable[[], _native.GgswBatch]:
    keys = key("bootstrap", x), key("trace" if x.conversion == "refined" else "functional", x)
    gadget = x.cbs.base_log, x.cbs.level
    return partial(_native.circuit_bootstrap, machine(1), *keys, words(count, x.n + 1), True, gadget)


def vertical_packing(x: Point, bits: int) -> Kernel:
    selectors, table = circuit_bootstrap(replace(x, n=2), bits)(), random.integers(16, size=2**bits, dtype=np.uint16)
    return partial(_native.vertical_packing, machine(1), selectors, [list(range(bits))], [table], [2**60])


def rotation_case(x: Point, count: int, extension: int, fitted: bool = True) -> Case:
    method = "seeded" if x.method.seeded_keys else x.method.kernel[0]
    name = f"{count} {method} rotation(s), k={x.k} N={x.N} l={x.pbs.level}, extension {extension}"
    name += f", {x.method.width} bits a step" * (x.method.width > 1)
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
    for degree in KS_DEGREES[1:]:
        x = Point(n=896, N=8192, ks=Gadget(2, 8), narrow=True, ks_degree=degree)
        name = f"16 key switches by ring products of degree {degree}"
        yield Case(name, x, operators.key_switch_work(16), partial(key_switch, count=16))
    kernel = partial(linear_map, rows=512, terms=16)
    yield Case("512 sums of 16 ciphertexts", Point(N=2048), operators.addition_work(512 * 16), kernel)


def held_out_cases() -> Iterator[Case]:
    for level, extension in ((1, 8), (2, 4), (2, 32)):
        yield rotation_case(Point(n=900, N=2048, pbs=Gadget(15, level)), 1, extension, fitted=False)
    for k, size, unfolding in ((1, 2048, 2), (1, 2048, 3), (2, 1024, 2), (4, 512, 2)):
        x = Point(n=900, k=k, N=size, pbs=Gadget(15, 1), method=Method(unfolding=unfolding))
        yield from (rotation_case(x, count, 1, fitted=False) for count in (1, 16))
    for level, unfolding, extension, count in ((1, 2, 2, 1), (1, 3, 2, 4), (2, 2, 4, 1), (2, 3, 8, 1)):
        x = Point(n=900, N=2048, pbs=Gadget(15, level), method=Method(unfolding=unfolding))
        yield rotation_case(x, count, extension, fitted=False)
    for method in (Method("block-binary", 4), Method("ternary"), Method(seeded_keys=2)):
        for count, extension in ((1, 1), (8, 1), *[(1, 4)] * method.shared):
            yield rotation_case(Point(n=900, N=2048, pbs=Gadget(15, 1), method=method), count, extension, fitted=False)
    for k, size in ((1, 2048), (2, 1024), (4, 512)):
        x, ring = Point(n=640, k=k, N=size, pbs=Gadget(15, 2), pack=Gadget(15, 1), boxes=16), f"k={k} N={size}"
        for count in (1, 8):
            kernel: Callable[[Point], Kernel] = partial(packing, count=count)
            work = operators.packing_work(count)
            yield Case(f"{count} packing(s), {ring}", replace(x, conversion="packing"), work, kernel, False)
        classic = replace(x, conversion="classic", pack=Gadget(15, 2), cbs=Gadget(7, 2))
        refined = replace(x, conversion="refined", pack=Gadget(12, 3), cbs=Gadget(5, 3))
        for y, count in ((y, count) for y in (classic, refined) for count in (1, 8)):
            work, kernel = operators.circuit_bootstrap_work(count), partial(circuit_bootstrap, count=count)
            yield Case(f"{count} {y.conversion} circuit bootstrap(s), {ring}", y, work, kernel, False)
        for bits in (16, 20):
            work, kernel = Work(selections={bits: 1}), partial(vertical_packing, bits=bits)
            yield Case(f"a vertical packing of {bits} bits, {ring}", refined, work, kernel, False)
