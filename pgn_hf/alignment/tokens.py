"""Where the tokens of an output stand in its text, and what to call them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from os.path import commonprefix

from ..constraints.token_text import part_of_character
from ..modeling.oov_maps import read_map, write_map
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from ..text.edits import moved
from ..text.words import GAP, Span

_PART_OF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"


def draft(tokenizer: PointerGeneratorTokenizer, output: Output) -> str:
    """The text that the model wrote, with a `GAP` for each `<unk>`."""
    ids, oov_map = _with_gaps(tokenizer, output)
    return tokenizer.decode(ids, skip_special_tokens=True, source_oovs=oov_map)


def token_spans(tokenizer: PointerGeneratorTokenizer, output: Output) -> tuple[list[Span], list[str]]:
    """For each of its ids, where it stands in the text as that is now, and what it wrote."""
    text = draft(tokenizer, output)
    spans = output_spans(tokenizer, *_with_gaps(tokenizer, output), text)
    written = [text[start:end] for start, end in spans]
    for edits in output.edits:
        spans = [moved(span, edits) for span in spans]
    return spans, written


def output_spans(tokenizer: PointerGeneratorTokenizer, ids: list[int], oov_map: str, output: str) -> list[Span]:
    """The characters of `output` that each token wrote. Each byte of a character gets all of that character.

    Encoding the output again may give other tokens, so this decodes ever longer beginnings of it instead, unless its
    tokens read the same one by one. Decoders add and remove spaces by what follows, so only other characters count.
    """

    def decoded(rows: list[list[int]]) -> list[str]:
        texts = tokenizer.batch_decode(rows, skip_special_tokens=True, source_oovs=oov_map) if rows else []
        return ["".join(text.split()) for text in texts]

    positions = [position for position, character in enumerate(output) if not character.isspace()]
    whole = "".join(output.split())
    spans: list[Span] = []
    done, before = 0, ""
    pieces = decoded([[id_] for id_ in ids])
    beginnings: Iterable[str] = accumulate(pieces)
    if "".join(pieces) != whole or _PART_OF_A_CHARACTER in whole:
        beginnings = (decoded([ids[:length]])[0] for length in range(1, len(ids) + 1))
    for id_, text in zip(ids, beginnings, strict=True):
        reached = max(done, len(text if whole.startswith(text) else commonprefix([text, whole])))  # noqa: RUF071
        is_midway = text.endswith(_PART_OF_A_CHARACTER) and not whole.startswith(text)
        is_silent = text == before and id_ in tokenizer.all_special_ids
        end = min(reached + (is_midway and not is_silent), len(whole))
        if end > done:
            spans.append((positions[done], positions[end - 1] + 1))
        else:
            spans.append((at := positions[done - 1] + 1 if done else 0, at))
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


def _with_gaps(tokenizer: PointerGeneratorTokenizer, output: Output) -> tuple[list[int], str]:
    """Its ids and their map, with `<unk>` as one more slot."""
    oovs = read_map(output.oov_map)
    slot, unk = tokenizer.first_oov_id + len(oovs), tokenizer.unk_token_id
    return [slot if id_ == unk else id_ for id_ in output.ids], write_map([*oovs, GAP])
