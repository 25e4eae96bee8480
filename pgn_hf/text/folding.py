"""One spelling for characters that have several."""

import unicodedata
from functools import cache


def fold(text: str) -> str:
    """The text as the guard reads it. Each character is folded on its own, so tokens can be folded apart."""
    return text if text.isascii() and text.isprintable() else "".join(map(_fold_character, text))


@cache
def _fold_character(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Nd":
        return str(unicodedata.decimal(character))
    if character in " ，":  # The Chinese comma parts two numbers.
        return character
    if character.isspace() or kind == "Cc":
        return "\n"
    plain = unicodedata.normalize("NFKD" if kind in ("Lu", "Ll", "Lt") else "NFKC", character)
    if plain != character and kind[0] in "NS":
        return f"\n{plain}\n"
    return plain.replace("‐", "-").replace("’", "'")


def letters(text: str) -> str:
    """The text without case, white space and compatibility forms."""
    return "".join(map(_letters_of, text))


@cache
def _letters_of(character: str) -> str:
    return "".join(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()).split())
