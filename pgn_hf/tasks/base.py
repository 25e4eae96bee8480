"""What the tasks' pipelines have in common."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from ..inference.pipeline import OnBatch, PointerGeneratorPipeline, Result, checked
from ..inference.settings import Settings, resolve


class TaskPipeline(PointerGeneratorPipeline):
    """One result for each text, always with its `notes`."""

    arguments: ClassVar[tuple[str, ...]] = ()
    """What the task takes beyond the `pointer-generator` pipeline's arguments. They arrive in `Settings.task`."""

    def stream(
        self, texts: Iterable[str], batch_size: int | None = None, on_batch: OnBatch = None, **kwargs: Any
    ) -> Iterator[Result]:
        settings = self._settings(kwargs | {"batch_size": batch_size})
        return self._tallied(self._results(checked(texts), settings, on_batch), settings)

    def _results(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        """The task itself, which has the model write with `_write`. `on_batch` counts these texts, not their parts."""
        raise NotImplementedError

    def _settings(self, call: Mapping[str, Any]) -> Settings:
        settings = resolve(self.model, self.tokenizer, self._layers(call), self.arguments)
        for name, is_asked in ("num_return_sequences", settings.sequences > 1), ("trace", settings.trace):
            if is_asked:
                raise ValueError(f"A task writes one result from several outputs. Leave out `{name}`.")
        return settings

    def _tallied(self, results: Iterable[Result], settings: Settings) -> Iterator[Result]:
        tally = self._tally(settings)
        for result in results:
            tally.add(result["notes"])
            yield result
        tally.warn()
