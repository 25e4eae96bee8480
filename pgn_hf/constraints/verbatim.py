"""The verbatim guard's constraint on values, with what a tokenizer's decoding does to their spacing."""

from functools import partial

import regex
from transformers import PreTrainedTokenizerBase

from ..notes import Note
from ..text.folding import fold
from .protocol import Report
from .spellings import NUMBER_AND_ENDING, identifier_forms, identifiers
from .terms import Phrases
from .text_constraint import TextConstraint
from .text_rule import ALPHANUMERIC
from .token_text import vocabulary_of
from .values import Values

# The spaces that decoding takes out, and so makes one value of two: `3 .5`, or in WordPiece `3 . 5`.
_BEFORE_STOPS = regex.compile(r" (?=[.,])")
_AROUND_SIGNS = regex.compile(r" (?=[-_/.,\p{Han}])|(?<=[-_/.,\p{Han}]) ")
_SPACED_CHAIN = regex.compile(rf"{ALPHANUMERIC}+(?:(?: ?[-_/] ?|(?<=\d) ?[.,] ?(?=\d)){ALPHANUMERIC}+)+")


class Verbatim(TextConstraint):
    """It reports what an output is `missing`, of the values and of `terms`. Those have a constraint of their own."""

    rule: Values

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, source: str, oovs: list[str], terms: Phrases, separators: bool
    ) -> None:
        vocabulary = vocabulary_of(tokenizer)
        cleans_up = tokenizer.clean_up_tokenization_spaces and not vocabulary.is_bpe
        glue = _AROUND_SIGNS if vocabulary.adds_spaces else _BEFORE_STOPS if cleans_up else None
        values = partial(Values, separators=separators, uncased=vocabulary.uncased, glue=glue)
        super().__init__(values, tokenizer, source, oovs)
        self._source, self._terms = source, terms
        if vocabulary.adds_spaces:  # Its tokens can't tell `5, 1987` from `5,1987`, so a search may write either.
            self.search_with(values(f"{source} ;{_AROUND_SIGNS.sub('', source)}"))

    def finish(self, text: str) -> tuple[str, list[Note]]:
        return super().finish(_SPACED_CHAIN.sub(self._respaced, text) if self.vocabulary.adds_spaces else text)

    def report(self, text: str) -> Report:
        return super().report(text)._replace(fields={"missing": lacking(self._source, text, self.rule, self._terms)})

    def _respaced(self, chain: regex.Match[str]) -> str:
        """These tokenizers decode `3.5` as `3. 5`, or in Chinese `5, 1987` as `5,1987`. The source says which."""
        if not any(self.rule.unsupported(chain[0])):
            return chain[0]
        glued = chain[0].replace(" ", "")
        own = (
            each for each in _SPACED_CHAIN.findall(self._source) if each.replace(" ", "").casefold() == glued.casefold()
        )
        return next(own, glued)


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
