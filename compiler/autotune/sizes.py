"""Estimates how large a program is as scalars, and decides whether it is expanded or divided into regions."""

from math import prod
from typing import NamedTuple

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.graph import Graph, Node
from lathe.compiler.graph.intervals import width
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES, row_axis
from lathe.compiler.options import Options
from lathe.compiler.regions.normal_form import FEW_STEPS, LONGEST_SORTED, is_better_unrolled
from lathe.compiler.regions.rows import LONGEST_ROW
from lathe.errors import InputError

FEW_WIRES = 2**13
"""A program of about this many wires is expanded into scalars, which lets lookups fuse across elements."""
MOST_WIRES = 2**21
"""Up to here, a program is still expanded if regions cannot serve it."""
MOST_EXPANDED = 2**22
"""Past this many, expanding a program would take tens of gigabytes."""
WIDEST_CLEARED = 24
"""The most bits that a sum may have for its low digits to be cleared in one ciphertext."""
LEAST_SHARING = 4
"""Regions must make the program this many times smaller."""
WHOLE_PROGRAM_PATTERNS = ("tensor", "fdfb-tensor")


class Size(NamedTuple):
    """Rough counts of the wires that a graph's secret nodes take."""

    expanded: float
    shared: float
    """The count if each array is computed by one body, as it is in regions."""
    reads_a_secret_table: bool
    has_a_wide_sum: bool
    """Whether a long sum with constant weights is too wide for its low digits to be cleared in one ciphertext."""


def size_of(graph: Graph) -> Size:
    ranges, expanded, shared, tables, wide = Ranges(graph), 0.0, 0.0, False, False
    for name in filter(ranges.is_secret, in_order(graph.nodes, graph.outputs.values())):
        node, steps = graph.nodes[name], graph.work([name])
        if node.body is not None:
            body = size_of(ranges.body(name))
            expanded += node.loop.length * body.expanded
            shared += node.loop.length * body.shared if is_better_unrolled(graph, node) else body.expanded
        elif node.op not in (*MOVES, "result", "assume"):
            hidden = [ranges.hull(each) for each in node.names if ranges.is_secret(each)]
            digits = [max((high - low).bit_length() / 4, 1) for low, high in hidden]
            multiplies = node.op in ("mul", "matmul", "correlate")
            is_linear = node.op in ("add", "sub", "neg", "sum", "cumsum") or (multiplies and len(hidden) == 1)
            each = 1 / 4 if is_linear else 4 * prod(digits) if multiplies else max(digits)
            expanded, shared = (
                expanded + steps * each,
                shared + each * _steps_of_a_lane(node, graph.shapes[name], steps),
            )
            wide |= (
                is_linear
                and steps > LONGEST_ROW * prod(graph.shapes[name])
                and width(ranges.hull(name)) > WIDEST_CLEARED
            )
            tables |= node.op in ("index", "choose") and len(hidden) == 2 and _is_an_input(graph, node.names[0])
    return Size(expanded + sum(prod(graph.shapes[name]) for name in graph.outputs.values()) / 4, shared, tables, wide)


def _steps_of_a_lane(node: Node, shape: Shape, steps: int) -> int:
    length = shape[row_axis(node, shape)] if node.op == "sort" else 0
    return steps * length // prod(shape) if 0 < length <= LONGEST_SORTED else 1


def _is_an_input(graph: Graph, name: str) -> bool:
    """Whether a node only moves or indexes an input."""
    while name in graph.nodes and graph.nodes[name].op in (*MOVES, "index", "choose") and graph.nodes[name].names:
        name = graph.nodes[name].names[0]
    return name in graph.inputs


def check_expansion(graph: Graph, size: Size, cause: str) -> None:
    """Refuses at once a program that has to be expanded into scalars, and is too large for that."""
    if size.expanded > MOST_EXPANDED:
        raise InputError(
            f"{graph.name} is too large to compile {cause}\n"
            f"It would expand to about {size.expanded:,.0f} scalar operations, and the limit is {MOST_EXPANDED:,}."
        )


def check_bodies(graph: Graph, size: Size) -> None:
    """Refuses at once a program whose bodies are too large, as when a long scan has a large step."""
    if graph.bodies and size.shared > MOST_WIRES:
        raise InputError(
            f"{graph.name} is too large to compile, since a step of a long scan is expanded into scalars\n"
            f"That would take about {size.shared:,.0f} operations, and the limit is {MOST_WIRES:,}. "
            f"A scan of up to {FEW_STEPS} steps keeps its arrays."
        )


def may_go_by_regions(size: Size, pattern: str | None, options: Options) -> bool:
    """Whether regions can serve a program, and make it much smaller."""
    if options.send or options.reusable or pattern in WHOLE_PROGRAM_PATTERNS:
        return False
    return size.expanded > max(MOST_WIRES * size.reads_a_secret_table, LEAST_SHARING * size.shared)


def goes_by_regions(size: Size, pattern: str | None, options: Options) -> bool:
    """Whether a program is divided into regions from the start."""
    return size.expanded > FEW_WIRES and may_go_by_regions(size, pattern, options)
