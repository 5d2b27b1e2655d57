"""Integer networks with seeded weights, in the shapes and ranges that training gives."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import lathe
from lathe import Int


def weights(seed: int, deviation: float, top: int, *shape: int) -> np.ndarray:
    return np.clip(np.round(np.random.default_rng(seed).normal(0, deviation, shape)), -top, top).astype(int)


@lathe.function(x=Int(0, 255, shape=(1000, 30)))
def labels_1000(x: Any) -> Any:
    return (x - 128) @ weights(0, 45, 127, 30) + 1234 > 0


@lathe.function(x=Int(0, 255, shape=(784,)))
def neuron8(x: Any) -> Any:
    """Its sum spans just over 2^22."""
    return np.clip(((x @ weights(3, 28, 127, 784)) * 223) >> 19, 0, 255)


def _hidden(x: Any) -> Any:
    return np.clip((x @ weights(2, 7 / 4.5, 7, 784, 128)) * 250 >> 15, 0, 15)


hidden4 = lathe.function(x=Int(0, 15, shape=(784,)))(_hidden)
mlp4 = lathe.function(x=Int(0, 15, shape=(784,)))(lambda x: _hidden(x) @ weights(4, 7 / 3, 7, 128, 10))


def _activated(sums: Any, terms: int) -> Any:
    """The shift keeps the activations' size from one layer to the next."""
    return np.clip(sums >> (3 * terms).bit_length() // 2, 0, 15)


def _dense(x: Any, sizes: list[int]) -> Any:
    *inner, last = (weights(seed, 2.5, 7, *shape) for seed, shape in enumerate(pairwise(sizes)))
    for matrix in inner:
        x = _activated(x @ matrix, len(matrix))
    return x @ last


def _convolved(x: Any, channels: int, size: int, padding: int = 0) -> Any:
    windows = sliding_window_view(np.pad(x, ((padding,) * 2, (padding,) * 2, (0, 0))), (size, size), axis=(0, 1))
    kernel = weights(channels, 2.5, 7, x.shape[2], size, size, channels)
    return _activated(np.tensordot(windows, kernel, 3), kernel[..., 0].size)


def _pooled(x: Any) -> Any:
    return x.reshape(x.shape[0] // 2, 2, x.shape[1] // 2, 2, -1).max(axis=(1, 3))


@lathe.function(x=Int(0, 15, shape=(784,)))
def deep20(x: Any) -> Any:
    return _dense(x, [784, *[92] * 19, 10])


@lathe.function(x=Int(0, 15, shape=(28, 28, 1)))
def lenet(x: Any) -> Any:
    return _dense(_pooled(_convolved(_pooled(_convolved(x, 6, 5)), 16, 5)).ravel(), [256, 120, 84, 10])


@lathe.function(x=Int(0, 15, shape=(32, 32, 3)))
def vgg9(x: Any) -> Any:
    for channels in (64, 128, 256):
        x = _pooled(_convolved(_convolved(x, channels, 3, 1), channels, 3, 1))
    return _dense(x.ravel(), [4096, 512, 512, 10])
