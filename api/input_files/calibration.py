"""Reads the data on which a model is calibrated: a CSV or .npy file, or a .npz archive with an array for each input."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from math import inf
from pathlib import Path

from lathe.compiler.binary_files import refuse_binary
from lathe.compiler.frontends.models import CalibrationTable
from lathe.compiler.graph import Scaled
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.features import Features, as_features
from lathe.compiler.graph.floats import Doubles, floats
from lathe.compiler.strict_json import decoded
from lathe.errors import InputError, blaming, require
from lathe.input_files.found import at
from lathe.input_files.npy import MAGIC, read_npy
from lathe.input_files.tables import read_table

Data = Values | dict[str, Values] | CalibrationTable
_ADVICE = "save the cases as CSV or with numpy.save, or those of several inputs by name with numpy.savez"


@blaming("calibration")
def read_calibration(path: Path) -> Data:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return parse_calibration(path.name, content)


@blaming("calibration")
def parse_calibration(name: str, content: bytes, most_bytes: float = inf) -> Data:
    """`most_bytes` bounds what an archive unpacks to."""
    try:
        if content.startswith(MAGIC):
            return read_npy(content)
        if content.startswith(b"PK"):
            return _archive(content, most_bytes)
        refuse_binary(content, _ADVICE)
        text = decoded(content)
        require(text.strip(), "it is empty")
        is_other = name.lower().endswith((".npy", ".npz", ".json")) or text.lstrip().startswith(("{", "["))
        require(not is_other, f"it is neither CSV nor a .npy file; {_ADVICE}")
        return CalibrationTable(partial(_table, name, text))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _table(name: str, text: str, inputs: Mapping[str, Scaled]) -> tuple[dict[str, Doubles], Features | None]:
    with at(name):
        found = read_table(text, inputs, inputs)
        cases = list(found.cases.values())
        for each in inputs:
            require(each in cases[0], f"it has no column for input {each}")
        return {each: floats([case[each] for case in cases], each) for each in inputs}, as_features(found.columns)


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
