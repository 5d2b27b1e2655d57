"""What the service answers with. The client reads the same models."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

FileKind = Literal["programs", "keys", "inputs"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]
UNFINISHED = ("queued", "running")


def address_of(path: Path) -> str:
    """The id that a file has on any server."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FieldProblem(BaseModel):
    field: str
    detail: str


class Problem(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldProblem] = []
    limit: str | None = None
    warnings: tuple[str, ...] = ()


class Health(BaseModel):
    status: Literal["ok"]
    version: str


class StoredFile(BaseModel):
    """A program, a set of evaluation keys, or ciphertexts. Its id is the SHA-256 of its file."""

    id: str
    bytes: int
    created: datetime


class Upload(StoredFile):
    """A file that has just been stored, with any warnings about it."""

    warnings: tuple[str, ...]


class Job(BaseModel):
    """One evaluation. `progress` goes from 0 to 1, and `attempts` counts the times that it was started."""

    id: str
    program: str
    keys: str
    state: JobState
    progress: float
    attempts: int
    error: str | None
    created: datetime
    started: datetime | None
    finished: datetime | None
    seconds: dict[str, float]
    guest: str | None = None
    """The id of the guest token that submitted it, if one did."""

    def __getitem__(self, output: str | int) -> str:
        """Names one of its results, by its name or its place in a tuple, as an input of a later job."""
        return f"{self.id}:{output if isinstance(output, str) else f'out{output}'}"


class Submission(Job):
    """A job that has just been queued, with any warnings about its program."""

    warnings: tuple[str, ...]


class GuestToken(BaseModel):
    """A token that only submits jobs to one program, under `keys` or else under keys of its own."""

    id: str
    program: str
    keys: str | None
    created: datetime


class NewGuestToken(GuestToken):
    """A guest token that has just been made. The service keeps only a digest of `token`."""

    token: str = Field(repr=False)
