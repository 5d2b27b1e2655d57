"""The client of `lathe serve`. It has no way to send a secret key."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any, Self, TypeVar, Unpack
from urllib.parse import quote
from weakref import WeakKeyDictionary

import httpx
from pydantic import BaseModel, ValidationError

from lathe.backend.ciphertexts import Ciphertexts, load_ciphertexts
from lathe.backend.keys import EvaluationKeys
from lathe.compiler.graph.arrays import integers
from lathe.compiler.graph.floats import floats
from lathe.errors import InputError, LatheError
from lathe.program import Client, Program, load
from lathe.progress import Progress
from lathe.service.records import UNFINISHED, GuestToken, Health, Job, NewGuestToken, Problem, StoredFile, address_of
from lathe.settings import SafetySettings

M = TypeVar("M", bound=BaseModel)
Held = Ciphertexts | Job | str
Stored = Program | EvaluationKeys | Ciphertexts
D = TypeVar("D", Job, EvaluationKeys, Ciphertexts)
T = TypeVar("T")

TOKEN_VARIABLE = "LATHE_TOKEN"
OUTAGE_SECONDS = 60
"""How long a wait outlasts a server that does not answer, as when it is restarted."""
SLOWEST_POLL_SECONDS = 0.5
_TIMEOUT = httpx.Timeout(connect=10, write=120, read=3600, pool=None)  # An upload is read whole before its answer.


class _UnreachableError(InputError):
    pass


class Server:
    """A connection to a `lathe serve` at a URL. Its token comes from the variable LATHE_TOKEN, unless one is given."""

    def __init__(self, url: str, token: str | None = None) -> None:
        token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not re.fullmatch("[!-~]*", token):
            raise InputError("the token holds a space, or a character that is not ASCII")
        if not url.startswith(("http://", "https://")):
            raise InputError(f"a server's URL starts with http:// or https://, and {url!r} does not")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        unproxied = dict.fromkeys(("all://localhost", "all://127.0.0.1"))
        try:
            self._http = httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT, mounts=unproxied)
        except httpx.InvalidURL as error:
            raise InputError(f"{url!r} is not a URL: {error}") from None
        self.url, self._ids = url, WeakKeyDictionary[Stored, str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def evaluate(
        self,
        program: Program,
        keys: EvaluationKeys,
        inputs: Ciphertexts | list[Ciphertexts] | None = None,
        /,
        *others: Ciphertexts,
        **named: object,
    ) -> Any:
        """Evaluates on the server, like `program.evaluate`. The program and the keys stay there for later runs."""
        if not isinstance(program, Program):
            raise InputError(f"a server evaluates what compile returns, not {type(program).__name__}")
        results = prepared(self, program, keys, program._cases(keys, inputs, others, named))(None)
        return results if isinstance(inputs, list) else results[0]

    def upload(self, item: Stored) -> str:
        """Sends a program, evaluation keys or ciphertexts, unless the server has them, and gives their id."""
        folder = _folder_of(item)
        if item in self._ids and self._has(f"{folder}/{self._ids[item]}"):
            return self._ids[item]
        with _scratch() as path:
            item.save(path)
            self._ids[item] = id = address_of(path)
            if not self._has(f"{folder}/{id}") and self._send(StoredFile, folder, path).id != id:
                raise LatheError(f"the server at {self.url} received other bytes than were sent")
        return id

    def client(self, program: str, **goal: Unpack[SafetySettings]) -> Client:
        """Fetches the client file of a program on the server, by its id. `goal` is as for `lathe.load`."""
        with _scratch() as path:
            path.write_bytes(self._ask("GET", f"/v1/programs/{_file_id(program)}/client").content)
            if not isinstance(found := load(path, **goal), Client):
                raise InputError(f"{self.url} does not answer as Lathe does: it gave no client file")
        return found

    def submit(
        self,
        program: Program | str,
        keys: EvaluationKeys | str,
        inputs: Held | None = None,
        *others: Held,
        **named: object,
    ) -> Job:
        """Queues a job, after waiting for room if the queue is full. The program and the keys may be ids.

        It takes inputs as `program.evaluate` does. Ciphertexts may also be a job that is done, one output of it as
        `job["name"]`, or the id of an upload.
        """
        shares = [*([] if inputs is None else [inputs]), *others]
        if odd := [each for each in shares if not isinstance(each, Ciphertexts | Job | str)]:
            raise InputError(f"a job takes what encrypt returns, a job or an id, not {type(odd[0]).__name__}")
        ids = [each if isinstance(each, str) else self.upload(each) for each in (program, keys)]
        body = inputs if isinstance(inputs, Ciphertexts) else None
        held = {name: each for name, each in named.items() if isinstance(each, Ciphertexts | Job | str)}
        plain = {name: _listed(each, f"input {name}") for name, each in named.items() if name not in held}
        with ExitStack() as stack, _scratch() as path:
            body.save(path) if body else path.touch()
            sources = {
                "ciphertexts": [self._source(each, stack) for each in (others if body else shares)],
                "feed": [f"{name}={self._source(each, stack)}" for name, each in held.items()],
                "input": [f"{name}={json.dumps(each, separators=(',', ':'))}" for name, each in plain.items()],
            }
            return self._send(Job, "/v1/jobs", path, program=ids[0], keys=ids[1], **sources)

    def _source(self, held: Held, stack: ExitStack) -> str:
        """Names ciphertexts to the server. Those that it lacks are uploaded, and stay only until the job has a copy."""
        if not isinstance(held, Ciphertexts):
            return held if isinstance(held, str) else held.id
        if not self._has(f"/v1/inputs/{self._id_of(held)}"):
            stack.enter_context(deleting(self, held))
        return self.upload(held)

    def guest_token(self, program: Program | str, keys: EvaluationKeys | str | None = None) -> NewGuestToken:
        """Makes a token with which others can only submit jobs to that program, under those keys or else their own."""
        given = {name: each for name, each in (("program", program), ("keys", keys)) if each is not None}
        ids = {name: each if isinstance(each, str) else self.upload(each) for name, each in given.items()}
        return self._read(NewGuestToken, self._ask("POST", "/v1/tokens", params=ids))

    def job(self, job: Job | str) -> Job:
        """Returns the current state of a job."""
        return self._read(Job, self._ask("GET", _place_of(job)))

    def result(self, job: Job | str, progress: Callable[[float], None] | None = None) -> Ciphertexts:
        """Waits for a job, and returns its encrypted result. `progress` is told how much is done."""
        pause = 0.01
        while (found := self._patiently(partial(self.job, job))).state in UNFINISHED:
            if progress:
                progress(found.progress)
            sleep(pause := min(1.3 * pause, SLOWEST_POLL_SECONDS))
        if found.state != "done":
            raise LatheError(f"the job failed: {found.error}" if found.error else "the job was cancelled")
        with _scratch() as path:
            path.write_bytes(self._patiently(partial(self._ask, "GET", f"{_place_of(job)}/result")).content)
            return load_ciphertexts(path)

    def cancel(self, job: Job | str) -> Job:
        """Stops a job that is queued or running."""
        return self._read(Job, self._ask("POST", f"{_place_of(job)}/cancel"))

    def delete(self, item: Job | GuestToken | Stored | str) -> None:
        """Deletes a job, a program, keys or ciphertexts, or revokes a guest token. An id is a job's or an upload's."""
        if isinstance(item, GuestToken):
            place = f"/v1/tokens/{quote(item.id, safe='')}"
        elif isinstance(item, str) and len(item) == 64:
            place = f"/v1/inputs/{_file_id(item)}"
        else:
            place = _place_of(item) if isinstance(item, Job | str) else f"{_folder_of(item)}/{self._id_of(item)}"
        self._ask("DELETE", place)

    def _id_of(self, item: Stored) -> str:
        if item not in self._ids:
            with _scratch() as path:
                item.save(path)
                self._ids[item] = address_of(path)
        return self._ids[item]

    def _has(self, place: str) -> bool:
        """A refusal of HEAD has no body, so GET is asked for its cause."""
        if (answer := self._ask("HEAD", place, checked=False)).status_code not in (200, 404):
            self._ask("GET", place)
        return answer.is_success

    def _send(self, model: type[M], place: str, path: Path, **query: str | list[str]) -> M:
        while True:
            with path.open("rb") as file:
                answer = self._ask("POST", place, checked=False, content=file, params=query)
            if answer.status_code != httpx.codes.TOO_MANY_REQUESTS:
                return self._read(model, self._checked(answer))
            sleep(1)

    def _ask(self, method: str, place: str, checked: bool = True, **details: Any) -> httpx.Response:
        try:
            answer = self._http.request(method, place, **details)
        except (httpx.HTTPError, UnicodeError) as error:
            raise _UnreachableError(
                f"cannot reach a server at {self.url}: {str(error) or 'it does not answer'}"
            ) from None
        return self._checked(answer) if checked else answer

    def _checked(self, answer: httpx.Response) -> httpx.Response:
        if answer.is_success:
            return answer
        if answer.status_code in (502, 503, 504):  # From a proxy.
            raise _UnreachableError(f"cannot reach a server at {self.url}: {answer.reason_phrase}")
        hint = f"; the client takes it from {TOKEN_VARIABLE}" * (answer.status_code == httpx.codes.UNAUTHORIZED)
        message = f"the server at {self.url} says: {self._read(Problem, answer).detail}{hint}"
        raise (InputError if answer.is_client_error else LatheError)(message)

    def _read(self, model: type[M], answer: httpx.Response) -> M:
        try:
            return model.model_validate_json(answer.content)
        except ValidationError:
            status = f"{answer.status_code} {answer.reason_phrase}"
            raise InputError(f"{self.url} does not answer as Lathe does: it gave {status}") from None

    def _patiently(self, ask: Callable[[], T]) -> T:
        deadline = monotonic() + OUTAGE_SECONDS
        while monotonic() < deadline:
            with suppress(_UnreachableError):
                return ask()
            sleep(SLOWEST_POLL_SECONDS)
        return ask()


def reached(url: str) -> Server:
    """A server that answers and takes the token, so that a command fails before its work and not after it."""
    server = Server(url)
    server._read(Health, server._ask("GET", "/v1/health"))
    server._ask("GET", "/v1/programs")
    return server


def prepared(
    server: Server, program: Program, keys: EvaluationKeys, inputs: Sequence[Ciphertexts]
) -> Callable[[Progress | None], list[Ciphertexts]]:
    """Uploads, and returns what is left to do: a job for each of `inputs`. However that ends, they are deleted."""
    ids = server.upload(program), server.upload(keys)

    def finish(progress: Progress | None) -> list[Ciphertexts]:
        def advance(done: int, share: float) -> None:
            if progress:
                progress(round(100 * (done + share)), 100 * len(inputs))

        with ExitStack() as stack:
            jobs = [stack.enter_context(deleting(server, server.submit(*ids, each))) for each in inputs]
            return [server.result(job, partial(advance, done)) for done, job in enumerate(jobs)]

    return finish


@contextmanager
def deleting(server: Server, item: D) -> Iterator[D]:
    """A failure to tidy up neither loses a result nor hides an error."""
    try:
        yield item
    finally:
        with suppress(LatheError):
            server.delete(item)


def _folder_of(item: object) -> str:
    folders = {Program: "/v1/programs", EvaluationKeys: "/v1/keys", Ciphertexts: "/v1/inputs"}
    if not (found := [folder for kind, folder in folders.items() if isinstance(item, kind)]):
        need = "a server takes a program, or evaluation keys such as keys.evaluation, or ciphertexts"
        raise InputError(f"{need}, not {type(item).__name__}")
    return found[0]


def _file_id(id: str) -> str:
    if not isinstance(id, str) or not re.fullmatch("[0-9a-f]{64}", id):
        raise InputError(f"{id!r} is not the id of a file")
    return id


def _place_of(job: Job | str) -> str:
    if not re.fullmatch("[0-9a-f]{32}", id := job if isinstance(job, str) else job.id):
        raise InputError(f"{id!r} is not the id of a job")
    return f"/v1/jobs/{id}"


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="lathe-") as folder:
        yield Path(folder) / "file"


def _listed(value: object, name: str) -> object:
    """Exact integers if every element is one, and otherwise floats. The server knows which the input takes."""
    try:
        return integers(value, name).tolist()
    except InputError:
        return floats(value, name).tolist()
