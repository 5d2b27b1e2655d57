"""Lists the tasks of one run on a cluster: ranges of its operations, or the runtime's tiles."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.backend.cluster.isolation import Outputs
from lathe.backend.cluster.task_partition import Task, divide, is_local
from lathe.backend.machine import host
from lathe.backend.records import refusals
from lathe.backend.runtime import loaded
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.graph import FheGraph, Region
from lathe.compiler.program.interpreter import Tile, weight

Values = Mapping[int, NDArray[np.uint64]]
"""What a task gives: the words of some values, by position."""


class TileTask(NamedTuple):
    """Makes one tile, which is named by its section and its number, in a group of the cases. On the way it makes any
    other that it needs and that is not among its `reads`.
    """

    most_cases: int
    tile: tuple[int, int]
    cases: tuple[int, int]
    reads: tuple[tuple[int, int], ...]


class Plan(NamedTuple):
    tasks: Sequence[Task | TileTask]
    needs: list[list[int]]
    """For each task, the places of those whose results it reads."""
    final: list[int]
    """The tasks that give the outputs."""
    weight: int
    outputs: Callable[[Sequence[Values]], Outputs]
    """Builds the outputs from what the final tasks give."""
    shares: Sequence[int] = ()
    """The tasks that are dealt to the threads in turn: the parts of a rotation, or those of a program with rings."""


def plan_for(program: CompiledProgram, threads: int) -> Plan:
    """Divides a run for that many threads. Packed values do not travel, so their run is one task."""
    graph = program.graph
    if program.stages:
        return _of_stages(program)
    if graph.ring_size:
        return _of_operations(graph, [Task(tuple(range(len(graph.operations))), tuple(graph.results))])
    if graph.regions == (Region(),) and graph.cases == 1 and not graph.slots:
        return _of_operations(graph, divide(graph, threads))
    return _of_tiles(program, -(-graph.cases // threads))


def joined(position: int, results: Sequence[Values]) -> NDArray[np.uint64]:
    """Joins the shares of a value that several tasks made. The copy also aligns what came over the network."""
    return np.concatenate([result[position] for result in results if position in result])


def _of_operations(graph: FheGraph, tasks: list[Task]) -> Plan:
    makers = defaultdict[int, list[int]](list)
    for place, task in enumerate(tasks):
        for position in task.gives:
            makers[position].append(place)
    needs = [
        sorted({place for at in task.reads(graph) if not is_local(graph.operations[at]) for place in makers[at]})
        for task in tasks
    ]

    def outputs(results: Sequence[Values]) -> Outputs:
        parts = {name: [joined(value, results) for value in each.values] for name, each in graph.outputs.items()}
        return {name: np.concatenate([np.zeros(0, np.uint64), *each]) for name, each in parts.items()}

    final = [place for place, task in enumerate(tasks) if graph.results & {*task.gives}]
    total = sum(weight(graph, at) for at in {at for task in tasks for at in task.positions})
    return Plan(tasks, needs, final, total, outputs, [place for place, task in enumerate(tasks) if task.rows])


def _of_stages(program: CompiledProgram) -> Plan:
    """Plans a mixed program as one task, which has no operations and gives the words of each output by its place."""

    def outputs(results: Sequence[Values]) -> Outputs:
        return {name: joined(place, results) for place, name in enumerate(program.output_order)}

    with refusals():
        return Plan([Task((), ())], [[]], [0], loaded(program).tiles(host(1), program.batch)[0], outputs)


def _of_tiles(program: CompiledProgram, most_cases: int) -> Plan:
    graph = program.graph
    with refusals():
        total, tiles = loaded(program).tiles(host(1), most_cases)
    tasks = [TileTask(most_cases, tile, cases, tuple(reads)) for tile, cases, reads, _ in tiles]
    places = {(task.tile, task.cases): place for place, task in enumerate(tasks)}
    final = {place: held for place, (*_, held) in enumerate(tiles) if held}

    def output(position: int, results: Sequence[Values]) -> NDArray[np.uint64]:
        made = graph.batches[position]
        words = np.empty((graph.total_rows(position), program.keys.dimensions[made.kind] + 1), np.uint64)
        for (region, lanes, cases), values in zip(final.values(), results, strict=True):
            if region == graph.region_of[position]:
                rows = Tile(np.arange(*lanes), np.arange(*cases)).rows(graph.lanes(position), made.rows)
                words[rows] = values[position].reshape(-1, words.shape[1])
        return words.ravel()

    def outputs(results: Sequence[Values]) -> Outputs:
        return {name: output(each.value, results) for name, each in graph.outputs.items()}

    needs = [[places[tile, task.cases] for tile in task.reads] for task in tasks]
    return Plan(tasks, needs, [*final], total, outputs, range(len(tasks)) if graph.slots else ())
