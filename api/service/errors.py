"""Turns errors into problem details (RFC 9457)."""

import asyncio
import errno
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from lathe.errors import InputError, NoSolutionError, SettingError
from lathe.problems import explain, field_problem
from lathe.service.refusals import LimitError

MEDIA_TYPE = "application/problem+json"
EXPECTED = (
    HTTPException,
    ValidationError,
    RequestValidationError,
    InputError,
    NoSolutionError,
    LimitError,
    ClientDisconnect,
)
MOST_FIELDS = 20
_STATUS_OF_LIMIT = {"size": 413, "storage": 413, "silence_seconds": 408, "waiting_requests": 429, "waiting_jobs": 429}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object) -> Response:
    fields = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail} | members
    return Response(json.dumps(fields), status, headers, MEDIA_TYPE)


async def respond(_: Request, error: Exception) -> Response:
    noted: dict[str, Any] = {"warnings": notes} if (notes := getattr(error, "__notes__", None)) else {}
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case NoSolutionError():
            return problem(422, str(error), type="/problems/no-solution", title="No parameters meet the goal", **noted)
        case LimitError():
            status = next((status for end, status in _STATUS_OF_LIMIT.items() if error.limit.endswith(end)), 422)
            members = {"type": "/problems/limit", "title": "The request is over a limit", "limit": error.limit}
            return problem(status, str(error), {"Retry-After": "1"} if status == 429 else None, **members)
        case ValidationError():
            return _invalid_fields(error.errors())
        case RequestValidationError():
            return _invalid_fields([each | {"loc": each["loc"][1:]} for each in error.errors()])
        case InputError():
            fields = [(error.name, error.detail)] if isinstance(error, SettingError) else []
            return _invalid(str(error), fields, **noted)
        case ClientDisconnect():
            return problem(400, "the request was cut short")
        case OSError(errno=errno.ENOSPC):
            return problem(507, "the server's disk is full")
    return problem(500, "Lathe failed on this request; the server's log has the cause")


class Farewell:
    """Answers the requests that a shutdown cuts short, which Uvicorn would log as faults."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except asyncio.CancelledError:
            if scope["type"] != "http":
                raise
            with suppress(RuntimeError):  # Its answer had begun.
                await problem(503, "the server is shutting down")(scope, receive, send)


def _invalid_fields(errors: Sequence[Mapping[str, Any]]) -> Response:
    """The first complaint about each field. One that takes several types has a complaint for each."""
    first: dict[object, Mapping[str, Any]] = {}
    for error in errors:
        field = error["loc"][:1]
        first.setdefault(field, error if field == ("parameters",) else {**error, "loc": field})
    return _invalid(explain([*first.values()]), [*map(field_problem, first.values())][:MOST_FIELDS])


def _invalid(detail: str, fields: list[tuple[str, str]], **members: Any) -> Response:
    errors = [{"field": field or "body", "detail": text} for field, text in fields]
    members |= {"type": "/problems/invalid-request", "title": "The request is not valid", "errors": errors}
    return problem(422, detail, **members)
