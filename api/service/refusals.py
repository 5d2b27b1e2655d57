"""Why the service turns a request down, where that is not an InputError or a NoSolutionError."""

from lathe.errors import LatheError


class LimitError(LatheError):
    """A request or a job went past one of the `Limits`, which `limit` names."""

    def __init__(self, limit: str, detail: str) -> None:
        super().__init__(limit, detail)
        self.limit, self.detail = limit, detail

    def __str__(self) -> str:
        return f"{self.detail} (this server's limit {self.limit})"


class WorkerDiedError(Exception):
    """Something other than the service ended a worker."""
