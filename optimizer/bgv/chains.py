"""Branch and bound over modulus chains, a level at a time.

A root fixes the plaintext primes and the noise of a key switch. Each level then drops enough bits to bring the noise
down to that of rounding, or as many as one prime fewer can hold. Costs depend only on the numbers of primes, so the
children of all roots go down together, in arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from math import log2

import numpy as np

from lathe.optimizer.bgv.noise import PEAK, NoiseModel
from lathe.optimizer.bgv.outline import Outline
from lathe.optimizer.point import Floats, Indices
from lathe.optimizer.search.pareto import Mask

BEAM = 512
"""The chains that are kept at a level. Each root keeps its share, and at least `LEAST_SHARE`."""
LEAST_SHARE = 4
SHORTFALLS = (0, 2, 4, 8, 16, 32)
"""The last switch may drop this many bits fewer: no later one has to make up for them."""


@dataclass(frozen=True)
class Chains:
    """A batch of candidate modulus chains, finished or not. The last axis of each array runs over chains."""

    root: Indices
    plaintext_primes: Floats
    t: Floats
    depth: Floats
    log2_spread: Floats
    """log2 of the largest spread that a key switch may have: the 2-norm of its digits' moduli, over the special
    primes.
    """
    prime_bits: Floats
    """The most bits that a prime may have."""
    least_bits: Floats
    """A lower bound on log2 of the modulus of each level."""
    counts: Floats
    """For each level chosen so far, the number of primes that are dropped after it. The last level counts all
    its own.
    """
    bits: Floats
    """log2 of the product of those primes, for each level."""
    shortfall: Floats
    """The bits by which the modulus switches fell short of bringing the noise down to that of rounding."""

    def __len__(self) -> int:
        return len(self.root)

    def take(self, chosen: Indices | Mask) -> "Chains":
        return Chains(*(getattr(self, field.name)[..., chosen] for field in fields(self)))

    def extended(self, counts: Floats, bits: Floats) -> "Chains":
        return replace(self, counts=np.vstack([self.counts, counts]), bits=np.vstack([self.bits, bits]))

    def least_total(self) -> Floats:
        """log2 of level 0's modulus, or a lower bound while levels remain."""
        return np.asarray(self.bits.sum(axis=0) + self.least_bits[len(self.bits) :][:1].sum(axis=0))

    def levels(self) -> Floats:
        """The primes of each level, or a lower bound while levels remain."""
        below = np.ceil(self.least_bits[len(self.counts) :] / self.prime_bits)
        return np.vstack([np.cumsum(self.counts[::-1], axis=0)[::-1] + below[:1].sum(axis=0), below])

    def prime_sizes(self) -> Floats:
        """A row for each finished chain: the bits of its primes in order, then zeros."""
        counts, totals = self.counts[::-1].T.astype(int), self.counts.sum(axis=0)
        sizes = np.zeros((len(self), int(totals.max(initial=1))))
        each = self.bits[::-1].T / np.maximum(counts, 1)
        sizes[np.arange(sizes.shape[1]) < totals[:, None]] = np.repeat(each.ravel(), counts.ravel())
        return sizes


def least_prime_bits(outline: Outline) -> float:
    """Returns the fewest bits that a prime may have. Smaller NTT primes are too sparse to be chosen by size."""
    return log2(outline.computation.ring_size) + 7


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def descend(
    outline: Outline, chains: Chains, promising: Callable[[Chains], Mask], needs: Floats | None = None
) -> Chains:
    """Finishes the chains, dropping at each level those that are not `promising`.

    With `needs` it does not branch, and writes there the bits of level 0 that each node needs on each chain.
    """
    share, least = max(BEAM // len(chains), LEAST_SHARE), least_prime_bits(outline)
    switches = [[n for n in nodes if outline.nodes[n].form.kind == "switch"] for nodes in outline.levels]
    known, base = dict[int, Floats](), np.zeros(len(chains))
    for level, nodes in enumerate(outline.levels):
        model = NoiseModel(outline, chains.t, chains.depth)
        model.fill(nodes, known, chains.bits[-1:].sum(axis=0), model.key_switch(chains.log2_spread))
        for node in nodes:
            if node in outline.ends:
                base = np.maximum(base, model.needed_by(node, known[node]))
            if needs is not None:
                needs[node] = model.needed_by(node, known[node]) + chains.bits.sum(axis=0)
        if level + 1 == len(outline.levels):
            break
        peaks = [model.unswitched(node, known)[PEAK] for node in switches[level + 1] if node in outline.alive]
        wanted = np.log2(np.max([model.rounding[PEAK], *peaks], axis=0) / model.rounding[PEAK])
        wanted, last = np.nan_to_num(wanted, nan=2**14, posinf=2**14), level + 2 == len(outline.levels)
        if needs is None:
            parents, chains = _children(chains, wanted, share, least, SHORTFALLS if last else (0,))
        else:
            parents, chains = np.arange(len(chains)), _dropping(chains, wanted, wanted, least)
        kept = promising(chains)
        parents, chains = parents[kept], chains.take(kept)
        if not len(chains):
            return chains
        read = {source for later in switches[level + 1 :] for node in later for source in outline.sources(node)}
        known = {node: known[node][:, parents] for node in read if node in known}
        base = base[parents] - chains.bits[-1]
    base = np.clip(base, least, 2**14)
    chains = _dropping(chains, base, base, least)
    return chains.take(promising(chains))


def _children(
    chains: Chains, wanted: Floats, share: int, least: float, shortfalls: tuple[int, ...]
) -> tuple[Indices, Chains]:
    """Extends the best chains by one level in each useful way. Returns the index of each child's parent, and the
    children.

    Each root keeps the chain that never fell short, which takes the fewest bits, and those with the fewest primes.
    """
    estimate = np.where(chains.shortfall > 0, chains.counts.sum(axis=0) + wanted / chains.prime_bits, 0)
    order = np.lexsort((chains.shortfall, estimate, chains.root))
    beam = order[np.arange(len(order)) - np.searchsorted(chains.root[order], chains.root[order]) < share]
    wanted, most = wanted[beam], chains.prime_bits[beam]
    fewer = (np.ceil(wanted / most) - 1) * most
    options = np.array([*(wanted - shortfall for shortfall in shortfalls), fewer])
    useful = options > np.maximum(fewer, least)
    useful[0], useful[-1] = True, wanted > 0
    option, place = np.nonzero(useful)
    return beam[place], _dropping(chains.take(beam[place]), options[option, place], wanted[place], least)


def _dropping(chains: Chains, bits: Floats, wanted: Floats, least: float) -> Chains:
    counts = np.ceil(bits / chains.prime_bits - 1e-9)
    return replace(chains, shortfall=chains.shortfall + wanted - bits).extended(
        counts, np.maximum(bits, counts * least)
    )
