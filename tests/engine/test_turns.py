"""Calls in real threads, on a clock that only their steps move."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from pgn_hf.engine import turns

STEP = 0.05


class Machine:
    def __init__(self):
        self.log, self.threads = [], []
        self.queue = turns.TurnQueue(lambda: len(self.log) * STEP)

    def start(self, work):
        """From the call that holds the turn, or before any does."""
        call, known = turns.Call(self.queue), len(self.queue._calls)
        self.threads.append(threading.Thread(target=call.run, args=[work], daemon=True))
        self.threads[-1].start()
        while known and len(self.queue._calls) == known:
            time.sleep(0.001)
        return call

    def steps(self, name, count):
        for _ in range(count):
            self.log.append(name)
            turns.pause()

    def finish(self):
        for thread in self.threads:
            thread.join(30)
            assert not thread.is_alive()
        return "".join(self.log)


def test_a_short_call_gets_most_turns_and_a_run_of_them_starves_no_long_one():
    machine = Machine()

    def short(more):
        machine.steps("s", 8)
        if more:
            machine.start(lambda: short(more - 1))

    def long():
        machine.steps("L", 100)
        machine.start(lambda: short(19))
        machine.steps("L", 100)

    machine.start(long)
    shared = machine.finish().strip("L")
    assert shared.count("s") == 160 and 35 <= shared.count("L") <= 45
    assert "LL" not in shared


def test_an_abandoned_call_ends_at_its_next_pause():
    machine = Machine()

    def left():
        with pytest.raises(turns.Abandoned):
            machine.steps("x", 100)

    def staying():
        other = machine.start(left)
        machine.steps("a", 3)
        other.is_abandoned = True
        machine.steps("b", 3)

    machine.start(staying)
    assert "x" in (log := machine.finish()) and log.endswith("bbb")


def test_a_seeded_call_draws_the_same_among_others_and_leaves_their_draws_alone():
    machine, drawn = Machine(), {"seeded": [], "free": []}

    def draw(name):
        for _ in range(5):
            drawn[name].append(torch.rand(1).item())
            machine.steps(name[0], 1)

    def with_seed():
        machine.start(lambda: draw("free"))
        with turns.seeded(7, torch.device("cpu")):
            draw("seeded")

    torch.manual_seed(1)
    machine.start(with_seed)
    assert "sfs" in machine.finish()
    for name, seed in ("seeded", 7), ("free", 1):
        torch.manual_seed(seed)
        assert drawn[name] == [torch.rand(1).item() for _ in range(5)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thread_keeps_no_openmp_workers_once_its_call_has_ended():
    def multiply():
        torch.set_num_threads(2)
        before = set(Path("/proc/self/task").iterdir())
        torch.ones(2**20).mul_(2)
        return set(Path("/proc/self/task").iterdir()) - before

    usual = torch.get_num_threads()
    with ThreadPoolExecutor(1) as thread:
        workers = thread.submit(turns.Call(turns.TurnQueue()).run, multiply).result()
        torch.set_num_threads(usual)
        assert workers
        for _ in range(500):  # They end a moment after they are told to.
            if not (left := workers & set(Path("/proc/self/task").iterdir())):
                break
            time.sleep(0.01)
        assert not left
