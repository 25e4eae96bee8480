"""How a server says no: a status, and `{"error": the cause}`, which is where Hugging Face's clients look for it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from secrets import compare_digest
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from .protocol import MANY, ONE

_FAULTS_NAMED, _LONGEST_NAME = 5, 60


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    # A cause may quote a request, whose JSON can hold what UTF-8 can't.
    body = json.dumps({"error": cause}, ensure_ascii=False).encode(errors="backslashreplace")
    return Response(body, status, headers, "application/json")


def add_refusals(app: FastAPI, token: str | None, max_body_size: int) -> None:
    too_large = f"The body has more than {max_body_size:,} bytes, which is this server's limit. Split it up."
    app.add_middleware(_Gate, token=token, max_body_size=max_body_size, too_large=too_large)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        cause = too_large if error.status_code == 413 else error.detail
        if isinstance(error.__cause__, UnicodeDecodeError):
            cause = "The body is not in UTF-8. Encode it so."
        return refusal(error.status_code, cause, error.headers)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return refusal(400, "The body must be JSON, sent with the header Content-Type: application/json.")
        return refusal(422, " ".join(map(_fault, error.errors()[:_FAULTS_NAMED])))

    @app.exception_handler(Exception)
    async def fail(_: Request, error: Exception) -> Response:
        cause = f"The server failed on this request ({type(error).__name__}). Its log has the details."
        # uvicorn drops the connection after an exception. A client that isn't told sends its next request down it.
        return refusal(500, cause, {"Connection": "close"})


def _fault(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}, at character {error['loc'][-1]}."
    place = ".".join(str(part)[:_LONGEST_NAME] for part in error["loc"][1:] if part not in (ONE, MANY))
    if not place:
        return 'The body must be an object, such as {"inputs": ..., "parameters": {...}}.'
    if error["type"] == "extra_forbidden":
        return f"A request can't set `{place}`. /openapi.json lists what it can."
    return f"`{place}`: {error['msg']}."


@dataclass
class _Gate:
    """Refuses by the headers alone, before a body is read. Only a POST reaches the model."""

    app: ASGIApp
    token: str | None
    max_body_size: int
    too_large: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(Headers(scope=scope)) if scope.get("method") == "POST" else None
        await (refused or self.app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token and not (scheme.lower() == "bearer" and compare_digest(given.encode(), self.token.encode())):
            cause = "The token is missing or wrong. Send the server's as Authorization: Bearer TOKEN."
            return refusal(401, cause, {"WWW-Authenticate": "Bearer"})
        # FastAPI's own limit also counts a body of no stated length, but here its refusal wouldn't name the limit.
        return refusal(413, self.too_large) if int(headers.get("content-length", 0)) > self.max_body_size else None
