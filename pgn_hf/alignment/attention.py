"""One teacher-forced pass, for its cross-attention alone."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from ..loading.chat import ChatTokenizer
from ..modeling.backbones import architecture_of, backbone_of, embeddable, sizes_of
from ..modeling.placement import input_device
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output


def start_id(model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, labels: Sequence[int]) -> int:
    """What the decoder reads before `labels`. For mBART, that depends on them."""
    if isinstance(tokenizer, ChatTokenizer):
        return tokenizer.start_id
    backbone, labels = backbone_of(model), labels or [tokenizer.unk_token_id]
    return int(architecture_of(backbone.config).shift_labels(backbone, torch.tensor([[*labels]]))[0, 0])


@torch.inference_mode()
def cross_attention(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, rows: Sequence[Output], layers: Sequence[int]
) -> dict[int, Tensor]:
    """For each layer, (rows, heads, target, source): where each step looks after it has read its token."""
    backbone, vocab = backbone_of(model), sizes_of(model).vocab
    architecture = architecture_of(backbone.config)

    def padded(sequences: list[Sequence[int]], padding: int) -> Tensor:
        ids = pad_sequence([torch.tensor(ids) for ids in sequences], batch_first=True, padding_value=padding)
        ids = ids.to(input_device(model))
        return ids if architecture.is_recurrent else embeddable(ids, vocab, tokenizer.unk_token_id)

    source_ids = padded([row.source_ids for row in rows], tokenizer.pad_token_id)
    mask = padded([[1] * len(row.source_ids) for row in rows], 0)
    known = [row.encoder_states for row in rows if row.encoder_states is not None]
    with _tappable(backbone):
        if len(known) == len(rows):
            states = pad_sequence(known, batch_first=True).to(input_device(model))
        else:
            states = backbone.get_encoder()(input_ids=source_ids, attention_mask=mask).last_hidden_state
        decoded = architecture.decode(
            backbone,
            layers,
            input_ids=padded([row.ids for row in rows], tokenizer.pad_token_id),
            source_ids=source_ids,
            encoder_hidden_states=states,
            encoder_attention_mask=mask,
            cache=None,
            use_cache=False,
            logits_to_keep=1,  # For a decoder that would work logits out.
        )
    return {layer: weights for layer, weights in zip(layers, decoded.attentions, strict=True) if weights is not None}


@contextmanager
def _tappable(backbone: PreTrainedModel) -> Iterator[None]:
    """For a while, no dropout, and the attention that can be read. A model may be a stock one, or in training."""
    with ExitStack() as undo:
        for module in backbone.modules():
            if module.training:
                module.training = False
                undo.callback(setattr, module, "training", True)
        decoder, readable = backbone.get_decoder(), architecture_of(backbone.config).attention
        if isinstance(decoder, PreTrainedModel) and (usual := decoder.config._attn_implementation) != readable:
            decoder.set_attn_implementation(readable)
            undo.callback(decoder.set_attn_implementation, usual)
        yield
