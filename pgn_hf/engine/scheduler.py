"""Runs a decoder-only model's rows, which come and go between steps, for all who call it.

There is no thread of its own: each caller takes steps until its rows are done, and others' rows come along.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import torch
from transformers import PreTrainedModel

from . import turns
from .batches import ACCELERATOR_FACTOR
from .decoders import Fit
from .packing import Matmuls
from .passes import Feed, PackedPass, PromptCache
from .requests import RowRequest

STEP_TOKENS = 224
"""More make a CPU's matrix multiplications no faster, and keep a newcomer waiting."""
FREE_TOKENS = 12
"""Reading the weights takes as long as computing so many tokens."""
MOST_ROWS = 64
CACHE_BYTES = 2**30
"""For one caller's rows. All callers together may fill `_CALLERS` times as much."""
_CALLERS = 4
_KEPT = 4
"""Finished prompts whose keys stay, for others with the same start."""
_MOST = 0.75
"""A kept prompt gives way to one that shares more of it than this."""


@dataclass(eq=False)
class _Caller:
    waiting: deque[RowRequest]
    most: int
    thread: int = field(default_factory=threading.get_ident)
    live: list[RowRequest] = field(default_factory=list)
    finished: list[RowRequest] = field(default_factory=list)
    error: BaseException | None = None
    is_in_step: bool = False
    """A listener or a processor may call the model again, and that call's steps must leave these rows alone."""

    @property
    def tokens(self) -> int:
        return sum(request.size for request in chain(self.live, self.finished))

    @property
    def demand(self) -> int:
        """The tokens that its next step could take."""
        return sum(request.demand for request in chain(self.live, islice(self.waiting, int(not self.live))))


_Read = tuple[_Caller, RowRequest, tuple[Any, ...]]
"""With the arguments of the request's `take`."""


