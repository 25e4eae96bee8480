"""The verbatim guard's constraint on values, with what a tokenizer's decoding does to their spacing."""

from collections.abc import Callable

import numpy as np
import regex
from transformers import PreTrainedTokenizerBase

from ..notes import Note
from ..text.folding import fold
from .protocol import Choices, Report, cut_to, unsupported_notes
from .spellings import NUMBER_AND_ENDING, SPACED_CHAIN, identifier_forms, identifiers
from .terms import Phrases
from .token_index import SourceTokens
from .value_masks import ValueMasks, ValuePlace
from .values import Values

# The spaces that decoding takes out, and so makes one value of two: `3 .5`, or in WordPiece `3 . 5`.
_BEFORE_STOPS = regex.compile(r" (?=[.,])")
_AROUND_SIGNS = regex.compile(r" (?=[-_/.,\p{Han}])|(?<=[-_/.,\p{Han}]) ")


class Verbatim(ValueMasks):
    """It reports what an output is `missing`, of the values and of `terms`. Those have a constraint of their own."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, source: str, oovs: list[str], terms: Phrases, separators: bool
    ) -> None:
        tokens = SourceTokens(tokenizer, oovs)
        self._terms, self._adds_spaces = terms, tokens.vocabulary.adds_spaces
        cleans_up = tokenizer.clean_up_tokenization_spaces and not tokens.vocabulary.is_bpe
        glue = _AROUND_SIGNS if self._adds_spaces else _BEFORE_STOPS if cleans_up else None
        super().__init__(Values(source, separators, tokens.vocabulary.uncased), source, tokens, glue)

    def finish(self, text: str) -> tuple[str, list[Note]]:
        text = SPACED_CHAIN.sub(self._respaced, text) if self._adds_spaces else text
        return cut_to(self.values.whole_part(text), text)

    def report(self, text: str) -> Report:
        notes = unsupported_notes("value", text, self.values.unsupported(text))
        return Report(notes, {"missing": lacking(self.source, text, self.values, self._terms)})

    def _respaced(self, chain: regex.Match[str]) -> str:
        """These tokenizers decode `3.5` as `3. 5`, or in Chinese `5, 1987` as `5,1987`. The source says which."""
        if not any(self.values.unsupported(chain[0])):
            return chain[0]
        glued = chain[0].replace(" ", "")
        own = (
            each for each in SPACED_CHAIN.findall(self.source) if each.replace(" ", "").casefold() == glued.casefold()
        )
        return next(own, glued)


class Sparing:
    """Allows anything, and only says which tokens go on with a value, so that n-gram blocking spares them."""

    def __init__(
        self, rule: Callable[..., Verbatim], tokenizer: PreTrainedTokenizerBase, source: str, oovs: list[str]
    ) -> None:
        self._verbatim = rule(tokenizer, source, oovs)
        self.start, self.step = self._verbatim.start, self._verbatim.step

    def choices(self, place: ValuePlace) -> Choices:
        return Choices(np.ones(1, dtype=bool), self._verbatim.continuing(place))

    def finish(self, text: str) -> tuple[str, list[Note]]:
        return text, []

    def report(self, text: str) -> Report:
        return Report()


def lacking(source: str, output: str, values: Values, terms: Phrases) -> list[str]:
    """The source's numbers and identifiers that the output lacks, as the source spells them, and then its terms."""
    written = values.numbers_of(output)
    kept = {old for new in written for old in values.supporting(new) or values.source.converted_to(new)}
    amounts = {amount for new in written if not values.source.supporting(new) for amount in new.amounts}
    chains = identifier_forms(fold(output).casefold(), separators=True)
    lost = {number.start for number in values.source.numbers if number not in kept}
    found, inside = {}, set[int]()
    for chain in identifiers(source):
        inside.update(places := range(*chain.span()))
        has_value = NUMBER_AND_ENDING.fullmatch(chain[0]) and lost.isdisjoint(places)
        if not has_value and chains.isdisjoint(identifier_forms(fold(chain[0]).casefold(), separators=False)):
            found[chain.start()] = chain[0]
    for number in values.source.numbers:
        if number.certain and number not in kept and number.start not in inside:
            # Where only its unit has changed, that is a part of what is missing.
            found[number.start] = number.text if amounts.isdisjoint(number.amounts) else source[slice(*number.extent)]
    has = {key for key, _ in terms.find(output)}
    listed = (terms.listed[key] for key, _ in terms.find(source) if key not in has)
    return list(dict.fromkeys([*(found[start] for start in sorted(found)), *listed]))
