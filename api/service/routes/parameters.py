"""The optimizer: optimize, check, export and curves."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from lathe.clients import ClientAudit
from lathe.compiler.storage import is_stored
from lathe.curves import Curves
from lathe.exporting import Export
from lathe.optimizer.audit import Audit
from lathe.optimizer.curves import CurvePoint
from lathe.optimizer.graphs import GraphSolution
from lathe.optimizer.key_audit import KeyAudit
from lathe.optimizer.lookup import ParameterSet
from lathe.service import arguments, bodies, openapi, tasks
from lathe.service.arguments import CheckRequest, CurvesRequest, ExportRequest, GraphRequest, OptimizeRequest
from lathe.service.state import Call

router = APIRouter(tags=["parameters"])

_JSON, _SVG, _PNG = "application/json", "image/svg+xml", "image/png"
_SET = "A parameter set, as JSON, a tfhe-rs constant or a published name"
_CURVES = {"parameters": arguments.query_parameters(CurvesRequest, precision="1..6", norm=[5])}
_LOOKUPS = {
    "The cheapest pattern": {"precision": 4, "norm": 5},
    "Small keys": {"precision": 6, "p_fail": "2^-40", "max_key_size": "200MB", "bounds": {"ks_level": [2, 6]}},
    "A wide table": {"precision": 16, "pattern": "wop", "cost_model": "operations"},
    "For tfhe-rs": {"precision": 4, "norm": 5, "target": "tfhe-rs"},
}


@router.post("/v1/optimize", response_model=ParameterSet, openapi_extra=openapi.json_body(OptimizeRequest, _LOOKUPS))
async def optimize(request: Request) -> Response:
    """Finds the cheapest parameters for one lookup."""
    call = Call(request)
    asked = arguments.from_body(OptimizeRequest, await bodies.read(call))

    async def search() -> bytes:
        with call.queued("search"):
            return await call.run("search", partial(tasks.optimize, asked))

    return Response(await call.service.optima.get((call.owner, repr(asked)), search), media_type=_JSON)


@router.post(
    "/v1/optimize/graph",
    response_model=GraphSolution,
    openapi_extra=openapi.file_body(
        "A graph of lookups. The object may also hold settings, beside `lookups`", openapi.LOOKUPS, GraphRequest
    ),
)
async def optimize_graph(request: Request) -> Response:
    """Finds the cheapest parameter sets for a graph of lookups. The failure probability is that of the whole graph."""
    call, asked = Call(request), arguments.from_query(GraphRequest, request)
    with call.queued("curves"):
        async with bodies.on_disk(call, "source_size", kept=False) as body:
            return Response(await call.run("curves", partial(tasks.optimize_graph, asked, body.path)), media_type=_JSON)


@router.post(
    "/v1/check",
    response_model=Audit | ClientAudit | KeyAudit,
    openapi_extra=openapi.file_body(
        f"{_SET}, a program, its client file, a netlist, "
        "or one key as JSON of its dimension, modulus, deviation and secret",
        openapi.PARAMETER_SET,
        CheckRequest,
    ),
)
async def check(request: Request) -> Response:
    """Checks security and failure probability. If the goal is missed, `ok` is false and `reasons` says why."""
    call, asked = Call(request), arguments.from_query(CheckRequest, request)
    with call.queued("search"), TemporaryDirectory(prefix="lathe-") as work:
        async with bodies.on_disk(call, "source_size", kept=False) as body:
            lane = "compile" if is_stored(body.path) or tasks.netlist_format(asked, body.path) else "search"
            return Response(await call.run(lane, partial(tasks.check, asked, body.path, Path(work))), media_type=_JSON)


@router.post(
    "/v1/export", response_model=Export, openapi_extra=openapi.file_body(_SET, openapi.PARAMETER_SET, ExportRequest)
)
async def export(request: Request) -> Response:
    """Writes a parameter set as a Rust constant for tfhe-rs, if it meets the goal in that library."""
    call, asked = Call(request), arguments.from_query(ExportRequest, request)
    with call.queued("search"):
        async with bodies.on_disk(call, "source_size", kept=False) as body:
            return Response(await call.run("search", partial(tasks.export, asked, body.path)), media_type=_JSON)


@router.get("/v1/curves", response_model=list[CurvePoint], openapi_extra=_CURVES)
async def curves(request: Request) -> Response:
    """Returns the cost of a lookup for each pattern, norm and precision. `precision` is a range, such as 1..12."""
    return Response(to_json(list(await _traced(Call(request)))), media_type=_JSON)


@router.get("/v1/curves.svg", response_class=Response, responses=openapi.answers_with(_SVG), openapi_extra=_CURVES)
async def curves_svg(request: Request) -> Response:
    """Draws the cost of a lookup against its precision, for each pattern and norm."""
    return Response(await _drawn(Call(request), "svg"), media_type=_SVG)


@router.get("/v1/curves.png", response_class=Response, responses=openapi.answers_with(_PNG), openapi_extra=_CURVES)
async def curves_png(request: Request) -> Response:
    """Draws the cost of a lookup against its precision, for each pattern and norm."""
    return Response(await _drawn(Call(request), "png"), media_type=_PNG)


async def _traced(call: Call) -> Curves:
    asked = arguments.from_query(CurvesRequest, call.request)

    async def trace() -> Curves:
        with call.queued("curves"):
            return await call.run("curves", partial(tasks.curve_points, asked))

    return await call.service.curves.get((call.owner, repr(asked)), trace)


async def _drawn(call: Call, kind: str) -> bytes:
    async def draw() -> bytes:
        traced = await _traced(call)
        with call.queued("curves"):
            return await call.run("curves", partial(tasks.picture, traced, kind))

    return await call.service.pictures.get((call.owner, kind, call.request.scope["query_string"]), draw)
