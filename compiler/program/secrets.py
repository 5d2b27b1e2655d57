"""The names of a program's secret keys.

A program has one or more parts, each with a parameter set and keys of its own. A part's `large` secret is its GLWE
key, read as an LWE key, and its `small` secret is the LWE key that key switches lead to. Every part but the first
adds its number to those names. Packed values are under the secret `ring`.
"""

from functools import cache
from string import digits
from typing import Annotated

from pydantic import Field

Secret = Annotated[str, Field(pattern="^(large|small)([1-9][0-9]?)?$")]
RING = "ring"
AnySecret = Annotated[str, Field(pattern="^(ring|(large|small)([1-9][0-9]?)?)$")]
PartNumber = Annotated[int, Field(ge=0, le=99)]


@cache
def named(kind: str, part: int) -> str:
    """
    >>> named("large", 0), named("small", 2)
    ('large', 'small2')
    """
    return f"{kind}{part or ''}"


@cache
def kind_of(name: str) -> str:
    return name.rstrip(digits)


@cache
def part_of(name: str) -> int:
    return int(name.removeprefix(kind_of(name)) or 0)
