"""What the service answers with. The client reads the same models."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

FileKind = Literal["programs", "keys"]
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
    """A program, or a set of evaluation keys. Its id is the SHA-256 of its file."""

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


class Submission(Job):
    """A job that has just been queued, with any warnings about its program."""

    warnings: tuple[str, ...]
