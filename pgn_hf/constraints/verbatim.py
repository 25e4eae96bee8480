"""The verbatim guard: numbers, identifiers and listed terms come from the source, or not at all."""

import re
from collections.abc import Iterable, Sequence

from transformers import PreTrainedTokenizerBase

from ..modeling.oov_maps import read_map
from ..notes import Note, note
from ..text.times import times_in
from .processor import ConstraintProcessor
from .protocol import Choices, Report
from .token_text import vocabulary_of
from .verbatim_index import ANY_UPPER
from .verbatim_masks import State, ValueMasks
from .verbatim_terms import Progress, TermMasks, Terms, terms_of
from .verbatim_values import AROUND_SIGNS, BEFORE_STOPS, Values, comma_lists, forms, located

_LEFT_OF_A_CUT = re.compile("[-_/.,．\ufffd]*")


class Verbatim:
    """The guard, as one source's constraint."""

    start = State(), Progress()

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, source: str, oovs: list[str], terms: Terms, separators: bool
    ) -> None:
        vocabulary = vocabulary_of(tokenizer)
        self.source, self.terms, self.separators, self.uncased = source, terms, separators, vocabulary.uncased
        cleans_up = tokenizer.clean_up_tokenization_spaces and not vocabulary.is_bpe
        # Whether the spaces of Chinese text go depends on the whole output. They are taken to go.
        self.glue = AROUND_SIGNS if vocabulary.adds_spaces else BEFORE_STOPS if cleans_up else None
        self.values = Values(source, separators, self.uncased, self.glue if self.glue is AROUND_SIGNS else None)
        self.value_masks = ValueMasks(vocabulary, vocabulary.slots(tokenizer, oovs), source, self.values, self.glue)
        self.term_masks = TermMasks(terms, source)

    def step(self, state: tuple[State, Progress], id_: int) -> tuple[State, Progress]:
        value, progress = state
        if not (token := self.value_masks.token(value, id_)):
            return state
        if self.terms.listed:
            progress, _, _ = self.terms.advance(progress, token.after(value.space))
        return self.value_masks.advance(value, token) or State(ANY_UPPER, token.space_after, token.pending), progress

    def choices(self, state: tuple[State, Progress]) -> Choices:
        value, progress = state
        choices = self.value_masks.choices(value)
        if self.terms.listed:
            choices = choices._replace(allowed=choices.allowed.copy())
            self.term_masks.restrict(choices.allowed, self.value_masks.indexes(value), progress, value.space)
        return choices

    def finish(self, text: str) -> tuple[str, list[Note]]:
        allowed, notes = self.values.allowed, []
        if self.glue is AROUND_SIGNS:
            # These tokenizers decode `3.5` as `3. 5`, or in Chinese `5, 1987` as `5,1987`. The source says which.
            spellings = {value: self.source[place] for value, place in located(self.source, self.uncased, self.glue)}
            exact = Values(self.source, self.separators, self.uncased).allowed
            for value, place in reversed(located(text, self.uncased, self.glue)):
                if value in allowed and not exact.issuperset(part for part, _ in located(text[place], self.uncased)):
                    text = text[: place.start] + spellings.get(value, value) + text[place.stop :]
            allowed = exact
        while wrong := (
            [place for value, place in located(text, self.uncased) if value not in allowed]
            or [self.terms.place(term, text) for term in self.terms.find(text) if term not in self.term_masks.has]
        ):
            notes.append(note("value_removed", f"Removed {text[wrong[-1]]!r}, which the source lacks."))
            before, after = text[: wrong[-1].start], text[wrong[-1].stop :]
            if _LEFT_OF_A_CUT.fullmatch(after.rstrip()):
                text = before.rstrip("-/").rstrip()
            else:
                text = before + (after.lstrip(" ") if before[-1:] in ("", " ") else after)
        return text, notes

    def report(self, text: str) -> Report:
        wrong = [place for value, place in located(text, self.uncased) if value not in self.values.allowed]
        wrong += [self.terms.place(term, text) for term in self.terms.find(text) if term not in self.term_masks.has]
        notes = [note("unsupported", f"The source lacks {text[at]!r}.", (at.start, at.stop)) for at in wrong]
        return Report(notes, {"missing": _missing(self.source, text, self.terms, self.separators)})


class VerbatimLogitsProcessor(ConstraintProcessor):
    """Lets `generate` write a number, an identifier or a listed term only if that row's source has it.

    It reads the output as decoding with `skip_special_tokens=True` will spell it. Pass the decoded texts through
    `finish`, which removes a value that the length limit has cut short.

    Args:
        tokenizer: The model's tokenizer, wrapped or plain.
        sources: The batch's texts, in order, without the prefix.
        source_oovs: The batch's OOV maps. By default, those of `sources`, which differ if the prefix has an OOV.
        terms: Words and phrases, in any case, that may be written only if the source has them.
        separators: Allow a number with another language's separators or clock: `2.200,5` for `2,200.5`.
        no_repeat_ngram_size: N-gram blocking that lets a value, once begun, be finished. Give `generate` 0.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        sources: str | Sequence[str],
        *,
        source_oovs: str | Sequence[str] | None = None,
        terms: Iterable[str] = (),
        separators: bool = False,
        no_repeat_ngram_size: int | None = None,
    ) -> None:
        sources = [sources] if isinstance(sources, str) else list(sources)
        if not sources or not all(isinstance(source, str) for source in sources):
            raise ValueError(f"sources is {sources!r:.60}. Pass the batch's texts, as strings.")
        if source_oovs is None:
            has_slots = getattr(tokenizer, "max_oovs", 0)
            source_oovs = tokenizer(sources, verbose=False)["source_oovs"] if has_slots else ["[]"] * len(sources)
        maps = [source_oovs] if isinstance(source_oovs, str) else source_oovs
        if len(maps) != len(sources):
            raise ValueError(f"Got {len(sources)} sources and {len(maps)} OOV maps. Pass one map for each source.")

        listed = terms_of(terms)
        guards = (
            Verbatim(tokenizer, source, read_map(oov_map), listed, separators)
            for source, oov_map in zip(sources, maps, strict=True)
        )
        super().__init__(tokenizer, [[guard] for guard in guards], no_repeat_ngram_size)


def missing(source: str, output: str, *, terms: Iterable[str] = (), separators: bool = False) -> list[str]:
    """The source's numbers and identifiers that the output lacks, as the source spells them, and then its terms."""
    return _missing(source, output, terms_of(terms), separators)


def _missing(source: str, output: str, listed: Terms, separators: bool) -> list[str]:
    written = Values(output, separators, uncased=True).written
    written |= {part for value, parts in comma_lists(source, True).items() if value in written for part in parts}
    lacking: dict[str, str] = {}
    clocks = {clock for each in times_in(output) for clock in each.readings} if separators else set()
    kept_times = [each for each in times_in(source) if each.certain and each.readings & clocks] if clocks else []
    for value, place in located(source):
        if any(each.start <= place.start < each.end for each in kept_times):
            continue
        if written.isdisjoint(forms(value.casefold(), separators=False) if value.islower() else [value.casefold()]):
            lacking.setdefault(value, source[place])
    has = listed.find(output)
    return list(dict.fromkeys([*lacking.values(), *(listed.listed[t] for t in listed.find(source) if t not in has)]))
