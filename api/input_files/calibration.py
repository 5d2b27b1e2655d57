"""Reads the data on which a model is calibrated: a .npy file, or a .npz archive with an array for each input."""

import io
import zipfile
import zlib
from math import inf
from pathlib import Path

from lathe.compiler.binary_files import refuse_binary
from lathe.compiler.graph.arrays import Values
from lathe.errors import InputError, blaming, require
from lathe.input_files.npy import MAGIC, read_npy

_ADVICE = "save the cases with numpy.save, or those of several inputs by name with numpy.savez"


@blaming("calibration")
def read_calibration(path: Path) -> Values | dict[str, Values]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return parse_calibration(path.name, content)


@blaming("calibration")
def parse_calibration(name: str, content: bytes, most_bytes: float = inf) -> Values | dict[str, Values]:
    """`most_bytes` bounds what an archive unpacks to."""
    try:
        if content.startswith(MAGIC):
            return read_npy(content)
        if content.startswith(b"PK"):
            return _archive(content, most_bytes)
        refuse_binary(content, _ADVICE)
        raise InputError(f"it is not a .npy file; {_ADVICE}")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _archive(content: bytes, most_bytes: float) -> dict[str, Values]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(each.file_size for each in archive.infolist())
            require(size <= most_bytes, f"it unpacks to {size:,} bytes, and the limit is {most_bytes:,}")
            return {name.removesuffix(".npy"): read_npy(archive.read(name)) for name in archive.namelist()}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InputError("it is not a .npz archive, or it is damaged") from None
