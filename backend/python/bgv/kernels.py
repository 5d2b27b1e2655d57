"""Does steps with the native kernels, and keeps track of the factors that levels bring."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.machine import machine
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.key_specification import KeyName
from lathe.compiler.program.needed_keys import key_for
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import State, Step

Residues = NDArray[np.uint64]
"""An array with a row for each plaintext prime."""
Constant = list[int]
"""A constant, as its residue modulo each plaintext prime."""


@lru_cache(maxsize=2)
def scheme_of(parameters: BgvParameters) -> _native.BgvScheme:
    return _native.BgvScheme(machine(1), parameters, parameters.plaintext_primes)


def recombined(residues: Residues, primes: Sequence[int]) -> Values:
    """The integers from 0 that have those residues, which lie along the last axis but one.

    >>> recombined(np.array([[2, 0], [3, 1]], np.uint64), (3, 5)).tolist()
    [8, 6]
    """
    modulus = prod(primes)
    units = np.array([modulus // prime * pow(modulus // prime, -1, prime) for prime in primes], object)
    return np.asarray(units @ residues.astype(object) % modulus)


def settled_factors(parameters: BgvParameters) -> list[Constant]:
    """F(l), which `lathe.optimizer.bgv.steps` defines, for each level."""
    p, factors = parameters, [[1] * len(parameters.plaintext_primes)]
    for before, after in zip(p.levels, p.levels[1:], strict=False):
        dropped = prod(p.primes[after:before])
        factors.append([f * f * pow(dropped, -1, t) % t for f, t in zip(factors[-1], p.plaintext_primes, strict=True)])
    return factors


class Kernels:
    def __init__(self, parameters: BgvParameters, keys: Mapping[KeyName, _native.BgvKey], threads: int | None) -> None:
        self.scheme, self.on = scheme_of(parameters), machine(threads)
        self._parameters, self._keys, self._settled = parameters, keys, settled_factors(parameters)

    def factor(self, state: State, over: State = State()) -> Constant:  # noqa: B008  (it is frozen)
        """Returns the factor by which a ciphertext in that state holds its values scaled, divided by the same for
        `over`.
        """
        factors = zip(self._settled[state.level], self._settled[over.level], strict=True)
        return [
            pow(f, 1 + state.raised, t) * pow(g, -1 - over.raised, t) % t
            for (f, g), t in zip(factors, self._parameters.plaintext_primes, strict=True)
        ]

    def noise(
        self, secret: _native.BgvSecret, ciphertext: _native.BgvCiphertext, state: State, wide: bool = False
    ) -> Values:
        """Returns the size of each coefficient of m + t e, by plaintext prime. If it is `wide`, that is m + t² e, over
        t.
        """
        p = self._parameters
        primes, words = p.primes[: p.levels[state.level]], self.scheme.noisy_messages(self.on, secret, ciphertext)
        found = recombined(words.reshape(-1, len(primes), p.ring_size), primes)
        factors = np.array([t**wide for t in p.plaintext_primes], object)[:, None]
        found = found * factors % prod(primes) if wide else found
        return np.asarray(np.minimum(found, prod(primes) - found) // factors)

    def trace_refresh(
        self, source: _native.BgvCiphertext, state: State
    ) -> list[tuple[int | None, _native.BgvCiphertext]]:
        """Runs a refresh, and lists the ciphertext that it settles at each level, with the level if it is on the way
        up. The last is its result.
        """
        p = self._parameters
        assert p.refresh
        chain = p.levels, state.level, (self.factor(state), self.factor(State(p.refresh.top)))
        return self.scheme.trace_refresh(self.on, source, list(self._keys.items()), chain)

    def apply(
        self, step: Step, state: State, sources: Sequence[_native.BgvCiphertext], plaintexts: Callable[[int], Residues]
    ) -> _native.BgvCiphertext:
        """Does one step. `state` is that of its first source."""
        scheme, on, p, source = self.scheme, self.on, self._parameters, sources[0]
        key = key_for(step, p.variant)
        match step.kind:
            case "combine":
                weights = [[weight % t for t in p.plaintext_primes] for weight in step.weights]
                return scheme.combine(on, list(zip(sources, weights, strict=True)), p.levels[state.level])
            case "add_plain":
                return scheme.add_plain(on, source, plaintexts(step.operand), self.factor(state))
            case "multiply_plain":
                return scheme.multiply_plain(on, source, plaintexts(step.operand), self.factor(state))
            case "multiply":
                return scheme.multiply(on, source, sources[1], self._keys[key] if key else None)
            case "raise":
                return self._raised(source, state, state.level)
            case "refresh":
                return self.trace_refresh(source, state)[-1][1]
            case "switch":
                return scheme.switch_modulus(on, self._raised(source, state, step.operand - 1), p.levels[step.operand])
        assert key
        return (scheme.rotate if step.kind == "rotate" else scheme.relinearize)(on, source, self._keys[key])

    def _raised(self, source: _native.BgvCiphertext, state: State, level: int) -> _native.BgvCiphertext:
        """Returns the same values in the raised state, at that level or a later one. Dropping primes changes neither
        them nor the noise.
        """
        scale, levels = self.factor(State(level, raised=True), state), self._parameters.levels
        if set(scale) == {1} and levels[level] == levels[state.level]:
            return source
        return self.scheme.combine(self.on, [(source, scale)], levels[level])
