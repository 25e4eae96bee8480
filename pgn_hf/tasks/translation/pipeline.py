"""The `pointer-translation` pipeline."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ...alignment.explanation import Example
from ...documents.messages import message
from ...documents.reader import parse
from ...documents.units import Context, Document, Unit
from ...inference.generator import OnBatch
from ...inference.settings import Settings
from ...notes import Note, note
from ..base import Result, TaskPipeline
from .direction import with_languages
from .origins import whole_alignment
from .packing import packed, unpacked
from .translator import Translator

MARKUPS = ("html", "markdown")
LONGEST_EXPLAINED = 5_000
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
        documents = (_document(text, f"Text {number}", settings) for number, text in enumerate(texts, 1))
        for window in self.generator.windows(documents, settings, _characters):
            translated = translator(unit for document in window for unit in document.units)
            for document in window:
                yield _result(document, list(islice(translated, len(document.units))))
                if on_batch:
                    on_batch(1)

    def _examples(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        for number, source in enumerate(texts, 1):
            if len(source) > LONGEST_EXPLAINED:
                raise ValueError(
                    f"The text has {len(source):,} characters, and a page shows at most {LONGEST_EXPLAINED:,}. "
                    "Shorten it."
                )
            translator = Translator(self.generator, settings, traces=True)
            document = _document(source, f"Text {number}", settings)
            translated = list(translator(document.units))
            written = document.write([unit for unit, _ in translated])
            if on_batch:
                on_batch(1)
            alignment = whole_alignment(source, document, written, translator.pieces)
            yield [Example(alignment, notes=_result(document, translated)["notes"])]

    def stream_units(
        self, units: Iterable[Mapping[str, Any]], on_batch: OnBatch = None, **kwargs: Any
    ) -> Iterator[Result]:
        """Translate a file's packed units."""
        translator = Translator(self.generator, self.settings(**kwargs))
        for unit, notes in translator(map(unpacked, units)):
            if on_batch:
                on_batch(1)
            yield packed(unit) | {"notes": notes}


def _document(text: str, name: str, settings: Settings) -> Document:
    """Without markup, a text may still hold tags, as an interface's strings do."""
    markup, language = settings.task.get("markup"), settings.task["tgt_lang"]
    if markup:
        return parse(text, markup, name=name, language=language)
    return message(text, name, Context(language, settings.task["src_lang"]))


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
