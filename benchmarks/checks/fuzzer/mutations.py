"""Changes a JSON value, or a stored file's header and arrays, in ways that tend to stay nearly valid."""

import copy
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

EDGES = [0, 1, 2, 3, 16, 17, 63, 64, 65, 99, 128, 4096, 10**400]
EDGES += [2**bits + step for bits in (8, 16, 18, 21, 24, 30, 31, 32, 53, 61, 63, 64, 200) for step in (-1, 0)]
FLOATS = [0.0, -0.5, -1e-300, 1e-300, 1e300, -1e300, -64.0, -128.0, 2000.0, float("nan"), float("inf")]
STRANGERS = [None, True, "", "\ud800", "\0", "x" * 5000, [], {}, [[]], [0] * 70, -1, 0.5]
TYPES = ["uint8", "uint16", "uint32", "uint64", "int64"]

Place = tuple[Any, Any]
"""A list or an object, and an index or a name in it."""


def places(value: Any) -> Iterator[Place]:
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def donors_among(samples: list[Any]) -> dict[str, list[Any]]:
    """For each field's name, the values that the samples have under it."""
    donors: dict[str, list[Any]] = {}
    for holder, key in places(samples):
        if isinstance(key, str):
            donors.setdefault(key, []).append(holder[key])
    return donors


class Mutator:
    def __init__(self, chance: Random, donors: dict[str, list[Any]]) -> None:
        self.chance, self.donors = chance, donors

    def value(self, root: Any, within: str | None = None) -> None:
        """Changes one thing, inside a field of that name if there is one."""
        everywhere = list(places(root))
        near = [place for holder, key in everywhere if key == within for place in places(holder[key])] or everywhere
        if not near:
            return
        # Choosing the field first keeps a thousand operations from drowning one parameter.
        field = self.chance.choice(list(dict.fromkeys(_field(key) for _, key in near)))
        holder, key = self.chance.choice([place for place in near if _field(place[1]) == field])
        old, roll = holder[key], self.chance.random()
        if isinstance(old, list) and old and roll < 0.4:
            holder, key = self.chance.choice(list(places(old)))
            old, roll = holder[key], self.chance.random()
        if roll < 0.05:
            del holder[key]
        elif roll < 0.12:
            holder[key] = copy.deepcopy(self.chance.choice(STRANGERS))
        elif roll < 0.3 and key in self.donors:
            holder[key] = copy.deepcopy(self.chance.choice(self.donors[key]))
        elif isinstance(old, dict | list):
            self._members(old)
        else:
            holder[key] = new = self._scalar(old, everywhere)
            if isinstance(key, str) and self.chance.random() < 0.5:  # What is stated twice must change twice.
                for other, name in everywhere:
                    if name == key and type(other[name]) is type(old) and other[name] == old:
                        other[name] = new

    def integer(self, old: int) -> int:
        near = [old + 1, old - 1, old * 2, old // 2, -old, self.chance.randrange(8)]
        return self.chance.choice(near if self.chance.random() < 0.55 else [*EDGES, -self.chance.choice(EDGES)])

    def _scalar(self, old: Any, everywhere: list[Place]) -> Any:
        if isinstance(old, bool):
            return not old
        if isinstance(old, int):
            return self.integer(old)
        if isinstance(old, str):
            return self.chance.choice([holder[key] for holder, key in everywhere if isinstance(holder[key], str)])
        return self.chance.choice(FLOATS + ([old + 1, old * 2] if old else []))

    def _members(self, holder: Any) -> None:
        if isinstance(holder, dict):
            name = self.chance.choice([*holder, *self.chance.sample(list(self.donors), 2)])
            if name in holder:
                holder[f"{name}1"] = holder.pop(name) if self.chance.random() < 0.5 else copy.deepcopy(holder[name])
            else:
                holder[name] = copy.deepcopy(self.chance.choice(self.donors[name]))
        elif not holder or self.chance.random() < 0.2:
            holder[:] = [] if holder else [self.integer(1)]
        else:
            first, second = (self.chance.randrange(len(holder)) for _ in range(2))
            if self.chance.random() < 0.5:
                holder[first], holder[second] = holder[second], holder[first]
            else:
                holder[first:first] = [copy.deepcopy(holder[second]) for _ in range(self.chance.choice((1, 1, 1, 70)))]

    def arrays(self, arrays: list[NDArray[Any]], among: Sequence[int]) -> None:
        """Changes one of the arrays with those numbers, and perhaps the lengths of the others with it."""
        number, roll = self.chance.choice(among), self.chance.random()
        array = arrays[number]
        if roll < 0.5 and array.size:
            changed, at = array.copy(), self.chance.randrange(array.size)
            word = np.uint64(self.integer(int(array.flat[at])) % 2**64).astype(array.dtype)
            changed.flat[at if roll < 0.4 else slice(None)] = word
            arrays[number] = changed
        elif roll < 0.55:
            arrays[number] = array.astype(self.chance.choice(TYPES))
        else:
            old = self.chance.choice(array.shape)
            new = self.chance.choice((0, 0, 1, old + 1, max(old - 1, 0), 2 * old, old // 2, 64, 129, 2**40))
            for other in among if roll > 0.65 else [number]:
                axes = range(3) if self.chance.random() < 0.5 else [array.shape.index(old)]
                shape = [new if size == old and axis in axes else size for axis, size in enumerate(arrays[other].shape)]
                if prod(shape) <= 2**18 and prod(filter(None, shape)) < 2**60:
                    arrays[other] = np.resize(arrays[other], shape)

    def content(self, content: bytes) -> bytes:
        start = self.chance.randrange(len(content))
        piece = content[self.chance.randrange(len(content)) :][: self.chance.randrange(20)]
        insertions = [b"", piece, self.chance.randbytes(1), b"[" * 2000, b"e999", b".0", b"\xff" * 8]
        end = self.chance.choice((start, start + 1, start + len(piece), len(content)))
        return content[:start] + self.chance.choice(insertions) + content[end:]


def _field(key: str | int) -> str:
    return key if isinstance(key, str) else ""


@dataclass
class Stored:
    """A file in the container of docs/reference/formats.md, read and written here without Lathe's own code."""

    magic: bytes
    header: dict[str, Any]
    arrays: list[NDArray[Any]]

    @classmethod
    def parse(cls, content: bytes) -> Self:
        end = 16 + int.from_bytes(content[8:16], "little")
        header, offset, arrays = json.loads(content[16:end]), end + 32, []
        for dtype, shape in header.pop("arrays"):
            arrays.append(np.frombuffer(content, dtype, prod(shape), offset).reshape(shape))
            offset += arrays[-1].nbytes
        return cls(content[:8], header, arrays)

    def listing(self) -> dict[str, Any]:
        return {"arrays": [[array.dtype.name, list(array.shape)] for array in self.arrays]} | self.header

    def content(self) -> bytes:
        """With both checksums right."""
        header, body = json.dumps(self.listing()).encode(), b"".join(array.tobytes() for array in self.arrays)
        checked = (part + hashlib.sha256(part).digest() for part in (header, body))
        return self.magic + len(header).to_bytes(8, "little") + b"".join(checked)
