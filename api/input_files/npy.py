"""Reads NumPy's .npy files, and never a pickle in one."""

import io
import warnings
from math import prod
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import check_shape
from lathe.errors import InputError

MAGIC = npy.MAGIC_PREFIX


def read_npy(content: bytes) -> Values:
    """The header is held to the file's length before anything is allocated, which `np.load` does not do."""
    stream, length = io.BytesIO(content), len(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(stream)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError):
        raise InputError("it is not a .npy file, or its header is damaged") from None
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which Lathe never loads; put integers past 64 bits in JSON or CSV")
    if dtype.kind not in "biuf":
        raise InputError(f"it holds values of type {dtype}, and not real numbers")
    expected = stream.tell() + prod(check_shape(shape)) * dtype.itemsize
    if length != expected or min(shape, default=0) < 0:
        raise InputError(f"it has {length:,} bytes, and one array of shape {shape} takes {expected:,}")
    return np.frombuffer(stream.read(expected - stream.tell()), dtype).reshape(
        shape, order="F" if fortran_order else "C"
    )
