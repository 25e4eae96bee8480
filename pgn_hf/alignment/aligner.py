"""`align`: for any source and output, where each word of the output came from."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..engine import turns
from ..engine.replies import score_replies
from ..loading.languages import any_target_language
from ..loading.models import Pair, check_pair, prepare
from ..loading.reading import read_prompts
from ..loading.wrap import source_limit
from ..modeling.backbones import backbone_of, sizes_of
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from ..text.prompt import Prompt
from ..text.words import Span
from .attention import cross_attention, start_id
from .heads import alignment_heads
from .tokens import token_spans
from .words import Alignment

_BATCH_TOKENS = 3000
"""Of sources and outputs together, padding included. A longer row has a batch to itself."""
_OUTPUT_TOKENS = 1024
"""For a backbone with no limit of its own. Attention takes memory by the square of this."""


def align(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    sources: Sequence[str],
    outputs: Sequence[str],
    prefix: str | None = None,
) -> list[Alignment]:
    """Align each output with its source. An output may be the model's own or anyone's, and the model a stock one.

    `prefix` is by default the checkpoint's. Words past the model's limit are left unaligned, with a warning.
    """
    check_texts(sources, "sources")
    check_texts(outputs, "outputs")
    if len(sources) != len(outputs):
        raise ValueError(f"Got {len(sources)} sources and {len(outputs)} outputs. Pass one output for each source.")
    model, extended = aligning_pair(model, tokenizer)
    return align_texts(model, extended, read_sources(model, extended, sources, prefix), outputs)


def align_texts(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, prompts: Sequence[Output], texts: Sequence[str]
) -> list[Alignment]:
    """Each text is tokenized as if the model had written it."""
    rows, spans, cut = [], [], set()
    for number, (prompt, text) in enumerate(zip(turns.paced(prompts), texts, strict=True)):
        with any_target_language(tokenizer):
            target = tokenizer(text_target=text, source_oovs=prompt.oov_map, return_offsets_mapping=True, verbose=False)
        ids = target["input_ids"]
        rows.append(prompt.written(text, [start_id(model, tokenizer, ids), *ids]))
        spans.append([(0, 0), *target["offset_mapping"]])
        if prompt.is_cut or any(end for _, end in spans[-1][output_limit(model, prompt) :]):
            cut.add(number)
    if cut:
        warnings.warn(
            f"{len(cut)} of {len(rows)} sources or their outputs are longer than the model reads, first that of row "
            f"{min(cut)}. Their last words are not aligned. Split long texts up.",
            stacklevel=2,
        )
    return [replace(each, is_partial=at in cut) for at, each in enumerate(_alignments(model, tokenizer, rows, spans))]


def align_outputs(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, outputs: Sequence[Output]
) -> list[Alignment]:
    """Of the texts as they are now. An output's attention is kept, so asking again costs no second pass."""
    return _alignments(
        model, tokenizer, outputs, [token_spans(tokenizer, output)[0] for output in turns.paced(outputs)]
    )


def _alignments(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, rows: Sequence[Output], spans: Sequence[list[Span]]
) -> list[Alignment]:
    """`spans` tell where each row's ids stand in its text."""
    new = [row for row in rows if row.attention is None]
    for row, attention in zip(new, token_attention(model, tokenizer, new), strict=True):
        row.attention = attention
    attentions = (row.attention if model.config.is_encoder_decoder else _with_hindsight(row) for row in rows)
    return [
        Alignment.from_tokens(row.source, row.text, row.offsets, written[: len(attention)], attention)
        for row, written, attention in turns.paced(zip(rows, spans, attentions, strict=True))
    ]


def _with_hindsight(row: Output) -> np.ndarray:
    """A head that didn't foresee a copied token still finds it: the next step looks just past that token's twin."""
    are_twins = np.equal.outer(row.ids[: len(row.attention)], row.source_ids)
    return np.maximum(row.attention, are_twins * np.pad(row.attention[1:, 1:], (0, 1)))


def token_attention(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, rows: Sequence[Output]
) -> list[np.ndarray]:
    """For each row, (target, source): where the heads that align look for each token, up to the model's limit."""
    if not rows:
        return []
    sizes, rows = sizes_of(model), [replace(row, ids=row.ids[: output_limit(model, row)]) for row in rows]
    if not model.config.is_encoder_decoder:
        return [each.attention for each in score_replies(model, rows, [row.ids for row in rows])]
    # The LSTM has only its pointer, which rests on a word in the step before the one that reads it.
    lead = int(sizes.layers * sizes.heads == 1)
    heads = [[0, 0]] if lead else alignment_heads(model, tokenizer)
    attention = {}
    for batch in turns.paced(_batches(rows)):
        by_layer = cross_attention(model, tokenizer, [rows[at] for at in batch], sorted({layer for layer, _ in heads}))
        mean = torch.stack([by_layer[layer][:, head] for layer, head in heads]).float().mean(0).roll(lead, dims=1)
        del by_layer  # Or it would last through the next pass.
        for at, weights in zip(batch, mean.cpu().numpy(), strict=True):
            attention[at] = weights[: len(rows[at].ids), : len(rows[at].source_ids)]
    return [attention[at] for at in range(len(rows))]


def check_texts(texts: Sequence[object], name: str) -> None:
    if isinstance(texts, str):
        raise ValueError(f"{name} is one string. Pass a list of texts.")
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"{name}[{number}] is {text!r}, which is not a string.")


def aligning_pair(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Pair:
    """An encoder-decoder's attention can be read with no copy head, which is slow to put on."""
    if model.config.is_encoder_decoder:
        return model, extended_tokenizer(model, tokenizer)
    return prepare(model, tokenizer)


def extended_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> PointerGeneratorTokenizer:
    """Ours gives offsets where a stock tokenizer may not. Unlike the pipeline, this changes nothing of the model."""
    check_pair(model.config, tokenizer)
    if hasattr(tokenizer, "first_oov_id"):
        return tokenizer
    return PointerGeneratorTokenizer(tokenizer, max(sizes_of(model).vocab, len(tokenizer)), max_oovs=0)


def read_sources(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, sources: Sequence[str], prefix: str | None
) -> list[Output]:
    """With the checkpoint's limit, and by default its prefix. A stock model has neither."""
    prefix = (getattr(model.config, "prefix", None) or "") if prefix is None else prefix
    return read_prompts(tokenizer, [Prompt.of(prefix, source) for source in sources], source_length(model, tokenizer))


def source_length(model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer) -> int:
    return getattr(model.config, "max_source_length", None) or source_limit(backbone_of(model), tokenizer)


def output_limit(model: PreTrainedModel, row: Output) -> int:
    if (positions := sizes_of(model).target_positions) is None:
        return _OUTPUT_TOKENS
    return positions if model.config.is_encoder_decoder else positions - len(row.source_ids) + 1


def _batches(rows: Sequence[Output]) -> Iterator[list[int]]:
    """Numbers of rows of a like length."""
    batch: list[int] = []
    longest_output = 0
    for at in sorted(range(len(rows)), key=lambda at: len(rows[at].source_ids)):
        source, output = len(rows[at].source_ids), len(rows[at].ids)
        if batch and (len(batch) + 1) * (source + max(output, longest_output)) > _BATCH_TOKENS * turns.batch_share():
            yield batch
            batch, longest_output = [], 0
        batch.append(at)
        longest_output = max(longest_output, output)
    yield batch
