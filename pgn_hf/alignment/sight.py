"""What is left of a text once a tokenizer has read it."""

import unicodedata
from functools import lru_cache

import regex

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.words import GAP, UNSPACED, words

GAPS = regex.compile(f"{GAP}+")
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_CHARACTERS_A_WORD = 3
"""Of a script without spaces. Counted so, a name in it doesn't outweigh the sentence around it."""
_PLAIN_TEXT = "The cat's e-mail (3.5) is in A , the"


@lru_cache(maxsize=2**16)
def seen(tokenizer: PointerGeneratorTokenizer, text: str) -> str:
    """The text as the backbone would write it, with one `GAP` for each unknown stretch."""
    finder, parts = tokenizer.finder, []
    for pieces in finder.tokens(text.split(GAP), target=False):
        tokens = tokenizer.backbone_tokenizer.convert_ids_to_tokens([piece.id for piece in pieces])
        parts.append(
            finder.joiner.join(tokens, {at: GAP for at, piece in enumerate(pieces) if piece.id == finder.unk_id})
        )
    return GAPS.sub(GAP, GAP.join(parts)).strip()


def is_altered(tokenizer: PointerGeneratorTokenizer, text: str) -> bool:
    """Whether a copy may differ in case, form or spacing. This is asked of every source, so it tokenizes none."""
    if _alters_plain_text(tokenizer):
        return True
    return not text.isascii() and (
        not unicodedata.is_normalized("NFC", text)
        or any(seen(tokenizer, character) not in (character, GAP) for character in set(text) if not character.isascii())
    )


def lacks(tokenizer: PointerGeneratorTokenizer, letter: str) -> bool:
    """Whether it is unknown by itself. WordPiece and word vocabularies lose whole words instead."""
    return seen(tokenizer, "a" + letter) == "a" + GAP


def is_mostly_unknown(tokenizer: PointerGeneratorTokenizer, text: str, least_words: int = 0) -> bool:
    """Whether most of its words, and more than `least_words`, are in a script that the vocabulary wasn't made for."""
    if text.isascii():
        return False
    known = unknown = 0.0
    for word in filter(lambda word: word[0].isalpha(), words(text)):
        weight = 1 / _CHARACTERS_A_WORD if _UNSPACED.match(word) else 1
        # `Dvořák` lacks a letter, but the model can read it.
        if min(word).isascii() or all(_knows(tokenizer, letter) for letter in word):
            known += weight
        else:
            unknown += weight
    return unknown > max(known, least_words)


@lru_cache(maxsize=2**16)
def _knows(tokenizer: PointerGeneratorTokenizer, letter: str) -> bool:
    """A letter that a vocabulary of subwords has to spell in bytes is as foreign to the model as an unknown one."""
    plain = tokenizer.backbone_tokenizer
    pieces = (plain.decode([id_]) for id_ in plain.encode(letter, add_special_tokens=False))
    return GAP not in seen(tokenizer, letter) and not any("\N{REPLACEMENT CHARACTER}" in piece for piece in pieces)


@lru_cache(maxsize=8)
def _alters_plain_text(tokenizer: PointerGeneratorTokenizer) -> bool:
    read = tokenizer(_PLAIN_TEXT, add_special_tokens=False, verbose=False)
    return tokenizer.decode(read["input_ids"], source_oovs=read["source_oovs"]).strip() != _PLAIN_TEXT
