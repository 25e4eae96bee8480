"""One job's way from units to translated units: split, write, check, write again, align, and put together."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...alignment.words import Alignment
from ...constraints.options import rules_for
from ...documents.units import Unit
from ...inference.generator import Generator
from ...inference.guarding import write_guarded
from ...inference.settings import Settings
from ...notes import Note, is_loss, note
from ...text.languages import language_of, script_of
from .cells import Edge, edges, from_cells
from .checks import Attempt, Checker
from .glossary import glossary_of
from .hiding import Hider
from .kept import OTHER_SCRIPT, Keeper
from .marks import with_marks
from .origins import locate, trace
from .revision import Revision
from .sentence import Cell, Kept, Sentence
from .splitting import UnitSplitter, sentences_in
from .stand_ins import put_back, stand_in_errors

_LONGEST_SENTENCE, _SHORTEST_LIMIT = 128, 24
"""In tokens. Models have seen few longer sentences, and drop parts of them."""
_RETRY_BEAMS = 4
_SENTENCES_REMEMBERED = 100_000


class Translator:
    """If it `traces`, it keeps in `pieces` the text of each translated unit, in pieces that know their origins."""

    def __init__(self, generator: Generator, settings: Settings, traces: bool = False) -> None:
        self.traces, self.pieces = traces, list[list[str]]()
        self.generator, self.settings = generator, replace(settings, align=True)
        self.check = Checker(generator, settings)
        src_lang, tgt_lang = self.check.languages
        terms, patterns = (settings.task.get(name) or () for name in ("keep", "keep_patterns"))
        self.keeper = Keeper(terms, patterns, other_scripts=script_of(src_lang) == script_of(tgt_lang) == "Latn")
        self.glossary = glossary_of(settings.task.get("glossary"), tgt_lang, src_lang)
        self.split = UnitSplitter(Hider(self.keeper, self.glossary), language_of(src_lang), self._fits)
        self.attempts: dict[str, Attempt] = {}
        # A translation can take twice its source's tokens.
        written = max(_SHORTEST_LIMIT, (settings.generation.longest_output or 0) // 2)
        self.room = min(_LONGEST_SENTENCE, written, settings.max_source_length - generator.length(settings.prompt("")))

    def __call__(self, units: Iterable[Unit]) -> Iterator[tuple[Unit, list[Note]]]:
        """The sentences of neighbouring units share their batches."""
        for window in self.generator.windows(units, self.settings, lambda unit: len(unit.text)):
            split = list(map(self.split, window))
            sentences = [sentence for cells in split for sentence in sentences_in(cells)]
            if len(self.attempts) > _SENTENCES_REMEMBERED:
                self.attempts.clear()
            self._translate_leftovers(self._translate(sentence.text for sentence in sentences))
            alignments = self._align(sentences)
            for unit, cells in zip(window, split, strict=True):
                if self.traces:
                    locate(cells)
                written = list(self._written(cells, alignments))
                if self.traces:
                    self.pieces.append([cell for cell in written if isinstance(cell, str)])
                translated, notes = from_cells(written, unit.place)
                yield translated, [*notes, *self._skipped(cells)]

    def _skipped(self, cells: Sequence[Cell]) -> Iterator[Note]:
        alone = [cell.text for cell in cells if isinstance(cell, Kept)]
        if OTHER_SCRIPT in self.keeper.patterns and any(map(OTHER_SCRIPT.match, alone)):
            yield note("untranslated", "A sentence is not in the source language's script, so it stands as it was.")

    def _fits(self, text: str) -> bool:
        # No token is shorter than a byte, except the mark of a word's start.
        return 2 * len(text.encode()) <= self.room or self.generator.length(text, special=False) <= self.room

    def _translate(self, texts: Iterable[str]) -> list[str]:
        """Returns those that had no attempt yet."""
        new = [text for text in dict.fromkeys(texts) if text not in self.attempts]
        written = write_guarded(self.generator, map(self.settings.prompt, new), self.settings)
        for text, (output,) in zip(new, written, strict=True):
            self.attempts[text] = self.check(output)

        beams = max(_RETRY_BEAMS, self.settings.generation["num_beams"] or 1)
        search = {"num_beams": beams, "num_return_sequences": beams, "do_sample": False}
        guard = self.settings.rules or rules_for({"verbatim_separators": True})
        with_beams = replace(self.settings, generation=self.settings.generation.overridden(search), rules=guard)
        # A sentence that makes a model fail often doesn't once it stands in quotation marks.
        failed = [text for text in new if self.attempts[text].faults == math.inf and '"' not in text]
        self._retry(failed, with_beams, quote='"')
        self._retry([text for text in new if self.attempts[text].faults], with_beams)
        return new

    def _translate_leftovers(self, texts: Sequence[str]) -> None:
        """A phrase that a model copies within a sentence, such as a link's text, it often translates on its own."""
        left = {text: self.attempts[text].phrases_left(text) for text in texts}
        self._translate(phrase for phrases in left.values() for phrase in phrases)
        for text, phrases in left.items():
            self.attempts[text] = self.attempts[text].with_phrases({each: self.attempts[each] for each in phrases})

    def _retry(self, texts: Sequence[str], settings: Settings, quote: str = "") -> None:
        plain = map(settings.prompt, texts)
        prompts = [replace(each, before=each.before + quote, after=quote + each.after) for each in plain]
        for text, beams in zip(texts, self.generator.write(prompts, settings), strict=True):
            before = self.attempts[text]
            for output in beams:
                attempt = self.check(output, has_failed=before.text is None)
                if attempt.faults < self.attempts[text].faults:
                    self.attempts[text] = attempt
                # Where even the best beam is of no use, as for a name, the others only find odd words for it.
                if attempt.faults in (0, math.inf):
                    break

    def _align(self, sentences: Sequence[Sentence]) -> dict[str, Alignment]:
        wanted = {
            sentence.text: text
            for sentence in sentences
            if (text := self._new_text(sentence)) is not None and (self.traces or self._has_to_place(sentence, text))
        }
        found = self.generator.align(list(map(self.settings.prompt, wanted)), list(wanted.values()), self.settings)
        return dict(zip(wanted, found, strict=True))

    def _has_to_place(self, sentence: Sentence, text: str) -> bool:
        return bool(sentence.pairs or stand_in_errors(sentence.text, text)) or any(self.glossary.terms(sentence.text))

    def _new_text(self, sentence: Sentence) -> str | None:
        """None where the source stays as it is, with its own spaces and marks."""
        text = self.attempts[sentence.text].text
        if any(self.glossary.terms(sentence.text)):
            return text or sentence.text
        return None if text is None or _as_read(text) == _as_read(sentence.text) else text

    def _written(self, cells: Iterable[Cell], alignments: dict[str, Alignment]) -> Iterator[str | Edge]:
        for cell in cells:
            if isinstance(cell, Sentence):
                yield from self._written(self._repaired(cell, alignments.get(cell.text)), alignments)
            elif isinstance(cell, Kept):
                yield from self._written(cell.cells, alignments)
            elif isinstance(cell, Edge) and cell.spelling:
                yield from self._written(cell.spelling, alignments)
            else:
                yield cell

    def _repaired(self, sentence: Sentence, alignment: Alignment | None) -> list[Cell]:
        notes = self.attempts[sentence.text].notes
        if (text := self._new_text(sentence)) is None:
            around = [edges(each) for each in notes if is_loss(each)]
            return [*(opening for opening, _ in around), *sentence.cells, *(closing for _, closing in around)]
        revision = Revision(sentence, text, alignment)
        for each in notes:
            revision.add_note(each, revision.within(each["span"]) if each["span"] else ())
        self.glossary.apply(revision)
        put_back(revision, self.keeper)
        for word in revision.words if sentence.is_all_caps else ():
            word.text = word.text.upper()
        if self.traces:
            trace(revision)
        return with_marks(revision)


def _as_read(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())
