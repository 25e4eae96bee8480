"""Words and sentences for scoring, in any script, with nothing to download."""

import unicodedata
from collections.abc import Iterator
from itertools import islice

import regex
from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

# Marks and joiners belong to their letter: Hindi's vowel signs are marks, and Persian has joiners inside words.
_WORD = regex.compile(r"(?V1)\p{Han}\p{M}*|(?:[[\p{L}\p{N}]--\p{Han}][\p{M}\u200c\u200d]*)+")
_HAN = regex.compile(r"\p{Han}")

# Punkt knows only `.`, `?` and `!` before a space. These end a sentence with or without one.
_STOP = r"(?:[。！？｡।॥؟۔።]|(?<=\p{Han})[!?])[。！？!?]*[”’」』）】)]*"
_PASSAGE = regex.compile(rf".*?{_STOP}|.+")
_ABBREVIATIONS = (
    "mr mrs ms dr prof st mt jr sr rev gen gov sen rep lt col sgt capt inc corp co ltd bros vs fig approx ca al "
    "jan feb apr aug sep sept oct nov dec e.g i.e u.s u.s.a u.k u.n d.c a.m p.m ph.d z.b bzw mme"
)
_parameters = PunktParameters()
_parameters.abbrev_types.update(_ABBREVIATIONS.split())
_parameters.sent_starters.update(("the", "he", "she", "it", "they", "but", "however"))
_PUNKT = PunktSentenceTokenizer(_parameters)


def words(text: str) -> list[str]:
    """Lower-cased runs of letters and digits, and each Chinese character. On ASCII, what `rouge_score` gives."""
    return _WORD.findall(unicodedata.normalize("NFC", text.lower()))


def has_chinese(text: str) -> bool:
    return _HAN.search(text) is not None


def has_whole(text: str, piece: str) -> bool:
    """Whether `piece` is somewhere in `text` where it starts and ends outside any word."""
    inside = {index for word in _WORD.finditer(text) for index in range(word.start() + 1, word.end())}
    start = text.find(piece)
    while start >= 0 and (start in inside or start + len(piece) in inside):
        start = text.find(piece, start + 1)
    return start >= 0


def sentences(text: str) -> list[str]:
    return [text[start:end].strip() for start, end in _sentence_spans(text)]


def first_sentences(text: str, count: int) -> str:
    """The start of `text`, as it is written, up to the end of `count` sentences."""
    ends = [end for _, end in islice(_sentence_spans(text), count)]
    return text[: max(ends, default=0)].strip()


def _sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    for passage in _PASSAGE.finditer(text):
        for start, end in _PUNKT.span_tokenize(passage[0]):
            if passage[0][start:end].strip():
                yield passage.start() + start, passage.start() + end
