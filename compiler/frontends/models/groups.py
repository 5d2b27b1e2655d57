"""Divides the elements of all layers into groups that share a scale.

A scale is folded into weights, so elements that meet the same weight must share it: a group is a channel of a
convolution, or one neuron of a dense layer. So must elements that are compared or simply added.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.components import components
from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.layers import Layer, Model, Positions
from lathe.compiler.graph.floats import Doubles


class Groups:
    def __init__(self, model: Model) -> None:
        ends = list(accumulate((each.size for each in model.layers), initial=0))
        elements = {each: np.arange(each.size) + start for each, start in zip(model.layers, ends, strict=False)}
        pairs = [np.broadcast_arrays(*pair) for each in model.layers for pair in _ties(each, elements)]
        links = np.concatenate([np.zeros((0, 2), np.intp), *(np.stack(each, -1).reshape(-1, 2) for each in pairs)])
        labels = components(ends[-1], links)
        self._of = {layer: np.unique(labels[own], return_inverse=True)[1] for layer, own in elements.items()}
        self._labels = {layer: labels[own] for layer, own in elements.items()}

    def of(self, layer: Layer) -> Positions:
        """Numbers the groups of one layer from 0, and returns that of each element."""
        return self._of[layer]

    def reduced(self, layer: Layer, ufunc: np.ufunc, values: Doubles) -> Doubles:
        """Gives each element the reduction of its group's values, which lie along the last axis."""
        own = self._of[layer]
        order = np.argsort(own, kind="stable")
        starts = np.flatnonzero(np.diff(own[order], prepend=-1))
        return np.asarray(ufunc.reduceat(values[..., order], starts, axis=-1)[..., own])

    def mean(self, layer: Layer, values: Doubles) -> Doubles:
        own = self._of[layer]
        return np.asarray((np.bincount(own, values) / np.bincount(own))[own])

    def are_even(self, layer: Layer, *arrays: NDArray[Any]) -> bool:
        """Says whether each array has one value in each group."""
        return all(np.array_equal(self.reduced(layer, np.maximum, each), each) for each in arrays)

    def passed(self, values: Doubles, layer: Layer, other: Layer, default: float) -> Doubles:
        """Gives the elements of another layer the values that their groups have in this one."""
        labels, first = np.unique(self._labels[layer], return_index=True)
        places = np.searchsorted(labels, self._labels[other]).clip(max=labels.size - 1)
        return np.where(labels[places] == self._labels[other], values[first[places]], default)


def _ties(layer: Layer, elements: dict[Layer, Positions]) -> Iterator[tuple[Positions, Positions]]:
    own, sources = elements[layer], [elements[each] for each in layer.sources]
    match layer:
        case layers.Move():
            read = layer.picked(sources, -1)
            yield own[read >= 0], read[read >= 0]
        case layers.Contract():
            for rows in (sources[0][layer.taps], own.reshape(*layer.taps.shape[:2], -1)):
                yield rows[:, :1], rows[:, 1:]
        case layers.ArgMax():
            yield sources[0][layer.taps[:, :1]], sources[0][layer.taps]
        case layers.Reduction():
            yield own[:, None], sources[0][layer.taps]
        case layers.Affine() | layers.Add() | layers.Product() | layers.Clip():
            yield from ((own, each) for each in sources)
