"""The compiler."""

import asyncio
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, Request, Response

from lathe.compiler.report import Report
from lathe.errors import SettingError
from lathe.service import arguments, bodies, evaluator, forms, openapi, tasks
from lathe.service.arguments import CompileRequest
from lathe.service.records import address_of
from lathe.service.state import Call

router = APIRouter(tags=["compiler"])


class Compiled(Report):
    """The report of a program."""

    program: str | None = None
    """The program's id, if it was stored."""
    warnings: tuple[str, ...] = ()
    """The warnings that `lathe compile` would print."""
    listing: str | None = None
    """The text of the intermediate representation that `show` asked for."""


@router.post(
    "/v1/compile",
    name="compile",
    response_model=Compiled,
    openapi_extra=openapi.file_body(
        "A JSON graph, a netlist, or a form with a model and its calibration data",
        openapi.GRAPH,
        CompileRequest,
        forms.FIELDS,
    ),
)
async def compile_(request: Request) -> Response:
    """Compiles a JSON graph, a netlist or a model, and returns its report. `lathe trace` writes such a graph."""
    call, asked = Call(request), arguments.from_query(CompileRequest, request)
    store = asked.pop("store", False)
    if (old := asked.get("compatible_with")) is not None:
        if not call.store.file(call.owner, "programs", old):
            raise SettingError("compatible_with", "nothing in /v1/programs has that id")
        asked["compatible_with"] = call.store.path(call.owner, "programs", old)
    with call.queued("compile"), call.store.scratch() as output, TemporaryDirectory(prefix="lathe-") as work:
        async with bodies.on_disk(call, "source_size", kept=False, takes_form=True) as body:
            form = forms.Form(kind, call.limits.source_size) if (kind := bodies.form_type(call)) else None
            task = partial(tasks.compile_source, asked, body.path, form, Path(work), output if store else None)
            report = await call.run("compile", task)
        if store:
            with call.store.reserving(call.owner, output.stat().st_size):
                facts = await call.run("compile", partial(evaluator.inspect, "programs", output))
                report["program"] = await asyncio.to_thread(address_of, output)
                call.store.add_file(call.owner, "programs", report["program"], output, facts)
    return Response(json.dumps(report), media_type="application/json")
