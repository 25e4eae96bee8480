"""The way of a tokenized batch, with no turning back: search, decode, repair, notes."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ..alignment.heads import alignment_heads
from ..alignment.outputs import align_outputs, rewrite
from ..alignment.restoration import restore_outputs
from ..alignment.trace import trace
from ..alignment.words import Alignment
from ..constraints.processor import ConstraintProcessor
from ..engine.engine import Engine, Found, stock_search
from ..engine.families import FAMILIES
from ..modeling.backbones import backbone_config
from ..modeling.oov_maps import read_map
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..notes import Note, note
from ..output import Output
from .settings import Settings


def write(
    model: PreTrainedModel,
    engine: Engine,
    tokenizer: PointerGeneratorTokenizer,
    batch: Mapping[str, Any],
    settings: Settings,
) -> list[Output]:
    """Each source's outputs, in a run. `batch` has the `sources` and the tokenizer's fields."""
    by_source = [
        [rule(tokenizer, source, read_map(oov_map)) for rule in settings.rules]
        for source, oov_map in zip(batch["sources"], batch["source_oovs"], strict=True)
    ]
    generation = settings.generation
    processor = (
        ConstraintProcessor(tokenizer, by_source, generation["no_repeat_ngram_size"]) if settings.rules else None
    )
    job = model, batch["input_ids"], batch["attention_mask"], generation, processor
    if settings.tuned:
        has_heads = settings.align and backbone_config(model).model_type in FAMILIES
        found = engine.search(*job, settings.int8, alignment_heads(model, tokenizer) if has_heads else ())
    else:
        found = stock_search(*job)
    outputs = list(_decode(tokenizer, batch, found, settings))
    # The constraints have the last word, so no repair can break what they promise.
    restore_outputs(model, tokenizer, outputs, settings.prefix, settings.language, settings.restore)

    held = [(output, each) for at, output in enumerate(outputs) for each in by_source[at // settings.sequences]]
    for output, constraint in held:
        text, notes = constraint.finish(output.text)
        rewrite(output, text)
        output.notes += notes
    for output in outputs:
        rewrite(output, output.text.strip())
        if settings.trace:
            output.trace = trace(model, tokenizer, output, settings.prefix, generation)
    if settings.align:
        for output, alignment in zip(outputs, align_outputs(model, tokenizer, outputs, settings.prefix), strict=True):
            output.alignment = alignment
    for output, constraint in held:
        notes, fields = constraint.report(output.text)
        output.notes += notes
        output.report |= fields
    return outputs


def unwritten(tokenizer: PointerGeneratorTokenizer, source: str, settings: Settings) -> list[Output]:
    """The outputs for an empty source, with the fields of any other."""
    reports = [rule(tokenizer, source, []).report("").fields for rule in settings.rules]
    unaligned = Alignment(source, "", [], [], np.zeros((0, 0)))
    return [Output(source, report=dict(ChainMap(*reports)), alignment=unaligned) for _ in range(settings.sequences)]


def _decode(
    tokenizer: PointerGeneratorTokenizer,
    batch: Mapping[str, Any],
    found: Found,
    settings: Settings,
) -> Iterator[Output]:
    sequences, states, looks = found
    texts = tokenizer.batch_decode(sequences, source_oovs=batch["source_oovs"], skip_special_tokens=True)
    for number, (text, sequence) in enumerate(zip(texts, sequences, strict=True)):
        row = number // settings.sequences
        present = batch["attention_mask"][row].bool()
        source_ids, offsets = (batch[key][row][present].tolist() for key in ("input_ids", "offset_mapping"))
        ids = _unpadded(sequence, settings.generation.end_ids, tokenizer.pad_token_id)
        output = Output(batch["sources"][row], text, ids, source_ids, offsets, batch["source_oovs"][row])
        output.encoder_states = states[row, present.to(states.device)]
        if looks is not None and ids[-1] in tokenizer.all_special_ids:  # Any other last token has yet to be read.
            output.attention = looks[number][: len(ids), present.cpu().numpy()]
        if batch["source_truncated"][row]:
            output.notes.append(_source_cut(output, settings))
        output.notes += _losses(output, tokenizer, settings)
        yield output


def _unpadded(sequence: list[int], end_ids: list[int], pad_id: int) -> list[int]:
    for position, id_ in enumerate(sequence):
        if position and id_ in end_ids:
            return sequence[: position + 1]
    while len(sequence) > 2 and sequence[-1] == pad_id:
        sequence = sequence[:-1]
    return sequence


def _source_cut(output: Output, settings: Settings) -> Note:
    edges = [max(0, edge - len(settings.prefix)) for span in output.offsets if span[1] for edge in span]
    start, end = min(edges, default=0), max(edges, default=0)
    part = f"last {end - start:,}" if output.source[:start].strip() else f"first {end:,}"
    return note(
        "source_cut",
        f"Only the {part} of the source's {len(output.source):,} characters were read: "
        f"max_source_length is {settings.max_source_length} tokens.",
    )


def _losses(output: Output, tokenizer: PointerGeneratorTokenizer, settings: Settings) -> Iterator[Note]:
    generation, written = settings.generation, output.ids[1:]
    if tokenizer.max_oovs and tokenizer.unk_token_id in output.source_ids:
        yield note("too_many_oovs", f"The source has more than {tokenizer.max_oovs} OOVs. The rest can't be copied.")
    # An end token that the limit has forced doesn't show that the model was done.
    has_ended = output.ids[-1] in generation.end_ids and generation["forced_eos_token_id"] is None
    if len(written) >= (generation.longest_output or 0) and not has_ended:
        yield note("output_cut", f"The output was cut at {len(written)} tokens. Raise max_new_tokens for more.")
