"""Restored spelling: a copied word gets the source's own characters, and any other word its missing letter."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import regex
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import to_py_obj

from ..modeling.oov_maps import read_map
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..notes import note
from ..output import Output
from ..text.edits import Edit
from ..text.words import GAP, LETTER, Span, extent, word_spans
from .aligner import align_outputs, check_texts, extended_tokenizer, read_sources
from .copies import Copy, possible_copies, true_copies
from .letters import check_language, spell
from .sight import GAPS, is_altered, lacks
from .tokens import draft

_WHOLE_GAPS = regex.compile(rf"(?V1)(?<!{LETTER}){GAP}+(?: +{GAP}+)*(?!{LETTER})")
_GAPS_AND_THEIR_SPACE = regex.compile(rf"(?<!\S){GAP}+ | {GAP}+(?=[,.!?])|{GAP}+")
_PREFIX_LANGUAGE = regex.compile(r"(?i)translate \w+ (?:in)?to (\w+)")


def restore(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    sources: Sequence[str],
    sequences: Any,
    prefix: str | None = None,
    language: str | None = None,
) -> list[dict[str, Any]]:
    """Decode what `generate` returned, with the spelling restored: a `generated_text` and its `notes` for each row.

    `sources` are without their `prefix`, by default the checkpoint's. `language` is the outputs', such as "de".
    """
    check_texts(sources, "sources")
    check_language(language)
    sources = list(sources)
    extended = extended_tokenizer(model, tokenizer)
    rows = to_py_obj(getattr(sequences, "sequences", sequences))
    if not all(isinstance(row, list) and row for row in rows) or (len(rows) % len(sources) if sources else rows):
        raise ValueError(
            f"Got {len(sources)} sources and {len(rows)} sequences. Pass what `generate` returned for these sources."
        )
    reads = read_sources(model, extended, sources, prefix)
    if extended.truncation_side == "right":
        for read in reads:  # The caller may not have cut a long source. Cutting its end changes no slot's number.
            read.oov_map = extended(read.prompt.text, verbose=False)["source_oovs"]
    texts = extended.batch_decode(rows, skip_special_tokens=True, source_oovs=[read.oov_map for read in reads])
    outputs = []
    for number, text in enumerate(texts):
        ids = [id_ for id_ in rows[number] if id_ >= 0]  # `Trainer` pads with -100.
        outputs.append(reads[number * len(sources) // len(rows)].written(text, ids))
    restore_outputs(model, extended, outputs, language)
    for output in outputs:
        output.rewrite(output.text.strip())
    return [{"generated_text": output.text, "notes": output.notes} for output in outputs]


def restore_outputs(
    model: PreTrainedModel,
    tokenizer: PointerGeneratorTokenizer,
    outputs: Sequence[Output],
    language: str | None,
    repair: bool = True,
) -> None:
    """The stage that follows decoding. Without `repair`, it only notes where letters are missing."""
    unk = tokenizer.unk_token_id
    doubtful = [each for each in outputs if unk in each.ids or (repair and _may_be_misspelled(tokenizer, each))]
    # A text that holds the mark of a gap itself can't be told from its draft.
    doubtful = [each for each in doubtful if GAP not in each.text]
    decoded = [output.text for output in doubtful]
    # A head that was trained could have copied any word, so what it left out it meant to.
    skips = getattr(model, "head_is_untrained", True)
    copies: list[list[Copy]] = []
    for output in doubtful:
        output.text = draft(tokenizer, output)
        copies.append(possible_copies(tokenizer, _read(output), output.text, skips) if repair else [])
    unsure = [at for at, possible in enumerate(copies) if possible]
    alignments = align_outputs(model, tokenizer, [doubtful[at] for at in unsure])
    for at, alignment in zip(unsure, alignments, strict=True):
        copies[at] = true_copies(copies[at], alignment)

    for output, text, found in zip(doubtful, decoded, copies, strict=True):
        _repair(output, [(copy.edit, copy.words) for copy in found], "the source")
        if repair:
            named = language or next(iter(_PREFIX_LANGUAGE.findall(output.prompt.before)), None)
            _repair(output, list(_listed_words(tokenizer, output, named)), "a word list")
        _drop_gaps(output, text)


def _may_be_misspelled(tokenizer: PointerGeneratorTokenizer, output: Output) -> bool:
    """Most outputs are cleared here, in microseconds."""

    def around_slots(ids: list[int]) -> list[tuple[int, int]]:
        return [pair for pair in pairwise(ids) if max(pair) >= tokenizer.first_oov_id]

    if is_altered(tokenizer, output.source):
        return True
    if tokenizer.finder.joiner.tokens_are_text:  # Its OOVs are whole words, which can't be miscopied.
        return False
    return tokenizer.unk_token_id in output.source_ids or around_slots(output.source_ids) != around_slots(output.ids)


def _read(output: Output) -> str:
    """The part of the source that the model read, in its place."""
    start, end = extent(output.offsets)
    return output.source[start:end].rjust(end)


def _repair(output: Output, repairs: Sequence[tuple[Edit, Span]], authority: str) -> None:
    """Each repair is an edit, and the words that its note is about."""
    for change, (start, end) in sorted(repairs):
        old = output.text[start:end]
        new = output.text[start : change.start] + change.new + output.text[change.end : end]
        message = f"Restored {new!r} from {authority}. The model wrote {old.replace(GAP, '<unk>')!r}."
        output.notes.append(note("repaired", message, (start, end)))
    output.edit([change for change, _ in repairs])


def _listed_words(
    tokenizer: PointerGeneratorTokenizer, output: Output, language: str | None
) -> Iterator[tuple[Edit, Span]]:
    text = output.text
    for (start, end), gapped in (*_gapped_words(tokenizer, output), *_false_copies(output, bool(language))):
        spelling = spell(tokenizer, gapped, text, start, language)
        if spelling and spelling != text[start:end]:
            yield Edit(start, text[start:end], spelling), (start, end)


def _gapped_words(tokenizer: PointerGeneratorTokenizer, output: Output) -> Iterator[tuple[Span, str]]:
    source, text, oovs = output.source, output.text, read_map(output.oov_map)
    # Where the output lacks an OOV, a lone gap is more likely that than a word of one letter.
    is_one_missing = any(text.count(oov) < source.count(oov) for oov in oovs)
    for start, end in word_spans(text):
        word = GAPS.sub(GAP, text[start:end])
        if word == GAP:
            if not is_one_missing and _is_a_word(tokenizer, text[end:]):
                yield (start, end), word
        # A piece of a source's word, such as `<unk>zbekiston` of `Oʻzbekiston`, is no word of the list.
        elif GAP in word and not any(word.replace(GAP, oov) in source for oov in oovs):
            yield (start, end), word


def _false_copies(output: Output, knows_language: bool) -> Iterator[tuple[Span, str]]:
    """Words that may have an OOV in place of a letter, with a gap there: the `王tes` of `王tes-vous 王`."""
    source, text, oovs = output.source, output.text, read_map(output.oov_map)
    blurred = text
    for oov in sorted(oovs, key=len, reverse=True):
        blurred = blurred.replace(oov, GAP * len(oov))
    too_many = [oov for oov in oovs if knows_language and text.count(oov) > source.count(oov)]
    # A compound may hold a whole word of the source: `Ångströmeinheit`.
    copied = [
        word
        for word in (source[start:end] for start, end in word_spans(source))
        if any(oov in word and oov != word for oov in oovs)
    ]
    for start, end in word_spans(blurred):
        word, gapped = text[start:end], GAPS.sub(GAP, blurred[start:end])
        # One or two letters may be an ending, as in German `王s`, and fit some word of some language.
        least_letters = 1 if any(oov in word for oov in too_many) else 3
        if (
            gapped.count(GAP) == 1
            and len(gapped) > least_letters
            and GAP not in word
            and word not in source
            and not any(each in word for each in copied)
        ):
            yield (start, end), gapped


def _is_a_word(tokenizer: PointerGeneratorTokenizer, after: str) -> bool:
    """Whether a lone gap is one, such as `À`. It may be a false start instead: `<unk> êtes-vous` for `Êtes-vous`."""
    return after[:1] == " " and after[1:2].isalnum() and not lacks(tokenizer, after[1].upper())


def _drop_gaps(output: Output, decoded: str) -> None:
    """With a note for each. An output that got no repair ends up as it was `decoded`, down to the spaces."""
    text, is_repaired = output.text, bool(output.edits)
    # Words that are nothing but gaps share one note, since a model can loop on them.
    wholes = [run.span() for run in _WHOLE_GAPS.finditer(text)]
    parts = [(start, end) for start, end in word_spans(text) if GAP in text[start:end] and text[start:end].strip(GAP)]
    for start, end in sorted(wholes + parts):
        word = text[start:end].replace(GAP, "<unk>")
        lacking = f"{word!r} lacks a letter" if (start, end) in parts else "The output lacks a piece"
        output.notes.append(
            note("letter_missing", f"{lacking} that the model could neither spell nor copy.", (start, end))
        )
    gaps = GAPS if text.replace(GAP, "") == decoded else _GAPS_AND_THEIR_SPACE
    output.edit([Edit(gap.start(), gap[0], "") for gap in gaps.finditer(text)])
    if not is_repaired:
        output.rewrite(decoded)
