"""Plain graphs: a program before it is compiled, in a form that needs no Python to read."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from lathe.compiler.frontends import dump_graph
from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.frontends.circuits.plain_graphs import plain_graph
from lathe.compiler.graph import Graph
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.reals.graph import RealGraph
from lathe.compiler.reals.precision import on_integers
from lathe.destinations import GRAPH, write_file
from lathe.errors import InputError
from lathe.settings import FileName, SourceSettings, spelled_out

if TYPE_CHECKING:
    from lathe.program import Design, Source


@dataclass(frozen=True, eq=False)
class Trace:
    """A program's graph of operations. It prints as JSON, and `lathe.compile` takes it as a source."""

    graph: Graph | RealGraph

    def __repr__(self) -> str:
        return f"<Trace {self.graph.name}, {len(self.graph.nodes):,} nodes>"

    def __str__(self) -> str:
        return dump_graph(self.graph)

    def save(self, path: FileName) -> None:
        """Writes the JSON. It replaces no file but an earlier graph."""
        write_file(Path(path), GRAPH, str(self).encode())


@spelled_out
def trace(source: "Source | Design", **settings: Unpack[SourceSettings]) -> Trace:
    """Returns a source's graph of operations, before any cryptography is chosen. It takes what `lathe.compile` takes.

    With a `tolerance`, real numbers are converted to fixed point first.
    """
    from lathe.building import Choices

    choices = Choices.of(settings)
    read = choices.read_as_written(source)
    if isinstance(read, CompiledProgram):
        raise InputError(f"{read.name} is already compiled, and holds no plain graph; trace its source")
    graph = plain_graph(read) if isinstance(read, Circuit) else read
    return Trace(graph if choices.tolerance is None else on_integers(graph, choices.tolerance))
