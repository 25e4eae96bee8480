"""Where tokens stand in a source and in an output, and what to call them. Spans count code points, as `str` does."""

from collections.abc import Sequence
from os.path import commonprefix

from ..constraints.token_text import part_of_character
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer

Span = list[int]
"""A start and an end. It is a list so that a trace equals its own JSON."""

_PART_OF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"


def source_spans(source: str, offsets: Sequence[Sequence[int]], prefix_length: int) -> list[Span | None]:
    """Each source token's span without white space, or None for padding, special tokens, spaces and the prefix."""
    spans: list[Span | None] = []
    for offset in offsets:
        start, end = (max(edge - prefix_length, 0) for edge in offset)
        text = source[start:end]
        start = end - len(text.lstrip())
        spans.append([start, start + len(text.strip())] if text.strip() else None)
    return spans


def output_spans(tokenizer: PointerGeneratorTokenizer, ids: list[int], oov_map: str, output: str) -> list[Span]:
    """The characters of `output` that each token wrote. Each byte of a character gets all of that character.

    Encoding the output again may give other tokens, so this decodes ever longer beginnings of it instead.
    Decoders add and remove spaces by what follows, so only the other characters are counted.
    """
    positions = [position for position, character in enumerate(output) if not character.isspace()]
    whole = "".join(output.split())
    spans: list[Span] = []
    done, before = 0, ""
    for length, id_ in enumerate(ids, 1):
        text = "".join(tokenizer.decode(ids[:length], skip_special_tokens=True, source_oovs=oov_map).split())
        reached = max(done, len(text if whole.startswith(text) else commonprefix([text, whole])))  # noqa: RUF071
        is_midway = text.endswith(_PART_OF_A_CHARACTER) and not whole.startswith(text)
        is_silent = text == before and id_ in tokenizer.all_special_ids
        end = min(reached + (is_midway and not is_silent), len(whole))
        if end > done:
            spans.append([positions[done], positions[end - 1] + 1])
        else:
            spans.append([positions[done - 1] + 1 if done else 0] * 2)
        done, before = reached, text
    return spans


def token_names(tokenizer: PointerGeneratorTokenizer, ids: list[int], oovs: Sequence[str]) -> dict[int, str]:
    r"""Each token as it reads after a word, space included: `Ġcat` is " cat". A character's byte reads as `\xe6`."""
    names = {}
    for id_, name in zip(ids, tokenizer.convert_ids_to_tokens(ids), strict=True):
        if 0 <= (slot := id_ - tokenizer.first_oov_id) < len(oovs):
            names[id_] = oovs[slot]
        elif name is None:  # An output layer can be wider than its tokenizer.
            names[id_] = f"<id-{id_}>"
        else:
            text = tokenizer.convert_tokens_to_string(["a", name]).removeprefix("a")
            raw = part_of_character(name, text)
            names[id_] = raw.decode(errors="backslashreplace") if raw else text or name
    return names | {id_: names[id_].strip() for id_ in tokenizer.all_special_ids if id_ in names}
