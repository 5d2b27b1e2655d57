"""The data folder: each token's programs, keys and jobs.

A file is complete and in place before a row names it, and its row goes before it does. So whenever the process ends,
the rows are right, and the files that none names can be swept away.
"""

import json
import secrets
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import time
from typing import Any

from lathe.optimizer.quantities import format_bytes
from lathe.service import database
from lathe.service.evaluator import Facts
from lathe.service.records import UNFINISHED, FileKind, JobState
from lathe.service.refusals import LimitError

FILES = "lathe-files"
OVERHEAD_BYTES = 2**16
"""Each file and job is charged this besides its bytes, so that the limit on storage bounds their number too."""
LARGEST_INTEGER = 2**63 - 1

Row = sqlite3.Row


class Store:
    """Tokens share nothing, not even equal files: an upload that ended early would show that another has it.

    What a guest stores is its owner's, and is marked as the guest's too. A file that is not `kept` by the owner goes
    when the last guest who uploaded it deletes it.
    """

    def __init__(self, folder: Path, storage: int) -> None:
        self._database, self._files, self._storage = database.connect(folder), folder.absolute() / FILES, storage
        self._reserved = Counter[str]()
        self._files.mkdir(mode=0o700, exist_ok=True)
        self._sweep()

    def close(self) -> None:
        self._database.close()

    def _rows(self, statement: str, *values: object) -> list[Row]:
        return self._database.execute(statement, values).fetchall()

    def _sweep(self) -> None:
        named = {self.path(row["owner"], row["kind"], row["id"]) for row in self._rows("SELECT * FROM files")}
        for job in self._rows("SELECT id, state FROM jobs WHERE state IN ('queued', 'running', 'done')"):
            named.add(self.result(job["id"]) if job["state"] == "done" else self.inputs(job["id"]))
        for path in set(self._files.iterdir()) - named:
            path.unlink()

    def path(self, owner: str, kind: FileKind, id: str) -> Path:
        return self._files / f"{owner}-{id}.{kind}"

    def inputs(self, job: str) -> Path:
        return self._files / f"{job}.inputs"

    def result(self, job: str) -> Path:
        return self._files / f"{job}.result"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A name for a file, which is deleted unless it has been moved."""
        path = self._files / f"{secrets.token_hex(16)}.scratch"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def used(self, owner: str) -> int:
        charged = "SELECT total(bytes) + ? * count(*) FROM {} WHERE owner = ?"
        stored = sum(int(self._rows(charged.format(table), OVERHEAD_BYTES, owner)[0][0]) for table in ("files", "jobs"))
        return stored + OVERHEAD_BYTES * int(self._rows("SELECT count(*) FROM guests WHERE owner = ?", owner)[0][0])

    @contextmanager
    def reserving(self, owner: str, size: int) -> Iterator[None]:
        """Holds room for something that is on its way."""
        if (taken := self.used(owner) + self._reserved[owner]) + size + OVERHEAD_BYTES > self._storage:
            state = f"{format_bytes(taken)} of {format_bytes(self._storage)} is in use"
            advice = "delete programs, keys or jobs"
            raise LimitError("storage", f"there is no room for {format_bytes(size)} more: {state}; {advice}")
        self._reserved[owner] += size
        try:
            yield
        finally:
            self._reserved[owner] -= size

    def file(self, owner: str, kind: FileKind, id: str) -> Row | None:
        return next(iter(self._rows("SELECT * FROM files WHERE (owner, kind, id) = (?, ?, ?)", owner, kind, id)), None)

    def files(self, owner: str, kind: FileKind) -> list[Row]:
        return self._rows("SELECT * FROM files WHERE (owner, kind) = (?, ?) ORDER BY created", owner, kind)

    def add_file(
        self, owner: str, kind: FileKind, id: str, source: Path, facts: Facts, guest: str | None = None
    ) -> None:
        if not self.file(owner, kind, id):
            size = source.replace(self.path(owner, kind, id)).stat().st_size
            needs = (min(each, LARGEST_INTEGER) for each in (facts.memory, facts.result_bytes))
            statement = "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self._rows(statement, owner, kind, id, size, time(), facts.key_id, *needs, guest is None)
        if guest:
            self._rows("INSERT OR IGNORE INTO guest_files VALUES (?, ?, ?, ?, ?)", guest, owner, kind, id, time())
        else:
            self._rows("UPDATE files SET kept = 1 WHERE (owner, kind, id) = (?, ?, ?)", owner, kind, id)

    def guest_files(self, guest: str, kind: FileKind, id: str | None = None) -> list[Row]:
        """Lists what a guest has uploaded, or just that file, with the time at which the guest did."""
        statement = """
            SELECT id, bytes, memory, result_bytes, guest_files.created
            FROM guest_files JOIN files USING (owner, kind, id)
            WHERE guest = ? AND kind = ? AND id = coalesce(?, id) ORDER BY guest_files.created
        """
        return self._rows(statement, guest, kind, id)

    def release_file(self, guest: str, owner: str, kind: FileKind, id: str) -> None:
        """Takes a file from a guest, and deletes it unless someone else has it too."""
        self._rows("DELETE FROM guest_files WHERE (guest, kind, id) = (?, ?, ?)", guest, kind, id)
        others = self._rows("SELECT 1 FROM guest_files WHERE (owner, kind, id) = (?, ?, ?) LIMIT 1", owner, kind, id)
        if (row := self.file(owner, kind, id)) and not (row["kept"] or others or self.is_needed(owner, id)):
            self.delete_file(owner, kind, id)

    def is_needed(self, owner: str, id: str) -> bool:
        statement = "SELECT 1 FROM jobs WHERE state IN (?, ?) AND owner = ? AND ? IN (program, keys) LIMIT 1"
        return bool(self._rows(statement, *UNFINISHED, owner, id))

    def delete_file(self, owner: str, kind: FileKind, id: str) -> None:
        """Deletes a file, with the guest tokens that are for it."""
        self._rows("DELETE FROM guests WHERE owner = ? AND ? IN (program, keys)", owner, id)
        self._rows("DELETE FROM guest_files WHERE (owner, kind, id) = (?, ?, ?)", owner, kind, id)
        self._rows("DELETE FROM files WHERE (owner, kind, id) = (?, ?, ?)", owner, kind, id)
        self.path(owner, kind, id).unlink(missing_ok=True)

    def guest(self, id: str) -> Row | None:
        return next(iter(self._rows("SELECT * FROM guests WHERE id = ?", id)), None)

    def guests(self, owner: str) -> list[Row]:
        return self._rows("SELECT * FROM guests WHERE owner = ? ORDER BY created", owner)

    def add_guest(self, id: str, owner: str, program: str, keys: str | None) -> Row:
        """The owner then keeps those keys, even if another guest brought them."""
        self._rows("UPDATE files SET kept = 1 WHERE (owner, kind, id) = (?, 'keys', ?)", owner, keys)
        return self._rows("INSERT INTO guests VALUES (?, ?, ?, ?, ?) RETURNING *", id, owner, program, keys, time())[0]

    def delete_guest(self, id: str) -> None:
        self._rows("DELETE FROM guests WHERE id = ?", id)

    def job(self, owner: str, id: str) -> Row | None:
        return next(iter(self._rows("SELECT * FROM jobs WHERE (owner, id) = (?, ?)", owner, id)), None)

    def latest_jobs(self, owner: str, count: int, before: int | None, guest: str | None = None) -> list[Row]:
        """Lists an owner's jobs, or just those of one of its guests."""
        seen = "owner = ? AND (? IS NULL OR guest = ?) AND number < ?"
        statement = f"SELECT * FROM jobs WHERE {seen} ORDER BY number DESC LIMIT ?"
        return self._rows(statement, owner, guest, guest, before or LARGEST_INTEGER, count)

    def running(self) -> list[Row]:
        return self._rows("SELECT * FROM jobs WHERE state = 'running'")

    def next_jobs(self) -> list[Row]:
        """The oldest queued job of each token."""
        return self._rows("SELECT *, min(number) FROM jobs WHERE state = 'queued' GROUP BY owner ORDER BY number")

    def unfinished(self, owner: str) -> int:
        return int(
            self._rows("SELECT count(*) FROM jobs WHERE state IN (?, ?) AND owner = ?", *UNFINISHED, owner)[0][0]
        )

    def job_counts(self) -> dict[str, int]:
        return {row[0]: row[1] for row in self._rows("SELECT state, count(*) FROM jobs GROUP BY state")}

    def stored_bytes(self) -> float:
        return float(self._rows("SELECT (SELECT total(bytes) FROM files) + (SELECT total(bytes) FROM jobs)")[0][0])

    def add_job(
        self, owner: str, program: str, keys: str, inputs: Path, result_bytes: int, guest: str | None = None
    ) -> Row:
        """It is charged for its result already, so that no finished work is lost for lack of room."""
        size = inputs.replace(self.inputs(id := secrets.token_hex(16))).stat().st_size + result_bytes
        statement = "INSERT INTO jobs (id, owner, program, keys, bytes, created, guest) VALUES (?, ?, ?, ?, ?, ?, ?)"
        return self._rows(f"{statement} RETURNING *", id, owner, program, keys, size, time(), guest)[0]

    def update_job(self, id: str, **fields: Any) -> None:
        self._rows(f"UPDATE jobs SET {', '.join(f'{name} = ?' for name in fields)} WHERE id = ?", *fields.values(), id)

    def finish_job(self, id: str, result: Path, seconds: dict[str, float]) -> None:
        size = result.replace(self.result(id)).stat().st_size
        self.update_job(id, state="done", finished=time(), bytes=size, seconds=json.dumps(seconds))
        self.inputs(id).unlink(missing_ok=True)

    def abandon_job(self, id: str, state: JobState, error: str | None = None) -> None:
        self.update_job(id, state=state, finished=time(), bytes=0, error=error)
        self.inputs(id).unlink(missing_ok=True)

    def delete_job(self, id: str) -> None:
        self._rows("DELETE FROM jobs WHERE id = ?", id)
        for path in (self.inputs(id), self.result(id)):
            path.unlink(missing_ok=True)
