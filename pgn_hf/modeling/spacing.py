"""Turns tokens back into text, with a source's own characters in the slots."""

import regex
from transformers import PreTrainedTokenizerBase

_CJK_LETTERS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
UNSPACED = _CJK_LETTERS + r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts that put no spaces between words. Like the two below, it is a part of a pattern."""
CJK = _CJK_LETTERS + r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
"""Those that tokenizers cut into characters, with their punctuation."""
WORD_CHARACTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}{CJK}]]"
"""A letter, digit or mark of a script with spaces. It needs `(?V1)`."""

_BETWEEN_CJK = regex.compile(rf"(?<=[{CJK}]) (?=[{CJK}])")
_NOT_CJK = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{CJK}]]"
_NOT_BETWEEN_WORDS = regex.compile(rf"(?V1)(?<!{_NOT_CJK}) | (?!{_NOT_CJK})")
_CJK_CHARACTER = regex.compile(f"[{CJK}]")
_WORD = regex.compile(rf"(?V1)[\p{{L}}--[{CJK}]]+")
# Unicode keeps these for a program's internal use, and no decoder touches them.
_STAND_INS = [chr(code) for code in range(0xFDD0, 0xFDF0)]


class Joiner:
    """Joins tokens the way that the backbone's tokenizer does."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer
        model = type(tokenizer.backend_tokenizer.model).__name__ if tokenizer.is_fast else None
        self.tokens_are_text = model == "WordLevel"
        self.is_bpe = model == "BPE"
        self.tokens_are_bytes = not tokenizer.is_fast and tokenizer.tokenize("é") == [*as_bytes("é")]
        joins_with_spaces = " " in self._to_string(["a", "b"]) and "京都" not in self._to_string(["京", "都"])
        # A vocabulary that cuts only at spaces gives back those that the text had.
        self.adds_spaces = joins_with_spaces and tokenizer.init_kwargs.get("segment") != "space"

    def join(self, tokens: list[str], oovs: dict[int, str], clean_up: bool = False) -> str:
        """`oovs` gives the text of the tokens that are slots, by position. No decoder or clean-up may alter it."""
        if self.tokens_are_text:
            tokens, oovs = [oovs.get(position, token) for position, token in enumerate(tokens)], {}
        for stand_in in _STAND_INS:
            spelt = [*as_bytes(stand_in)] if self.tokens_are_bytes else [stand_in]
            text = self._to_string(
                [each for at, token in enumerate(tokens) for each in (spelt if at in oovs else [token])]
            )
            if text.count(stand_in) == len(oovs):
                break
        if clean_up and not self.is_bpe:
            text = self.tokenizer.clean_up_tokenization(text)
        between = text.split(stand_in, len(oovs))
        text = "".join(before + oov for before, oov in zip(between, [*oovs.values(), ""], strict=False))
        return remove_added_spaces(text) if self.adds_spaces else text

    def _to_string(self, tokens: list[str]) -> str:
        return self.tokenizer.convert_tokens_to_string(tokens) if tokens else ""


def as_bytes(text: str) -> str:
    """A character for each byte, as ByT5 names its tokens."""
    return text.encode().decode("latin-1")


def remove_added_spaces(text: str) -> str:
    """Undo the space that WordPiece puts around each Chinese character, and in Chinese text around punctuation."""
    characters = len(_CJK_CHARACTER.findall(text))
    if not characters:
        return text
    words = len(_WORD.findall(text))
    return (_NOT_BETWEEN_WORDS if characters > words or words == 1 else _BETWEEN_CJK).sub("", text)
