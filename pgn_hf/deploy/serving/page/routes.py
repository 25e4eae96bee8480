"""The page itself, and the route that it calls."""

import asyncio
import base64
import hashlib
import json
from collections.abc import AsyncIterator, Callable
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from ....alignment import page as explain_page
from ....tasks.translation.pipeline import LONGEST_EXPLAINED
from ..batcher import Batcher, Ticket
from ..service import Service
from ..waiting import Event, event_stream, outcome, submit

_PROGRESS_INTERVAL = 0.5
"""In seconds."""
_SAMPLE_SCHEMA = """{
  "type": "object",
  "properties": {
    "person": {"type": "string"},
    "date": {"type": "string", "format": "date"},
    "amount": {"type": "number"}
  }
}"""


def add_page(
    app: FastAPI, post: Callable[..., Any], service: Service, batcher: Batcher, has_token: bool, max_body_size: int
) -> None:
    """`post` declares a route with the server's limits."""
    query_type: Any = service.task.request
    page, policy = _page(service, has_token, max_body_size)

    @post("/explain", response_model=dict[str, str])
    async def explain(query: query_type, request: Request) -> Any:
        """For one input, as `html`, a page that shows where its output came from. With `stream`, progress first."""
        if isinstance(query.inputs, list):
            raise HTTPException(422, "`inputs` is a list, but a page shows one input.")
        ticket = submit(batcher, request, partial(service.pages, query.options()), query.rows())
        return event_stream(_progress(ticket)) if query.stream else {"html": (await outcome(ticket))[0]}

    @app.head("/", include_in_schema=False)
    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})


async def _progress(ticket: Ticket) -> AsyncIterator[Event]:
    """A text is read again where windows overlap or an output fails a check, so the count can pass its length."""
    while not (await asyncio.wait([ticket.reply], timeout=_PROGRESS_INTERVAL))[0]:
        yield {"characters": ticket.call.counts["characters"] if ticket.call else None}
    try:
        yield {"html": (await outcome(ticket))[0]}
    except HTTPException as refusal:  # Any other error is the server's own, and has no status.
        yield {"error": refusal.detail, "status": refusal.status_code}


def _page(service: Service, has_token: bool, max_body_size: int) -> tuple[str, str]:
    """The page, and a policy that runs no script but its own and that of the page in its frame."""
    template, style, script = (_read(__package__, name) for name in ("try.html.jinja", "try.css", "try.js"))
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        task=service.name,
        language=service.options.get("tgt_lang"),
        has_schema=service.schema is not None,
        schema=json.dumps(service.schema, ensure_ascii=False, indent=2) if service.schema else _SAMPLE_SCHEMA,
        has_token=has_token,
        most_bytes=max_body_size,
        most_characters=LONGEST_EXPLAINED if service.name == "translate" else "",
        style=style,
        script=script,
    )
    hashes = (hashlib.sha256(each.encode()).digest() for each in (script, _read(explain_page, "page.js")))
    scripts = " ".join(f"'sha256-{base64.b64encode(each).decode()}'" for each in hashes)
    # The frame inherits this policy, and has about:srcdoc for its base.
    closed = "default-src 'none'; base-uri about:; form-action 'none'"
    return page, f"{closed}; connect-src 'self'; style-src 'unsafe-inline'; script-src {scripts}"


def _read(package: Any, name: str) -> str:
    return (files(package) / name).read_text(encoding="utf-8")
