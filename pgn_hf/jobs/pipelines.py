"""The pipelines as they are registered: each task's, with `file`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ..tasks.answering import AnsweringPipeline
from ..tasks.base import TaskPipeline
from ..tasks.extraction import ExtractionPipeline
from ..tasks.generation import PointerGeneratorPipeline
from ..tasks.summarization import SummarizationPipeline
from ..tasks.translation.pipeline import TranslationPipeline

if TYPE_CHECKING:
    from ..data.text import FilePath
    from .rows import FileNote


class FilePipeline(TaskPipeline):
    name: ClassVar[str]
    """What `pipeline` calls the task."""

    def file(
        self,
        input: "FilePath | Sequence[FilePath]",
        output: "FilePath",
        *,
        overwrite: bool = False,
        resume: bool = False,
        as_json: bool = False,
        seed: int | None = None,
        shared: bool = False,
        **options: Any,
    ) -> "list[FileNote]":
        """Do what the task's command does with `input`, or with a list of documents. Return the notes of all of it.

        `options` are those of a call and of `read_rows`. With `shared`, all processes of a launcher make this same
        call, and the first one writes the output and gets the notes.
        """
        # These bring in the libraries for tables, which a program that only decodes doesn't need.
        from .files import run_job
        from .inputs import READER_OPTIONS, Input
        from .job import Job
        from .journal import Destination
        from .processes import Processes, launched

        reader = {name: options.pop(name) for name in READER_OPTIONS if name in options}
        path, documents = (input, []) if isinstance(input, str | os.PathLike) else (None, list(input))
        given = Input(path, documents=documents, reader=reader)
        processes = launched() if shared else Processes()
        defaults = {"batch_size": self._batch_size, **self._forward_params}
        job = Job(self.name, lambda: self, self.model.name_or_path, defaults, options, seed, processes=processes)
        return list(run_job(job, given, Destination(output, as_json, overwrite, resume)))


class GenerationFilePipeline(FilePipeline, PointerGeneratorPipeline):
    name = "pointer-generator"


class TranslationFilePipeline(FilePipeline, TranslationPipeline):
    name = "pointer-translation"


class SummarizationFilePipeline(FilePipeline, SummarizationPipeline):
    name = "pointer-summarization"


class ExtractionFilePipeline(FilePipeline, ExtractionPipeline):
    name = "pointer-extraction"


PIPELINES: dict[str, type[TaskPipeline]] = {pipeline.name: pipeline for pipeline in FilePipeline.__subclasses__()}
PIPELINES["pointer-answering"] = AnsweringPipeline
