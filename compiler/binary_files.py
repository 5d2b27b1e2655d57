"""Names a binary file that was given where text belongs, and says what to do with it."""

import re

from lathe.compiler.strict_json import decoded
from lathe.errors import InputError

ONNX_START = rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a]"
_UNPACK = "unpack it first"
_SIGNATURES = {
    rb"\x1f\x8b": ("compressed with gzip", _UNPACK),
    rb"BZh[1-9]1AY&SY": ("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ": ("compressed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with zstd", _UNPACK),
    rb"\x04\x22\x4d\x18": ("compressed with lz4", _UNPACK),
    rb"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK),
    rb"Rar!\x1a": ("a RAR archive", _UNPACK),
    rb".{257}ustar(\0|  \0)": ("a tar archive", _UNPACK),
    rb"PK\x03\x04.*(xl/|\[Content_Types\])": ("an Excel workbook (.xlsx), or another Office document", None),
    rb"PK\x03\x04.*opendocument": ("an OpenDocument workbook or text", None),
    rb"PK\x03\x04.{26}[^\0]*?\.npy": ("a NumPy .npz archive", None),
    rb"PK\x03\x04.{26}[^\0]*?data\.pkl": ("a PyTorch file, which is a pickle that Lathe never loads", None),
    rb"PK\x03\x04": ("a zip archive", _UNPACK),
    rb"\xd0\xcf\x11\xe0": ("an Excel workbook (.xls), or another Office document", None),
    rb"PAR1\x15": ("a Parquet file", None),
    rb"ARROW1\0|FEA1\0": ("an Arrow or Feather file", None),
    rb"Obj\x01": ("an Avro file", None),
    rb"\x89HDF": ("an HDF5 file", None),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file", None),
    rb"SQLite format 3\0": ("an SQLite database", None),
    rb"\x93NUMPY": ("a NumPy array", None),
    rb"\x80[\x02-\x05]": ("a pickle, which Lathe never loads", None),
    ONNX_START: ("an ONNX model", None),
    rb"....TFL3": ("a TensorFlow Lite model", None),
    rb'...\0{5}\{"': ("a safetensors file", None),
    rb"%PDF-": ("a PDF document", None),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": ("an image", None),
    rb"\x7fELF|\0asm": ("machine code", None),
    rb"\x89LATHE": ("a program, keys or ciphertexts that Lathe stored", None),
}
"""For each signature that a file may start with: the kind of file, and any advice that is specific to it."""

SOURCE_ADVICE = (
    "a source is a Python function, a JSON graph, a netlist or an ONNX model. Export a trained model to ONNX, or give "
    "the fitted model to lathe.compile in Python"
)


def refuse_binary(content: bytes, advice: str) -> None:
    """Raises an InputError that names the kind of file if `content` is not text. `advice` says what to give instead."""
    start = content[:4096]
    for signature, (kind, own_advice) in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"it is {kind}; {own_advice or advice}")
    if len(re.findall("[\0-\x08\x0e-\x1f]", decoded(start))) > max(2, len(start) // 50):  # Text may have a stray one.
        raise InputError(f"it is a binary file, and not text; {advice}")
