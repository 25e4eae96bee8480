"""The copy trace: for each token of an output, how much of it was copied, and from where.

One teacher-forced pass over a finished output gives what each step of the search saw, whichever search it was.
"""

import math
from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..engine.replies import score_replies
from ..modeling.bans import bans_of
from ..modeling.copy_math import FLOOR
from ..modeling.decoding import DecodingState
from ..modeling.generation_settings import GenerationSettings
from ..modeling.oov_maps import read_map
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from ..text.words import stripped
from .tokens import token_names, token_spans

CANDIDATES = 5
POINTER_PLACES = 3
_LEAST_POINTER_WEIGHT = 0.01
_IMPOSSIBLE = 2 * FLOOR


class Candidate(TypedDict):
    """A token that the step could have written. Its two parts add up to its probability."""

    id: int
    token: str
    generated: float
    copied: float


class Place(TypedDict):
    span: list[int]
    weight: float


class Step(TypedDict):
    """One token of an output. docs/alignment.md describes the fields. Spans are lists, so that it equals its JSON."""

    id: int
    token: str
    text: str
    span: list[int]
    oov: bool
    probability: float
    p_gen: float
    copy_share: float
    source_span: list[int] | None
    pointer: list[Place]
    candidates: list[Candidate]


def trace(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, output: Output, settings: GenerationSettings
) -> list[Step]:
    """`settings` are what the search had."""
    source, source_ids, written = output.source, output.source_ids, output.ids[1:]
    p_gen, pointer, ids, probabilities, copied = _steps(model, output, settings)
    (_, *spans), (_, *as_written) = token_spans(tokenizer, output)
    places = [list(stripped(source, span)) if source[slice(*span)].strip() else None for span in output.offsets]
    names = token_names(tokenizer, ids.unique().tolist(), read_map(output.oov_map))
    key = tokenizer.finder.key

    steps = []
    for step, (id_, span) in enumerate(zip(written, spans, strict=True)):
        text, weights = output.text[slice(*span)], pointer[step].tolist()
        options = list(zip(ids[step].tolist(), probabilities[step].tolist(), copied[step].tolist(), strict=True))
        _, probability, of_copying = options[-1]
        # One byte of a character has the same id in other characters, which it didn't come from.
        own = key(as_written[step])
        holders = [
            position
            for position, held in enumerate(source_ids)
            if held == id_ and ((place := places[position]) is None or own in key(source[slice(*place)]))
        ]
        steps.append(
            Step(
                id=id_,
                token=names[id_],
                text=text,
                span=list(span),
                oov=id_ >= tokenizer.first_oov_id,
                probability=_short(probability),
                p_gen=_short(float(p_gen[step])),
                copy_share=_short(of_copying / probability) if of_copying else 0.0,
                source_span=places[max(holders, key=weights.__getitem__)] if text and of_copying and holders else None,
                pointer=_heaviest(places, weights),
                candidates=[
                    Candidate(id=option, token=names[option], generated=_short(whole - part), copied=_short(part))
                    # The written token stands last, and drops out here if it is among the likeliest already.
                    for option, (_, whole, part) in {option[0]: option for option in options}.items()
                    if option == id_ or whole > _IMPOSSIBLE
                ],
            )
        )
    return steps


@torch.inference_mode()
def _steps(model: PreTrainedModel, output: Output, settings: GenerationSettings) -> tuple[Tensor, ...]:
    """Return `p_gen` (target), the pointer (target, source), and three tensors (target, `CANDIDATES` + 1).

    Those are the ids of the likeliest tokens and then the written one, their probabilities, and the copied parts.
    """
    source_ids, target = (torch.tensor(ids, device=model.device) for ids in (output.source_ids, output.ids))
    if model.config.is_encoder_decoder:
        bans = bans_of(settings, model.sizes.vocab, model.config.unk_token_id)
        state = DecodingState(1, settings["force_p_gen"], bans)
        step = model(source_ids[None], decoder_input_ids=target[None, :-1], decoding_state=state, use_cache=False)
        logits, p_gen, pointer = step.logits[0], step.p_gen[0], step.pointer[0]
    else:
        (scored,) = score_replies(model, [output], [output.ids], settings["force_p_gen"], whole=True)
        bans, logits, p_gen, pointer = None, scored.logits, scored.p_gen, scored.pointer
    left = torch.ones_like(p_gen)
    if bans is not None:
        # The search took these out too, and copied none of them.
        is_banned = bans.active(torch.arange(1, len(target), device=logits.device))
        banned = torch.zeros_like(logits, dtype=torch.bool).index_copy(1, bans.ids.to(logits.device), is_banned)
        logits = logits.masked_fill(banned, -math.inf).log_softmax(-1)
        left = 1 - (1 - p_gen) * (pointer * banned[:, source_ids]).sum(-1, keepdim=True)
    ids = torch.cat([logits.topk(min(CANDIDATES, logits.shape[-1])).indices, target[1:, None]], -1)
    pointed = (1 - p_gen) * (pointer[:, None] * (source_ids == ids[..., None])).sum(-1) / left
    probabilities = logits.gather(-1, ids).cpu().double().exp()
    ids = ids.cpu()
    # A slot also gets its share of `<unk>`. That counts as copied: only the source can say what it spells.
    copied = probabilities.where(ids >= model.config.first_oov_id, pointed.cpu().double().minimum(probabilities))
    return p_gen[:, 0].cpu(), pointer.cpu(), ids, probabilities, copied


def _heaviest(places: Sequence[list[int] | None], weights: Sequence[float]) -> list[Place]:
    """Where the pointer is. Tokens with one span, such as a character's bytes, count together."""
    totals: dict[tuple[int, ...], float] = {}
    for place, weight in zip(places, weights, strict=True):
        if place is not None:
            totals[tuple(place)] = totals.get(tuple(place), 0) + weight
    heaviest = sorted(totals, key=totals.__getitem__, reverse=True)[:POINTER_PLACES]
    return [
        Place(span=list(span), weight=_short(totals[span]))
        for span in heaviest
        if totals[span] >= _LEAST_POINTER_WEIGHT
    ]


def _short(number: float) -> float:
    """Without the digits that float32 never had."""
    return float(f"{number:.6g}")
