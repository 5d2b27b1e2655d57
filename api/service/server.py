"""Opens the port and the data folder, and serves."""

import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import current_thread, main_thread

import uvicorn
from platformdirs import user_data_path

from lathe.errors import InputError
from lathe.service.access import is_loopback
from lathe.service.app import create_app
from lathe.service.evaluator import Machines
from lathe.service.limits import Limits
from lathe.service.state import Service
from lathe.spelling import setting, speaking

SHUTDOWN_SECONDS = 3
KEEP_ALIVE_SECONDS = 75
"""Longer than clients keep a connection, so that it is never closed under a request."""


def serve(
    host: str,
    port: int,
    announce: Callable[[str, Path], None],
    *,
    data: Path | None,
    tokens: Sequence[str],
    origins: Sequence[str],
    limits: Limits,
    machines: Machines,
) -> None:
    """Serves until interrupted. `announce` gets the URL and the data folder once the port is open."""
    with _listen(host, port, bool(tokens)) as listener, _data_folder(data, port) as folder:
        app = create_app(Service(folder, limits, len(set(tokens)) > 1, machines), tokens, origins)
        config = uvicorn.Config(
            app,
            log_config=None,  # Any other closes the log files that the caller has open.
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        shown = host if host == "localhost" or tokens else listener.getsockname()[0]
        with _exiting_on_termination(), speaking("http"):
            announce(f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}", folder)
            uvicorn.Server(config).run([listener])


@contextmanager
def _exiting_on_termination() -> Iterator[None]:
    """Uvicorn raises SIGTERM again when it has shut down. Exiting then lets the port and the folder be closed."""
    with ExitStack() as stack:
        if current_thread() is main_thread():  # No other may handle signals.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit()))
        yield


def _listen(host: str, port: int, has_tokens: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not has_tokens and not is_loopback(str(address[0])):
            raise InputError(f"other machines can reach {host}, so serving there needs {setting('tokens', 'FILE')}")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _data_folder(given: Path | None, port: int) -> Iterator[Path]:
    """Each port has its own by default, so that servers can run side by side. Port 0 is never met again."""
    if given or port:
        yield given or user_data_path("lathe") / f"port-{port}"
    else:
        with TemporaryDirectory(prefix="lathe-") as folder:
            yield Path(folder)
