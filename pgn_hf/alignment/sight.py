"""What is left of a text once a tokenizer has read it."""

import unicodedata
from functools import lru_cache

import regex

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from .words import GAP

_GAPS = regex.compile(f"{GAP}+")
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
    return _GAPS.sub(GAP, GAP.join(parts)).strip()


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


@lru_cache(maxsize=8)
def _alters_plain_text(tokenizer: PointerGeneratorTokenizer) -> bool:
    read = tokenizer(_PLAIN_TEXT, add_special_tokens=False, verbose=False)
    return tokenizer.decode(read["input_ids"], source_oovs=read["source_oovs"]).strip() != _PLAIN_TEXT
