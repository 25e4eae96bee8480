"""How a server says no: a status, and the cause where Hugging Face's clients look for it, or under /v1 OpenAI's."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from secrets import compare_digest
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette import exceptions
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from .protocol import MANY, ONE

_FAULTS_NAMED, _LONGEST_NAME = 5, 60
_OPENAI = "/v1/"


class Refusal(HTTPException):
    """With what OpenAI's errors add: the parameter at fault, and a code for programs."""

    def __init__(self, status: int, cause: str, param: str | None = None, code: str | None = None, **headers: str):
        super().__init__(status, cause, {name.replace("_", "-"): value for name, value in headers.items()})
        self.param, self.code = param, code


def failure(error: Exception) -> Refusal:
    cause = f"The server failed on this request ({type(error).__name__}). Its log has the details."
    # uvicorn drops the connection after an exception. A client that isn't told sends its next request down it.
    return Refusal(500, cause, Connection="close")


def error_body(path: str, error: exceptions.HTTPException) -> dict[str, Any]:
    if not path.startswith(_OPENAI):
        return {"error": error.detail}
    kind = "server_error" if error.status_code >= 500 else "invalid_request_error"
    about = {name: getattr(error, name, None) for name in ("param", "code")}
    return {"error": {"message": error.detail, "type": kind, **about}}


def _response(scope: Scope, error: exceptions.HTTPException) -> Response:
    # A cause may quote a request, whose JSON can hold what UTF-8 can't.
    body = json.dumps(error_body(scope["path"], error), ensure_ascii=False).encode(errors="backslashreplace")
    return Response(body, error.status_code, error.headers, "application/json")


def add_refusals(app: FastAPI, token: str | None, max_body_size: int, own_task: str) -> None:
    """`own_task` says what this server is for, to a request that may be meant for another."""
    too_large = Refusal(
        413, f"The body has more than {max_body_size:,} bytes, which is this server's limit. Split it up."
    )
    app.add_middleware(_Gate, token=token, max_body_size=max_body_size, too_large=too_large)

    @app.exception_handler(exceptions.HTTPException)
    async def refuse(request: Request, error: exceptions.HTTPException) -> Response:
        if isinstance(error.__cause__, UnicodeDecodeError):
            error = Refusal(error.status_code, "The body is not in UTF-8. Encode it so.")
        return _response(request.scope, too_large if error.status_code == 413 else error)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(request: Request, error: RequestValidationError) -> Response:
        faults = error.errors()[:_FAULTS_NAMED]
        cause = " ".join(map(_fault, faults))
        if isinstance(error.body, bytes):
            refusal = Refusal(400, "The body must be JSON, sent with the header Content-Type: application/json.")
        elif request.url.path.startswith(_OPENAI):
            refusal = Refusal(400, cause, _place(faults[0]) or None)
        else:
            is_foreign = any(each["type"] == "extra_forbidden" or each["loc"][1:2] == ("inputs",) for each in faults)
            refusal = Refusal(422, f"{cause} {own_task}" if is_foreign else cause)
        return _response(request.scope, refusal)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return _response(request.scope, failure(error))


def _place(error: Mapping[str, Any]) -> str:
    parts = () if error["type"] == "json_invalid" else error["loc"][1:]
    return ".".join(str(part)[:_LONGEST_NAME] for part in parts if part not in (ONE, MANY))


def _fault(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}, at character {error['loc'][-1]}."
    if not (place := _place(error)):
        return "The body must be an object. /openapi.json has its schema."
    if error["type"] == "extra_forbidden":
        return f"A request can't set `{place}`. /openapi.json lists what it can."
    return f"`{place}`: {error['msg'].removeprefix('Value error, ')}."


@dataclass
class _Gate:
    """Refuses by the headers alone, before a body is read. Only a POST reaches the model, and /v1 names it."""

    app: ASGIApp
    token: str | None
    max_body_size: int
    too_large: Refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope.get("method") == "POST" or scope.get("path", "").startswith(_OPENAI)
        refusal = self._refusal(Headers(scope=scope)) if is_guarded else None
        await (_response(scope, refusal) if refusal else self.app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Refusal | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token and not (scheme.lower() == "bearer" and compare_digest(given.encode(), self.token.encode())):
            cause = "The token is missing or wrong. Send the server's as Authorization: Bearer TOKEN."
            return Refusal(401, cause, code="invalid_api_key", WWW_Authenticate="Bearer")
        # FastAPI's own limit also counts a body of no stated length, but here its refusal wouldn't name the limit.
        return self.too_large if int(headers.get("content-length", 0)) > self.max_body_size else None
