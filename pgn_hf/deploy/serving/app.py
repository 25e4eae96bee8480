"""The app, and the routes of the Hugging Face inference protocol."""

import json
from dataclasses import fields
from functools import partial
from importlib.metadata import version
from typing import Any

import huggingface_hub
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from .batcher import Batcher
from .chat import add_chat
from .limits import MAX_BODY_SIZE
from .page.routes import add_page
from .protocol import Error
from .refusals import add_refusals
from .service import Service
from .text_generation import generated, send_generated
from .waiting import outcome, streamed, submit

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
_CLIENTS_PARAMETERS: dict[str, Any] = {
    "generate": huggingface_hub.TextGenerationInputGenerateParameters,
    "translate": huggingface_hub.TranslationParameters,
    "summarize": huggingface_hub.SummarizationParameters,
    "extract": huggingface_hub.QuestionAnsweringParameters,
}


def create_app(
    service: Service, batcher: Batcher, token: str | None = None, max_body_size: int = MAX_BODY_SIZE
) -> FastAPI:
    app = FastAPI(title=f"pgn-hf {service.name}", version=version("pgn_hf"), redoc_url=None)
    add_refusals(app, token, max_body_size, service.own_task)
    # The dependency only tells OpenAPI of the token. A check there would come after the body's.
    security = [Depends(HTTPBearer(auto_error=False))] if token else []
    post = partial(app.post, max_body_size=max_body_size, responses=_REFUSALS, dependencies=security)
    query_type: Any = service.task.request

    @post("/", response_model=service.task.reply)
    async def run(query: query_type, request: Request) -> Response:
        """A result for each input, as the pipeline gives it, with its notes."""
        rows, options, is_list = query.rows(), query.options(), isinstance(query.inputs, list)
        if _is_for_another_task(service, request, await request.json()):
            raise HTTPException(400, f"The client asked for another task. {service.own_task}")
        if query.stream:
            if is_list:
                raise HTTPException(422, "`inputs` is a list, but a stream has one input.")
            return await streamed(batcher, request, partial(send_generated, service, options), rows[0])
        work = partial(generated, service) if service.name == "generate" else service.results
        # A chat model's scheduler batches across calls. And what a seed draws depends on the rows beside it.
        kind = None if service.is_chat or "seed" in options else json.dumps(options)
        results = await outcome(submit(batcher, request, partial(work, options), rows, kind))
        if is_list:
            return JSONResponse(results)
        # The protocol has a bare object only for one answer to one question.
        wants_several = service.name == "extract" and (getattr(query.parameters, "top_k", None) or 1) > 1
        is_bare = service.name in ("extract", "answer") and not wants_several
        return JSONResponse(results[0] if is_bare or isinstance(results[0], list) else results)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str | int]:
        """Answers even while the model is busy. `waiting` counts the requests in the queue."""
        return {"status": "ok", "task": service.name, "waiting": len(batcher.waiting)}

    add_chat(app, partial(post, responses={}), service, batcher)
    add_page(app, post, service, batcher, bool(token), max_body_size)
    return app


def _is_for_another_task(service: Service, request: Request, body: dict[str, Any]) -> bool:
    """The protocol names no task. But each of InferenceClient's methods sends only its own parameters."""
    if body.get("stream") and service.name != "generate":
        return True
    if "hf_hub/" not in request.headers.get("user-agent", "") or service.name not in _CLIENTS_PARAMETERS:
        return False
    own = {field.name for field in fields(_CLIENTS_PARAMETERS[service.name])}
    lacks_question = service.name == "extract" and isinstance(body["inputs"], str)
    return lacks_question or not own.issuperset(body.get("parameters") or ())
