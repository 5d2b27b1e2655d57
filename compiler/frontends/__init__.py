"""The ways to write a program: traced Python, and the JSON graph."""

from lathe.compiler.frontends.json_graph import dump_graph, parse_graph
from lathe.compiler.frontends.loading import load_graph, load_source
from lathe.compiler.frontends.python.assumptions import assume
from lathe.compiler.frontends.python.decorator import Function, function
from lathe.compiler.frontends.python.lookups import apply
from lathe.compiler.frontends.python.scans import scan
from lathe.compiler.frontends.python.sparse_tables import table

__all__ = [
    "Function",
    "apply",
    "assume",
    "dump_graph",
    "function",
    "load_graph",
    "load_source",
    "parse_graph",
    "scan",
    "table",
]
