"""Keeps an `Output`'s tokens, notes and alignment true to its text while the stages change that."""

from collections.abc import Sequence

from transformers import PreTrainedModel

from ..modeling.oov_maps import read_map, write_map
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from .aligner import token_attention, without_prefix
from .attention import Row
from .edits import Edit, edited, edits_between, moved
from .trace_text import output_spans
from .words import GAP, Alignment, Span


def draft(tokenizer: PointerGeneratorTokenizer, output: Output) -> str:
    """The text that the model wrote, with a `GAP` for each `<unk>`."""
    ids, oov_map = _with_gaps(tokenizer, output)
    return tokenizer.decode(ids, skip_special_tokens=True, source_oovs=oov_map)


def edit(output: Output, edits: Sequence[Edit]) -> None:
    if edits:
        output.text = edited(output.text, edits)
        output.edits.append(edits)
        for note in output.notes:
            note["span"] = note["span"] and list(moved(note["span"], edits))


def rewrite(output: Output, text: str) -> None:
    edit(output, edits_between(output.text, text))


def token_spans(tokenizer: PointerGeneratorTokenizer, output: Output) -> tuple[list[Span], list[str]]:
    """For each of its ids, where it stands in the text as that is now, and what it wrote."""
    text = draft(tokenizer, output)
    spans = [(start, end) for start, end in output_spans(tokenizer, *_with_gaps(tokenizer, output), text)]
    written = [text[start:end] for start, end in spans]
    for edits in output.edits:
        spans = [moved(span, edits) for span in spans]
    return spans, written


def align_outputs(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, outputs: Sequence[Output], prefix: str
) -> list[Alignment]:
    """Of the texts as they are now. An output's attention is kept, so asking again costs no second pass."""
    rows = [
        Row(
            *(output.source, output.text, output.source_ids, without_prefix(output.offsets, prefix)),
            *(output.ids, token_spans(tokenizer, output)[0], output.encoder_states),
        )
        for output in outputs
    ]
    new = [at for at, output in enumerate(outputs) if output.attention is None]
    for at, attention in zip(new, token_attention(model, tokenizer, [rows[at] for at in new]), strict=True):
        outputs[at].attention = attention
    return [row.alignment(output.attention) for row, output in zip(rows, outputs, strict=True)]


def _with_gaps(tokenizer: PointerGeneratorTokenizer, output: Output) -> tuple[list[int], str]:
    """Its ids and their map, with `<unk>` as one more slot."""
    oovs = read_map(output.oov_map)
    slot = tokenizer.first_oov_id + len(oovs)
    return [slot if id_ == tokenizer.unk_token_id else id_ for id_ in output.ids], write_map([*oovs, GAP])
