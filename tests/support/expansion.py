"""Writes out every lane of a program, as one region with no link. Its noise analysis is then the exact one."""

from itertools import count

import numpy as np
from scipy.sparse import coo_array

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import Region
from lathe.compiler.program.operations import NO_SELECTOR
from lathe.compiler.storage import changed


def expanded(graph):
    """Returns the new graph, and for each old operation, the new values that hold its lanes, in order."""
    operations, places, ranges = [], {}, {}

    def add(op):
        operations.append(op)
        return len(operations) - 1

    def linear(position, source, matrix):
        matrix = matrix.tocsr()
        return add(
            ops.Linear(
                secret=graph.batches[position].kind,
                sources=tuple(places[source]),
                starts=matrix.indptr,
                columns=matrix.indices,
                weights=matrix.data,
                constants=np.zeros(matrix.shape[0], np.uint64),
            )
        )

    def selection(position, source, rows):
        entries = np.ones(len(rows), int), (np.arange(len(rows)), rows)
        return linear(position, source, coo_array(entries, shape=(len(rows), rows.max() + 1)))

    def link(position, op, lanes):
        if isinstance(op, ops.Contract):
            lines, columns = np.divmod(lanes, op.weights.shape[2])
            elements = op.taps.at(lines)
            weights = np.broadcast_to(op.weights[lines % len(op.weights), :, columns], elements.shape)
            readers = np.broadcast_to(np.arange(len(lanes))[:, None], elements.shape)
        else:
            elements = op.taps.at(lanes)
            weights, readers = np.ones_like(elements), np.arange(elements.size).reshape(elements.shape)
        read = elements >= 0
        rows, columns = (
            np.add.outer(each[read] * op.places, np.arange(op.places)).ravel() for each in (readers, elements)
        )
        shape = len(lanes) * graph.batches[position].rows, graph.total_rows(op.source)
        return linear(
            position, op.source, coo_array((weights[read].astype(int).repeat(op.places), (rows, columns)), shape)
        )

    def copy(op, lanes, values):
        op = op.tiled(len(lanes), [graph.batches[source].rows for source in op.reads])
        fields = {
            name: values[getattr(op, name)] for name in ("source", "tables") if type(getattr(op, name, 0.0)) is int
        }
        fields |= {"sources": tuple(values[each] for each in op.sources)} if isinstance(op, ops.Linear) else {}
        for name in {"values", "factors", "selectors"} & set(vars(op)):
            own = getattr(op, name).astype(int)
            fields[name] = np.where(own == NO_SELECTOR, own, np.add.outer(lanes, own)).ravel()
            for old, new in zip(np.tile(own, len(lanes)).tolist(), fields[name].tolist(), strict=True):
                ranges.update({} if old == NO_SELECTOR else {new: graph.public_ranges[old]})
        return add(changed(op, **fields))

    for number, region in enumerate(graph.regions):
        every, before = np.arange(region.lanes), {}
        inputs = {at: add(op) for at in graph.positions(number) if isinstance(op := graph.operations[at], ops.Input)}
        for step, lanes in zip(count(), every[:, None] if region.kind == "scan" else [every]):
            values = {}
            for position in graph.positions(number):
                op, rows = graph.operations[position], graph.batches[position].rows
                if isinstance(op, ops.Input) and region.kind == "scan":
                    places[-1] = [inputs[position]]
                    values[position] = selection(position, -1, step * rows + np.arange(rows))
                elif isinstance(op, ops.Input):
                    values[position] = inputs[position]
                elif isinstance(op, ops.Carry):
                    places[-1] = [before[op.following]] if step else places[op.source]
                    values[position] = selection(position, -1, np.arange(rows))
                else:
                    values[position] = (
                        link(position, op, lanes) if isinstance(op, ops.Link) else copy(op, lanes, values)
                    )
                places.setdefault(position, []).append(values[position])
            before = values
    outputs = {
        name: changed(result, value=selection(result.value, result.value, np.arange(result.port.rows)))
        for name, result in graph.outputs.items()
    }
    whole = changed(graph, operations=tuple(operations), regions=(Region(),), outputs=outputs, public_ranges=ranges)
    return whole, [places[position] for position in range(len(graph.operations))]
