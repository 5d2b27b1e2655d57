"""Why the service turns a request down, where that is not an InputError or a NoSolutionError."""

from collections.abc import Iterator
from contextlib import contextmanager

from lathe.optimizer.errors import InputError, LatheError


class FieldError(InputError):
    """Bad input that one field is to blame for."""

    def __init__(self, field: str, detail: str) -> None:
        super().__init__(field, detail)
        self.field, self.detail = field, detail

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}"


class LimitError(LatheError):
    """A request or a job went past one of the `Limits`, which `limit` names."""

    def __init__(self, limit: str, detail: str) -> None:
        super().__init__(limit, detail)
        self.limit, self.detail = limit, detail

    def __str__(self) -> str:
        return f"{self.detail} (this server's limit {self.limit})"


class WorkerDiedError(Exception):
    """Something other than the service ended a worker."""


@contextmanager
def blaming(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FieldError(field, str(error)) from None
