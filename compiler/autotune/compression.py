"""Spends what is left of a program's failure budget on making its results small."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import expm1, log, log2, prod

import numpy as np

from lathe.compiler.program.compression import Compression
from lathe.compiler.program.demands import Demands, compression_noise
from lathe.compiler.program.key_specification import KeySpecification
from lathe.compiler.program.secrets import named, part_of
from lathe.compiler.program.slot_noise import output_margins
from lathe.optimizer.assessment import log2_failure
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import NEVER, PRODUCT_TAILS, log2_tail
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats

WORD_BITS = 64
SHARES = (1 - 2.0**-10, 2.0**-6, 2.0**-30)
"""The shares of the remaining failure budget to spend, tried in turn. The analysis rounds unlike variances up, so it
may find more failures than were planned.
"""


def with_compression(demands: Demands, sets: Sequence[Parameters], keys: KeySpecification, goal: Goal) -> Demands:
    """Returns the demands of the same graph, with each output compressed as far as the goal allows. Results that may be
    fed back as inputs are not compressed.
    """
    graph, spent = demands.graph, _log2_failure(demands, sets, goal)
    if graph.reuse or not graph.outputs or spent >= goal.log2_p_fail:
        return demands
    left = 0 if goal.per_bootstrap else log2(-expm1((spent - goal.log2_p_fail) * log(2)) / len(graph.outputs))
    joint = demands.joint([each.circuit_bootstrap for each in sets])
    sources = joint.variances(sets, goal, for_tails=True) * PRODUCT_TAILS[joint.sources]
    biases = joint.biases(sets, goal)
    outputs = {name: _Output(demands, name, keys, sources, biases, goal.per_bootstrap) for name in graph.outputs}
    for share in SHARES:
        chosen = {name: each.smallest(goal.log2_p_fail + left + log2(share)) for name, each in outputs.items()}
        if _log2_failure(found := demands.compressing(chosen), sets, goal) <= goal.log2_p_fail:
            return found
    return demands


def _log2_failure(demands: Demands, sets: Sequence[Parameters], goal: Goal) -> float:
    return log2_failure(sets, demands.joint([each.circuit_bootstrap for each in sets]), goal, goal.per_bootstrap)


@dataclass
class _Output:
    demands: Demands
    name: str
    keys: KeySpecification
    sources: Floats
    biases: Floats
    per_bootstrap: bool

    def __post_init__(self) -> None:
        self._secret = self.demands.graph.output_secrets[self.name]
        self._small = named("small", part_of(self._secret))
        margins = output_margins(self.demands.graph, self.name)
        variances = self.demands.output_noise[self.name] @ self.sources
        rows = np.stack(
            [np.resize(margins, len(variances)) - self.demands.output_noise[self.name] @ self.biases, variances]
        )
        (self._margins, self._variances), self._counts = np.unique(rows, axis=1, return_counts=True)
        self._counts *= self.demands.graph.times(self.demands.graph.outputs[self.name].value)

    def smallest(self, allowance: float) -> Compression | None:
        """Returns the smallest compression that raises the probability of a wrong decryption by at most 2^allowance."""
        if self.demands.graph.outputs[self.name].margin:  # It crosses to slots, and never travels.
            return None
        limit = allowance if self.per_bootstrap else np.logaddexp2(allowance, self._log2_failure(0))
        return min(self._fitting(limit), key=self._size, default=None) if self._counts.size else None

    def _fitting(self, limit: float) -> Iterator[Compression]:
        """Yields each form of compression that the keys allow, with the fewest bits that keep its failures within
        `limit`.
        """
        forms = [(False, False)]
        forms += [(True, False)] * ((self._secret, self._small) in self.demands.graph.switches)
        forms += [(False, True)] * self.keys.traces(self._secret)
        for switched, packed in forms:
            form = partial(Compression, switched=switched, packed=packed)
            if (bits := bisect_left(range(WORD_BITS), True, 1, key=partial(self._fits, form, limit))) < WORD_BITS:
                yield form(bits=bits)

    def _fits(self, form: Callable[..., Compression], limit: float, bits: int) -> bool:
        added = compression_noise(self.demands.graph, self.name, form(bits=bits))
        return self._log2_failure(float(added @ self.sources)) <= limit

    def _size(self, compression: Compression) -> int:
        key = self.keys.secrets[self._small if compression.switched else self._secret]
        return prod(compression.shape(int(self._counts.sum()), key.rank, key.size))

    def _log2_failure(self, added: float) -> float:
        each = log2_tail(self._margins / np.sqrt(self._variances + added + 1e-300))
        if self.per_bootstrap:
            return float(each.max(initial=NEVER))
        return float(np.logaddexp2.reduce(each + np.log2(self._counts), initial=NEVER))
