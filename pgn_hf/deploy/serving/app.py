"""The routes."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from .batcher import Batcher
from .limits import MAX_BODY_SIZE
from .page.routes import add_page
from .protocol import Error
from .refusals import add_refusals
from .service import Service

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Error, "description": cause}
    for status, cause in {
        400: "The model can't do what was asked.",
        401: "The token is missing or wrong.",
        413: "The body is too large.",
        422: "The body doesn't fit the schema.",
        503: "The queue is full.",
    }.items()
}
_CLIENT_HAS_LEFT = 499


def create_app(
    service: Service, batcher: Batcher, token: str | None = None, max_body_size: int = MAX_BODY_SIZE
) -> FastAPI:
    app = FastAPI(title=f"pgn-hf {service.name}", version=version("pgn_hf"), redoc_url=None)
    add_refusals(app, token, max_body_size)
    # The dependency only tells OpenAPI of the token. A check there would come after the body's.
    security = [Depends(HTTPBearer(auto_error=False))] if token else []
    post = partial(app.post, max_body_size=max_body_size, responses=_REFUSALS, dependencies=security)
    query_type: Any = service.task.request

    @post("/", response_model=service.task.reply)
    async def run(query: query_type, request: Request) -> Response:
        """A result for each input, as the pipeline gives it, with its notes."""
        results = await _queued(batcher, service.results, query, request)
        if isinstance(query.inputs, list):
            return JSONResponse(results)
        # The protocol has a bare object only for one answer to one question.
        is_bare = service.name == "extract" and (getattr(query.parameters, "top_k", None) or 1) == 1
        return JSONResponse(results[0] if is_bare or isinstance(results[0], list) else results)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str | int]:
        """Answers even while the model is busy. `waiting` counts the requests in the queue."""
        return {"status": "ok", "task": service.name, "waiting": len(batcher.waiting)}

    add_page(app, post, service, partial(_queued, batcher), has_token=bool(token))
    return app


async def _queued(batcher: Batcher, work: Callable[..., list[Any]], query: Any, request: Request) -> list[Any]:
    inputs = query.model_dump(include={"inputs"})["inputs"]
    rows = inputs if isinstance(inputs, list) else [inputs]
    options = query.parameters.options() if query.parameters else {}
    # What a seed draws for a row depends on the rows beside it.
    kind = object() if "seed" in options else (work, json.dumps(options))
    try:
        reply = batcher.submit(partial(work, options), kind, rows, size=len(str(rows)))
    except asyncio.QueueFull:
        cause = f"The queue is full, with {batcher.max_queue} requests. Try again shortly."
        raise HTTPException(503, cause, {"Retry-After": "1"}) from None
    # Once the body is read, the only message left is that the client has gone, and then its work needn't be done.
    leaving: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    await asyncio.wait([reply, leaving], return_when=asyncio.FIRST_COMPLETED)
    leaving.cancel()
    if reply.cancel():
        raise HTTPException(_CLIENT_HAS_LEFT, "The client left before its reply.")
    try:
        return reply.result()
    except ValueError as error:
        raise HTTPException(400, str(error)) from None
