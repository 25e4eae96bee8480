"""The `pointer-answering` pipeline and `cite`: each sentence with those that it rests on. See docs/citations.md."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, tee
from typing import Any, NotRequired, TypedDict

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..alignment.aligner import align_texts, aligning_pair, output_limit, source_length
from ..alignment.citations import citations
from ..alignment.explanation import Example
from ..alignment.words import Alignment
from ..engine.engine import Engine
from ..inference.generator import Generator, OnBatch
from ..inference.guarding import write_guarded
from ..inference.settings import Settings
from ..loading.reading import prompt_length, read_prompts
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..notes import note
from ..text.edits import Edit
from ..text.loops import loop_start
from ..text.prompt import Prompt
from ..text.sentences import citable_spans
from ..text.words import Span, shifted
from .base import Result, TaskPipeline, checked
from .prompts import greedy, prompt_for

_BETWEEN = "\n\n"
"""Stands between documents. A heading with a number would let that number into an answer."""


class Citation(TypedDict):
    """`span` is a sentence of the output, and `source_span` one of the document with that number, counted from 0."""

    span: list[int]
    document: int
    source_span: list[int]
    score: float
    file: NotRequired[str]
    line: NotRequired[int]
    text: NotRequired[str]


Question = dict[str, Any]


@dataclass(frozen=True)
class SourceText:
    """One of the documents. If it has a file, its citations also have `file`, `line` and `text`."""

    text: str
    file: str | None = None
    line: Callable[[int], int] | None = None
    """The file's line for an offset in the text."""


