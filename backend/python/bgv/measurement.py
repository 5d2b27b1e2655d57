"""Measures the noise and the time of each BGV step, on random slots under new keys."""

from collections.abc import Callable, Iterator
from functools import cache
from math import log2
from time import perf_counter
from typing import NamedTuple

import numpy as np

from lathe.backend import _native
from lathe.backend.bgv.kernels import Kernels, Residues, scheme_of
from lathe.backend.machine import machine
from lathe.compiler.program.key_specification import KeyName
from lathe.compiler.program.needed_keys import ring_keys
from lathe.optimizer.bgv.outline import outline_of
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import Computation, State


class Noise(NamedTuple):
    """The size of the coefficients of m + t e, for the plaintext prime where it is largest."""

    log2_rms: float
    log2_max: float


class Trial:
    def __init__(self, parameters: BgvParameters, computation: Computation, threads: int | None = 1) -> None:
        scheme, on, random = scheme_of(parameters), machine(threads), np.random.default_rng()
        self._parameters, self._computation, self._secret = parameters, computation, scheme.generate_secret()

        def key(name: KeyName) -> _native.BgvKey:
            return scheme.expand_key(on, name, *scheme.generate_key(on, self._secret, name))

        def slots(length: int) -> Residues:
            return np.array([random.integers(0, t, length) for t in parameters.plaintext_primes], np.uint64)

        size, scalars = parameters.slots, computation.scalar_plaintexts
        self._kernels = Kernels(parameters, {n: key(n) for n in ring_keys(computation, parameters).evaluation}, threads)
        self._plaintexts = cache(lambda number: slots(1 if number in scalars else size))
        numbers = {step.operand for step in computation.steps if step.kind == "input"}
        if computation.public_key:
            public = key(KeyName("public"))
            whole = {number: scheme.write(on, scheme.public_encrypt(on, public, slots(size))) for number in numbers}
            self._inputs: Callable[[int], _native.BgvCiphertext] = lambda number: scheme.read(
                on, whole[number], len(parameters.primes)
            )
        else:
            seeded = {number: scheme.encrypt(on, self._secret, slots(size)) for number in numbers}
            self._inputs = lambda number: scheme.expand(on, *seeded[number])
        for step in computation.steps:
            if step.kind in ("add_plain", "multiply_plain"):
                self._plaintexts(step.operand)

    def _run(self) -> Iterator[tuple[State, _native.BgvCiphertext]]:
        """Yields what each step makes, in turn. It is kept only until its last reader is done."""
        steps, made = self._computation.steps, dict[int, _native.BgvCiphertext]()
        found = outline_of(self._computation).states
        last = {source: position for position, step in enumerate(steps) for source in step.sources}
        for position, step in enumerate(steps):
            if step.kind == "input":
                made[position] = self._inputs(step.operand)
            else:
                sources = [made[at] for at in step.sources]
                made[position] = self._kernels.apply(step, found[step.sources[0]], sources, self._plaintexts)
            yield found[position], made[position]
            for value in {at for at in (position, *step.sources) if last.get(at, at) == position}:
                del made[value]

    def seconds(self) -> list[float]:
        """Times each step of one run by the wall clock. The CPU clock lags by up to a tick behind a kernel's thread."""
        seconds, start = [], perf_counter()
        for _ in self._run():
            seconds.append(perf_counter() - start)
            start = perf_counter()
        return seconds

    def noise(self, steps: set[int] | None = None) -> dict[int, Noise]:
        """Measures the noise of those steps, or of all. Noise that has passed half the modulus reads as about that."""
        run = enumerate(self._run())
        return {at: self._noise(state, made) for at, (state, made) in run if steps is None or at in steps}

    def _noise(self, state: State, ciphertext: _native.BgvCiphertext, wide: bool = False) -> Noise:
        p, sizes = self._parameters, self._kernels.noise(self._secret, ciphertext, state, wide)
        return Noise(
            log2(max((sizes * sizes).sum(axis=1).max(), 1)) / 2 - log2(p.ring_size) / 2, log2(max(sizes.max(), 1))
        )
