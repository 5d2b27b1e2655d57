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
    keys: Annotated[
        str | None, Query(description="An id from /v1/keys. Without it, the guest uploads its own keys")
    ] = None,
) -> NewGuestToken:
    """Makes a guest token, which can only submit jobs to one program. The token is shown only in this answer."""
    call = Call(request)
    if call.owner == LOCAL_OWNER:
        raise HTTPException(
            409,
            "guest tokens need a service that has tokens of its own; without those, whoever reaches it may do anything",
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
    """Lists the guest tokens that you have made, the oldest first."""
    call = Call(request)
    return [GuestToken(**row) for row in call.store.guests(call.owner)]


@router.delete("/v1/tokens/{id}", status_code=204)
async def delete_token(request: Request, id: str) -> None:
    """Revokes a guest token. Its jobs and uploads stay available to you."""
    call = Call(request)
    if not (found := call.store.guest(id)) or found["owner"] != call.owner:
        raise HTTPException(404, "no token has that id")
    call.store.delete_guest(id)
