"""The `pointer-translation` pipeline."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from scipy.linalg import block_diag

from ...alignment.explanation import Example
from ...alignment.words import Alignment
from ...documents.messages import message
from ...documents.reader import parse
from ...documents.units import Context, Document, Unit
from ...inference.generator import OnBatch
from ...inference.settings import Settings
from ...notes import Note, note
from ...text.sentences import sentence_spans
from ...text.words import shifted
from ..base import Result, TaskPipeline
from .direction import with_languages
from .packing import packed, unpacked
from .translator import Translator

MARKUPS = ("html", "markdown")
_LONGEST_EXPLAINED = 5_000
"""In characters. An alignment holds a weight for each pair of words."""


class TranslationPipeline(TaskPipeline):
    """Texts in, `{"translation_text": ..., "notes": [...]}` out. docs/translation.md has its arguments."""

    arguments = ("src_lang", "tgt_lang", "keep", "keep_patterns", "glossary", "markup")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self._forward_params.get("tgt_lang") is not None:
            self.settings()  # Refuse a language now, and not at the first call.

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        # A summariser's least length is no sentence's.
        return [{"min_length": 0}, *super()._layers(call)]

    def settings(self, **call: Any) -> Settings:
        settings = super().settings(**call)
        if settings.task.get("markup") not in (None, *MARKUPS):
            raise ValueError(f"`markup` is {settings.task['markup']!r}, but must be html, markdown or left out.")
        has_prefix = any(layer.get("prefix") is not None for layer in self._layers(call))
        return with_languages(self.model, self.tokenizer, settings, has_prefix)

    def _results(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        translator = Translator(self.generator, settings)
        markup, language = settings.task.get("markup"), settings.task["tgt_lang"]
        context = Context(language, settings.task["src_lang"])
        # Without markup, a text may still hold tags, as an interface's strings do.
        documents = (
            parse(text, markup, name=f"Text {number}", language=language)
            if markup
            else message(text, f"Text {number}", context)
            for number, text in enumerate(texts, 1)
        )
        for window in self.generator.windows(documents, settings, _characters):
            translated = translator(unit for document in window for unit in document.units)
            for document in window:
                yield _result(document, list(islice(translated, len(document.units))))
                if on_batch:
                    on_batch(1)

    def _examples(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        for source in texts:
            if len(source) > _LONGEST_EXPLAINED:
                raise ValueError(
                    f"The text has {len(source):,} characters, and a page shows at most {_LONGEST_EXPLAINED:,}. "
                    "Shorten it."
                )
            (result,) = self._results(iter([source]), settings, on_batch)
            yield [Example(self._alignment(source, result["translation_text"], settings), notes=result["notes"])]

    def _alignment(self, source: str, output: str, settings: Settings) -> Alignment:
        """Of a finished translation: by sentences, as it was written, wherever both texts have as many."""
        read, written = sentence_spans(source, settings.task["src_lang"]), sentence_spans(output, settings.language)
        if len(read) != len(written) or not read:
            read, written = [(0, len(source))], [(0, len(output))]
        prompts = [settings.prompt(source[start:end]) for start, end in read]
        parts = self.generator.align(prompts, [output[start:end] for start, end in written], settings)
        return Alignment(
            source,
            output,
            [word for part, (start, _) in zip(parts, read, strict=True) for word in shifted(part.source_words, start)],
            [word for part, (at, _) in zip(parts, written, strict=True) for word in shifted(part.output_words, at)],
            block_diag(*(part.weights for part in parts)),
        )

    def stream_units(
        self, units: Iterable[Mapping[str, Any]], on_batch: OnBatch = None, **kwargs: Any
    ) -> Iterator[Result]:
        """Translate a file's packed units."""
        translator = Translator(self.generator, self.settings(**kwargs))
        for unit, notes in translator(map(unpacked, units)):
            if on_batch:
                on_batch(1)
            yield packed(unit) | {"notes": notes}


def _characters(document: Document) -> int:
    return sum(len(unit.text) for unit in document.units)


def _result(document: Document, translated: list[tuple[Unit, list[Note]]]) -> Result:
    written = document.write([unit for unit, _ in translated])
    notes = [
        note(each["kind"], each["message"], written.span(number, (start, end)))
        for number, (unit, own) in enumerate(translated)
        for each in own
        for start, end in [each["span"] or (0, len(unit.text))]
    ]
    notes += [note("untranslated", skipped.message) for skipped in document.skipped]
    return {"translation_text": written.text, "notes": notes}
