"""The text that each token adds to an output, for any tokenizer. Constraints read outputs through it."""

import codecs
import re
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from transformers import PreTrainedTokenizerBase
from transformers.convert_slow_tokenizer import bytes_to_unicode

from ..modeling.pieces import PieceFinder

_BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}


class Token(NamedTuple):
    """Decoding puts a space between two tokens if both take one: `▁cat` takes one before it, and `##s` doesn't."""

    space_before: bool
    text: str
    space_after: bool
    pending: bytes = b""
    """The first bytes of a character that the token leaves unfinished."""

    def after(self, space: bool) -> str:
        """The text that this token adds, given the last token's `space_after`."""
        return " " + self.text if space and self.space_before else self.text


class Vocabulary:
    """What a tokenizer's decoding does with each token, found by decoding it between two words."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        backbone = getattr(tokenizer, "backbone_tokenizer", tokenizer)
        finder = PieceFinder(backbone)
        self.size, self.uncased = len(backbone), finder.key("A") == "a"
        self.adds_spaces, self.is_bpe = finder.joiner.adds_spaces, finder.joiner.is_bpe
        to_string, ids = backbone.convert_tokens_to_string, backbone.get_vocab()
        words = (word for word in ("▁a", "Ġa", "a</w>") if any(word.replace("a", "") in name for name in ids))
        self._word = next((word for word in words if to_string([word, word]).strip() == "a a"), "a")

        skipped = set(tokenizer.all_special_ids)
        if backbone is tokenizer and tokenizer.is_fast:
            skipped |= {id_ for id_, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._whole: dict[int, Token] = {}
        self._bytes: dict[int, bytes] = {}
        for id_, name in sorted((id_, name) for name, id_ in ids.items() if id_ not in skipped):
            text = to_string([self._word, name, self._word]).strip()[1:-1]
            if raw := part_of_character(name, text):
                self._bytes[id_] = raw
            else:
                self._whole[id_] = _token(text)
        self.silent = np.ones(max([self.size - 1, *self._whole, *self._bytes]) + 1, dtype=bool)
        """Which ids decode to nothing, so that the tokens on each side of them meet."""
        self.silent[[*self._whole, *self._bytes]] = False

    def tokens(self, pending: bytes = b"") -> dict[int, Token]:
        """The tokens that can follow the last token's `pending` bytes, by id. It is a new dict each time."""
        tokens = {} if pending else dict(self._whole)
        for id_, raw in self._bytes.items():
            try:
                text, used = codecs.utf_8_decode(pending + raw, "strict", False)
            except UnicodeDecodeError:
                continue  # Decoders differ in what they make of broken bytes, so none are written.
            tokens[id_] = Token(False, text, self._word != "a", (pending + raw)[used:])
        return tokens

    def slots(self, tokenizer: PreTrainedTokenizerBase, oovs: list[str]) -> dict[int, Token]:
        """One source's OOVs, by extended id."""
        texts = (tokenizer.finder.joiner.join([self._word, "", self._word], {1: oov}).strip()[1:-1] for oov in oovs)
        return {id_: _token(text) for id_, text in enumerate(texts, getattr(tokenizer, "first_oov_id", 0))}


def _token(between_words: str) -> Token:
    text = between_words.removesuffix(" ") or between_words
    space_before = text.startswith(" ") and text != " "
    return Token(space_before, text[space_before:], between_words.endswith(" "))


def part_of_character(name: str, text: str) -> bytes | None:
    """The bytes of a token that doesn't decode on its own."""
    if not text and len(name) == 1 and 0x80 <= ord(name) <= 0xFF:  # ByT5
        return name.encode("latin-1")
    if "\ufffd" not in text:
        return None
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", name):
        return bytes.fromhex(byte[1])
    return bytes(_BYTE_OF[character] for character in name) if _BYTE_OF.keys() >= set(name) else None


_VOCABULARIES: WeakKeyDictionary[PreTrainedTokenizerBase, Vocabulary] = WeakKeyDictionary()


def vocabulary_of(tokenizer: PreTrainedTokenizerBase) -> Vocabulary:
    if tokenizer not in _VOCABULARIES or _VOCABULARIES[tokenizer].size != len(tokenizer):
        _VOCABULARIES[tokenizer] = Vocabulary(tokenizer)
    return _VOCABULARIES[tokenizer]
