"""A pipeline's work on many inputs, a window at a time, shared out where a launcher has started several processes.

The first process reads and writes. The others only get windows from it, and send back their results.
"""

import argparse
import math
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain, islice
from typing import Any

from tqdm.auto import tqdm
from transformers import set_seed
from transformers.pipelines import PIPELINE_REGISTRY

from ..inference.generator import OnBatch
from ..tasks.base import Result
from .generate_flags import load_pipeline
from .processes import Processes

WINDOW = 512


class Job:
    """`task` is the pipeline's registered name. Its `method` yields a result for each input; both are JSON values."""

    def __init__(
        self, arguments: argparse.Namespace, task: str, options: dict[str, Any], method: str = "stream"
    ) -> None:
        self.arguments, self.task, self.options, self.method = arguments, task, options, method

    @cached_property
    def pipeline(self) -> Any:
        return load_pipeline(self.arguments, PIPELINE_REGISTRY.supported_tasks[self.task]["impl"])

    def results(self, inputs: Iterable[Any], total: int, done: int = 0) -> Generator[Result, None, None]:
        """The results of all but the first `done` inputs, in order. Close it, to take the progress bar away."""
        if done == total:
            return
        # A seed holds for a window, so samples are the same only if every run has the same windows.
        start = done if self.arguments.seed is None else done - done % WINDOW
        with closing(self._results(islice(inputs, start, None), start, total)) as results:
            yield from islice(results, done - start, None)

    def _results(self, inputs: Iterator[Any], start: int, total: int) -> Generator[Result, None, None]:
        processes: Processes = self.arguments.processes
        is_on_screen = self.arguments.output is None and sys.stdout.isatty()
        with tqdm(total=total, initial=start, unit="text", leave=False, delay=1) as progress:

            def of_others(others: int) -> Iterator[Result]:
                for other in range(1, others + 1):
                    progress.update(len(results := processes.receive(other)))
                    yield from results

            while start < total:
                share = math.ceil((total - start) / processes.count)
                size = min(WINDOW, share) if self.arguments.seed is None else WINDOW
                starts = range(start, min(total, start + processes.count * size), size)
                own = self.window(list(islice(inputs, size)), start, progress.update)
                for other, first in enumerate(starts[1:], 1):
                    processes.send([(self.task, self.options, self.method), list(islice(inputs, size)), first], other)
                for result in chain(own, of_others(len(starts) - 1)):
                    if is_on_screen:
                        progress.clear()
                    yield result
                start = starts.stop

    def window(self, inputs: list[Any], start: int, on_batch: OnBatch = None) -> Iterator[Result]:
        stream = getattr(self.pipeline, self.method)
        if self.arguments.seed is not None:
            set_seed((self.arguments.seed + start) % 2**32)
        try:
            # Stop short of the stream's closing warnings, which would count and number this window alone.
            yield from islice(stream(inputs, on_batch=on_batch, **self.options), len(inputs))
        except ValueError as error:
            raise ValueError(f"Counting from text {start + 1:,}: {error}") if start else error from None


def launch(run: Callable[[argparse.Namespace], None], arguments: argparse.Namespace) -> None:
    """Run a command in the first process, and work for its `Job` in the others."""
    processes = arguments.processes = Processes()
    if arguments.device in (None, "cuda"):
        arguments.device = processes.own_device() or arguments.device
    if processes.number == 0:
        run(arguments)
        for other in range(1, processes.count):
            processes.send(None, other)
        return
    job = None
    while message := processes.receive(0):
        described, inputs, start = message
        job = job or Job(arguments, *described)
        processes.send(list(job.window(inputs, start)), 0)
