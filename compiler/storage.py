"""The container that programs, keys and ciphertexts are stored in. docs/reference/formats.md describes it."""

import hashlib
import json
import reprlib
from collections.abc import Callable, Iterable
from functools import cache, partial
from math import prod
from pathlib import Path
from threading import Thread
from typing import Annotated, Any, BinaryIO, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
)

from lathe.compiler.checked import Checked
from lathe.compiler.collector import rare_collections
from lathe.compiler.upgrade import OLD_VERSION, upgrade
from lathe.errors import InputError
from lathe.optimizer.atomic_files import Parts, is_vacant, write_atomically

MAGIC = b"\x89LATHE\r\n"
VERSION = 2
_DIGEST_BYTES = 32
_LONGEST_EMPTY = 2**24
_PIECE_BYTES = 2**22

Kind = Literal["program", "client", "secret keys", "evaluation keys", "public keys", "rekeying keys", "ciphertexts"]


class Record(Checked):
    """Part of a stored header. Its array fields are written raw, after the header."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )


R = TypeVar("R", bound=Record)
M = TypeVar("M", bound=BaseModel)


def changed(record: M, **fields: object) -> M:
    """Returns a copy with those fields, which is checked again."""
    return type(record)(**{name: getattr(record, name) for name in type(record).model_fields} | fields)


def _reader(dtype: type[np.integer[Any]], axes: int) -> PlainValidator:
    def read(value: Any, info: ValidationInfo) -> NDArray[Any]:
        if info.context is None:
            return np.ascontiguousarray(value, dtype)
        array: NDArray[Any] | None = info.context.get(value) if type(value) is int else None
        if array is None or array.dtype != dtype or array.ndim != axes:
            raise InputError(f"expected the number of a {np.dtype(dtype).name} array with {axes} axes")
        return array

    return PlainValidator(read)


def _narrow_reader(axes: int) -> PlainValidator:
    def read(value: Any, info: ValidationInfo) -> NDArray[Any]:
        if info.context is None:
            reach = max(-int(value.min(initial=0)), int(value.max(initial=0)) + 1)
            return np.ascontiguousarray(value, np.min_scalar_type(-reach))
        array: NDArray[Any] | None = info.context.get(value) if type(value) is int else None
        if array is None or array.dtype.kind != "i" or array.ndim != axes:
            raise InputError(f"expected the number of a signed array with {axes} axes")
        return array

    return PlainValidator(read)


def _set_aside(array: NDArray[Any], info: SerializationInfo) -> int:
    assert info.context is not None
    info.context.append(array)
    return len(info.context) - 1


_WRITER = PlainSerializer(_set_aside)
Bytes = Annotated[NDArray[np.uint8], _reader(np.uint8, 1), _WRITER]
Entries = Annotated[NDArray[np.uint16], _reader(np.uint16, 2), _WRITER]
Indices = Annotated[NDArray[np.uint32], _reader(np.uint32, 1), _WRITER]
IndexRows = Annotated[NDArray[np.uint32], _reader(np.uint32, 2), _WRITER]
Integers = Annotated[NDArray[np.int64], _reader(np.int64, 1), _WRITER]
IntegerSets = Annotated[NDArray[np.int64], _reader(np.int64, 3), _WRITER]
Narrow = Annotated[NDArray[np.signedinteger[Any]], _narrow_reader(1), _WRITER]
"""Integers in the narrowest signed type that holds them, as are `NarrowSets`."""
NarrowSets = Annotated[NDArray[np.signedinteger[Any]], _narrow_reader(3), _WRITER]
Words = Annotated[NDArray[np.uint64], _reader(np.uint64, 1), _WRITER]
WordRows = Annotated[NDArray[np.uint64], _reader(np.uint64, 2), _WRITER]
WordSets = Annotated[NDArray[np.uint64], _reader(np.uint64, 3), _WRITER]


def _check_empty(shape: list[int]) -> list[int]:
    """Refuses an empty array with a very long axis. The file's length bounds the lengths of every other array."""
    if 0 in shape and prod(filter(None, shape)) > _LONGEST_EMPTY:
        raise InputError("an empty array has too long an axis")
    return shape


_Shape = Annotated[list[Annotated[int, Field(ge=0, lt=2**48)]], Field(max_length=3), AfterValidator(_check_empty)]


class _Header(Record):
    kind: Kind
    version: int
    arrays: list[tuple[Literal["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"], _Shape]]
    content: dict[str, Any]


def save(path: str | Path, kind: Kind, record: Record) -> None:
    check = partial(check_replaceable, kind=kind)
    write_atomically(Path(path), serialized(kind, record), check, private=kind == "secret keys")


def taken_apart(record: Record) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    """Returns a record's fields, in which a number stands for each array, and those arrays."""
    arrays = list[NDArray[Any]]()
    return record.model_dump(context=arrays), arrays


@rare_collections()
def serialized(kind: Kind, record: Record) -> Parts:
    """Returns the bytes of a file, in parts that share their memory with the record's arrays."""
    content, arrays = taken_apart(record)
    shapes = [(type_name(array.dtype), array.shape) for array in arrays]
    header = json.dumps({"kind": kind, "version": VERSION, "arrays": shapes, "content": content}).encode()
    raw = [_raw(array.astype(array.dtype.newbyteorder("<"), copy=False)) for array in arrays]
    return [MAGIC, len(header).to_bytes(8, "little"), header, _digest([header]), *raw, _digest(raw)]


