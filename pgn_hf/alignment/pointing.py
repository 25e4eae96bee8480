"""Whether the model was reading a place in the source when it chose to write a span."""

from functools import cached_property

import numpy as np
import torch
from transformers import PreTrainedModel

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from ..text.sentences import sentence_spans
from ..text.words import Span, overlap
from .attention import cross_attention
from .tokens import token_spans

_ON_THE_PLACE = 0.9
"""The weight that a place needs, as a share of the heaviest token's."""
_NEIGHBOURS, _ON_ITS_SENTENCE = 3, 0.8
"""The weight that its sentence needs from so many tokens on each side, as a share of the heaviest sentence's."""


class Pointer:
    """The attention weights of the pointer's layers or heads, at the step that predicts each token of an output.

    An `Alignment` can't serve: its heads find a token's twin once it is written, even if a mask has forced it.
    """

    def __init__(self, model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, output: Output) -> None:
        self._model, self._tokenizer, self._output = model, tokenizer, output

    def rests_on(self, span: Span, places: list[Span]) -> bool:
        """Whether it is on one of `places` as the span begins, and in that sentence for the words around the span."""
        written, _ = token_spans(self._tokenizer, self._output)
        steps = [step for step, token in enumerate(written[1:]) if overlap(token, span)]
        if not steps or not places:
            return False
        weights, first, last = self.weights, steps[0], steps[-1]
        around = weights[max(first - _NEIGHBOURS, 0) : first].sum(0) + weights[last + 1 :][:_NEIGHBOURS].sum(0)
        by_sentence = {sentence: self._on(sentence, around) for sentence in sentence_spans(self._output.source)}
        least = _ON_ITS_SENTENCE * max(by_sentence.values())
        return any(
            self._on(place, weights[first]) >= _ON_THE_PLACE * weights[first].max()
            and any(overlap(place, sentence) and weight >= least for sentence, weight in by_sentence.items())
            for place in places
        )

    def _on(self, place: Span, weights: np.ndarray) -> float:
        return weights[[overlap(token, place) for token in self._output.offsets]].sum()

    @cached_property
    def weights(self) -> np.ndarray:
        """(target, source), without the punctuation and special tokens, which soak up idle attention."""
        output, layers = self._output, self._model.sizes.layers
        if self._model.config.is_encoder_decoder:
            by_layer = cross_attention(self._model, self._tokenizer, [output], range(layers // 2, layers))
            mean = torch.cat([*by_layer.values()]).float().mean((0, 1))[:-1].cpu().numpy()
        else:  # The search has kept them.
            mean = output.attention[1:]
        return mean * [any(map(str.isalnum, output.source[start:end])) for start, end in output.offsets]
