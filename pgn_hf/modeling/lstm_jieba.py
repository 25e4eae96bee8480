"""A word tokenizer that cuts Chinese with jieba, a step that `tokenizer.json` can't hold."""

import copy
import logging
from typing import Any

import regex
from tokenizers import NormalizedString, PreTokenizedString, pre_tokenizers
from transformers import TokenizersBackend


class JiebaTokenizer(TokenizersBackend):
    """The stored rules leave runs of Chinese whole. jieba's step follows them, and is taken off to save or pickle."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._add_jieba()

    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **kwargs: Any) -> dict[str, Any]:
        # A class with its own `__init__` would be handed only the vocabulary, without the rules.
        return TokenizersBackend.convert_to_native_format(**kwargs)

    def save_pretrained(self, *args: Any, **kwargs: Any) -> tuple[str, ...]:
        self._tokenizer.pre_tokenizer = self._stored_rules
        try:
            return super().save_pretrained(*args, **kwargs)
        finally:
            self._add_jieba()

    def __getstate__(self) -> dict[str, Any]:
        self._tokenizer.pre_tokenizer = self._stored_rules
        try:
            return {**self.__dict__, "_tokenizer": copy.deepcopy(self._tokenizer)}
        finally:
            self._add_jieba()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._add_jieba()

    def _add_jieba(self) -> None:
        self._stored_rules = self._tokenizer.pre_tokenizer
        jieba_step = pre_tokenizers.PreTokenizer.custom(_JiebaStep())
        self._tokenizer.pre_tokenizer = pre_tokenizers.Sequence([self._stored_rules, jieba_step])


class _JiebaStep:
    def __init__(self) -> None:
        # Under `try`, Transformers doesn't demand jieba of everyone who loads a checkpoint's code.
        try:
            import jieba
        except ImportError:
            raise ImportError("This vocabulary's words are cut by jieba. Install it: pip install jieba") from None
        jieba.setLogLevel(logging.WARNING)
        self.tokenize = jieba.tokenize

    def pre_tokenize(self, text: PreTokenizedString) -> None:
        text.split(self._cut)

    def _cut(self, _index: int, piece: Any) -> list[NormalizedString]:
        if not regex.fullmatch(r"\p{Han}{2,}", piece.normalized):
            return [piece]
        return [piece[start:end] for _, start, end in self.tokenize(piece.normalized)]
