"""The explain page for the tasks whose results are not one output of the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ...alignment.aligner import align
from ...alignment.explanation import Example, Explanation, render
from ...alignment.words import Alignment, Span, word_spans
from ...loading.languages import languages
from ...notes import note
from ...tasks.extraction import ExtractionPipeline
from ...tasks.sentences import sentence_spans
from ...tasks.translation.pipeline import TranslationPipeline

_LONGEST_TRANSLATION = 5_000
"""In characters. An alignment holds a weight for each pair of words."""


def explain_answer(pipeline: ExtractionPipeline, row: Mapping[str, str], **options: Any) -> Explanation:
    """An answer is a span of its context, so each word's place is known."""
    (result,) = pipeline([row], **options)
    answer = result["answer"] or ""
    words = word_spans(answer)
    alignment = Alignment(row["context"], answer, _moved(words, result["start"]), words, np.eye(len(words)))
    verdict = note("score", f"{result['score']:.2f}" + ("" if answer else ", so there is no answer."))
    return render([Example(alignment, notes=[verdict, *result["notes"]])])


def explain_translation(pipeline: TranslationPipeline, source: str, **options: Any) -> Explanation:
    """Aligns the finished translation: by sentences, as it was written, wherever both texts have as many."""
    if len(source) > _LONGEST_TRANSLATION:
        raise ValueError(
            f"The text has {len(source):,} characters, and a page shows at most {_LONGEST_TRANSLATION:,}. Shorten it."
        )
    (result,) = pipeline([source], **options)
    output, settings = result["translation_text"], pipeline._settings(options)
    read, written = sentence_spans(source, settings.task["src_lang"]), sentence_spans(output, settings.language)
    if len(read) != len(written) or not read:
        read, written = [(0, len(source))], [(0, len(output))]
    sources, outputs = ([text[slice(*span)] for span in spans] for text, spans in ((source, read), (output, written)))
    with languages(pipeline.tokenizer, settings.src_lang, None):
        parts = align(pipeline.model, pipeline.tokenizer, sources, outputs, settings.prefix)
    alignment = Alignment(
        source,
        output,
        [word for part, (start, _) in zip(parts, read, strict=True) for word in _moved(part.source_words, start)],
        [word for part, (start, _) in zip(parts, written, strict=True) for word in _moved(part.output_words, start)],
        block_diag(*(part.weights for part in parts)),
    )
    return render([Example(alignment, notes=result["notes"])])


def _moved(spans: list[Span], by: int) -> list[Span]:
    return [(start + by, end + by) for start, end in spans]
