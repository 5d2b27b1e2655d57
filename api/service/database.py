"""The SQLite database of a data folder, and its schema."""

import sqlite3
from pathlib import Path

from lathe.errors import InputError
from lathe.spelling import setting

FILE = "lathe.sqlite3"
MIGRATIONS = (
    """
    CREATE TABLE files (
        owner TEXT NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL, bytes INTEGER NOT NULL, created REAL NOT NULL,
        key_id TEXT, memory INTEGER NOT NULL, result_bytes INTEGER NOT NULL,
        PRIMARY KEY (owner, kind, id)
    );
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL,
        program TEXT NOT NULL, keys TEXT NOT NULL, bytes INTEGER NOT NULL, state TEXT NOT NULL DEFAULT 'queued',
        attempts INTEGER NOT NULL DEFAULT 0, crashes INTEGER NOT NULL DEFAULT 0, error TEXT,
        created REAL NOT NULL, started REAL, finished REAL, seconds TEXT NOT NULL DEFAULT '{}'
    );
    CREATE INDEX jobs_by_owner ON jobs (owner, bytes);
    CREATE INDEX jobs_by_state ON jobs (state, owner);
    """,
    """
    CREATE TABLE guests (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, program TEXT NOT NULL, keys TEXT, created REAL NOT NULL
    );
    CREATE TABLE guest_files (
        guest TEXT NOT NULL, owner TEXT NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL, created REAL NOT NULL,
        PRIMARY KEY (guest, kind, id)
    );
    CREATE INDEX guest_files_by_file ON guest_files (owner, kind, id);
    ALTER TABLE files ADD COLUMN kept INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE jobs ADD COLUMN guest TEXT;
    """,
)
"""Each takes the schema to the next version, which `user_version` holds. Released ones never change."""


def connect(folder: Path) -> sqlite3.Connection:
    """Each statement is a transaction. The lock lasts as long as the process, so a folder has one server."""
    database = None
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = sqlite3.connect(folder / FILE, timeout=2, isolation_level=None, check_same_thread=False)
        database.row_factory = sqlite3.Row
        # In this mode a commit does not wait for the disk, and still survives the process.
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
        )
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise InputError(f"it has schema version {version}, and this Lathe reads up to {len(MIGRATIONS)}")
        steps = "".join(MIGRATIONS[version:])
        database.executescript(f"BEGIN EXCLUSIVE; {steps} PRAGMA user_version = {len(MIGRATIONS)}; COMMIT")
    except (OSError, sqlite3.Error, InputError) as error:
        if database:
            database.close()
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        cause = "another server is using it" if busy else getattr(error, "strerror", error)
        raise InputError(f"cannot use the data folder {folder}: {cause}; give another as {setting('data')}") from None
    return database
