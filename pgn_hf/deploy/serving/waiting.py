"""A request's way through the queue: to one reply, or to a stream of server-sent events."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from .batcher import Batcher, Ticket, Work
from .refusals import error_body, failure

_CLIENT_HAS_LEFT = 499

Event = dict[str, Any] | str
Send = Callable[[Event], object]


def submit(batcher: Batcher, request: Request, work: Work, rows: Sequence[Any], kind: Hashable = None) -> Ticket:
    try:
        ticket = batcher.submit(work, kind, rows, size=len(str(rows)))
    except asyncio.QueueFull:
        cause = f"The queue is full, with {batcher.max_queue} requests. Try again shortly."
        raise HTTPException(503, cause, {"Retry-After": "1"}) from None
    # Once the body is read, the only message left is that the client has gone, and then its work needn't be done.
    leaving: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    leaving.add_done_callback(lambda _: ticket.reply.cancel())
    ticket.reply.add_done_callback(lambda _: leaving.cancel())
    return ticket


async def outcome(ticket: Ticket) -> list[Any]:
    await asyncio.wait([ticket.reply])
    if ticket.reply.cancelled():
        raise HTTPException(_CLIENT_HAS_LEFT, "The client left before its reply.")
    try:
        return ticket.reply.result()
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


async def streamed(batcher: Batcher, request: Request, work: Callable[[Any, Send], object], row: Any) -> Response:
    """The events that `work(row, send)` sends. Until the first of them, an error still gets its own status."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[Event | None]()

    def send(event: Event) -> None:
        loop.call_soon_threadsafe(queue.put_nowait, event)

    async def events(event: Event | None) -> AsyncIterator[Event]:
        while event is not None:
            yield event
            event = await queue.get()
        await outcome(ticket)

    ticket = submit(batcher, request, lambda _: [work(row, send)], [row])
    ticket.reply.add_done_callback(lambda _: queue.put_nowait(None))
    if (first := await queue.get()) is None:
        await outcome(ticket)
    return event_stream(events(first), request.url.path)


def event_stream(events: AsyncIterator[Event], path: str = "/") -> Response:
    """An error is the last event, in the form that the protocol of this path has."""

    def line(event: Event) -> str:
        # In ASCII, because some clients also end a line at Unicode's separators.
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    async def lines() -> AsyncIterator[str]:
        try:
            async for event in events:
                yield line(event)
        except HTTPException as error:
            yield line(error_body(path, error))
        except Exception as error:  # The status has gone out, so no handler of the app's can tell the client.
            logging.getLogger("uvicorn.error").exception("A streamed request failed.")
            yield line(error_body(path, failure(error)))

    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(lines(), headers=unbuffered, media_type="text/event-stream")
