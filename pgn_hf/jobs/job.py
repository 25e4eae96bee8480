"""A pipeline's work on many inputs, a window at a time, so that results come early and can be shared out."""

import hashlib
import json
import math
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, TypeVar

from tqdm.auto import tqdm
from transformers import set_seed
from xxhash import xxh3_64

from ..data.fields import to_json
from ..data.text import FilePath
from ..inference.generator import OnBatch
from ..tasks.base import Result, TaskPipeline
from .processes import Processes

# The pipeline sorts a window into batches, so a large one is faster, but none of its results comes before its end.
# Windows are measured in characters and not in seconds, so that every run has the same batches and the same outputs.
MOST_INPUTS = 512
_FIRST_CHARACTERS = 2_000
_GROWTH = 4
_MOST_CHARACTERS_ON_A_CPU = 32_000

_MODEL_FILES = (
    *("config.json", "*_config.json", "*.safetensors", "pytorch_model*", "*.index.json", "*.model", "*.spm"),
    *("tokenizer.json", "vocab.*", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
)
_ONLY_FOR_SPEED = ("batch_size", "tuned", "num_draft_tokens")
_LONGEST_SHOWN = 60

T = TypeVar("T")


@dataclass
class Job:
    """`load` gives the pipeline of `task`. It is called only once the input and the output are known to be good.

    `model` is the name or folder that it loads, and `defaults` are the arguments that it gives the pipeline.
    `options` go to each call. `files` are those that these came from, which no output may replace.
    """

    task: str
    load: Callable[[], TaskPipeline]
    model: str
    defaults: Mapping[str, Any]
    options: Mapping[str, Any]
    seed: int | None = None
    files: Sequence[FilePath] = ()
    processes: Processes = field(default_factory=Processes)
    _added: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def pipeline(self) -> TaskPipeline:
        return self.load()

    def setting(self, name: str) -> Any:
        return self.defaults.get(name) if (value := self.options.get(name)) is None else value

    def with_options(self, **options: Any) -> "Job":
        """These are JSON values, which the other processes get from the first."""
        return replace(self, options={**self.options, **options}, _added={**self._added, **options})

    def read_files(self) -> list[FilePath]:
        return [*self.files, *_model_files(self.model)]

    def origin(self, inputs: Iterable[object], **settings: Any) -> dict[str, str]:
        """All that the results depend on, by the names that a message gives them. Files count by their content."""
        content, model = xxh3_64(), xxh3_64()
        for value in inputs:
            content.update(to_json(value).encode(errors="backslashreplace"))
        for path in (files := _model_files(self.model)):
            with path.open("rb") as file:
                model.update(hashlib.file_digest(file, xxh3_64).digest())
        given = {**self.defaults, **self.options, **settings, "seed": self.seed}
        names = [name for name, value in given.items() if value is not None and name not in _ONLY_FOR_SPEED]
        return {
            "the task": self.task,
            "the input": f"checksum {content.hexdigest()}",
            "`model`": f"checksum {model.hexdigest()}" if files else self.model,
            **{f"`{name}`": _shown(given[name]) for name in names},
        }

    def shared(self, work: Iterator[T]) -> Iterator[T]:
        """The first process does the `work`, which reads and writes. The others only get windows from it."""
        if self.processes.number == 0:
            yield from work
            for other in range(1, self.processes.count):
                self.processes.send(None, other)
        else:
            while message := self.processes.receive(0):
                self.processes.send(list(self._window(*message)), 0)

    def results(
        self, inputs: Iterable[Any], total: int, done: int, method: str = "stream"
    ) -> Generator[Result, None, None]:
        """The results of all but the first `done` inputs, in order. Close it, to take the progress bar away.

        The pipeline's `method` yields them. Inputs and results are JSON values.
        """
        if done == total:
            return
        # A window that was begun is done again whole, so that it has the batches and the samples of an unbroken run.
        windows = dropwhile(lambda window: window[0] + len(window[1]) <= done, self._windows(inputs, total))
        first = next(windows)
        # A log is spared the bar of a short run.
        delay = 0 if sys.stderr.isatty() else 1
        with tqdm(total=total, initial=first[0], unit="text", leave=False, delay=delay, miniters=1) as progress:
            results = self._in_rounds(chain([first], windows), method, progress.update)
            for result in islice(results, done - first[0], None):
                if sys.stdout.isatty():
                    progress.clear()
                yield result

    def _windows(self, inputs: Iterable[Any], total: int) -> Iterator[tuple[int, list[Any]]]:
        """Each with the number of inputs before it."""
        # A seed holds for a window, so with one they must not depend on the number of processes.
        together = self.processes.count if self.seed is None else 1
        most_inputs = min(MOST_INPUTS, math.ceil(total / together))
        most_characters = _MOST_CHARACTERS_ON_A_CPU if self.pipeline.device.type == "cpu" else sys.maxsize
        batch_size = self.setting("batch_size") or 1
        window: list[Any] = []
        made = characters = 0
        room = _FIRST_CHARACTERS
        for count, value in enumerate(inputs, 1):
            window.append(value)
            characters += len(str(value))
            if count == total or len(window) == most_inputs or (characters >= room and len(window) % batch_size == 0):
                yield count - len(window), window
                window, characters, made = [], 0, made + 1
                if made % together == 0:
                    room = min(room * _GROWTH, most_characters)

    def _in_rounds(
        self, windows: Iterator[tuple[int, list[Any]]], method: str, on_batch: Callable[[int], Any]
    ) -> Iterator[Result]:
        for own in windows:
            others = list(islice(windows, self.processes.count - 1))
            for other, window in enumerate(others, 1):
                self.processes.send([*window, method, self._added], other)
            yield from self._window(*own, method, {}, on_batch)
            for other in range(1, len(others) + 1):
                on_batch(len(results := self.processes.receive(other)))
                yield from results

    def _window(
        self, start: int, inputs: list[Any], method: str, added: dict[str, Any], on_batch: OnBatch = None
    ) -> Iterator[Result]:
        stream = getattr(self.pipeline, method)
        if self.seed is not None:
            set_seed((self.seed + start) % 2**32)
        try:
            # Stop short of the stream's closing warnings, which would count and number this window alone.
            yield from islice(stream(inputs, on_batch=on_batch, **{**self.options, **added}), len(inputs))
        except ValueError as error:
            raise ValueError(f"Counting from text {start + 1:,}: {error}") if start else error from None


def _model_files(model: str) -> list[Path]:
    """Not all in its folder, where people also keep their results. A model that was built in memory has no name."""
    patterns = _MODEL_FILES if model else ()
    return sorted({path for pattern in patterns for path in Path(model).glob(pattern) if path.is_file()})


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= _LONGEST_SHOWN else f"checksum {xxh3_64(ascii(text).encode()).hexdigest()}"
