"""Programs, evaluation keys and ciphertexts, which are uploaded once and addressed by their content."""

from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse

from lathe.service import bodies, evaluator, openapi
from lathe.service.records import FileKind, StoredFile, Upload
from lathe.service.state import Call
from lathe.service.store import Row


def router_of(kind: FileKind, noun: str, what: str) -> APIRouter:
    router, folder = APIRouter(tags=[kind]), f"/v1/{kind}"

    def find(call: Call, id: str) -> Row:
        if not (found := call.file(kind, id)):
            raise HTTPException(404, f"nothing in {folder} has that id")
        return found

    @router.post(folder, name=f"upload_{noun}", status_code=201, openapi_extra=openapi.file_body(what))
    async def upload(request: Request, response: Response) -> Upload:
        """Validates a file, stores it, and returns its id. Uploading the same file again changes nothing."""
        call = Call(request)
        if kind == "keys" and call.guest and call.guest["keys"]:
            raise HTTPException(403, f"this token runs jobs only under the keys {call.guest['keys']}")
        with call.queued("uploads"):
            async with bodies.on_disk(call, "upload_size", kept=True) as body:
                facts = await call.run("uploads", partial(evaluator.inspect, kind, body.path))
                call.store.add_file(call.owner, kind, body.digest, body.path, facts, call.guest_id)
        response.headers["Location"] = f"{folder}/{body.digest}"
        return Upload(**find(call, body.digest), warnings=facts.warnings)

    @router.get(folder, name=f"list_{kind}")
    async def list_(request: Request) -> list[StoredFile]:
        """Lists the files that you have uploaded, the oldest first."""
        call = Call(request)
        return [StoredFile(**row) for row in call.files(kind)]

    @router.head(folder + "/{id}", name=f"has_{noun}", response_class=Response)
    @router.get(
        folder + "/{id}", name=f"download_{noun}", response_class=Response, responses=openapi.answers_with(openapi.FILE)
    )
    async def download(request: Request, id: str) -> Response:
        """Downloads a file. A HEAD request tells whether the server already has it."""
        call = Call(request)
        return FileResponse(call.store.path(call.owner, kind, find(call, id)["id"]), media_type=openapi.FILE)

    @router.delete(folder + "/{id}", name=f"delete_{noun}", status_code=204)
    async def delete(request: Request, id: str) -> None:
        """Deletes a file, unless a queued or running job needs it."""
        call = Call(request)
        if call.store.is_needed(call.owner, find(call, id)["id"]):
            raise HTTPException(409, "a job that has not finished needs it; cancel that first")
        if call.guest_id:
            call.store.release_file(call.guest_id, call.owner, kind, id)
        else:
            call.store.delete_file(call.owner, kind, id)

    return router


programs = router_of("programs", "program", "A file that `lathe compile` wrote")
keys = router_of("keys", "keys", "The evaluation.key that `lathe keygen` wrote")
inputs = router_of(
    "inputs",
    "ciphertexts",
    "Encrypted inputs for a job, which may be only some of them, or the results of an earlier run",
)


@programs.get("/v1/programs/{id}/client", response_class=Response, responses=openapi.answers_with(openapi.FILE))
async def download_client(request: Request, id: str) -> Response:
    """Downloads the client file: the program's inputs, outputs and parameters, without its operations or weights."""
    call = Call(request)
    if not call.usable("programs", id):
        raise HTTPException(404, "nothing in /v1/programs has that id")
    with call.queued("uploads"):
        content = await call.run("uploads", partial(evaluator.client_file, call.store.path(call.owner, "programs", id)))
    return Response(content, media_type=openapi.FILE)