class AnsweringPipeline(TaskPipeline):
    """A question and documents in, `{"answer_text", "citations", "notes"}` out."""

    arguments = ("reply_stream", "history")

    def __call__(self, question: Any = None, documents: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        is_one = isinstance(question, str | Mapping) or not isinstance(question, Iterable)
        rows = [question] if is_one else list(question)
        if documents is not None:
            documents = _documents(documents)
            rows = [{"question": each, "documents": documents} for each in rows]
        results = list(self.stream(rows, **kwargs))
        return results[0] if is_one else results

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        defaults = {"prefix": prompt_for(self.model, "answering"), "min_length": 0, **greedy(self.model)}
        return [defaults | {"verbatim": True, "guard_quotes": True}, *super()._layers(call)]

    def _checked(self, texts: Iterable[Any]) -> Iterator[Question]:
        for number, row in enumerate(texts, 1):
            if not (isinstance(row, Mapping) and {"question", "documents"} <= row.keys()):
                raise ValueError(f"Row {number} is {row!r:.60}. Pass a `question` and `documents`, or dicts with both.")
            yield asked(row["question"], row["documents"], f"Question {number}")

    def _results(self, texts: Iterator[Question], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        rows, ahead = tee(texts)
        prompts = (_prompt(self.generator, settings, **row) for row in ahead)
        written = write_guarded(self.generator, prompts, replace(settings, align=True), on_batch)
        for row, (output,) in zip(rows, written, strict=True):
            notes = [each for each in output.notes if each["kind"] == "unreadable"]
            if notes:  # Whatever the model wrote, it is no answer.
                yield {"answer_text": "", "citations": [], "notes": notes}
                continue
            if (loop := loop_start(output.text, output.source)) is not None:
                notes.append(note("looped", "The model repeated itself, so the repeats were left out."))
                loop = max(loop, len(settings.task["reply_stream"].settled) if "reply_stream" in settings.task else 0)
                output.edit([Edit(loop, output.text[loop:], "")])
                self.generator.annotate([output], replace(settings, align=True))
            cited = _cited(output.alignment, row["documents"])
            for start, end in citable_spans(output.text):
                if all(each["span"] != [start, end] for each in cited):
                    message = f"{output.text[start:end]!r} rests on no sentence of the documents."
                    notes.append(note("unsupported", message, (start, end)))
            # A higher limit would only make a loop longer.
            earlier = [each for each in output.notes if loop is None or each["kind"] != "output_cut"]
            yield {"answer_text": output.text, "citations": cited, "notes": earlier + notes}

    def _examples(self, texts: Iterator[Question], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        rows, ahead = tee(texts)
        for row, result in zip(rows, self._results(ahead, settings, on_batch), strict=True):
            yield [_example(row, result)]


def asked(question: Any, documents: Any, name: str = "The question") -> Question:
    """A row for the pipeline, checked as far as that needs no model."""
    if not checked(question, name).strip():
        raise ValueError(f"{name} is empty.")
    return {"question": question.strip(), "documents": _documents(documents)}


def cite(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    documents: Sequence[str | SourceText],
    text: str,
    question: str | None = None,
) -> list[Citation]:
    """The sentences of the documents that each sentence of `text` rests on, best first. The text may be anyone's.

    A citation is where a sentence came from, and no proof that it is true.
    """
    sources, text = _documents(documents), checked(text, "`text`")
    question = checked(question or "", "`question`").strip()
    modes = {module: module.training for module in model.modules()}
    try:
        return _cite(*aligning_pair(model.eval(), tokenizer), sources, text, question)
    finally:  # A caller may be in the midst of training.
        for module, mode in modes.items():
            module.training = mode


def _cite(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, documents: list[SourceText], text: str, question: str
) -> list[Citation]:
    prompt = Prompt.of(prompt_for(model, "answering" if question else "citing"), _joined(documents), question or None)
    (read,) = read_prompts(tokenizer, [prompt], sys.maxsize)
    _check_fit(tokenizer, documents, len(read.source_ids), source_length(model, tokenizer))
    if (needed := _length(tokenizer, text)) > (room := output_limit(model, read) - 2):
        raise ValueError(f"The text has {needed:,} tokens, and the model has room for {room:,}. Cite it in parts.")
    if not text.strip():
        return []
    if scheduler := not model.config.is_encoder_decoder and Engine().scheduler(model):
        read.prefill = scheduler, None
    return _cited(align_texts(model, tokenizer, [read], [text])[0], documents)


def _example(row: Question, result: Result) -> Example:
    """An answer as `explain` shows it: its sentences, over the documents one below the other."""
    documents, sentences = row["documents"], citable_spans(result["answer_text"])
    texts = [document.text for document in documents]
    starts = [0, *accumulate(map(len, texts))]
    scores = {
        (tuple(each["span"]), *shifted([each["source_span"]], starts[each["document"]])): each["score"]
        for each in result["citations"]
    }
    places = sorted({place for _, place in scores})
    weights = np.array([[scores.get((sentence, place), 0.0) for place in places] for sentence in sentences])
    weights = weights.reshape(len(sentences), len(places))
    weights /= weights.sum(1, keepdims=True).clip(min=1e-9)
    alignment = Alignment("".join(texts), result["answer_text"], places, sentences, weights)
    named = [(each.file or f"Document {number}", each.text) for number, each in enumerate(documents, 1)]
    return Example(alignment, notes=result["notes"], by_sentence=True, question=row["question"], documents=named)


def _prompt(generator: Generator, settings: Settings, question: str, documents: list[SourceText]) -> Prompt:
    prompt = settings.prompt(_joined(documents), question)
    prompt = replace(prompt, history=settings.task.get("history", ()))
    _check_fit(generator.tokenizer, documents, generator.length(prompt), settings.max_source_length)
    return prompt


def _check_fit(tokenizer: PointerGeneratorTokenizer, documents: list[SourceText], length: int, limit: int) -> None:
    """A cut document could have held the answer."""
    if length > limit:
        most, longest = max((_length(tokenizer, document.text), at) for at, document in enumerate(documents))
        raise ValueError(
            f"The documents and their prompt have {length:,} tokens, and the model reads {limit:,} "
            f"(`max_source_length`). The longest, {documents[longest].file or f'documents[{longest}]'}, has {most:,}. "
            "Give fewer or shorter documents, or use a model with a longer context."
        )


def _length(tokenizer: PointerGeneratorTokenizer, text: str) -> int:
    return prompt_length(tokenizer, Prompt(text), special=False)


def _joined(documents: list[SourceText]) -> str:
    return _BETWEEN.join(document.text for document in documents)


def _cited(alignment: Alignment, documents: list[SourceText]) -> list[Citation]:
    places = [(number, span) for number, each in enumerate(documents) for span in citable_spans(each.text)]
    starts = [0, *accumulate(len(each.text + _BETWEEN) for each in documents)]
    sentences = citable_spans(alignment.output)
    found = citations(alignment, sentences, [shifted([span], starts[number])[0] for number, span in places])
    return [
        _citation(sentence, documents, *places[place], score)
        for sentence, scores in zip(sentences, found, strict=True)
        for place, score in scores.items()
    ]


def _citation(sentence: Span, documents: list[SourceText], number: int, place: Span, score: float) -> Citation:
    citation = Citation(span=list(sentence), document=number, source_span=list(place), score=score)
    text, file, line = documents[number].text, documents[number].file, documents[number].line
    if file and line:
        # Only words have known lines, so an opening quotation mark would be on that of the word before it.
        start = next((at for at in range(*place) if text[at].isalnum()), place[0])
        citation.update({"file": file, "line": line(start), "text": text[slice(*place)]})
    return citation


def _documents(given: Any) -> list[SourceText]:
    given = [given] if isinstance(given, str | SourceText) else given
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise ValueError(f"`documents` is {given!r:.60}. Pass a list of texts.")
    documents = [each if isinstance(each, SourceText) else SourceText(each) for each in given]
    texts = [checked(each.text, f"documents[{number}]") for number, each in enumerate(documents)]
    if not any(map(str.strip, texts)):
        raise ValueError("The documents have no text. Give at least one that isn't empty.")
    checked(_joined(documents), "The text of all documents")
    return documents
