"""The operation that evaluates decision diagrams on GGSW bits, with a CMux for each node.

A result has the noise of the CMuxes on one path from the root. Diagrams share their selectors, and so the noise of
those. The kernel therefore fills spare coefficients of every leaf with pseudo-random words: each CMux then multiplies
its selector's noise by digits of its own, and the results of different diagrams are uncorrelated.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.program.operations.base import (
    Added,
    Numbers,
    Prints,
    RingOp,
    RowReads,
    Rows,
    common_length,
    require_below,
)
from lathe.compiler.program.secrets import named
from lathe.compiler.program.torus import mix
from lathe.compiler.program.types import Type
from lathe.compiler.storage import IndexRows, Indices, Words
from lathe.errors import require
from lathe.optimizer import operators
from lathe.optimizer.demand import Work
from lathe.optimizer.point import Floats

if TYPE_CHECKING:
    from lathe.compiler.program.fingerprints import Masks
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame

WIDEST_LEAF = 32
"""The most values in one leaf."""
MOST_NODES = 2**18
"""The most nodes in one diagram."""
_CLASSES, _MOST_REUSE = 509, 16
"""To bound how often a path uses a selector, selectors are hashed into _CLASSES classes, and the uses of each are
counted up to _MOST_REUSE.
"""


class CmuxDiagrams(RingOp):
    """The values of the leaf that each diagram reaches. The last node of a diagram is its root."""

    op: Literal["cmux_diagrams"] = "cmux_diagrams"
    nodes: IndexRows
    """A selector, and the choices for its bits 0 and 1. A choice below `len(leaves)` is the leaf whose values start
    there. Any other is an earlier node of the same diagram, counted from `len(leaves)`."""
    ends: Indices
    """Where the nodes of each diagram end."""
    widths: Indices
    """How many values each leaf of a diagram has."""
    leaves: Words
    labels: Indices

    @property
    def patterns(self) -> tuple[str, ...]:
        return ("wop",)

    @property
    def _starts(self) -> Numbers:
        return np.append(0, self.ends[:-1]).astype(np.intp)

    def _of_rows(self, by_diagram: NDArray[Any]) -> NDArray[Any]:
        return by_diagram.repeat(self.widths, axis=0)

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(sources[0].kind == named("ggsw", self.part), "it reads a ciphertext under a wrong key")
        require(graph.lanes(position) == 1, "it cannot have several lanes")
        require(self.nodes.shape[1:] == (3,), "a node needs a selector and two choices")
        require(common_length(self.ends, self.widths, self.labels), "it has no rows")
        sizes = self.ends - self._starts
        require(sizes.min() > 0 and self.ends[-1] == len(self.nodes), "its diagrams are out of order")
        require(sizes.max() <= MOST_NODES, f"a diagram may have up to {MOST_NODES:,} nodes")
        require(
            0 < self.widths.min() <= self.widths.max() <= WIDEST_LEAF, f"a leaf must have 1 to {WIDEST_LEAF} values"
        )
        require_below(self.labels, len(graph.labels))
        require_below(self.nodes[:, 0], sources[0].rows)
        choices = self.nodes[:, 1:].T.astype(np.intp) - len(self.leaves)
        earlier = np.arange(len(self.nodes)) - self._starts.repeat(sizes)
        exists = np.where(choices < 0, choices + self.widths.repeat(sizes) <= 0, choices < earlier)
        require(exists.all(), "an index is out of range")
        return self.result("large", int(self.widths.sum()))

    def simulate(self, frame: "Frame", /, *sources: Numbers) -> Rows:
        bits, count, starts = sources[0].reshape(frame.tile.size, -1), len(self.leaves), self._starts
        reached = np.tile(self.ends - starts - 1 + count, (len(bits), 1))
        while (walking := reached >= count).any():
            copies, diagrams = np.nonzero(walking)
            nodes = starts[diagrams] + reached[walking] - count
            reached[walking] = self.nodes[nodes, 1 + bits[copies, self.nodes[nodes, 0]]]
        places = np.concatenate([np.arange(width) for width in self.widths.tolist()])
        return np.asarray(self.leaves[self._of_rows(reached.T).T + places].reshape(-1, 1))

    @cached_property
    def _paths(self) -> tuple[Numbers, int]:
        """The CMuxes that each diagram is charged for, and at least how many selectors share that noise evenly.

        A selector that a path uses m times gives one product of Gaussians of m times the variance, whose tail is
        heavier than that of m. So a diagram that reuses selectors more than most is charged for a longer path.
        """
        depths, uses = _longest_paths(self.nodes.tobytes(), self.ends.tobytes(), len(self.leaves))
        spread = int(depths.sum() // uses.sum())
        return np.maximum(depths, spread * uses), spread

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        cmuxes = self._paths[0] + operators.coherent_cmuxes(self.widths, len(self.ends))
        return np.asarray(self._of_rows(cmuxes)[:, None] * operators.CMUX)

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(np.arange(rows, dtype=np.uint64) + np.uint64(self.source << 32), 8)[:, None]

    def shared_noise_keys(self, masks: "Masks") -> Iterator[tuple[Numbers, Prints]]:
        """Gives the results of one diagram a common key. They are coefficients of one ciphertext, so the mean of the
        secret key correlates their noises.
        """
        diagrams = self._of_rows(np.arange(len(self.ends), dtype=np.uint64))
        yield np.arange(len(diagrams)), mix(diagrams + np.uint64(self.source << 32), 9)[:, None]

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.diagram_work(len(self.nodes) * graph.times(position), self._paths[1])

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        firsts = np.cumsum(self.widths, dtype=np.intp) - self.widths
        count = graph.batches[self.source].rows
        readers, read = np.divmod(np.unique(firsts.repeat(self.ends - self._starts) * count + self.nodes[:, 0]), count)
        yield self.source, readers, read

    def row_labels(self, graph: "FheGraph") -> NDArray[Any]:
        return self._of_rows(self.labels)


@lru_cache(maxsize=2)
def _longest_paths(nodes: bytes, ends: bytes, leaves: int) -> tuple[Numbers, Numbers]:
    """Returns the depth of each diagram, and a bound on how often one of its paths uses any one selector.

    Bit `j * _CLASSES + c` of a node's tally says that some path from it uses class c more than j times. So the OR of
    two tallies holds the larger count of each class.
    """
    found = []
    for own in np.split(np.frombuffer(nodes, np.uint32).reshape(-1, 3), np.frombuffer(ends, np.uint32)[:-1]):
        depths, tallies = [0], [0]
        choices = (own[:, 1:].astype(np.intp) - leaves + 1).clip(min=0)
        for bit, low, high in zip((own[:, 0] % _CLASSES).tolist(), *choices.T.tolist(), strict=True):
            tally = tallies[low] | tallies[high]
            while tally >> bit & 1 and bit < _CLASSES * _MOST_REUSE:
                bit += _CLASSES
            tallies.append(tally | 1 << bit)
            depths.append(1 + max(depths[low], depths[high]))
        uses = -(-tallies[-1].bit_length() // _CLASSES)
        found.append((depths[-1], uses if uses <= _MOST_REUSE else depths[-1]))
    deepest, most = np.array(found).T
    return deepest, most
