"""Reads the bodies of requests, within their limits."""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from lathe.compiler.storage import MAGIC
from lathe.errors import SettingError
from lathe.optimizer.quantities import format_bytes
from lathe.service.refusals import LimitError
from lathe.service.state import Call

BLOCK_BYTES = 2**20
_SECRET_KEYS = re.compile(re.escape(MAGIC) + rb'.{8}\s*\{\s*"kind"\s*:\s*"secret', re.DOTALL)


class Received(NamedTuple):
    path: Path
    digest: str


async def read(call: Call) -> bytes:
    return b"".join([block async for block in _blocks(call, "request_size")])


@asynccontextmanager
async def on_disk(call: Call, limit: str, kept: bool, takes_form: bool = False) -> AsyncIterator[Received]:
    """Streams the body to a scratch file. It counts as storage meanwhile, and is flushed if it may be `kept`."""
    digest, announced, size = hashlib.sha256(), _announced(call, limit), 0
    with call.store.scratch() as path, ExitStack() as room:
        room.enter_context(call.store.reserving(call.owner, announced))
        with path.open("xb") as file:

            def write(block: bytes) -> None:
                digest.update(block)
                file.write(block)

            async for block in _blocks(call, limit, takes_form):
                if not size and _SECRET_KEYS.match(block):
                    raise SettingError(
                        "body", "it holds secret keys, which the service never takes; nothing was stored"
                    )
                size += len(block)
                if not announced:
                    room.enter_context(call.store.reserving(call.owner, len(block)))
                await asyncio.to_thread(write, block)
            file.flush()
            if kept:
                await asyncio.to_thread(os.fsync, file.fileno())
        yield Received(path, digest.hexdigest())


def _announced(call: Call, limit: str) -> int:
    """0 for a body in chunks, whatever length it claims."""
    headers = call.request.headers
    size = 0 if "transfer-encoding" in headers else int(headers.get("content-length", 0))
    _check_size(call, limit, size)
    return size


def _check_size(call: Call, limit: str, size: int) -> None:
    if size > (most := getattr(call.limits, limit)):
        raise LimitError(limit, f"the body is over {most} bytes ({format_bytes(most)})")


def form_type(call: Call) -> str | None:
    """Returns the content type of a body that is a form."""
    content_type = call.request.headers.get("content-type", "")
    return content_type if content_type.lower().startswith("multipart/") else None


async def _blocks(call: Call, limit: str, takes_form: bool = False) -> AsyncIterator[bytes]:
    """Each but the last has BLOCK_BYTES or more."""
    if form_type(call) and not takes_form:
        raise SettingError("body", "it is a form; send the file itself, as `curl --data-binary @FILE` does")
    _announced(call, limit)
    chunks, block, size, patience = call.request.stream(), bytearray(), 0, call.limits.silence_seconds
    while True:
        try:
            async with asyncio.timeout(patience):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise LimitError("silence_seconds", f"no data of the request's body arrived for {patience} s") from None
        if chunk is None:
            break
        _check_size(call, limit, size := size + len(chunk))
        block += chunk
        if len(block) >= BLOCK_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)
