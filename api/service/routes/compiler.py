"""The compiler."""

import asyncio
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, Request, Response

from lathe.compiler.report import Report
from lathe.errors import SettingError
from lathe.service import arguments, bodies, evaluator, openapi, tasks
from lathe.service.arguments import CompileRequest
from lathe.service.records import address_of
from lathe.service.state import Call

router = APIRouter(tags=["compiler"])


class Compiled(Report):
    """The report of a program."""

    program: str | None = None
    """Its id, if it was stored."""
    warnings: tuple[str, ...] = ()
    """Those that `lathe compile` prints."""
    listing: str | None = None
    """The representation that `show` names."""


@router.post(
    "/v1/compile",
    name="compile",
    response_model=Compiled,
    openapi_extra=openapi.file_body(
        "A JSON graph, a netlist, or a .npy file of calibration data for each input and then a model",
        openapi.GRAPH,
        CompileRequest,
    ),
)
async def compile_(request: Request) -> Response:
    """Compiles a program, and reports what was chosen. It runs no Python of the caller's."""
    call, asked = Call(request), arguments.from_query(CompileRequest, request)
    store = asked.pop("store", False)
    if (old := asked.get("compatible_with")) is not None:
        if not call.store.file(call.owner, "programs", old):
            raise SettingError("compatible_with", "nothing in /v1/programs has that id")
        asked["compatible_with"] = call.store.path(call.owner, "programs", old)
    with call.queued("compile"), call.store.scratch() as output, TemporaryDirectory(prefix="lathe-") as work:
        async with bodies.on_disk(call, "source_size", kept=False) as body:
            task = partial(tasks.compile_source, asked, body.path, Path(work), output if store else None)
            report = await call.run("compile", task)
        if store:
            with call.store.reserving(call.owner, output.stat().st_size):
                facts = await call.run("compile", partial(evaluator.inspect, "programs", output))
                report["program"] = await asyncio.to_thread(address_of, output)
                call.store.add_file(call.owner, "programs", report["program"], output, facts)
    return Response(json.dumps(report), media_type="application/json")
