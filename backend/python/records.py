"""Hands stored records to the Rust runtime, and takes its records and its refusals back. Keys are not copied."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import TypeVar

import numpy as np

from lathe.backend import _native
from lathe.compiler.collector import rare_collections
from lathe.compiler.storage import Record, taken_apart, type_name
from lathe.errors import InputError
from lathe.spelling import setting

R = TypeVar("R", bound=Record)
_FLAG = re.compile(r"--(reusable|public-key|max-key-size|compatible-with)\b")


@rare_collections()
def handed(record: Record) -> "_native.Record":
    """Takes a record apart for the runtime, which reads its arrays of words where they are."""
    content, arrays = taken_apart(record)
    flat = (array.ravel() if array.dtype == np.uint64 else array.ravel().view(np.uint8) for array in arrays)
    return json.dumps(content), [(type_name(it.dtype), it.shape, items) for it, items in zip(arrays, flat, strict=True)]


def received(model: type[R], parts: "_native.Parts") -> R:
    """Makes a record of what the runtime returned, without copying its arrays."""
    content, held = parts
    arrays = [words.view(dtype)[: prod(shape)].reshape(shape) for dtype, shape, words in held]
    return model.model_validate(json.loads(content), context=dict(enumerate(arrays)))


def title_of(file: str | Path) -> str:
    """Spells a file's name for the runtime's errors, even if it is not UTF-8."""
    return os.fspath(file).encode(errors="backslashreplace").decode()


@contextmanager
def refusals() -> Iterator[None]:
    """Turns the runtime's refusals into `InputError`s, and spells the flags that they name as their reader does."""
    try:
        yield
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise InputError(_FLAG.sub(_spelled, str(error))) from None


def _spelled(flag: re.Match[str]) -> str:
    name = flag[1].replace("-", "_")
    return setting(name, True) if name in ("reusable", "public_key") else setting(name)
