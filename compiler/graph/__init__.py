"""The plain graph: a program on exact integers and arrays of them, as pure data."""

from lathe.compiler.graph.arrays import Array
from lathe.compiler.graph.declaration import Int
from lathe.compiler.graph.evaluation import evaluate
from lathe.compiler.graph.model import Graph, Returns, Table
from lathe.compiler.graph.node import Node
from lathe.compiler.graph.scaling import Scaled, Scaling
from lathe.compiler.graph.values import check_inputs, present

__all__ = [
    "Array",
    "Graph",
    "Int",
    "Node",
    "Returns",
    "Scaled",
    "Scaling",
    "Table",
    "check_inputs",
    "evaluate",
    "present",
]
