"""A binary file where text belongs is named for what it is."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.commands import lathe_command

TABLE = b"x\n1\n"


def zipped(name):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, TABLE)
    return stream.getvalue()


FILES = {
    "a.parquet": (b"PAR1\x15\x04\x15\x20\x00PAR1", "a Parquet file"),
    "a.csv.gz": (gzip.compress(TABLE), "compressed with gzip; unpack it"),
    "a.csv.bz2": (bz2.compress(TABLE), "compressed with bzip2; unpack it"),
    "a.csv": (lzma.compress(TABLE), "compressed with xz; unpack it"),
    "a.tar": (tarfile.TarInfo("a.csv").tobuf(), "a tar archive; unpack it"),
    "a.zip": (zipped("a.csv"), "a zip archive; unpack it"),
    "a.xlsx": (zipped("xl/workbook.xml"), "an Excel workbook"),
    "a.npz": (zipped("x.npy"), "a NumPy .npz archive"),
    "a.py": (bytes(range(1, 256)) + b"\0", "a binary file"),
}


@pytest.mark.parametrize("name", FILES)
def test_the_message_names_the_file_and_what_to_do(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content, kind = FILES[name]
    Path(name).write_bytes(content)
    Path("f.py").write_text("import lathe\nf = lathe.function(x=lathe.Int(0, 3))(lambda x: x)\n")
    for command, advice in (
        (("run", "f.py", "--inputs", name), "as CSV, JSON or .npy"),
        (("run", "f.py", "--input", f"x={name}"), "as CSV, JSON or .npy"),
        (("compile", name), "a source is a Python function"),
        (("check", name.replace(".py", ".bin")), "JSON or Rust source"),
    ):
        Path("a.bin").write_bytes(content)
        status, _, message = lathe_command(*command)
        assert status == 2 and f": it is {kind}" in message
        assert advice in message or "unpack" in kind
