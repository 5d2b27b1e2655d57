"""Unpacks a tar or zip archive of a design's files, within limits."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from stat import S_ISLNK
from typing import IO

from lathe.compiler.frontends.circuits.limits import MAX_FILES, check_count
from lathe.errors import InputError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def unpack(file: str, content: bytes, folder: Path, limit: int) -> list[Path]:
    """Writes the archive's files into `folder`, up to `limit` bytes in all, and lists them. It skips hidden ones."""
    written, room = list[Path](), limit
    try:
        for count, (name, member) in enumerate(_members(content), 1):
            check_count(count, MAX_FILES, "files")
            parts = PurePosixPath(name.replace("\\", "/")).parts
            if not parts or parts[0].startswith("/") or ".." in parts or ":" in name:
                raise InputError(f"its member {name[:100]!r} does not lie within it")
            if any(part.startswith(".") for part in parts):
                continue
            if member is None:
                raise InputError(f"its member {name[:100]!r} is a link or a device; pack the file itself")
            if (room := room - len(data := member.read(room + 1))) < 0:
                raise InputError(f"it holds more than {limit >> 20} MiB, which is the limit")
            (path := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            written.append(path)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except OSError as error:
        raise InputError(f"{file}: it cannot be unpacked: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"{file}: it is not a whole tar or zip archive: {error}") from None
    return sorted(set(written))


def _members(content: bytes) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yields the name of each member that is not a folder, with its contents if it is a plain file."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for each in (each for each in archive.infolist() if not each.is_dir()):
                yield each.filename, None if S_ISLNK(each.external_attr >> 16) else archive.open(each)
    else:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
            yield from (
                (each.name, tar.extractfile(each) if each.isfile() else None) for each in tar if not each.isdir()
            )
