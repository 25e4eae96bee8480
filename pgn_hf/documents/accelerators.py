"""The letter that a label's `&` or `_` marks as its key. The model reads the plain word, and a mark follows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import regex

from ..text.frequencies import frequency
from ..text.languages import word_list_language
from ..text.words import UNSPACED
from .tokens import MarkupToken

_LONGEST_LABEL = 120
_MARKED = regex.compile(
    r"(?<![^\s(\"“'>-])(?<!<\w[^>]*|[{`][^}]*)(?!_(?:id|blank|self)\b|[&_]\w\))"
    r"(?P<before>\p{L}?\p{Ll}*)(?P<sign>[&_])(?P<after>(?<!\p{L}.)\p{L}+|\p{Ll}+)(?=[.…:?!,)\"”]*(?:[\s<]|$)|[-'’]\p{L})"
)
_NO_MARKERS = regex.compile(r"&&|& |&#?\w+;|\{[^{}]*\}|%\(\w+\)|<[^<>]*>")
_SENTENCE_END = regex.compile(r"[^.][.!](?:\s|$)")
_NO_KEY = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")
_LABEL_END = regex.compile(r"[\s.…:：>]*$")


@dataclass(frozen=True)
class Accelerator:
    found: regex.Match[str]

    @classmethod
    def of(cls, text: str, language: str | None) -> Self | None:
        """None for what only looks like one: `R&D`, `file_name`, or `&name` in a sentence."""
        found = _MARKED.search(text) if len(text) <= _LONGEST_LABEL else None
        if not found or _NO_MARKERS.sub("", text).count(found["sign"]) != 1:
            return None
        before, after = found["before"], found["after"]
        is_capital, listed = (before + after)[0].isupper(), word_list_language(language or "en")
        if _SENTENCE_END.search(text) and not (is_capital and found.start() == 0):
            return None

        def is_word(word: str) -> bool:
            return len(word) > 1 and bool(listed and frequency(word.casefold(), listed, "small"))

        if is_capital:
            return cls(found) if found["sign"] == "&" or not before or is_word(before + after) else None
        is_name = found["sign"] == "_" and is_word(before) and is_word(after)
        return cls(found) if is_word(before + after) and not is_name else None

    def marked(self, run: Sequence[MarkupToken]) -> Iterator[MarkupToken]:
        """The tokens, with tags of no width around the word, in place of its sign."""
        start, end = self.found.span()
        for token in run:
            if token.kind == "text" and token.start <= start and end <= token.end:
                opening, closing = MarkupToken("open", start, start, name="&"), MarkupToken("close", end, end, name="&")
                opening.partner, closing.partner = closing, opening
                yield MarkupToken("text", token.start, start, token.text[: start - token.start])
                yield from (
                    opening,
                    MarkupToken("text", start, end, self.found["before"] + self.found["after"]),
                    closing,
                )
                yield MarkupToken("text", end, token.end, token.text[end - token.start :])
            else:
                yield token

    def written(self, tokens: Sequence[MarkupToken]) -> list[str | slice]:
        """The same letter gets the sign, or else the new word's first. Chinese has none, and gets `(&F)` at the end."""
        pieces = [token.spelling if token.kind == "text" else slice(token.start, token.end) for token in tokens]
        if not (edges := [at for at, token in enumerate(tokens) if token.name == "&"]):
            return pieces
        sign, letter = self.found["sign"], self.found["after"][0]
        for wanted in rf"\b{letter}", letter, "[a-z]", r"\p{L}":
            for at in range(*edges):
                text = tokens[at].spelling if tokens[at].kind == "text" else ""
                if not _NO_KEY.search(text) and (found := regex.search(rf"(?i)(?<!&#?\w*){wanted}", text)):
                    pieces[at] = text[: found.start()] + sign + text[found.start() :]
                    return pieces
        last = pieces.pop() if isinstance(pieces[-1], str) else ""
        return [*pieces, _LABEL_END.sub(lambda end: f"({sign}{letter.upper()}){end[0]}", str(last), count=1)]
