"""A program as a DAG of regions. A region runs one small graph, its body, once in each of its lanes.

An array that a region makes is cut in C order into an equal share for each lane.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import networkx as nx

from lathe.compiler.graph import Graph, Int
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape
from lathe.compiler.program.views import View


class Part(NamedTuple):
    """A view of a secret input, or of an array that a region makes."""

    source: str
    view: View


class Gathered(NamedTuple):
    """Each lane reads its share of some views. At each position, all of them but one have a hole."""

    parts: tuple[Part, ...]


@dataclass(frozen=True, eq=False)
class Contracted:
    """Each lane reads one element of a product with constant weights, laid out as in the program's `Contract`."""

    part: Part
    weights: Values


class Clear(NamedTuple):
    """Each lane reads its share of a strided view of a public node."""

    node: str
    shape: Shape
    strides: tuple[int, ...]


class State(NamedTuple):
    """The first step of a scan reads the array `initial`, and each later one its predecessor's share of `following`."""

    initial: str
    following: str
    values: Int
    """A range that holds the state before and after every step."""


Operand = Gathered | Contracted | Clear | State


def parts_of(operand: Operand) -> tuple[Part, ...]:
    if isinstance(operand, Contracted):
        return (operand.part,)
    return operand.parts if isinstance(operand, Gathered) else ()


def sources_of(operand: Operand) -> list[str]:
    """The secret arrays of earlier regions, and the secret inputs, that an operand reads."""
    return [operand.initial] if isinstance(operand, State) else [part.source for part in parts_of(operand)]


@dataclass(frozen=True, eq=False)
class Region:
    """A body that runs once in each lane. The lanes of a map are independent, and those of a scan are its steps."""

    kind: Literal["map", "scan"]
    lanes: int
    body: Graph
    operands: dict[str, Operand]
    """What each input of the body reads."""
    results: dict[str, str]
    """The array that each output of the body is a share of."""
    source: str


@dataclass(frozen=True, eq=False)
class Regions:
    graph: Graph
    """The program in normal form. Its public nodes stay as they are."""
    dag: "nx.DiGraph[Region]"
    """An edge leads from the region that makes an array to each one that reads it."""
    outputs: dict[str, str]
    """The array that each output is."""

    def __iter__(self) -> Iterator[Region]:
        """Yields each region after those that it reads."""
        places = {region: place for place, region in enumerate(self.dag)}
        return iter(nx.lexicographical_topological_sort(self.dag, places.__getitem__))


def dag_of(regions: list[Region]) -> "nx.DiGraph[Region]":
    makers = {array: region for region in regions for array in region.results.values()}
    dag: nx.DiGraph[Region] = nx.DiGraph()
    dag.add_nodes_from(regions)
    for region in regions:
        reads = (source for operand in region.operands.values() for source in sources_of(operand))
        dag.add_edges_from((makers[source], region) for source in reads if source in makers)
    return dag
