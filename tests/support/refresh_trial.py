"""Looks inside a refresh of BGV: the noise at each of its levels, and whether it changes a slot."""

from itertools import islice

import numpy as np

from lathe.backend.bgv.measurement import Noise, Trial
from lathe.optimizer.bgv.outline import outline_of
from lathe.optimizer.bgv.steps import State


class RefreshTrial(Trial):
    def refresh_noise(self, step: int) -> dict[int, Noise]:
        """Measures the noise inside a step's refresh. For each node of the outline, it gives that of the noisiest
        ciphertext that the node stands for.
        """
        outline, [source] = outline_of(self._computation), self._computation.steps[step].sources
        state, made = next(islice(self._run(), source, None))
        nodes = [*outline.inner[step], outline.node_of[step]]
        settled = [node for node in nodes if outline.nodes[node].form.kind in ("switch", "lift")]
        trace, found = self._kernels.trace_refresh(made, state), dict[int, Noise]()
        down = sum(level is None for level, _ in trace)
        for number, (level, ciphertext) in enumerate(trace):
            node = settled[number if level is None else down + level]
            noise = self._noise(outline.nodes[node].state, ciphertext, wide=level is not None)
            found[node] = Noise(*map(max, noise, found.get(node, noise)))
        for node in settled:
            for earlier in outline.nodes[node].form.sources[1:]:
                found[node] = Noise(*map(max, found[node], found[earlier]))
        return found

    def refresh_fails(self, step: int) -> bool:
        """Whether the refresh of a step changes a slot."""
        kernels, [source], slots = self._kernels, self._computation.steps[step].sources, []
        for at, (state, made) in enumerate(self._run()):
            if at in (source, step):
                slots.append(kernels.scheme.decrypt(kernels.on, self._secret, made, kernels.factor(State(), state)))
        return not np.array_equal(slots[0], slots[1])
