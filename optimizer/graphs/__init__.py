"""Parameter sets for a whole graph of lookups, for those who run it with a library of their own."""

from lathe.optimizer.graphs.answer import GraphSolution, optimize_graph
from lathe.optimizer.graphs.graph import LookupGraph

__all__ = ["GraphSolution", "LookupGraph", "optimize_graph"]
