import asyncio
import threading

import pytest

from pgn_hf.deploy.serving.batcher import Batcher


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
        batcher = Batcher(100)
        return await asyncio.gather(*(batcher.submit(work, *job) for job in jobs), return_exceptions=True)

    return asyncio.run(ask())


def test_jobs_of_a_kind_share_a_call_and_the_oldest_goes_first():
    jobs = [("x", ["a", "b"], 2), ("y", ["c"], 1), ("x", [], 0), ("x", ["long"], 10**6), ("x", ["d"], 1)]
    assert replies(work := Work(), jobs) == [["A", "B"], ["C"], [], ["LONG"], ["D"]]
    assert work.calls == [["a", "b", "d"], ["c"], ["long"]]


def test_a_bad_job_fails_alone_with_its_own_rows_number_and_the_rest_still_share():
    jobs = [("x", ["a", "bad"] if at == 20 else [f"row {at}"], 1) for at in range(32)]
    results = replies(work := Work(), jobs)
    assert repr(results.pop(20)) == "ValueError('Row 2')"
    assert results == [[f"ROW {at}"] for at in range(32) if at != 20]
    assert len(work.calls) == 11


def test_a_full_queue_refuses_and_a_cancelled_job_leaves_it():
    async def ask():
        batcher, work, release = Batcher(2), Work(), threading.Event()
        running = batcher.submit(lambda rows: release.wait(30) and rows, "slow", ["a"], 1)
        await asyncio.sleep(0)
        left, stayed = (batcher.submit(work, "x", [row], 1) for row in "bc")
        with pytest.raises(asyncio.QueueFull):
            batcher.submit(work, "x", ["d"], 1)
        assert left.cancel() and running.cancel()
        await asyncio.sleep(0)
        late = batcher.submit(work, "x", ["e"], 1)
        release.set()
        assert await asyncio.gather(stayed, late) == [["C"], ["E"]]
        assert work.calls == [["c", "e"]]

    asyncio.run(ask())
