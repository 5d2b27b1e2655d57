"""Evaluations, as jobs."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse

from lathe.errors import SettingError
from lathe.optimizer.quantities import format_bytes
from lathe.service import bodies, evaluator, openapi
from lathe.service.records import Job, Submission
from lathe.service.refusals import LimitError
from lathe.service.state import Call
from lathe.service.store import Row

router = APIRouter(tags=["jobs"])

PAGE_OF_JOBS = 500


@router.post("/v1/jobs", status_code=202, openapi_extra=openapi.file_body("The ciphertexts that `lathe encrypt` wrote"))
async def submit_job(
    request: Request,
    response: Response,
    program: Annotated[str, Query(description="An id from /v1/programs")],
    keys: Annotated[str, Query(description="An id from /v1/keys")],
) -> Submission:
    """Queues an evaluation of a stored program on these inputs, if they and the keys fit it."""
    call = Call(request)
    _admit(call, program, keys)
    stored = call.store.path(call.owner, "programs", program), call.store.path(call.owner, "keys", keys)
    with call.queued("uploads"):
        async with bodies.on_disk(call, "upload_size", kept=True) as body:
            warnings = await call.run("uploads", partial(evaluator.validate, *stored, body.path))
            program_row = _admit(call, program, keys)  # Again, since other requests have run meanwhile.
            with call.store.reserving(call.owner, program_row["result_bytes"]):
                job = call.store.add_job(call.owner, program, keys, body.path, program_row["result_bytes"])
    call.service.runner.advance()
    response.headers["Location"] = f"/v1/jobs/{job['id']}"
    return Submission(**call.service.runner.describe(job).model_dump(), warnings=warnings)


def _admit(call: Call, program: str, keys: str) -> Row:
    if not (program_row := call.store.file(call.owner, "programs", program)):
        raise SettingError("program", "nothing in /v1/programs has that id")
    if not (keys_row := call.store.file(call.owner, "keys", keys)):
        raise SettingError("keys", "nothing in /v1/keys has that id")
    needed = keys_row["memory"] + program_row["memory"]
    if needed > (most := call.limits.job_memory):
        raise LimitError("job_memory", f"this job needs {format_bytes(needed)} of memory, over {format_bytes(most)}")
    if call.store.unfinished(call.owner) >= call.limits.waiting_jobs:
        raise LimitError("waiting_jobs", f"{call.limits.waiting_jobs} jobs have yet to finish; try again later")
    return program_row


def _find(call: Call, id: str) -> Row:
    if not (found := call.store.job(call.owner, id)):
        raise HTTPException(404, "no job has that id")
    return found


@router.get("/v1/jobs")
async def list_jobs(
    request: Request, before: Annotated[str | None, Query(description="The last id of the page before")] = None
) -> list[Job]:
    """Those of this token, the newest first, up to 500 at a time."""
    call = Call(request)
    rows = call.store.latest_jobs(call.owner, PAGE_OF_JOBS, _find(call, before)["number"] if before else None)
    return list(map(call.service.runner.describe, rows))


@router.get("/v1/jobs/{id}")
async def get_job(request: Request, id: str) -> Job:
    """Its state and its progress."""
    call = Call(request)
    return call.service.runner.describe(_find(call, id))


@router.get("/v1/jobs/{id}/result", response_class=Response, responses=openapi.answers_with(openapi.FILE))
async def download_result(request: Request, id: str) -> Response:
    """The ciphertexts, for `lathe decrypt`. They are kept until the job is deleted."""
    call = Call(request)
    if (job := _find(call, id))["state"] != "done":
        raise HTTPException(409, f"there is no result: the job's state is {job['state']}")
    return FileResponse(call.store.result(job["id"]), media_type=openapi.FILE)


@router.post("/v1/jobs/{id}/cancel")
async def cancel_job(request: Request, id: str) -> Job:
    """Stops it. A job that has finished stays as it is."""
    call = Call(request)
    call.service.runner.cancel(_find(call, id))
    return call.service.runner.describe(_find(call, id))


@router.delete("/v1/jobs/{id}", status_code=204)
async def delete_job(request: Request, id: str) -> None:
    """Stops it, and deletes its inputs and its result."""
    call = Call(request)
    call.service.runner.cancel(_find(call, id))
    call.store.delete_job(id)
