"""Puts the service together: its routes, its page, its docs and its guards."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from lathe.service import errors, metrics, openapi
from lathe.service.access import Guard
from lathe.service.records import Health
from lathe.service.routes import compiler, files, jobs, parameters
from lathe.service.routes import tokens as guests
from lathe.service.state import Service

PAGE = Path(__file__).parent.parent / "page"


def create_app(service: Service, tokens: Sequence[str], origins: Sequence[str]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        yield
        await service.close()

    app = FastAPIOffline(
        title="Lathe",
        summary="Finds FHE parameters, compiles programs to TFHE or BGV, and evaluates them on ciphertexts.",
        version=version("lathe-fhe"),
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    app.state.service, registry = service, metrics.registry_of(service)
    page = StaticFiles(directory=PAGE, check_dir=False)
    for router in (
        parameters.router,
        compiler.router,
        files.programs,
        files.keys,
        files.inputs,
        jobs.router,
        guests.router,
    ):
        app.include_router(router)

    @app.get("/v1/health", tags=["server"])
    async def health() -> Health:
        """Needs no token."""
        return Health(status="ok", version=app.version)

    @app.get("/metrics", name="metrics", tags=["server"], response_class=PlainTextResponse)
    async def metrics_() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await page.get_response("index.html", request.scope)

    app.mount("/page", page)
    for kind in (*errors.EXPECTED, Exception):
        app.add_exception_handler(kind, errors.respond)
    app.add_middleware(errors.Farewell)
    app.add_middleware(Guard, tokens=tokens, origins=origins, guest=service.store.guest)
    if origins:  # It is outside the guard, since a browser's preflight has no token, and a refusal must be readable.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "HEAD", "POST", "DELETE"),
            allow_headers=("Authorization", "Lathe-Spelling"),
            expose_headers=("Location", "Retry-After"),
        )
    app.add_middleware(metrics.Meter, registry=registry)
    described = app.openapi

    @cache
    def description() -> dict[str, Any]:
        openapi.complete(whole := described(), bool(tokens))
        return whole

    app.openapi = description  # type: ignore[method-assign]
    return app
