"""Starts the HTTP service."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lathe.errors import check_count
from lathe.settings import FileName, spelled_out


def print_address(url: str, folder: Path) -> None:
    print(f"Serving on {url}; Ctrl-C stops it\nData is kept in {folder}", flush=True)


@spelled_out
def serve(
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    tokens: FileName | None = None,
    allow_origins: Sequence[str] | None = None,
    data: FileName | None = None,
    limits: Mapping[str, int | str] | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    announce: Callable[[str, Path], None] = print_address,
) -> None:
    """Runs the HTTP service and its web page until it is interrupted.

    `port` 0 picks a free port. A `host` that other machines can reach needs `tokens`, a file with a bearer token on
    each line. Web pages from `allow_origins` may call the service. Programs, keys and jobs are stored in the folder
    `data`, and `limits` changes what they may use, as in {"storage": "20GB"}. Jobs run on `threads` threads, or on the
    Dask cluster at `scheduler`. Once the port is open, `announce` is called with the URL and the data folder.
    """
    from lathe.service import access, server
    from lathe.service.evaluator import Machines
    from lathe.service.limits import Limits

    check_count("port", port, 0, 65535)
    if threads is not None:
        check_count("threads", threads, 1, 1024)
    origins = [allow_origins] if isinstance(allow_origins, str) else allow_origins or ()
    server.serve(
        host,
        port,
        announce,
        data=Path(data) if data else None,
        tokens=access.read_tokens(Path(tokens)) if tokens else [],
        origins=list(map(access.read_origin, origins)),
        limits=Limits.parse(limits or {}),
        machines=Machines(threads, scheduler),
    )
