"""Evaluations, as jobs."""

from functools import partial
from typing import Annotated, Any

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
MOST_SOURCES = 1000


_BODY = openapi.file_body("The ciphertexts that `lathe encrypt` wrote, unless the query names all the inputs")
_BODY["requestBody"]["required"] = False


def _several(description: str) -> Any:
    return Query(description=description, max_length=MOST_SOURCES, default_factory=list)


@router.post("/v1/jobs", status_code=202, openapi_extra=_BODY)
async def submit_job(
    request: Request,
    response: Response,
    program: Annotated[str, Query(description="An id from /v1/programs")],
    keys: Annotated[str, Query(description="An id from /v1/keys")],
    ciphertexts: Annotated[list[str], _several("More encrypted inputs: ids from /v1/inputs, or ids of finished jobs")],
    feed: Annotated[list[str], _several("A secret input, as NAME=ID or NAME=ID:OUTPUT")],
    input: Annotated[list[str], _several("A public input, as NAME=VALUE")],
) -> Submission:
    """Queues the evaluation of a stored program, after checking that the inputs and the keys fit it."""
    call = Call(request)
    _admit(call, program, keys)
    stored = call.store.path(call.owner, "programs", program), call.store.path(call.owner, "keys", keys)
    shares = [_source(call, "ciphertexts", each) for each in ciphertexts]
    feeds = [(name, _source(call, "feed", source)) for name, source in _assignments("feed", feed)]
    values = _assignments("input", input)
    with call.queued("uploads"), call.store.scratch() as joined:
        async with bodies.on_disk(call, "upload_size", kept=True) as body:
            others = evaluator.OtherInputs(shares, feeds, values, joined) if shares or feeds or values else None
            warnings = await call.run("uploads", partial(evaluator.validate, *stored, body.path, others))
            program_row = _admit(call, program, keys)  # Again, since other requests have run meanwhile.
            inputs, result_bytes = joined if others else body.path, program_row["result_bytes"]
            with call.store.reserving(call.owner, result_bytes + (inputs.stat().st_size if others else 0)):
                job = call.store.add_job(call.owner, program, keys, inputs, result_bytes, call.guest_id)
    call.service.runner.advance()
    response.headers["Location"] = f"/v1/jobs/{job['id']}"
    return Submission(**call.service.runner.describe(job).model_dump(), warnings=warnings)


def _assignments(field: str, texts: list[str]) -> list[tuple[str, str]]:
    if odd := next((text for text in texts if "=" not in text), None):
        raise SettingError(field, f"it takes NAME={'ID' if field == 'feed' else 'VALUE'}, not {odd[:80]!r}")
    return [(name, value) for name, _, value in (text.partition("=") for text in texts)]


def _source(call: Call, field: str, text: str) -> evaluator.Source:
    """Finds the ciphertexts that ID or ID:OUTPUT names."""
    id, _, output = text.partition(":")
    if call.file("inputs", id):
        return evaluator.Source(id, call.store.path(call.owner, "inputs", id), output)
    if not (job := call.job(id)):
        raise SettingError(field, f"no job, and nothing in /v1/inputs, has the id {id[:80]!r}")
    if job["state"] != "done":
        raise HTTPException(409, f"the job {id} has no result: its state is {job['state']}")
    return evaluator.Source(id, call.store.result(id), output)


def _admit(call: Call, program: str, keys: str) -> Row:
    if call.guest and not call.store.guest(call.guest["id"]):
        raise HTTPException(401, "the token has been revoked", {"WWW-Authenticate": "Bearer"})
    if call.guest and program != call.guest["program"]:
        raise HTTPException(403, f"this token only submits jobs to the program {call.guest['program']}")
    if not (program_row := call.usable("programs", program)):
        raise SettingError("program", "nothing in /v1/programs has that id")
    if not (keys_row := call.usable("keys", keys)):
        raise SettingError("keys", "nothing in /v1/keys has that id")
    needed = keys_row["memory"] + program_row["memory"]
    if needed > (most := call.limits.job_memory):
        raise LimitError("job_memory", f"this job needs {format_bytes(needed)} of memory, over {format_bytes(most)}")
    if call.store.unfinished(call.owner) >= call.limits.waiting_jobs:
        raise LimitError("waiting_jobs", f"{call.limits.waiting_jobs} jobs have yet to finish; try again later")
    return program_row


def _find(call: Call, id: str) -> Row:
    if not (found := call.job(id)):
        raise HTTPException(404, "no job has that id")
    return found


@router.get("/v1/jobs")
async def list_jobs(
    request: Request,
    before: Annotated[str | None, Query(description="To get the next page, the last id of the previous one")] = None,
) -> list[Job]:
    """Lists your jobs, the newest first, up to 500 at a time."""
    call = Call(request)
    rows = call.store.latest_jobs(
        call.owner, PAGE_OF_JOBS, _find(call, before)["number"] if before else None, call.guest_id
    )
    return list(map(call.service.runner.describe, rows))


@router.get("/v1/jobs/{id}")
async def get_job(request: Request, id: str) -> Job:
    """Returns a job's state and progress."""
    call = Call(request)
    return call.service.runner.describe(_find(call, id))


@router.get("/v1/jobs/{id}/result", response_class=Response, responses=openapi.answers_with(openapi.FILE))
async def download_result(request: Request, id: str) -> Response:
    """Downloads a job's encrypted result, for `lathe decrypt`. It is kept until the job is deleted."""
    call = Call(request)
    if (job := _find(call, id))["state"] != "done":
        raise HTTPException(409, f"there is no result: the job's state is {job['state']}")
    return FileResponse(call.store.result(job["id"]), media_type=openapi.FILE)


@router.post("/v1/jobs/{id}/cancel")
async def cancel_job(request: Request, id: str) -> Job:
    """Cancels a job. A job that has finished stays as it is."""
    call = Call(request)
    call.service.runner.cancel(_find(call, id))
    return call.service.runner.describe(_find(call, id))


@router.delete("/v1/jobs/{id}", status_code=204)
async def delete_job(request: Request, id: str) -> None:
    """Cancels a job, and deletes its inputs and its result."""
    call = Call(request)
    call.service.runner.cancel(_find(call, id))
    call.store.delete_job(id)