def fingerprint(record: Record) -> str:
    """Returns a digest that is the same for equal records, in any process."""
    content, arrays = taken_apart(record)
    header = json.dumps([content, [array.shape for array in arrays]])
    return _digest([header.encode(), *map(_raw, arrays)]).hex()


def check_replaceable(path: Path, kind: str) -> None:
    """Raises if a file of that kind may not replace the one at `path`, which is of another kind, or holds keys, or may
    hold keys.
    """
    if is_vacant(path):
        return
    advice = "delete it or choose another place"
    if not is_stored(path):
        raise InputError(f"cannot write {path}: it holds something other than {_with_article(kind)}; {advice}")
    try:
        found = kind_of(path)
    except InputError as error:
        raise InputError(f"{error}. It may hold keys, which Lathe never overwrites; {advice}") from None
    if found.endswith("keys"):
        raise InputError(f"{path} holds {found}, which Lathe never overwrites; {advice}")
    if found != kind:
        raise InputError(f"cannot write {path}: it holds {_with_article(found)}, not {_with_article(kind)}; {advice}")


def _with_article(kind: str) -> str:
    return {"program": "a program", "client": "a client file"}.get(kind, kind)


def is_stored(path: str | Path) -> bool:
    """Whether the file starts as one of Lathe's does, even if it is truncated."""
    if not Path(path).is_file():
        return False
    with _open(Path(path)) as file:
        start = file.read(len(MAGIC))
    return bool(start) and MAGIC.startswith(start[:6])


def kind_of(path: str | Path) -> Kind:
    with _open(Path(path)) as file:
        return _read_header(file, Path(path)).kind


@rare_collections()
def load(path: str | Path, kind: Kind, model: type[R]) -> R:
    """Reads a file of that kind, in any format version, and validates all of it."""
    path = Path(path)
    with _open(path) as file:
        header = _read_header(file, path)
        if header.kind != kind:
            raise InputError(f"{path} holds {_with_article(header.kind)}, not {_with_article(kind)}")
        sizes = [prod(shape) * np.dtype(dtype).itemsize for dtype, shape in header.arrays]
        expected, size = file.tell() + sum(sizes) + _DIGEST_BYTES, path.stat().st_size
        if size != expected:
            fault = "is truncated" if size < expected else "is damaged"
            raise InputError(f"{path} {fault}: it has {size:,} bytes, and should have {expected:,}")
        arrays = [np.empty(shape, np.dtype(dtype).newbyteorder("<")) for dtype, shape in header.arrays]
        if _read_arrays(file, arrays) != file.read():
            raise InputError(f"{path} is damaged: its checksum does not match")
    if header.version == OLD_VERSION:
        try:
            upgrade(kind, header.content, arrays)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
            raise InputError(
                f"{path} is not valid: it states format version {OLD_VERSION}, but does not follow that format"
            ) from None
    return _validated(path, model, header.content, dict(enumerate(arrays)))


def _read_arrays(file: BinaryIO, arrays: list[NDArray[Any]]) -> bytes:
    """Fills the arrays, and returns their digest. Another thread digests each few megabytes while the next are read."""
    digest, pieces, start = hashlib.sha256(), list[memoryview](), file.tell()
    helper = None
    for raw in map(_raw, arrays):
        for at in range(0, len(raw), _PIECE_BYTES):
            pieces.append(raw[at : at + _PIECE_BYTES])
            file.readinto(pieces[-1])  # type: ignore[attr-defined]
            if file.tell() - start >= _PIECE_BYTES:
                if helper:
                    helper.join()
                helper = _started(partial(list, map(digest.update, pieces)))
                pieces, start = [], file.tell()
    if helper:
        helper.join()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


def _started(work: Callable[[], object]) -> Thread | None:
    """Starts a thread, or does the work at once if none can start. A pool would refuse once the main thread ends."""
    try:
        (thread := Thread(target=work)).start()
    except RuntimeError:
        work()
        return None
    return thread


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read_header(file: BinaryIO, path: Path) -> _Header:
    start = file.read(len(MAGIC) + 8)
    if not start or not MAGIC.startswith(start[:6]):
        raise InputError(f"{path} is {'not a Lathe program, key or ciphertext file' if start else 'empty'}")
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise InputError(f"{path} is damaged: its line ends were changed, as when a binary file is copied as text")
    length = int.from_bytes(start[len(MAGIC) :], "little")
    if len(MAGIC) + 8 + length + _DIGEST_BYTES > path.stat().st_size:
        raise InputError(f"{path} is truncated: it ends inside its header")
    text = file.read(length)
    if file.read(_DIGEST_BYTES) != _digest([text]):
        raise InputError(f"{path} is damaged: the checksum of its header does not match")
    try:
        fields = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path} is damaged: its header is not a JSON object") from None
    if fields.get("version") not in (OLD_VERSION, VERSION):
        found = reprlib.repr(fields.get("version"))
        raise InputError(f"{path} has format version {found}, and this Lathe reads versions up to {VERSION}")
    return _validated(path, _Header, fields, {})


def _validated(path: Path, model: type[R], fields: object, arrays: dict[int, NDArray[Any]]) -> R:
    try:
        return model.model_validate(fields, context=arrays)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = f" at {'.'.join(str(part)[:60] for part in problem['loc'])}" if problem["loc"] else ""
        raise InputError(f"{path} is not valid{place}: {problem['msg'].removeprefix('Value error, ')}") from None


@cache
def type_name(dtype: np.dtype[Any]) -> str:
    """Returns `dtype.name` from a cache. NumPy works it out anew each time, and a deep program has a million arrays."""
    return dtype.name


def _raw(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _digest(parts: Iterable[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()
