"""Operations on LWE ciphertexts that need no bootstrap: inputs, linear maps and key switches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeInt

from lathe.compiler.program.operations.base import (
    Added,
    Numbers,
    Op,
    Prints,
    RowReads,
    Rows,
    Unary,
    common_length,
    require_below,
)
from lathe.compiler.program.secrets import Secret, kind_of
from lathe.compiler.program.torus import mix, row_sums, word
from lathe.compiler.program.types import Batch, KeyDomains, Type, is_lwe
from lathe.compiler.storage import Indices, Integers, Words
from lathe.errors import require
from lathe.optimizer import operators
from lathe.optimizer.demand import Work
from lathe.optimizer.point import Floats

if TYPE_CHECKING:
    from lathe.compiler.program.fingerprints import Masks
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame


class _Cheap(Op):
    """An operation that costs one addition for each row."""

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.addition_work(graph.total_rows(position))


class _Fresh(_Cheap):
    name: str
    reads_input: ClassVar[bool] = True

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return graph.input_noise(self.name)


class Input(_Fresh):
    """The digits of a secret input, by element and place."""

    op: Literal["input"] = "input"

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        rows, rest = divmod(graph.input_port(self.name, "lwe").rows, graph.times(position))
        require(not rest, "the input does not divide evenly among its lanes")
        return Batch(graph.input_secrets[self.name], rows)

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return np.asarray(frame.inputs[self.name][frame.port_rows, None])

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(masks.origins[self.name] + np.add.outer(np.arange(rows), masks.lanes * rows).astype(np.uint64), 1)


class Unpack(_Fresh):
    """LWE ciphertexts of the digits at some positions of an input that is packed into GLWE ciphertexts."""

    op: Literal["unpack"] = "unpack"
    positions: Indices

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require_below(self.positions, graph.input_port(self.name, "glwe").rows)
        return Batch(graph.input_secrets[self.name], len(self.positions))

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return np.asarray(frame.inputs[self.name][self.positions, None])

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(masks.origins[self.name] + self.positions, 1)[:, None]


class Plain(_Cheap):
    """Public values, each times scale / modulus. They have no mask, so a linear map under any secret can read them."""

    op: Literal["plain"] = "plain"
    values: Indices
    scales: Integers
    moduli: Integers
    adds_noise: ClassVar[bool] = False
    by_row: ClassVar[tuple[str, ...]] = ("scales", "moduli")

    @property
    def publics(self) -> list[int]:
        return list(self.values.tolist())

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(
            set(self.publics) <= set(graph.public_ranges) and (self.moduli > 0).all(),
            "it reads an unknown public value, or a modulus is not positive",
        )
        return Batch("plain", common_length(self.values, self.scales, self.moduli))

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        words = word(frame.publics(self.values) * self.scales.astype(object), self.moduli.astype(object))
        return np.array(words, dtype=np.uint64)[:, None]


class Linear(Op):
    """A sparse integer matrix, in compressed rows, times the rows of `sources` joined in order, plus constants."""

    op: Literal["linear"] = "linear"
    secret: Secret = "large"
    sources: tuple[NonNegativeInt, ...]
    starts: Indices
    columns: Indices
    weights: Integers
    constants: Words
    adds_noise: ClassVar[bool] = False
    passes_noise: ClassVar[bool] = True

    @property
    def reads(self) -> tuple[int, ...]:
        return self.sources

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(
            all(source.kind in (self.secret, "plain") for source in sources),
            "it reads a kind of ciphertext that it does not accept",
        )
        require(len(set(self.sources)) == len(sources), "it lists a value twice")
        require_below(self.columns, sum(source.rows for source in sources))
        starts = self.starts.tolist()
        covers = starts[:1] + starts[-1:] == [0, common_length(self.columns, self.weights)]
        require(covers and starts == sorted(starts), "its rows are out of order")
        return Batch(self.secret, common_length(self.constants, self.starts[1:]))

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        domains.use(self.secret)

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        terms = np.concatenate(sources, axis=None).take(self.columns) if sources else np.zeros(0, np.uint64)
        return (row_sums(terms * self.weights.view(np.uint64), self.starts) + self.constants)[:, None]

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.addition_work(len(self.columns) * graph.times(position))

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        readers, start = rows.repeat(np.diff(self.starts)), 0
        for source in self.sources:
            own = (self.columns >= start) & (self.columns < (stop := start + graph.batches[source].rows))
            yield source, readers[own], self.columns[own] - start
            start = stop

    def tiled(self, lanes: int, source_rows: Sequence[int]) -> Self:
        numbers, sizes = np.arange(lanes, dtype=np.uint32), np.array(source_rows, np.int64)
        source = np.cumsum(sizes).searchsorted(self.columns, side="right")
        firsts = self.columns + (np.cumsum(sizes) - sizes)[source] * (lanes - 1)
        changes = {
            "starts": np.append(np.uint32(0), np.add.outer(numbers * self.starts[-1], self.starts[1:])),
            "columns": (firsts + np.outer(numbers, sizes[source])).ravel().astype(np.uint32),
            "weights": np.tile(self.weights, lanes),
            "constants": np.tile(self.constants, lanes),
        }
        return self.model_copy(update=changes)


class Rowwise(Unary, _Cheap):
    """Multiplies each row, and so its noise, by a factor."""

    adds_noise: ClassVar[bool] = False
    passes_noise: ClassVar[bool] = True
    gain: ClassVar[float] = 1
    """The factor, unless it is a public value."""


class Scale(Rowwise):
    """Each row times a public value."""

    op: Literal["scale"] = "scale"
    factors: Indices

    @property
    def publics(self) -> list[int]:
        return list(self.factors.tolist())

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(is_lwe(sources[0].kind), "it reads a ciphertext under a wrong key")
        require(set(self.publics) <= set(graph.public_ranges), "a factor has no range")
        require(len(self.factors) == sources[0].rows, "each row needs a factor")
        return sources[0]

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return np.asarray(sources[0] * (frame.publics(self.factors) % 2**64).astype(np.uint64)[:, None])


class Halve(Rowwise):
    """Half of each phase, plus an unknown 0 or 1/2."""

    op: Literal["halve"] = "halve"
    gain: ClassVar[float] = 0.5

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(kind_of(sources[0].kind) == "large", "it reads a ciphertext under a wrong key")
        return sources[0]

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return sources[0] >> np.uint64(1)


class KeySwitch(Rowwise):
    """The same phases under `target`, the small secret of a part, by that part's decomposition."""

    op: Literal["key_switch"] = "key_switch"
    origin: Secret = "large"
    target: Secret = "small"
    adds_noise: ClassVar[bool] = True

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(
            sources[0].kind == self.origin != self.target and kind_of(self.target) == "small",
            "it reads a ciphertext under a wrong key",
        )
        return Batch(self.target, sources[0].rows)

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        domains.use(self.origin)
        domains.use(self.target).switches.add((self.origin, self.target))

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return sources[0]

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return operators.KEY_SWITCH

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.key_switch_work(graph.total_rows(position), graph.calls(position))
