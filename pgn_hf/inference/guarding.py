"""Writing under the guards: a free draft, a second search where that broke a rule, and a check of what it forced.

Masks alone would turn an invented value into another wrong one, which the source has and nobody spots. They would also
change drafts that break no rule, since a beam that is ruled out makes room for another.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import regex

from ..constraints.options import unmasked
from ..engine import turns
from ..notes import Note, note
from ..output import Output
from ..text.edits import Edit
from ..text.number_changes import supports
from ..text.prompt import Prompt
from ..text.sentences import sentence_spans
from ..text.words import Span, overlap, shifted, word_spans
from .generator import Generator, OnBatch
from .settings import Settings
from .streaming import Stream

_SPARE_CANDIDATES = 3
_CONTEXT = 20
"""In characters. What the draft has after the same text was not forced, and what the source has amid it is right."""
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\W*\Z")


def write_guarded(
    generator: Generator, prompts: Iterable[Prompt], settings: Settings, on_batch: OnBatch = None
) -> Iterator[list[Output]]:
    """As `Generator.write`. An output has only what its source supports, and a note if a guard changed it.

    Whatever a task's `reply_stream` has settled stays as it is.
    """
    stream: Stream = settings.task.get("reply_stream") or Stream()
    free = replace(settings, rules=unmasked(settings.rules) if settings.generation["no_repeat_ngram_size"] else ())
    for window in generator.windows(prompts, settings, lambda prompt: len(prompt.text)):
        if "reply_stream" in settings.task:
            drafts = [[stream.draft(generator, prompt, free, settings)] for prompt in window]
        else:
            drafts = list(generator.write(window, free, on_batch))
        for outputs in turns.paced(drafts if settings.rules else ()):
            guards = generator.constraints(outputs[0].prompt, settings, outputs[0].oov_map)
            generator.check(outputs, [guards], settings, are_drafts=True)
        faulty = [outputs for outputs in drafts if any(draft.has_note("unsupported") for draft in outputs)]
        searches = generator.write([outputs[0].prompt for outputs in faulty], stream.keeping(_for_candidates(settings)))
        for outputs, found in zip(faulty, searches, strict=True):
            for candidate in found:
                stream.cut(candidate)
            candidates = (
                each for each in found if each.text.startswith(stream.settled) and each.text != stream.settled
            )
            for at, draft in enumerate(outputs):
                if draft.has_note("unsupported"):
                    sound = (each for each in candidates if _can_replace(generator, draft, each, settings))
                    outputs[at] = _mended(generator, draft, next(sound, None), settings, len(stream.settled))
        stream.output = drafts[0][0]
        yield from turns.paced(drafts)


def _for_candidates(settings: Settings) -> Settings:
    """Greedy search would stay in the dead end of an invented name, `in the city of`, so it gives way to beams."""
    generation, count = settings.generation, settings.sequences + _SPARE_CANDIDATES
    beams = generation["num_beams"] or 1
    wider = {} if generation["do_sample"] and beams == 1 else {"num_beams": max(beams, count)}
    generation = generation.overridden({"num_return_sequences": count, **wider})
    return replace(settings, generation=generation, align=False, trace=False)


def _can_replace(generator: Generator, draft: Output, candidate: Output, settings: Settings) -> bool:
    text = candidate.text
    stops_early = _SENTENCE_END.search(draft.text) and not _SENTENCE_END.search(text)
    if stops_early or candidate.has_note("unsupported"):
        return False
    pointer = generator.pointer(candidate)
    return all(
        text[max(start - _CONTEXT, 0) : end + _CONTEXT] in candidate.source
        or pointer.rests_on(*_origins(candidate, (start, end)))
        for start, end in forced(generator, draft.text, text, settings)
    )


def forced(generator: Generator, draft: str, text: str, settings: Settings) -> list[Span]:
    """The values, names and quotations of a guarded text that the free draft doesn't have in the same place."""
    # An empty source lacks all that the guards watch, so their reports list it.
    reports = (constraint.report(text) for constraint in generator.constraints(Prompt(""), settings))
    watched = [(each["span"][0], each["span"][1]) for report in reports for each in report.notes if each["span"]]
    return [(start, end) for start, end in watched if text[max(start - _CONTEXT, 0) : end + 1] not in draft]


def _origins(output: Output, span: Span) -> tuple[Span, list[Span]]:
    """A value or a name from its first letter or digit, and each place in the source that it could be a copy of."""
    text, source = output.text, output.source
    words = [word for word in word_spans(text, *span) if text[word[0]].isalnum()] or [span]
    span = words[0][0], words[-1][1]

    def places(start: int, end: int) -> list[Span]:
        found = regex.finditer(rf"(?<![\p{{LC}}\d]){regex.escape(text[start:end])}(?!\d)", source, regex.IGNORECASE)
        return [each.span() for each in found]

    equal = (old for new, olds in supports(source, text) if overlap((new.start, new.end), span) for old in olds)
    return span, places(*span) + [(old.start, old.end) for old in equal] or places(*words[0])


def _mended(generator: Generator, draft: Output, candidate: Output | None, settings: Settings, settled: int) -> Output:
    """The candidate, or else the draft without its faulty sentences. Its first `settled` characters stay."""
    faults = [each for each in draft.notes if each["kind"] == "unsupported"]
    wrong = [each["span"] for each in faults if each["span"]]
    sentences = shifted(sentence_spans(draft.text[settled:]), settled)
    if not (spans := [span for span in sentences if any(overlap(span, each) for each in wrong)]):
        return draft
    said = " ".join(draft.text[start:end] for start, end in spans)
    if candidate:
        candidate.notes.append(
            _told("rewritten", faults, f"So this was written again. The model had written {said!r}.")
        )
        generator.annotate([candidate], settings)
        return candidate
    draft.notes = [each for each in draft.notes if not each["span"] or not any(overlap(each["span"], s) for s in spans)]
    with_spaces = ((start, len(draft.text) - len(draft.text[end:].lstrip())) for start, end in spans)
    draft.edit([Edit(start, draft.text[start:end], "") for start, end in with_spaces])
    draft.notes.append(_told("left_out", faults, f"So this was left out: {said!r}."))
    generator.annotate([draft], settings)
    for constraint in generator.constraints(draft.prompt, settings, draft.oov_map):
        draft.report |= constraint.report(draft.text).fields
    return draft


def _told(kind: str, faults: list[Note], outcome: str) -> Note:
    return note(kind, " ".join([*dict.fromkeys(each["message"] for each in faults), outcome]))
