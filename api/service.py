"""The optimizer over HTTP. Errors are problem details (RFC 9457)."""

import socket
from collections.abc import Callable, Mapping
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Literal

import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lathe.optimization import goal_from, optimize
from lathe.optimizer.errors import InputError, NoSolutionError
from lathe.optimizer.lookup import MessageModulus, Norm, ParameterSet, Precision, Tables
from lathe.optimizer.query import Batch, PatternName, TableRadices
from lathe.problems import explain, field_problem
from lathe.settings import GoalSettings

MOST_BODY_BYTES = 16_384


class OptimizeRequest(BaseModel):
    """The arguments of `lathe.optimize`, less `max_keys`, which is for programs, and `profile`: no request may
    name a file of the server."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    precision: Precision
    norm: Norm = 1
    pattern: PatternName | None = None
    message_modulus: MessageModulus | None = None
    tables: Tables | None = None
    radices: TableRadices = ()
    circuit_bootstrap: Literal["classic", "refined"] | None = None
    batch: Batch = 1
    security: float = 128
    p_fail: float | str | None = None
    p_fail_per_bootstrap: float | str | None = None
    cost_model: str = "time"
    max_key_size: float | str | None = None
    max_ciphertext_size: float | str | None = None
    bounds: dict[str, int | str | list[int | None]] | None = None
    target: str = "lathe"

    @field_validator(*GoalSettings.__annotations__.keys() - {"profile", "max_keys"}, mode="before")
    @classmethod
    def _check_setting(cls, value: Any, info: ValidationInfo) -> Any:
        """Each is checked alone, so that an error names its field."""
        goal_from(**{str(info.field_name): value})
        return value


def create_app() -> FastAPI:
    app = FastAPI(title="Lathe", version=version("lathe-fhe"), docs_url=None, redoc_url=None)
    body = {"required": True, "content": {"application/json": {"schema": OptimizeRequest.model_json_schema()}}}

    @app.post("/v1/optimize", operation_id="optimize", openapi_extra={"requestBody": body})
    async def cheapest_parameters(request: Request) -> ParameterSet:
        """The cheapest parameters for one lookup."""
        asked = OptimizeRequest.model_validate_json(await _read(request))
        return await run_in_threadpool(optimize, **dict(asked))

    for kind in (HTTPException, ValidationError, InputError, NoSolutionError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _problem_response)
    return app


def serve(host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serves until interrupted. `announce` gets the URL once the port is open; port 0 takes any free one."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    with listener:
        server = uvicorn.Server(uvicorn.Config(create_app(), log_level="warning"))
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])


async def _read(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BODY_BYTES:
            raise HTTPException(413, f"a request may have {MOST_BODY_BYTES} bytes")
    return body


def _problem_response(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return _problem(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, NoSolutionError):
        return _problem(422, str(error), type="/problems/no-solution", title="No parameters meet the goal")
    if isinstance(error, ClientDisconnect):
        return _problem(400, "the request was cut short")
    if not isinstance(error, ValidationError | InputError):
        return _problem(500, "Lathe failed on this request; the server's log has the cause")
    errors = error.errors() if isinstance(error, ValidationError) else []
    if errors and errors[0]["type"] == "json_invalid":
        return _problem(400, errors[0]["msg"])
    fields = [{"field": field, "detail": detail} for field, detail in map(field_problem, errors)]
    detail = explain(errors) or str(error)
    return _problem(422, detail, type="/problems/invalid-request", title="The request is not valid", errors=fields)


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object) -> JSONResponse:
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail} | members
    return JSONResponse(problem, status, headers, media_type="application/problem+json")
