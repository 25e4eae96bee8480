"""One queue in front of the model. Requests that wait in it together, and ask for the same work, share a call.

Calls take turns, and a request never waits for a call of much longer texts than its own.
"""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from ...engine.turns import Call, TurnQueue

_CALL_SIZE = 32_000
"""In characters. Nobody gets a reply before the call ends, and a larger one is no faster for each text."""
_SIZE_CLASSES = 6
_WAIT_SHARE, _LONGEST_WAIT = 0.2, 0.1
"""How long the model may idle for the clients that it has just answered: a share of that call's time, and seconds."""

Work = Callable[[list[Any]], Sequence[Any]]
"""Rows in, a result for each out."""


class _Group(NamedTuple):
    """Requests that may share a call. A group has one call at a time, so that its next batch fills meanwhile."""

    size_class: int
    kind: Hashable


@dataclass(eq=False)
class Ticket:
    """Cancelling the reply leaves the queue, or stops a call that no other request shares."""

    work: Work
    group: _Group
    rows: Sequence[Any]
    size: int
    reply: "asyncio.Future[list[Any]]"
    call: Call | None = None


class Batcher:
    """Lives in an event loop. Each call has a thread and memory, so beyond `max_calls` a size class gets only one."""

    def __init__(self, max_queue: int, max_calls: int = 4) -> None:
        self.max_queue, self.max_calls = max_queue, max_calls
        self.waiting: list[Ticket] = []
        self.running: dict[_Group, asyncio.Task[None]] = {}
        self.threads = ThreadPoolExecutor(max_calls + _SIZE_CLASSES, "model")
        self._turns = TurnQueue()
        self._arrival = asyncio.Event()

    def submit(self, work: Work, kind: Hashable, rows: Sequence[Any], size: int) -> Ticket:
        """For the results of `work(rows)`. Equal `kind`s stand for equal work, and None for a call of its own."""
        if len(self.waiting) >= self.max_queue:
            raise asyncio.QueueFull
        reply = asyncio.get_running_loop().create_future()
        size_class = sum(size > 512 * 4**step for step in range(_SIZE_CLASSES - 1))
        ticket = Ticket(work, _Group(size_class, reply if kind is None else kind), rows, size, reply)
        reply.add_done_callback(lambda _: self.waiting.remove(ticket) if ticket in self.waiting else None)
        self.waiting.append(ticket)
        self._arrival.set()
        self._start_calls()
        return ticket

    def _start_calls(self) -> None:
        for group in dict.fromkeys(ticket.group for ticket in self.waiting):
            has_room = len(self.running) < self.max_calls
            if group not in self.running and (has_room or all(group.size_class != size for size, _ in self.running)):
                self.running[group] = asyncio.create_task(self._work(group))

    async def _work(self, group: _Group) -> None:
        tickets, start = self._take(group), time.monotonic()
        await self._answer(tickets)
        if tickets and group.kind is not tickets[0].reply:
            await self._gather(group, len(tickets), _WAIT_SHARE * (time.monotonic() - start))
        del self.running[group]
        self._start_calls()

    def _of(self, group: _Group) -> list[Ticket]:
        return [ticket for ticket in self.waiting if ticket.group == group]

    def _take(self, group: _Group) -> list[Ticket]:
        """The group's oldest request, and those that fit beside it."""
        tickets, room = list[Ticket](), _CALL_SIZE
        for ticket in self._of(group):
            if ticket.size <= room or not tickets:
                tickets.append(ticket)
                self.waiting.remove(ticket)
                room -= ticket.size
        return tickets

    async def _gather(self, group: _Group, answered: int, seconds: float) -> None:
        """Clients that got a reply tend to ask again. Without this wait they stay split in two half-empty batches."""
        count = min(answered + len(self._of(group)), self.max_queue)
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LONGEST_WAIT)):
                while len(self._of(group)) < count:
                    self._arrival.clear()
                    await self._arrival.wait()

    async def _answer(self, tickets: list[Ticket]) -> None:
        """If the call fails, each half tries again, until the request at fault is alone with its error."""
        if not (tickets := [ticket for ticket in tickets if not ticket.reply.done()]):
            return
        call = Call(self._turns, is_long=tickets[0].group.size_class > 1)
        rows = [row for ticket in tickets for row in ticket.rows]

        def leave(_: object) -> None:
            call.is_abandoned = all(ticket.reply.done() for ticket in tickets)

        for ticket in tickets:
            ticket.call = call
            ticket.reply.add_done_callback(leave)
        done = asyncio.get_running_loop().run_in_executor(self.threads, call.run, lambda: tickets[0].work(rows))
        await asyncio.wait([done])
        if (error := done.exception()) is None:
            results = iter(done.result())
            for ticket in tickets:
                own = list(islice(results, len(ticket.rows)))
                if not ticket.reply.done():
                    ticket.reply.set_result(own)
        elif len(tickets) > 1:
            await self._answer(tickets[: len(tickets) // 2])
            await self._answer(tickets[len(tickets) // 2 :])
        elif not tickets[0].reply.done():
            tickets[0].reply.set_exception(error)
