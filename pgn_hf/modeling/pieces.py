"""Finds the pieces of a text that a tokenizer would lose.

An `<unk>` is the plain case. A tokenizer also drops characters (joiners, control codes, accents), and reads a literal
`</s>` as its end token. So decoding is the judge: whatever doesn't come back is an OOV.
"""

import threading
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import regex
from transformers import PreTrainedTokenizerBase

from .spacing import CJK, Joiner, as_bytes

_SPACE_MARKS = ("▁", "Ġ")
_CONTINUATION_MARK = "##"
ENCODING = threading.Lock()
"""A fast tokenizer keeps a call's `split_special_tokens` in itself, where it would change another thread's call."""


class TokenSpan(NamedTuple):
    """A token and its span of the text. An OOV has no id."""

    id: int | None
    start: int
    end: int


class PieceFinder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer
        self.joiner = Joiner(tokenizer)
        self.unk_id = tokenizer.unk_token_id
        controls = (getattr(tokenizer, f"{name}_token_id") for name in ("unk", "pad", "bos", "eos", "cls", "sep"))
        self.control_ids = set(controls) - {None}

    @cached_property
    def _uncased(self) -> bool:
        upper, lower = self.tokenizer(["A THE", "a the"], add_special_tokens=False)["input_ids"]
        return upper == lower and set(lower) != {self.unk_id}

    @cached_property
    def space_id(self) -> int | None:
        ids = map(self.tokenizer.get_vocab().get, _SPACE_MARKS)
        return next((id_ for id_ in ids if id_ not in (None, self.unk_id) and not self._text([id_]).strip()), None)

    def key(self, text: str) -> str:
        """What a round trip must keep of a text: all but compatibility forms, white space and, if uncased, case."""
        text = unicodedata.normalize("NFKD", text)
        return "".join((unicodedata.normalize("NFKD", text.casefold()) if self._uncased else text).split())

    def tokens(self, texts: list[str], target: bool, split_special_tokens: bool = False) -> list[list[TokenSpan]]:
        """The backbone's own tokens, without those that it adds around a text."""
        if not texts:
            return []
        with ENCODING:
            encoded = self.tokenizer(
                **{"text_target" if target else "text": texts},
                add_special_tokens=False,
                return_offsets_mapping=self.tokenizer.is_fast,
                split_special_tokens=split_special_tokens or self.tokenizer.split_special_tokens,
                verbose=False,
            )
        rows = encoded["input_ids"]
        spans = encoded.get("offset_mapping") or [self._align(*row) for row in zip(texts, rows, strict=True)]
        return [
            [TokenSpan(id_, *span) for id_, span in zip(ids, row_spans, strict=True)]
            for ids, row_spans in zip(rows, spans, strict=True)
        ]

    def with_oovs(self, text: str, tokens: list[TokenSpan], split_oovs: bool, lost_ids: set[int]) -> list[TokenSpan]:
        """Make an OOV of each stretch of `tokens` that holds one of `lost_ids`, or doesn't decode to its text."""
        if self._spells(tokens, text, lost_ids):
            return tokens
        if self.joiner.tokens_are_text and not split_oovs and (words := self._lost_words(text, tokens, lost_ids)):
            return words
        pieces: list[TokenSpan] = []
        for cluster, start, end in self._clusters(text, tokens):
            if self._spells(cluster, text[start:end], lost_ids):
                pieces += cluster
                continue
            if cluster and self._spells(cluster, text[start : cluster[-1].end], lost_ids):
                pieces += cluster
                cluster, start = [], cluster[-1].end
            for word in regex.finditer(r"\S+", text, pos=start, endpos=end):
                self._add_oov(pieces, text, word.start(), word.end(), cluster)
                cluster = []
        return [part for piece in pieces for part in self._split(text, piece)] if split_oovs else pieces

    def _text(self, ids: list[int]) -> str:
        return self.joiner.join(self.tokenizer.convert_ids_to_tokens(ids), {})

    def _spells(self, tokens: list[TokenSpan], text: str, lost_ids: set[int]) -> bool:
        ids = [token.id for token in tokens if token.id is not None]
        return lost_ids.isdisjoint(ids) and self.key(self._text(ids)) == self.key(text)

    def _lost_words(self, text: str, tokens: list[TokenSpan], lost_ids: set[int]) -> list[TokenSpan] | None:
        """A word vocabulary has OOVs in most texts, and they are whole tokens: one comparison vouches for all."""
        pieces = [token._replace(id=None) if token.id in lost_ids else token for token in tokens]
        names = self.tokenizer.convert_ids_to_tokens([token.id for token in tokens])
        oovs = {at: text[piece.start : piece.end] for at, piece in enumerate(pieces) if piece.id is None}
        are_words = all(oov.split() == [oov] for oov in oovs.values())
        return pieces if are_words and self.key(self.joiner.join(names, oovs)) == self.key(text) else None

    def _clusters(self, text: str, tokens: list[TokenSpan]) -> Iterator[tuple[list[TokenSpan], int, int]]:
        """Cut the text between tokens that can be judged apart. Unclaimed characters join the last cluster."""
        cluster: list[TokenSpan] = []
        start = reach = 0
        names = self.tokenizer.convert_ids_to_tokens([token.id for token in tokens])
        for token, name in zip(tokens, names, strict=True):
            continues = self.joiner.adds_spaces and name.startswith(_CONTINUATION_MARK) and token.start == reach
            if token.start >= reach and not continues:
                yield cluster, start, token.start
                cluster, start = [], token.start
            cluster.append(token)
            reach = max(reach, token.end)
        yield cluster, start, len(text)

    def _add_oov(self, pieces: list[TokenSpan], text: str, start: int, end: int, replaced: list[TokenSpan]) -> None:
        if not self.key(text[start:end]):
            return
        last = pieces[-1] if pieces else None
        if last and last.id is None and last.end == start and self.space_id is not None:
            pieces[-1] = TokenSpan(None, last.start, end)
            return
        if self.space_id is not None and not (last and last.id == self.space_id):
            first = self.tokenizer.convert_ids_to_tokens(replaced[0].id) if replaced else ""
            if text[start - 1].isspace() if start else first.startswith(_SPACE_MARKS):
                pieces.append(TokenSpan(self.space_id, start, start))
        pieces.append(TokenSpan(None, start, end))

    def _split(self, text: str, piece: TokenSpan) -> list[TokenSpan]:
        if piece.id is not None:
            return [piece]
        # Where decoding puts spaces between tokens, only the characters that lose them again can stand alone.
        spaced = self.joiner.adds_spaces or self.joiner.tokens_are_text
        pattern = rf"[{CJK}]\p{{M}}*|[^{CJK}]+" if spaced else r"\X"
        return [
            TokenSpan(None, *part.span()) for part in regex.finditer(pattern, text, pos=piece.start, endpos=piece.end)
        ]

    def _align(self, text: str, ids: list[int]) -> list[tuple[int, int]]:
        """Spans for a tokenizer that gives none: find each token in turn. The rest share what lies between."""
        if self.joiner.tokens_are_bytes:
            return self._align_bytes(text, ids)
        keys = [self.key(character) for character in text]
        folded, owners = "".join(keys), [index for index, key in enumerate(keys) for _ in key]
        spans: list[tuple[int, int]] = []
        cursor = unplaced = 0

        def span(low: int, high: int) -> tuple[int, int]:
            start = owners[low] if low < len(owners) else len(text)
            return start, owners[high - 1] + 1 if high > low else start

        for id_, name in zip(ids, self.tokenizer.convert_ids_to_tokens(ids), strict=True):
            surface = self.key(name.replace("▁", "").removeprefix(_CONTINUATION_MARK).removesuffix("@@"))
            if unplaced and not surface:
                # A bare space ends the unknown piece before it, if the text has one to end it at.
                found = next((at for at in range(cursor + 1, len(owners)) if owners[at] - owners[at - 1] > 1), -1)
            elif unplaced:
                found = folded.find(surface, cursor + 1)
            else:
                found = cursor if folded.startswith(surface, cursor) else -1
            if id_ == self.unk_id or found < 0:
                unplaced += 1
                continue
            spans += [span(cursor, found)] * unplaced + [span(found, found + len(surface))]
            cursor, unplaced = found + len(surface), 0
        return spans + [span(cursor, len(folded))] * unplaced

    def _align_bytes(self, text: str, ids: list[int]) -> list[tuple[int, int]]:
        """Each byte has its whole character. An added token may have swallowed the spaces around it."""
        raw, owners = as_bytes(text), [index for index, character in enumerate(text) for _ in character.encode()]
        spans, cursor = [], 0
        for name in self.tokenizer.convert_ids_to_tokens(ids):
            surface = name if len(name) == 1 else as_bytes(name)
            start = raw.index(surface, cursor)
            cursor = start + len(surface)
            spans.append((owners[start], owners[cursor - 1] + 1))
        return spans