class Scheduler:
    """`remembers` is whether keys may outlast the calls. They can't if an adapter may be switched in between."""

    def __init__(self, model: PreTrainedModel, fit: Fit, int8: bool, remembers: bool) -> None:
        self.model, self.fit, self.remembers = model, fit, remembers
        matmuls = Matmuls(model, {}, int8)
        self.decoder = fit.kind(model.backbone, matmuls if matmuls.converts else matmuls.for_one_pass())
        self.may_pack = matmuls.is_small and not (int8 or matmuls.converts)
        self.factor = 1 if model.device.type == "cpu" else ACCELERATOR_FACTOR**2
        self.room = CACHE_BYTES * min(self.factor, ACCELERATOR_FACTOR) // (fit.token_numbers * matmuls.dtype.itemsize)
        self.callers: list[_Caller] = []
        self.kept: deque[PromptCache] = deque(maxlen=_KEPT)
        self.lock = threading.RLock()

    def pack(self) -> None:
        """From now on, use a packed copy of the weights."""
        with self.lock, torch.inference_mode():
            if self.may_pack:
                self.decoder, self.may_pack = self.fit.kind(self.model.backbone, Matmuls(self.model, {})), False

    def run(self, requests: Iterable[RowRequest], most: int | None = None) -> Iterator[list[RowRequest]]:
        """Yield the requests as they finish. At most `most` run at once."""
        # In this order, prompts with the same start follow each other.
        caller = _Caller(deque(sorted(requests, key=lambda each: each.cache.prompt)), most or MOST_ROWS)
        left = len(caller.waiting)  # Other threads move its rows from list to list, so those can't tell.
        with self.lock:
            self.callers.append(caller)
        try:
            while left:
                turns.pause()
                with self.lock, torch.inference_mode():
                    if not (caller.finished or caller.error):
                        self._step(caller)
                    finished, caller.finished = caller.finished, []
                if caller.error:
                    raise caller.error
                if finished:
                    left -= len(finished)
                    yield finished
        finally:
            with self.lock:
                self.callers.remove(caller)
                if not (self.remembers or self.callers):
                    self.kept.clear()

    def _step(self, own: _Caller) -> None:
        """Other threads' rows come along if they are few. A long prompt is read only in its own caller's turns."""
        free, most = FREE_TOKENS * self.factor, int(STEP_TOKENS * self.factor * turns.batch_share())
        busy = (each for each in self.callers if (each.waiting or each.live) and not (each.error or each.is_in_step))
        callers = [caller for caller in busy if caller.thread == own.thread or caller.demand <= free]
        share = max(most // sum(caller.thread == own.thread for caller in callers), free)
        rooms = {caller: share if caller.thread == own.thread else free for caller in callers}
        # A wrong draft costs nothing while the weights are the limit, and a whole token's time once arithmetic is.
        boldness = max(free / max(sum(len(caller.live) for caller in callers), 1) / 4, 0.7)
        fed = [(caller, *each) for caller, room in rooms.items() for each in self._feeds(caller, room, boldness)]
        try:
            reads = self._read(fed)
        except Exception:  # The rows at fault may be another's, who then gets the error in a step of its own.
            if all(caller is own for caller, _, _ in fed):
                raise
            reads = self._read([each for each in fed if each[0] is own])
        try:
            for caller in callers:
                caller.is_in_step = True
            self._hand_out(reads, own)
        finally:
            for caller in callers:
                caller.is_in_step = False

    def _read(self, fed: list[tuple[_Caller, RowRequest, Feed]]) -> list[_Read]:
        if not fed:
            return []
        heads, device = self.model.config.pointer_heads, self.model.device
        packed = PackedPass([feed for _, _, feed in fed], self.fit.windows, heads, device)
        states, logits = self.decoder(packed)
        weights = packed.pointer_weights()
        packed.finish()

        if not (fed := [each for each in fed if each[2].reads]):
            return []
        sizes = [feed.reads for _, _, feed in fed]
        parts = zip(states.split(sizes), logits.split(sizes), weights, strict=True)
        return [(caller, request, part) for (caller, request, _), part in zip(fed, parts, strict=True)]

    def _hand_out(self, reads: list[_Read], own: _Caller) -> None:
        """No error ends this early: a row that missed its scores would read its last token twice."""
        for caller, request, part in reads:
            try:
                request.take(*part)
            except Exception as error:  # It belongs in that caller's thread.
                caller.error = error
            except BaseException as interrupt:
                caller.error = RuntimeError("Another thread was interrupted while it worked on this call. Call again.")
                own.error = interrupt
            if request.is_done:
                caller.live.remove(request)
                caller.finished.append(request)
                self._keep(request.cache)

    def _feeds(self, caller: _Caller, room: int, boldness: float) -> Iterator[tuple[RowRequest, Feed]]:
        """Its oldest rows come first, and a new one is let in when those leave room."""
        at = 0
        while room > 0 and (at < len(caller.live) or self._admits(caller)):
            feed = caller.live[at].feed(room, boldness)
            yield caller.live[at], feed
            at, room = at + 1, room - len(feed.ids)

    def _admits(self, caller: _Caller) -> bool:
        is_full = len(caller.live) >= caller.most or caller.tokens >= self.room
        others = sum(request.size for each in self.callers if not each.is_in_step for request in each.live)
        if is_full or not caller.waiting or others >= _CALLERS * self.room:
            return False
        request = caller.waiting[0]
        live = (each.cache for other in self.callers for each in other.live)
        shared = {cache: cache.shared_with(request.cache.prompt) for cache in chain(self.kept, live)}
        if request.origin:
            shared[request.origin] = min(len(request.origin.ids), len(request.cache.prompt) - 1)
        if shared:
            other, length = max(shared.items(), key=lambda each: each[1])
            if takes_over := not request.origin and other in self.kept and length > _MOST * len(other.prompt):
                self.kept.remove(other)
            request.cache.start_from(other, length, takes_over)
        caller.live.append(caller.waiting.popleft())
        return True

    def _keep(self, cache: PromptCache) -> None:
        """It takes the place of those that have little more than it. Only the newest may exceed the budget."""
        for old in list(self.kept):
            is_spare = old.shared_with(cache.prompt) > _MOST * len(old.prompt)
            if is_spare or sum(len(each.ids) for each in (*self.kept, cache)) > self.room // 2:
                self.kept.remove(old)
        self.kept.append(cache)
