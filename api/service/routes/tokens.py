"""Guest tokens, with which others submit jobs to one program of their owner's, and cannot read it."""

import secrets
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request

from lathe.errors import SettingError
from lathe.service.access import LOCAL_OWNER, digest_of
from lathe.service.records import GuestToken, NewGuestToken
from lathe.service.state import Call

router = APIRouter(tags=["tokens"])


@router.post("/v1/tokens", status_code=201)
async def make_token(
    request: Request,
    program: Annotated[str, Query(description="An id from /v1/programs")],
    keys: Annotated[str | None, Query(description="An id from /v1/keys. Without it, the guest brings keys")] = None,
) -> NewGuestToken:
    """Makes a token that only submits jobs to that program. It is shown this once."""
    call = Call(request)
    if call.owner == LOCAL_OWNER:
        raise HTTPException(
            409, "this service has no tokens, so whoever reaches it may do anything, and it has no guests"
        )
    if not call.file("programs", program):
        raise SettingError("program", "nothing in /v1/programs has that id")
    if keys is not None and not call.file("keys", keys):
        raise SettingError("keys", "nothing in /v1/keys has that id")
    with call.store.reserving(call.owner, 0):
        row = call.store.add_guest(digest_of(token := secrets.token_hex(32)), call.owner, program, keys)
    return NewGuestToken(**row, token=token)


@router.get("/v1/tokens")
async def list_tokens(request: Request) -> list[GuestToken]:
    """Those that this token has made, the oldest first."""
    call = Call(request)
    return [GuestToken(**row) for row in call.store.guests(call.owner)]


@router.delete("/v1/tokens/{id}", status_code=204)
async def delete_token(request: Request, id: str) -> None:
    """Revokes it. Its jobs and its uploads stay, for the owner."""
    call = Call(request)
    if not (found := call.store.guest(id)) or found["owner"] != call.owner:
        raise HTTPException(404, "no token has that id")
    call.store.delete_guest(id)
