"""Measured speeds of a library's kernels on one machine."""

import json
from dataclasses import dataclass
from functools import cache
from importlib import resources


@dataclass(frozen=True)
class Profile:
    """Seconds on one thread. The three tuples have an entry for each N, from 2^least_log2_size up."""

    origin: str
    least_log2_size: int
    transform: tuple[float, ...]
    """For each coefficient of each polynomial that a gadget product transforms."""
    multiply: tuple[float, ...]
    """For each word of its key matrix."""
    stream: tuple[float, ...]
    """More for each word, when the matrix comes from memory."""
    switch_narrow: float
    """For each 32-bit word of a key-switch key."""
    switch_wide: float
    switch_stream: float
    """More for each byte, when that key comes from memory."""
    addition: float
    """For each word of a linear map."""


@cache
def profile(name: str) -> Profile:
    record = json.loads((resources.files("lathe.datasets") / f"profile-{name}.json").read_text(encoding="utf-8"))
    record |= {key: tuple(value) for key, value in record.items() if isinstance(value, list)}
    return Profile(**record)
