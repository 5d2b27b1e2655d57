"""Who may ask: the holders of tokens and their guests, or without any tokens, the programs of this machine."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from ipaddress import ip_address
from pathlib import Path
from sqlite3 import Row

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lathe.errors import InputError
from lathe.service.errors import problem
from lathe.spelling import setting

LOCAL_OWNER = "local"
SHORTEST_TOKEN = 16
_TOKEN = re.compile(rf"[A-Za-z0-9._~+/=-]{{{SHORTEST_TOKEN},}}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d*)?")
_ORIGIN = re.compile(r"(https?)://(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(?::(\d{1,5}))?/?")
_FOR_GUESTS = re.compile(r"[A-Z]+ /v1/(jobs|keys|inputs)(/.*)?|GET /v1/programs/[0-9a-f]{64}/client")
"""All that a guest may ask, by method and path. Those routes show it only what is its own."""
_POLICY = "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
_WIDER_POLICIES = {
    "/docs": f"{_POLICY}; script-src 'self' 'unsafe-inline'",
    "/page/worker.js": f"{_POLICY}; script-src 'self' 'wasm-unsafe-eval'",
}


def read_tokens(file: Path) -> list[str]:
    """One on each line. What follows a # is a comment."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the tokens in {file}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    tokens = {number: token for number, line in enumerate(lines, 1) if (token := line.partition("#")[0].strip())}
    rule = f"a token is {SHORTEST_TOKEN} or more letters, digits or ._~+/=-, and `openssl rand -hex 32` makes one"
    for number, token in tokens.items():
        if not _TOKEN.fullmatch(token):
            raise InputError(f"{file}, line {number}: {rule}")
    if not tokens:
        raise InputError(f"{file} holds no token; {rule}")
    return list(tokens.values())


def read_origin(text: str) -> str:
    """Writes an origin as browsers send it.

    >>> read_origin("https://App.example:443/")
    'https://app.example'
    """
    if not (found := _ORIGIN.fullmatch(text.lower())):
        raise InputError(
            f"{setting('allow_origins')} takes one origin, such as https://app.example:8443, and not {text!r}"
        )
    scheme, host, port = found.groups()
    return f"{scheme}://{host}" + ("" if port in (None, {"http": "80", "https": "443"}[scheme]) else f":{port}")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def digest_of(token: str) -> str:
    """Only this is stored or compared, so neither the data folder nor a timing gives a token away."""
    return hashlib.sha256(token.encode()).hexdigest()[:32]


class Guard:
    """Sets the `user` of each request that it lets through, and any `guest`. The page, the docs and health are open."""

    def __init__(
        self, app: ASGIApp, tokens: Iterable[str], origins: Collection[str], guest: Callable[[str], Row | None]
    ) -> None:
        self._origins, self._guest = origins, guest
        self._app, self._owners = app, frozenset(map(digest_of, tokens))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        policy = _WIDER_POLICIES.get(scope["path"], _POLICY)
        added = [(b"content-security-policy", policy.encode()), (b"x-content-type-options", b"nosniff")]

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *added]
            await send(message)

        return await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        private = scope["path"].startswith(("/v1/", "/metrics")) and scope["path"] != "/v1/health"
        if not self._owners:
            scope["user"] = LOCAL_OWNER
            return _from_elsewhere(headers, private and headers.get("origin") not in self._origins)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        digest = digest_of(token.strip()) if scheme.lower() == "bearer" else ""
        if digest in self._owners:
            scope["user"] = digest
        elif private and (guest := self._guest(digest)) and guest["owner"] in self._owners:
            if not _FOR_GUESTS.fullmatch(f"{scope['method']} {scope['path']}"):
                return problem(403, f"this token only submits jobs to the program {guest['program']}")
            scope["user"], scope["guest"] = guest["owner"], guest
        elif private:
            detail = "the token is not known" if token else "this needs a token: send Authorization: Bearer TOKEN"
            return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        return None


def _from_elsewhere(headers: Headers, private: bool) -> Response | None:
    """A browser on this machine runs other sites' scripts. They can send it here under a name of their own that
    resolves to loopback, or post across sites. Neither can supply a token, so only a service without any is exposed."""
    host = headers.get("host", "localhost").lower()
    if not (name := _HOST.fullmatch(host)) or not is_loopback(name[1] or name[2]):
        return problem(403, "without --tokens, the service answers only to localhost and loopback addresses")
    own = headers.get("origin", f"http://{host}").partition("://")[2] == host
    if private and not (own and headers.get("sec-fetch-site", "none") in ("none", "same-origin")):
        return problem(
            403, "without --tokens, the service refuses requests from other sites, unless --allow-origin names them"
        )
    return None
