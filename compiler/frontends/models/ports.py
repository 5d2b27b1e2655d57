"""Lets a layer choose the grid of the inputs that it reads, so that the client's rounding is the only one."""

import numpy as np

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.layers import Layer, Model, in_order
from lathe.compiler.graph.floats import Doubles


def inputs_behind(model: Model, reader: Layer) -> list[layers.Input]:
    """Returns the inputs that only `reader` reads, each element at most once, and only moved or scaled.

    It returns none if `reader` reads anything else.
    """
    path = in_order([reader.source], lambda each: isinstance(each, layers.Move | layers.Affine))
    others = [each for each in model.layers if each is not reader and each not in path]
    if any(source in path for each in others for source in each.sources):
        return []
    numbers: dict[Layer, Doubles] = {}
    for each in path:
        if isinstance(each, layers.Input) and not each.ends:
            numbers[each] = np.arange(each.size, dtype=float) + sum(known.size for known in numbers)
        elif isinstance(each, layers.Move) and not each.constants.size:
            numbers[each] = each.picked((numbers[source] for source in each.sources), 0)
        elif isinstance(each, layers.Affine) and (each.factor > 0).all():
            numbers[each] = numbers[each.source]
        else:
            return []
    is_once = np.unique(numbers[reader.source]).size == reader.source.size
    return [each for each in path if isinstance(each, layers.Input) and is_once]


def passed_back(layer: Layer, grid: Doubles) -> dict[Layer, Doubles]:
    """Carries a grid, as rows (offset, step, top), back from `layer` to each layer behind it. An unread element has the
    top 0.
    """
    path = in_order([layer])
    grids = {each: np.repeat([[0.0], [1], [0]], each.size, axis=1) for each in path} | {layer: grid}
    for each in reversed(path):
        own, read = grids[each], grids[each][2] > 0
        if isinstance(each, layers.Affine):
            back = np.stack([(own[0] - each.offset) / each.factor, own[1] / each.factor, own[2]])
            grids[each.source][:, read] = back[:, read]
        elif isinstance(each, layers.Move):
            places = each.positions
            for source in each.sources:
                inside = read & (places >= 0) & (places < source.size)
                grids[source][:, places[inside]] = own[:, inside]
                places = places - source.size
    return grids
