"""A worker process. It runs the functions that the service sends it, one at a time, and never outlives it.

Each message is a length and a pickle. Only the service's own objects are pickled: what users send is in files or in
validated fields.
"""

import os
import pickle
import sys
import traceback
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Thread
from time import monotonic
from typing import Any, BinaryIO

import psutil

from lathe.errors import LatheError
from lathe.optimizer.processes import kill_tree
from lathe.spelling import speaking

LENGTH_BYTES = 8
REPORT_SECONDS = 0.1
STOP = "stop"


def framed(message: object) -> bytes:
    content = pickle.dumps(message)
    return len(content).to_bytes(LENGTH_BYTES) + content


class _Stopped(BaseException):
    pass


class _Loop:
    def __init__(self, orders: BinaryIO, answers: BinaryIO) -> None:
        self._orders, self._answers = orders, answers
        self._tasks, self._stop, self._reported = SimpleQueue[bytes](), Event(), 0.0

    def run(self) -> None:
        Thread(target=self._listen, daemon=True).start()
        while True:
            self._send(*self._outcome(self._tasks.get()))

    def _listen(self) -> None:
        """The pipe closes however the service ends, even by SIGKILL."""
        stop = pickle.dumps(STOP)
        while length := self._orders.read(LENGTH_BYTES):
            if (order := self._orders.read(int.from_bytes(length))) == stop:
                self._stop.set()
            else:
                self._stop.clear()
                self._tasks.put(order)
        kill_tree(psutil.Process())

    def _outcome(self, task: bytes) -> tuple[str, Any]:
        try:
            return "result", pickle.loads(task)(self._progress)
        except _Stopped:
            return "result", None
        except MemoryError:
            return "error", MemoryError()
        except LatheError as error:
            return "error", error
        except BaseException:  # A panic in Rust is no Exception.
            return "error", RuntimeError(traceback.format_exc())

    def _progress(self, done: float, total: float) -> None:
        if self._stop.is_set():
            raise _Stopped
        if monotonic() > self._reported + REPORT_SECONDS:
            self._reported = monotonic()
            self._send("progress", done / (total or 1))

    def _send(self, kind: str, value: object) -> None:
        with suppress(BrokenPipeError):
            self._answers.write(framed((kind, value)))
            self._answers.flush()


@speaking("http")
def _main(niceness: int) -> None:
    if hasattr(os, "nice"):
        os.nice(niceness)
    # Whatever a library prints goes to the log, and whatever it starts reads none of the orders.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _Loop(orders, answers).run()


if __name__ == "__main__":
    _main(int(sys.argv[1]))
