"""What can be seen to be wrong with a sentence's translation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import regex

from ...alignment.words import Alignment
from ...inference.generator import Generator
from ...inference.settings import Settings
from ...notes import Note, is_loss, note
from ...output import Output
from ...text.edits import Edit, edited, moved
from ...text.loops import loop_start
from .kept import STAND_IN
from .leftovers import leftovers
from .stand_ins import stand_in_errors
from .values import changed_values, restore_values

_DENSE = regex.compile(r"[\p{Han}\p{Hangul}]")
_ANY_LENGTH = 36
"""So much may any source become: `FAQ` is `Häufig gestellte Fragen`."""
_LEAST_COVERAGE, _LEAST_COVERAGE_OF_LONG, _LONG = 0.3, 0.2, 20
"""A right translation of a sentence with more than `_LONG` words may merge or skip several."""
_SHARE_FOR_CHAT = 1 / 3
"""A decoder-only model's heads copy, so they attend far less to a word that they translate."""
_SHORT = 3
"""In words. Such a phrase often becomes one word, with low coverage: `Getting started` is `Démarrage`."""
_NAMES, _COVERAGE_OF_NAMES = "Anna Berlin Toyota Oslo Maria Chile 1984", 0.7
"""A text that is its own translation, and the least coverage that it has with the models that were measured."""
_WRONG_VALUE = 1000
"""In faults. It is worse than any translation that can be delivered, but the search's next beam may do better."""
_QUOTES = regex.compile(r"""["„“”«»]|\B'|'\B""")
_QUOTES_AT_ENDS = regex.compile(r"""^["„“«]\s*|\s*["“”»](?=[.!?]?$)""")


@dataclass(frozen=True)
class Attempt:
    """`text` is None where nothing of use was written. Fewer `faults` are better."""

    text: str | None
    notes: list[Note]
    faults: float

    def phrases_left(self, source: str) -> list[str]:
        """Those of the source that stand in the text untranslated."""
        return [phrase for phrase in map(self._left, self.notes) if phrase and phrase in source]

    def with_phrases(self, attempts: Mapping[str, "Attempt"]) -> "Attempt":
        """With each of these phrases in its own translation, where that has no fault."""
        edits, notes = [], []
        for each in self.notes:
            attempt = attempts.get(phrase := self._left(each))
            if attempt and attempt.text and each["span"] and not (attempt.faults or any(map(is_loss, attempt.notes))):
                edits.append(Edit(each["span"][0], phrase, attempt.text.rstrip(".。")))
                each = note("repaired", f"Translated {phrase!r:.60} apart from its sentence.", each["span"])
            notes.append(each)
        notes = [note(each["kind"], each["message"], each["span"] and moved(each["span"], edits)) for each in notes]
        return Attempt(self.text and edited(self.text, edits), notes, self.faults - len(edits))

    def _left(self, of: Note) -> str:
        return self.text[slice(*of["span"])] if self.text and of["span"] and of["kind"] == "untranslated" else ""


class Checker:
    """Without a target language the job is no translation, and neither language nor length is checked."""

    def __init__(self, generator: Generator, settings: Settings) -> None:
        self.generator, self.settings = generator, settings
        self.languages = settings.task["src_lang"], settings.task["tgt_lang"]

    def __call__(self, output: Output, has_failed: bool = False) -> Attempt:
        """`has_failed` says that the model has failed on this sentence before."""
        attempt = self._checked(output, has_failed)
        cuts = [each["message"] for each in output.notes if each["kind"] == "output_cut"]
        # A higher limit would not help a model that rambles.
        if attempt.text is None and cuts and _length(output.text) < _length(output.source):
            return _failed("had no room to finish", attempt.faults, cuts[0])
        return attempt

    def _checked(self, output: Output, has_failed: bool) -> Attempt:
        source, text, (src_lang, tgt_lang) = output.source, output.text, self.languages
        if problem := self._problem(output, has_failed):
            return _failed(problem)
        left = leftovers(source, text, src_lang, tgt_lang) if tgt_lang else []
        if left == [(0, len(text))]:
            return _failed("stayed in the source's language")
        lost = [note("untranslated", f"The model left {text[slice(*span)]!r:.60} untranslated.", span) for span in left]
        if tgt_lang and 2 * _length(text) < _length(source) - _ANY_LENGTH / 2:
            lost.append(note("untranslated", "The translation is so short that a part may be missing."))
        output.notes += lost

        changed = changed_values(source, text, src_lang, tgt_lang)
        if changed and not restore_values(output, changed, src_lang, tgt_lang):
            return _failed("changed a number or a unit", _WRONG_VALUE, changed[0].message)
        if output.prompt.after.startswith('"'):
            output.rewrite(_unquoted(output.text, source))
        if source[-1] in ".!?。！？" and output.text[-1].isalnum() and not output.has_note("output_cut"):
            output.text += source[-1]  # Or it would run into the next sentence.
        # The Generator's own notes are no faults: another search would lack the same letter, and meet the same limits.
        return Attempt(output.text, output.notes, len(lost) + len(changed) + stand_in_errors(source, text))

    def _problem(self, output: Output, has_failed: bool) -> str | None:
        """Why it is of no use at all."""
        source, text = output.source, output.text
        length, expected, translates = _length(text), _length(source), self.languages[1] is not None
        if not any(map(str.isalnum, STAND_IN.sub("", text))):
            return "wrote nothing"
        # What a source repeats, its translation repeats in other words, so only a long one is taken for a loop.
        if length > 1.5 * expected and loop_start(text, source) is not None:
            return "wrote in a loop"
        if translates and self._is_unrelated(output.alignment):
            return "wrote something other than the source says"
        if translates and length > max(_ANY_LENGTH, (1.6 if has_failed else 2.2) * expected + 10):
            return "wrote much more than the source says"
        return None

    def _is_unrelated(self, alignment: Alignment) -> bool:
        """A small model answers some sentences with another that it knows by heart, and hardly attends to them."""
        if len(alignment.output_words) <= len(alignment.source_words) <= _SHORT:
            return False
        least = _LEAST_COVERAGE_OF_LONG if len(alignment.source_words) > _LONG else _LEAST_COVERAGE
        least *= _SHARE_FOR_CHAT if self.generator.is_chat else 1
        return alignment.coverage < least and alignment.coverage < least * self._sharpness

    @cached_property
    def _sharpness(self) -> float:
        """Below 1 for a model whose attention is always faint. It costs a pass, so it is asked for last."""
        (copy,) = self.generator.align([self.settings.prompt(_NAMES)], [_NAMES], self.settings)
        return copy.coverage / _COVERAGE_OF_NAMES


def _failed(problem: str, faults: float = math.inf, details: str = "") -> Attempt:
    message = f"The model {problem}, so the source stands here. {details}"
    return Attempt(None, [note("untranslated", message.strip())], faults)


def _unquoted(text: str, source: str) -> str:
    """Without the quotation marks that a retry put around the source, but with the source's own pairs."""
    added = len(_QUOTES.findall(text)) - len(_QUOTES.findall(source)) // 2 * 2
    return _QUOTES_AT_ENDS.sub("", text, count=added) if added > 0 else text


def _length(text: str) -> int:
    """In letters of an alphabet, of which a Chinese character or a Korean syllable is worth about three."""
    return len(text) + 2 * len(_DENSE.findall(text))
