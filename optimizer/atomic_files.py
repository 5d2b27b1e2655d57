"""Writes files so that a failure, a kill or another writer leaves either what was there or all of what is new.

A file is first a *draft*, which has no name where the system allows that. It is *published* under its name while its
folder is locked, so that what it may replace cannot change between the check and the act.
"""

import errno
import glob
import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lathe.errors import InputError

Parts = Iterable[bytes | memoryview]

_JOURNAL = ".lathe-unfinished"
"""Identifies the files that `publish_together` has published so far."""


@dataclass(frozen=True)
class Draft:
    path: Path
    """The name under which the file will be published."""
    source: Path
    """The draft's present location: a hidden file, or its entry in /proc."""
    private: bool

    def publish(self) -> None:
        """Gives the draft its final name. The caller must hold the folder's lock, and have checked that any file of
        that name may be replaced.
        """
        if is_vacant(self.path):
            self.path.unlink(missing_ok=True)
        if self.source.parent == self.path.parent:
            (self.source.replace if self.path.exists() else self.source.rename)(self.path)
        elif self.path.exists():
            self._link(named := _draft_name(self.path))
            named.replace(self.path)
        else:
            self._link(self.path)
        if self.private:
            for stale in self.path.parent.glob(f".{glob.escape(self.path.name[:50])}.*.draft"):
                stale.unlink(missing_ok=True)

    def _link(self, path: Path) -> None:
        # Python follows the link in /proc only if it is given some descriptor, which an absolute path ignores.
        os.link(self.source, path, src_dir_fd=int(self.source.name))


def is_vacant(path: Path) -> bool:
    """Whether writing to `path` would lose nothing: there is no file, or only an empty one such as `mktemp` makes."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}")
    return not path.exists() or not path.stat().st_size


def write_atomically(
    path: Path, parts: Parts, check: Callable[[Path], object] = is_vacant, private: bool = False
) -> None:
    """Leaves at `path` either what was there or all of `parts`. `check` raises if what is there must stay."""
    with _writing(path):
        check(path)
    with drafted(path, parts, private) as draft, _writing(path), _locked(draft.path.parent):
        check(path)
        draft.publish()


@contextmanager
def drafted(path: Path, parts: Parts, private: bool = False) -> Iterator[Draft]:
    """Writes `parts` to a draft and syncs it to the disk. The draft takes the mode and group of the file at `path`,
    unless it is `private` to its owner.
    """
    with ExitStack() as cleanup:
        with _writing(path):
            path = Path(os.path.realpath(path))
            earlier = path.stat() if path.exists() and not private else None
            source, descriptor = _create(path, 0o600 if private or earlier else 0o666, cleanup)
            with open(descriptor, "wb", closefd=source.parent == path.parent) as file:
                if earlier and sys.platform != "win32":
                    with suppress(PermissionError):
                        os.chown(descriptor, -1, earlier.st_gid)
                    source.chmod(stat.S_IMODE(earlier.st_mode))
                file.writelines(parts)
                file.flush()
                os.fsync(descriptor)
        yield Draft(path, source, private)


def publish_together(folder: Path, drafts: Iterable[Draft], last: str, check: Callable[[Path], object]) -> None:
    """Publishes new files in `folder`, unless `check` refuses that folder. If the one named `last` is not reached, the
    others are removed: at once, or after a kill by whoever writes such files there next."""
    with _writing(folder), _locked(folder):
        _roll_back(folder)
        check(folder)
        try:
            with (folder / _JOURNAL).open("x", buffering=1) as journal:
                for draft in drafts:
                    print(_identity(draft.source.stat(), draft.path.name == last), file=journal)
                    draft.publish()
        finally:
            _roll_back(folder)


def clear_unfinished(folder: Path) -> None:
    """Removes what a killed `publish_together` left."""
    if (folder / _JOURNAL).exists():
        with _writing(folder), _locked(folder):
            _roll_back(folder)


def make_folder(folder: Path) -> None:
    """Creates a folder and any missing parents, and syncs them so that they outlast a power cut."""
    with _writing(folder):
        for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            with _locked(each.parent):
                each.mkdir(exist_ok=True)


def _create(path: Path, mode: int, cleanup: ExitStack) -> tuple[Path, int]:
    """Creates the file of a draft, and returns its path and descriptor.

    If possible the file has no name, so that it vanishes with its process. Only Linux has such files, and not on every
    file system.
    """
    if sys.platform == "linux" and (descriptors := Path("/proc/self/fd")).is_dir():
        with suppress(OSError):
            descriptor = os.open(path.parent, os.O_WRONLY | os.O_TMPFILE, mode)
            cleanup.callback(os.close, descriptor)
            return descriptors / str(descriptor), descriptor
    name = _draft_name(path)
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), mode)
    cleanup.callback(name.unlink, missing_ok=True)
    return name, descriptor


def _draft_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(8)}.draft")


def _identity(status: os.stat_result, last: bool) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{'last' if last else 'more'}"


def _roll_back(folder: Path) -> None:
    if not (journal := folder / _JOURNAL).exists():
        return
    journal.replace(journal)  # Windows, where folders have no lock, refuses this while the journal's writer lives.
    listed, found = set(journal.read_text().split()), {path: path.lstat() for path in folder.glob("[!.]*")}
    if not any(_identity(status, last=True) in listed for status in found.values()):
        for path, status in found.items():
            if _identity(status, last=False) in listed:
                path.unlink()
    journal.unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps other writers out of a folder, and then syncs it. Windows does neither, but never renames over a file."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with _where_supported():
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        with _where_supported():
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    """Ignores the errors of network file systems that cannot lock or sync a folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK):
            raise


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
