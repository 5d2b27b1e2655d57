"""What every operation states about itself. The passes over a program ask, and do not tell the classes apart."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from lathe.compiler.graph.arrays import ends
from lathe.compiler.program.secrets import PartNumber, named
from lathe.compiler.program.torus import mix
from lathe.compiler.program.types import Batch, KeyDomains, Type
from lathe.compiler.storage import Record
from lathe.errors import require
from lathe.optimizer.demand import Work
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats

if TYPE_CHECKING:
    from lathe.compiler.program.fingerprints import Masks
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame

NO_SELECTOR = -1

Rows = NDArray[np.uint64]
"""LWE ciphertexts, one a row, each its mask and then its body. Plain and simulated values have no mask."""
Prints = NDArray[np.uint64]
"""Fingerprints, by row and lane. `fingerprints` defines them."""
Numbers = NDArray[np.intp]
Added = Callable[[int], Floats]
"""Gives the noise that the operation at an earlier position added, by row and source."""
RowReads = Iterator[tuple[int, NDArray[Any], NDArray[Any]]]
"""Each item is a value that is read, some rows of its reader, and the row of the value that each of those reads."""
PatternName = Annotated[str | None, Field(pattern="^[a-z0-9-]{1,40}$")]


class Op(Record):
    """An operation. It makes one value from earlier ones, which it names by their position, and describes one lane."""

    op: str
    """Its name in a file, and that of its variant of the runtime's `Operation`."""

    slow: ClassVar[bool] = False
    """Whether a row takes about as long as a bootstrap."""
    adds_depth: ClassVar[bool] = False
    """Whether it is a round of bootstraps."""
    adds_noise: ClassVar[bool] = True
    passes_noise: ClassVar[bool] = False
    """Whether the noise of what it reads reaches its result by a linear map."""
    reads_input: ClassVar[bool] = False
    """Whether its result holds the noise of a fresh input."""
    by_row: ClassVar[tuple[str, ...]] = ()
    """The fields that are repeated for each lane of a tile."""
    source_rows: ClassVar[str | None] = None
    """The field that lists rows of its first source."""

    @property
    def reads(self) -> tuple[int, ...]:
        return ()

    @property
    def publics(self) -> list[int]:
        """The public values that its first lane reads."""
        return []

    @property
    def patterns(self) -> tuple[str, ...]:
        """The atomic patterns of the lookups that it finishes."""
        return ()

    @abstractmethod
    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        """Returns the type of its result. It raises an `InputError` if it does not fit its sources or its graph."""

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        """Notes which secrets and evaluation keys it needs."""

    def simulate(self, frame: "Frame", /, *sources: Any) -> Any:
        """Computes its result on bare phases. Links have no such method, since the executor moves their rows."""
        raise NotImplementedError(self.op)

    def noise(self, graph: "FheGraph", added: Added) -> Floats | float:
        """Returns the variance that it adds to each row, as weights on the noise sources of its part."""
        return 0.0

    def noise_keys(self, masks: "Masks", rows: int) -> Prints | int:
        """Returns a word for each row and lane. Two rows get the same word if their noise may be the same."""
        return 0

    def shared_noise_keys(self, masks: "Masks") -> Iterator[tuple[Numbers, Prints]]:
        """Yields some rows with a further key for each, where only a part of their noise may be the same."""
        return iter(())

    def work(self, graph: "FheGraph", position: int) -> Work:
        """Counts its work in a whole run, apart from the blind rotations that its `rounding` prices."""
        return Work()

    def blind_rotations(self, sets: Sequence[Parameters]) -> int:
        """Counts the blind rotations of one lane, given the parameters of each part."""
        return 0

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        """Yields, for each value that it reads, which of its own rows read which rows of that value."""
        return iter(())

    def row_labels(self, graph: "FheGraph") -> NDArray[Any] | None:
        """Returns the place in the source of each row, or None if its rows only serve their readers."""
        return None

    def tiled(self, lanes: int, source_rows: Sequence[int]) -> Self:
        """Returns the operation that does the work of several lanes, on values that hold the rows of each in turn.

        The indices of public values stay those of one lane.
        """
        changes = {name: np.tile(getattr(self, name), lanes) for name in self.by_row}
        if self.source_rows:
            rows = getattr(self, self.source_rows)
            shifted = np.add.outer(np.arange(lanes, dtype=np.uint32) * np.uint32(source_rows[0]), rows)
            changes[self.source_rows] = shifted.reshape(-1, *rows.shape[1:])
        return self.model_copy(update=changes)


class Unary(Op):
    """An operation with one main source. Unless it lists `source_rows`, each row reads the row of its own number."""

    source: NonNegativeInt

    @property
    def reads(self) -> tuple[int, ...]:
        return (self.source,)

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(masks.sizes(self.source), 4)

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        lines = getattr(self, self.source_rows) if self.source_rows else rows[:, None]
        yield self.source, rows.repeat(lines.shape[1]), lines.ravel()


class RingOp(Unary):
    """Works in the ring of one part, with that part's keys."""

    part: PartNumber = 0
    slow: ClassVar[bool] = True

    @property
    def large(self) -> str:
        return named("large", self.part)

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        domains.use(self.large)

    def result(self, kind: str, rows: int) -> Batch:
        require(rows, "it has no rows")
        return Batch(named(kind, self.part), rows)


def require_below(indices: NDArray[Any], count: int) -> None:
    require(not indices.size or ends(indices)[1] < count, "an index is out of range")


def common_length(*arrays: NDArray[Any]) -> int:
    require(len(set(map(len, arrays))) == 1, "its arrays differ in length")
    return len(arrays[0])


def used_selectors(selectors: NDArray[np.int64]) -> list[int]:
    return [index for index in selectors.tolist() if index != NO_SELECTOR]
