"""The one reader of graphs of lookups: JSON, a mapping, or a NetworkX graph."""

import sys
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from lathe.compiler.binary_files import refuse_binary
from lathe.compiler.strict_json import parse_json, without_repeats
from lathe.errors import InputError
from lathe.optimizer.graphs.graph import INPUT, LookupGraph
from lathe.problems import as_input_error
from lathe.spelling import command

if TYPE_CHECKING:
    import networkx

GraphSource = Union[Mapping[str, Any], "networkx.DiGraph[Any]", str, PathLike[str]]
LARGEST_FILE = 2**26
EXAMPLE = '{"lookups": {"sign": {"precision": 3, "count": 10, "reads": {"input": 2}}}}'


def load_graph(source: GraphSource) -> LookupGraph:
    """`source` may be a file's name, or `-` for standard input."""
    if not isinstance(source, str | PathLike):
        return checked(source if isinstance(source, Mapping) else _from_networkx(source))
    try:
        with sys.stdin.buffer if (name := fspath(source)) == "-" else Path(name).open("rb") as file:
            return checked(parse_object(file.read(LARGEST_FILE + 1)))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {name[:200]}: {error.strerror}") from None


def parse_object(content: bytes) -> dict[str, Any]:
    refuse_binary(content, "a graph of lookups is JSON")
    if len(content) > LARGEST_FILE:
        raise InputError("it is too large; give lookups that are alike as one, with a count")
    if not isinstance(record := parse_json(content), dict):
        raise InputError(f"it must be an object, such as {EXAMPLE}")
    return record


def checked(record: Any) -> LookupGraph:
    if isinstance(record, Mapping) and record.get("format") == "lathe-graph":
        raise InputError(f"it is a program's graph, and not one of lookups; {command('compile')} takes it")
    if not isinstance(record, Mapping) or not isinstance(record.get("lookups"), Mapping):
        raise InputError(f"it must have lookups by name, as in {EXAMPLE}")
    with as_input_error():
        return LookupGraph.model_validate(dict(record))


def _from_networkx(graph: Any) -> dict[str, Any]:
    """A node has a `precision`, and perhaps a `count` and `reads`. An edge runs from a source to its reader, and has a
    `norm`, or else a `weight`, or else 1. Other attributes are the user's own."""
    import networkx

    if not isinstance(graph, networkx.DiGraph) or graph.is_multigraph():
        raise InputError(f"it must be a mapping, a NetworkX DiGraph or a file's name, not {type(graph).__name__}")
    lookups = []
    for name, attributes in graph.nodes(data=True):
        node = {field: attributes[field] for field in ("precision", "count", "reads") if field in attributes}
        if (edges := graph.pred[name]) and isinstance(stated := node.get("reads", {}), Mapping):
            node["reads"] = reads = {str(source): norm for source, norm in stated.items()}
            for source, edge in edges.items():
                norm = edge.get("norm", edge.get("weight", reads.get(str(source), 1)))
                if reads.setdefault(str(source), norm) != norm:
                    raise InputError(f"{name!r} has two norms for {source!r}: on the edge, and among its reads")
        if name != INPUT or node:
            lookups.append((str(name), node))
    return {"lookups": without_repeats(lookups)}
