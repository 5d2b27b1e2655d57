"""Collects what the evaluator computes in the clear for all regions."""

from math import prod

from lathe.compiler.graph import Graph
from lathe.compiler.graph.batching import batched
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.public import PublicBuilder
from lathe.compiler.regions.model import Clear, Region


class Publics:
    def __init__(self, graph: Graph) -> None:
        self._public, self._b = PublicBuilder(graph), Builder(graph, graph.inputs)
        self._b.nodes, self._b.tables, self._b.shapes = self._public.nodes, self._public.tables, dict(graph.shapes)

    def add(self, region: Region, public: Graph) -> int:
        """Runs a body's public graph in every lane. Its value i in lane j lies at the result + i * lanes + j."""
        b, start, lanes = self._b, self._public.length, region.lanes
        if not public.outputs:
            return start
        values: dict[str | int, Argument] = {}
        for name, declared in public.inputs.items():
            operand = region.operands[name]
            assert isinstance(operand, Clear)
            values[name] = b.reshape(b.view(operand.node, 0, operand.shape, operand.strides), (lanes, *declared.shape))
        many = batched(public, lanes)
        tables = {name: f"{name}@{start}" for name in many.tables}
        self._public.tables |= {tables[name]: table for name, table in many.tables.items()}
        for name in many.order:
            node, b.source = many.nodes[name], many.nodes[name].source
            values[name] = b.like(node, *(values.get(a, a) for a in node.args), table=tables.get(node.table or ""))
        for name in many.outputs.values():
            size = prod(many.shapes[name])
            self._public.output(b.add("transpose", b.reshape(values[name], (lanes, size // lanes))), size)
        return start

    def graph(self) -> Graph:
        return self._public.graph()
