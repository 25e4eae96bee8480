"""The text that each token adds, and indexes that let the guard judge a whole vocabulary in a few look-ups."""

import codecs
import re
from collections import defaultdict
from functools import cache
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import regex
from transformers import PreTrainedTokenizerBase
from transformers.convert_slow_tokenizer import bytes_to_unicode

from ..modeling.pieces import PieceFinder
from .verbatim_values import ALPHANUMERIC, NUMBER, fold

# Letters that folding never leaves in a text, so they are in no source's values.
ANY_UPPER, ANY_LOWER = "Ａ", "ａ"
_BREAK = "#"
_HEAD = regex.compile(rf"([-_/., ]*)({ALPHANUMERIC}*)(.?)", regex.DOTALL)
_BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}
# The spaces that decoding takes out after it has joined the tokens, where that can make one value of two.
_CLEANED_UP = re.compile(r" (?=[.,])")
AROUND_SIGNS = re.compile(r" (?=[-_/.,])|(?<=[-_/.,]) ")


class Token(NamedTuple):
    """Decoding puts a space between two tokens if the first takes one on its `right` and the second on its `left`."""

    left: bool
    text: str
    right: bool
    pending: bytes = b""
    """The first bytes of a character that the token leaves unfinished."""

    def after(self, right: bool) -> str:
        return " " + self.text if right and self.left else self.text


@cache
def likely_character(pending: bytes) -> str:
    """A stand-in for the most harmless character that starts with these bytes: no letter or digit, if there is one."""
    if not pending:
        return ""
    missing = (2 if pending[0] < 0xE0 else 3 if pending[0] < 0xF0 else 4) - len(pending)
    best = "0"
    for rest in product(range(0xBF, 0x7F, -1), repeat=missing):
        folded = fold((pending + bytes(rest)).decode(errors="ignore"))
        if folded and not NUMBER.search(folded):
            if not regex.match(rf"[-_/.,]|{ALPHANUMERIC}", folded):
                return _BREAK
            best = ANY_LOWER
    return best


class Table:
    """Tokens by id, sorted into kinds.

    A token with no digit can break the rule only by how it begins, and one sample stands for all that begin alike.
    The indexes find the rest: tokens with digits, and those that spell part of a source's value.
    """

    def __init__(self, tokens: dict[int, Token]) -> None:
        self.tokens = tokens
        self.by_lead: dict[str, list[int]] = defaultdict(list)
        self.by_number: dict[str, list[int]] = defaultdict(list)
        self.by_pending: dict[bytes, list[int]] = defaultdict(list)
        kinds: dict[Token, list[int]] = defaultdict(list)
        for id_, token in tokens.items():
            text = token.text + likely_character(token.pending)
            signs, lead, rest = _HEAD.match(token.text).groups()
            if token.pending:
                self.by_pending[token.pending].append(id_)
            if len(signs.strip()) < 2 and (lead or not (rest or token.pending)):
                self.by_lead[lead].append(id_)
            if number := NUMBER.search(text):
                self.by_number[number[0]].append(id_)
                continue
            first = (lead or rest or text[len(signs) :])[:1]
            first = ANY_LOWER if first.islower() and lead else ANY_UPPER if lead else first
            sample = signs + (first if first in ("", ANY_LOWER, ANY_UPPER) else _BREAK)
            # Two signs in a row end any value.
            kinds[Token(token.left, re.sub(r"( ?[^ ] ?[-_/.,]).*", r"\1#", sample), token.right)].append(id_)
        self.longest = max(map(len, [*self.by_lead, *self.by_number]), default=0)
        self.samples = list(kinds)
        self._kinds = [np.array(ids) for ids in kinds.values()]
        self._masks: dict[tuple[bool, ...], np.ndarray] = {}
        self.first = min(tokens, default=0)
        self.end = max(tokens, default=-1) + 1

    def mask(self, verdicts: tuple[bool, ...]) -> np.ndarray:
        """For the ids from `first` to `end`, whether the verdict on their kind's sample is true."""
        if verdicts not in self._masks:
            mask = self._masks[verdicts] = np.zeros(self.end - self.first, dtype=bool)
            for ids, verdict in zip(self._kinds, verdicts, strict=True):
                mask[ids - self.first] = verdict
        return self._masks[verdicts]


class Vocabulary:
    """What a tokenizer's decoding does with each token, found by decoding it between two words."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        backbone = getattr(tokenizer, "backbone_tokenizer", tokenizer)
        finder = PieceFinder(backbone)
        self.size, self.uncased = len(backbone), finder.key("A") == "a"
        self._adds_spaces, self._is_bpe = finder.joiner.adds_spaces, finder.joiner.is_bpe
        to_string, ids = backbone.convert_tokens_to_string, backbone.get_vocab()
        words = (word for word in ("▁a", "Ġa", "a</w>") if any(word.replace("a", "") in name for name in ids))
        self._word = next((word for word in words if to_string([word, word]).strip() == "a a"), "a")

        skipped = set(tokenizer.all_special_ids)
        if backbone is tokenizer and tokenizer.is_fast:
            skipped |= {id_ for id_, token in tokenizer.added_tokens_decoder.items() if token.special}
        whole: dict[int, Token] = {}
        self._bytes: dict[int, bytes] = {}
        for name, id_ in ids.items():
            if id_ in skipped:
                continue
            text = to_string([self._word, name, self._word]).strip()[1:-1]
            if raw := _part_of_character(name, text):
                self._bytes[id_] = raw
            else:
                whole[id_] = self._token(text)
        self._tables = {b"": Table(whole | self._after(b""))}
        self.silent = np.ones(max([self.size - 1, *whole, *self._bytes]) + 1, dtype=bool)
        """Which ids decode to nothing, so that the tokens on each side of them meet."""
        self.silent[[*whole, *self._bytes]] = False

    def glue(self, clean_up: bool) -> re.Pattern[str] | None:
        # Whether the spaces of Chinese text go depends on the whole output. They are taken to go.
        return AROUND_SIGNS if self._adds_spaces else _CLEANED_UP if clean_up and not self._is_bpe else None

    def table(self, pending: bytes) -> Table:
        """The tokens that can follow these bytes of an unfinished character."""
        if pending not in self._tables:
            self._tables[pending] = Table(self._after(pending))
        return self._tables[pending]

    def slots(self, tokenizer: PreTrainedTokenizerBase, oovs: list[str]) -> Table:
        texts = (tokenizer.finder.joiner.join([self._word, "", self._word], {1: oov}).strip()[1:-1] for oov in oovs)
        return Table({id_: self._token(text) for id_, text in enumerate(texts, getattr(tokenizer, "first_oov_id", 0))})

    def _token(self, between_words: str) -> Token:
        text = between_words.removesuffix(" ") or between_words
        left = text.startswith(" ") and text != " "
        return Token(left, fold(text[left:], self.uncased), between_words.endswith(" "))

    def _after(self, pending: bytes) -> dict[int, Token]:
        tokens = {}
        for id_, raw in self._bytes.items():
            try:
                text, used = codecs.utf_8_decode(pending + raw, "strict", False)
            except UnicodeDecodeError:
                continue  # Decoders differ in what they make of broken bytes, so none are written.
            tokens[id_] = Token(False, fold(text, self.uncased), self._word != "a", (pending + raw)[used:])
        return tokens


def _part_of_character(name: str, text: str) -> bytes | None:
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
