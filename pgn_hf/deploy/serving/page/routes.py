"""The page itself, and the route that it calls."""

import base64
import hashlib
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from ....alignment import page as explain_page
from ..batcher import Batcher
from ..service import Service
from ..waiting import outcome, submit


def add_page(app: FastAPI, post: Callable[..., Any], service: Service, batcher: Batcher, has_token: bool) -> None:
    """`post` declares a route with the server's limits."""
    query_type: Any = service.task.request
    page, policy = _page(service.name, has_token)

    @post("/explain")
    async def explain(query: query_type, request: Request) -> dict[str, str]:
        """For one input, as `html`, a page that shows where each word of its output came from."""
        if isinstance(query.inputs, list):
            raise HTTPException(422, "`inputs` is a list, but a page shows one input.")
        (html,) = await outcome(submit(batcher, request, partial(service.pages, query.options()), query.rows()))
        return {"html": html}

    @app.head("/", include_in_schema=False)
    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})


def _page(task: str, has_token: bool) -> tuple[str, str]:
    """The page to try the model, and a policy that runs no script but its own and that of the page in its frame."""
    template, script, framed = (
        (files(package) / name).read_text(encoding="utf-8")
        for package, name in ((__package__, "try.html.jinja"), (__package__, "try.js"), (explain_page, "page.js"))
    )
    page = jinja2.Template(template, autoescape=True).render(task=task, has_token=has_token, script=script)
    hashes = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in (script, framed))
    scripts = " ".join(f"'sha256-{each}'" for each in hashes)
    return page, f"default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; script-src {scripts}"
