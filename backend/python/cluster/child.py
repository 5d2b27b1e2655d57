"""The process that speaks to a Dask cluster, and holds no secret. `isolation.py` starts it."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from threading import Event, Thread
from time import sleep

from dask import config

from lathe.backend.cluster import coordinator
from lathe.backend.cluster.isolation import STOP_SECONDS, Reply, Request, Results
from lathe.compiler import storage
from lathe.errors import InputError, LatheError
from lathe.progress import Progress
from lathe.spelling import speaking

LONGEST_MESSAGE = 4000


def _outcome(request: Request, progress: Progress) -> Reply:
    program, address = request.program, request.address
    try:
        with speaking(request.interface), config.set(request.dask_config):
            runs = coordinator.run(program, request.keys, request.cases, address, request.memory, progress)
        storage.save(request.results, "ciphertexts", Results.model_validate({"runs": runs}))
    except MemoryError:
        return Reply(kind="memory error")
    except LatheError as error:
        return Reply(kind="input error" if isinstance(error, InputError) else "error", message=_text(error))
    except Exception as error:
        fault = f"{type(error).__name__}: {_text(error)}"
        return Reply(kind="error", message=f"the run on the Dask cluster at {address} failed with {fault}")
    return Reply(kind="finished")


def _text(error: Exception) -> str:
    return str(error)[:LONGEST_MESSAGE]


def _watch(stopped: Event) -> None:
    """Waits for the parent to close the pipe, to stop the run or by dying. It then sets `stopped`, and exits a little
    later.
    """
    os.read(0, 1)
    stopped.set()
    sleep(STOP_SECONDS)
    os._exit(1)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Windows, Ctrl-C reaches every process of the console.
    replies, stopped = os.dup(1), Event()
    os.dup2(2, 1)  # Whatever a library prints is no reply.

    def send(reply: Reply) -> None:
        with suppress(OSError):  # The parent is gone.
            os.write(replies, reply.model_dump_json().encode() + b"\n")

    def progress(done: float, total: float) -> None:
        if stopped.is_set():
            raise LatheError("the run was stopped")
        send(Reply(kind="progress", done=round(done), total=round(total)))

    try:
        request = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # The parent was stopped as it wrote.
        return
    Thread(target=_watch, args=[stopped], daemon=True).start()
    send(_outcome(request, progress))


if __name__ == "__main__":
    _main()
