import asyncio
import threading
import time

import pytest

from pgn_hf.deploy.serving.batcher import Batcher
from pgn_hf.engine import turns


class Work:
    """Writes rows in capitals, and fails on a call that has the row "bad"."""

    def __init__(self):
        self.calls = []

    def __call__(self, rows):
        self.calls.append(rows)
        if "bad" in rows:
            raise ValueError(f"Row {rows.index('bad') + 1}")
        return [row.upper() for row in rows]


def replies(work, jobs):
    async def ask():
        batcher = Batcher(100, max_calls=1)
        return await asyncio.gather(*(batcher.submit(work, *job).reply for job in jobs), return_exceptions=True)

    return asyncio.run(ask())


def test_jobs_of_a_kind_share_a_call_and_the_oldest_goes_first():
    jobs = [("x", ["a", "b"], 2), ("y", ["c"], 1), ("x", [], 0), ("x", ["long"], 10**6), ("x", ["d"], 1)]
    assert replies(work := Work(), jobs) == [["A", "B"], ["C"], [], ["LONG"], ["D"]]
    assert [rows for rows in work.calls if rows != ["long"]] == [["a", "b", "d"], ["c"]]


def test_a_bad_job_fails_alone_with_its_own_rows_number_and_the_rest_still_share():
    jobs = [("x", ["a", "bad"] if at == 20 else [f"row {at}"], 1) for at in range(32)]
    results = replies(work := Work(), jobs)
    assert repr(results.pop(20)) == "ValueError('Row 2')"
    assert results == [[f"ROW {at}"] for at in range(32) if at != 20]
    assert len(work.calls) == 11


def test_a_full_queue_refuses_and_a_cancelled_job_leaves_it():
    async def ask():
        batcher, work, release = Batcher(2, max_calls=1), Work(), threading.Event()
        running = batcher.submit(lambda rows: release.wait(30) and rows, "slow", ["a"], 1).reply
        await asyncio.sleep(0)
        left, stayed = (batcher.submit(work, "x", [row], 1).reply for row in "bc")
        with pytest.raises(asyncio.QueueFull):
            batcher.submit(work, "x", ["d"], 1)
        assert left.cancel() and running.cancel()
        await asyncio.sleep(0)
        late = batcher.submit(work, "x", ["e"], 1).reply
        release.set()
        assert await asyncio.gather(stayed, late) == [["C"], ["E"]]
        assert work.calls == [["c", "e"]]

    asyncio.run(ask())


@pytest.mark.parametrize(("kind", "size"), [("x", 5000), ("y", 1), (None, 1)])
def test_a_short_request_passes_a_long_call_which_ends_when_its_client_leaves(kind, size):
    def endless(rows):
        for _ in range(30_000):
            time.sleep(0.001)
            turns.pause()
        outlived.append(rows)

    async def ask():
        batcher = Batcher(9)
        long = batcher.submit(endless, kind, ["long"], size).reply
        await asyncio.sleep(0.01)
        assert await batcher.submit(Work(), "x", ["a"], 1).reply == ["A"]
        assert long.cancel()
        await asyncio.wait(batcher.running.values())

    outlived = []
    asyncio.run(ask())
    assert not outlived


def test_calls_are_few_however_many_requests_wait():
    async def ask():
        batcher = Batcher(100, max_calls=3)
        tickets = [batcher.submit(Work(), None, ["a"], size) for size in [1] * 20 + [10**6] * 20]
        assert sorted(group.size_class for group in batcher.running) == [0, 0, 0, 5]
        assert await asyncio.gather(*(ticket.reply for ticket in tickets)) == [["A"]] * 40

    asyncio.run(ask())
