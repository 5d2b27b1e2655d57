"""The steps of loop rolling, in order."""

from collections.abc import Sequence
from functools import partial
from math import prod

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.graph.building import Builder
from lathe.compiler.rolling.chains import reduce_chains
from lathe.compiler.rolling.dataflow import Dataflow, stacked
from lathe.compiler.rolling.hulls import Hulls
from lathe.compiler.rolling.placement import Placement, Writer
from lathe.compiler.rolling.recurrence import recurrence
from lathe.compiler.rolling.scans import ScanWriter
from lathe.compiler.rolling.schedule import Level, recurrences, runs

FEWEST_NODES = 4096
"""The fewest nodes of a graph that is rolled. A smaller one compiles quickly as it is, and lookups can then fuse across
iterations.
"""


@rare_collections()
def rolled(graph: Graph, threshold: int = FEWEST_NODES, annotated: bool = True) -> Graph:
    """Returns a graph with the same outputs and assumptions, in which loops are array nodes and scans.

    It is `graph` itself if that has fewer than `threshold` nodes, or if rolling does not halve them. If `annotated`,
    each scan assumes of its carries the ranges that the unrolled steps prove, which induction may not find.
    """
    if len(graph.nodes) < threshold:
        return graph
    flow = Dataflow(graph)
    hulls = Hulls(flow)
    reduce_chains(flow, hulls)
    writer = Writer(Placement(flow), Builder(graph, graph.inputs))
    for number, (name, declared) in enumerate(graph.inputs.items(), 1):
        writer.placement.put([number], name, declared.size)
    for levels in recurrences(flow):
        done = 0
        for run in runs(flow, levels):
            if run.stop - run.start >= threshold // 32 and (loop := recurrence(writer.placement, levels, run)):
                _write(writer, levels[done : loop.start])
                ScanWriter(writer, loop, hulls, annotated).write(
                    partial(rolled, threshold=threshold // 16, annotated=annotated)
                )
                done = loop.stop
        _write(writer, levels[done:])
    outputs = {}
    for output, name in graph.outputs.items():
        writer.builder.source, shape = graph.source(name), graph.shapes[name]
        addresses, length = stacked([flow.outputs[output]], prod(shape))
        outputs[output] = writer.collect(writer.placement.places(addresses), length, shape)
    result = writer.builder.finish(outputs)
    return result if 2 * len(result.nodes) <= len(graph.nodes) else graph


def _write(writer: Writer, levels: Sequence[Level]) -> None:
    flow, placement = writer.flow, writer.placement
    for level in levels:
        for members in placement.groups(level):
            columns = zip(*(flow.operands[each] for each in members), strict=True)
            shapes = flow.kinds[flow.kind[members[0]]].shapes
            arguments = (stacked(operands, prod(shape)) for operands, shape in zip(columns, shapes, strict=True))
            writer.write(members, [(placement.places(addresses), run) for addresses, run in arguments])
