"""A graph of lookups, as a user describes it, and as arrays."""

from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from lathe.errors import InputError
from lathe.optimizer.lookup import Norm, Precision
from lathe.optimizer.point import Floats, Indices

INPUT = "input"
"""The name under which a lookup reads fresh ciphertexts."""
MOST_LOOKUPS = 200_000
_LEAST = 1e-100
"""The least squared weight. A tiny weight must not round to 0, which would omit its key switch."""


def _number(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"it must be a number, not {repr(value)[:40]}")
    return value.item() if isinstance(value, np.generic) else value


_Number = BeforeValidator(_number)


class Node(BaseModel):
    """`count` lookups that can run together. Each reads a table at a dot product of its sources."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    precision: Annotated[Precision, _Number]
    """Message bits, without the padding bit."""
    count: Annotated[int, Field(ge=1, le=2**48), _Number] = 1
    reads: Annotated[dict[str, Annotated[Norm, _Number]], Field(min_length=1)] = {INPUT: 1.0}
    """The 2-norm of the weights on each source."""


class LookupGraph(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    lookups: Annotated[dict[str, Node], Field(min_length=1, max_length=MOST_LOOKUPS)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if INPUT in self.lookups:
            raise InputError(f"no lookup can be named {INPUT}, which stands for fresh ciphertexts")
        for name, node in self.lookups.items():
            for source in (source for source in node.reads if source != INPUT and source not in self.lookups):
                near = get_close_matches(source[:60], [INPUT, *[*self.lookups][:1000]], n=1)
                hint = f"did you mean {near[0][:60]!r}?" if near else f"fresh ciphertexts are named {INPUT!r}"
                raise InputError(f"{name[:60]!r} reads {source[:60]!r}, which is not a lookup of this graph; {hint}")
        try:
            TopologicalSorter({name: node.reads for name, node in self.lookups.items()}).prepare()
        except CycleError as error:
            cycle = [name[:60] for name in error.args[1]]
            path = " → ".join(cycle if len(cycle) < 9 else [*cycle[:4], "…", *cycle[-2:]])
            raise InputError(
                f"the lookups form a cycle, {path}; write a loop as one lookup for its first step, and another with a "
                "count for the later steps"
            ) from None
        return self


@dataclass(frozen=True)
class Arrays:
    """A graph of lookups as arrays, indexed by the position of each lookup. Weights are squared norms."""

    names: list[str]
    precisions: Indices
    counts: Floats
    fresh: Floats
    """The weight on fresh ciphertexts."""
    readers: Indices
    """The lookup at which each edge ends. `sources` and `weights` give the edge's start and its weight."""
    sources: Indices
    weights: Floats

    @classmethod
    def of(cls, graph: LookupGraph) -> Self:
        nodes, places = graph.lookups.values(), {name: place for place, name in enumerate(graph.lookups)}
        edges = [
            (reader, places[source], norm**2)
            for reader, node in enumerate(nodes)
            for source, norm in node.reads.items()
            if source != INPUT
        ]
        readers, sources, weights = np.array(edges).reshape(-1, 3).T
        return cls(
            [*places],
            np.array([node.precision for node in nodes]),
            np.array([node.count for node in nodes], float),
            np.array([max(node.reads[INPUT] ** 2, _LEAST) if INPUT in node.reads else 0.0 for node in nodes]),
            readers.astype(np.intp),
            sources.astype(np.intp),
            weights.clip(min=_LEAST),
        )

    @property
    def heard(self) -> Floats:
        """The weight of each lookup on the results of others."""
        return np.asarray(np.bincount(self.readers, self.weights, len(self.names)), float)

    @property
    def final(self) -> Any:
        """Whether nothing reads each lookup, so that its results are decrypted."""
        return np.bincount(self.sources, minlength=len(self.names)) == 0
