"""Compares an exported folder with the torch model that it came from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import PreTrainedModel

from ...inference.settings import Settings
from ...loading.languages import languages
from ...modeling.bans import bans_of
from ...modeling.decoding import DecodingState
from ...modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from . import run

PROBES = (
    "Przemysław met 李明 in Łódź on 3 May, and they didn't talk for long.",
    "The library opens at nine.",
    "Dear {name}, your order #4711 ☃ has left our warehouse in São Paulo. It will reach you on Monday.",
    "本文提出了一种基于 LSTM 的方法，并在饕餮数据集上进行了实验。",
    "Thank you!",
)
_BATCH = 8
_STEPS = 48
"""Of each output, so many are compared. The torch model holds a distribution for each."""
# In float32, rounding alone gives gaps of about 1e-5, and now and then turns a tie the other way.
_LARGEST_GAP, _SHARE_EQUAL = 1e-3, 0.99
# A fault that only some texts meet, such as one in copying, is lost in the mean of all.
_MEAN_GAP_IN_INT8, _TEXT_GAP_IN_INT8 = 0.04, 0.15


class Agreement(NamedTuple):
    equal: int
    """How many outputs are those of `model.generate`."""
    gaps: list[np.ndarray]
    """For each text and step, the share of the probability that went to other ids than the torch model's."""

    @property
    def texts(self) -> int:
        return len(self.gaps)

    @property
    def mean_gap(self) -> float:
        return float(np.concatenate(self.gaps).mean())

    def check(self, int8: bool) -> None:
        worst = np.max([gaps.mean() if int8 else gaps.max() for gaps in self.gaps])
        if int8:
            passes = self.mean_gap <= _MEAN_GAP_IN_INT8 and worst <= _TEXT_GAP_IN_INT8
        else:
            passes = worst <= _LARGEST_GAP and self.equal >= max(1, int(_SHARE_EQUAL * self.texts))
        if not passes:
            raise ValueError(
                f"The graphs disagree with the torch model, so nothing was written: {self.equal} of {self.texts} "
                f"outputs are equal, and a step moves {self.mean_gap:.2%} of its probability on average, "
                f"{worst:.2%} at worst. " + ("Leave out `int8`." if int8 else "Deploy this model with pgn-hf serve.")
            )


class Reference:
    """The torch model, with the texts to compare on."""

    def __init__(
        self, model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, settings: Settings, texts: Sequence[str]
    ) -> None:
        self.model, self.tokenizer, self.generation = model, tokenizer, settings.generation
        self.texts, self.prompt = list(texts), settings.prompt
        sources = [self.prompt(text).text for text in texts]
        with languages(tokenizer, settings.src_lang, None):
            encoded = tokenizer(sources, truncation=True, max_length=settings.max_source_length, verbose=False)
        self.source_ids, self.maps = encoded["input_ids"], encoded["source_oovs"]

    def check_tokenizer(self, exported: run.SlotTokenizer) -> None:
        for text, ids, oovs in zip(self.texts, self.source_ids, self.maps, strict=True):
            source = exported.encode(self.prompt(text).text)
            if source.ids != ids or exported.decode(ids, source.oovs) != self._decode(ids, oovs):
                raise ValueError(
                    f"This model's tokenizer, {type(self.tokenizer.backbone_tokenizer).__name__}, does more than its "
                    f"tokenizer.json holds: alone, that reads or writes {text[:60]!r} otherwise. "
                    "Deploy the model with pgn-hf serve."
                )

    @torch.no_grad()
    def compare(self, exported: run.Model) -> Agreement:
        outputs, gaps = [], list[np.ndarray]()
        for start in range(0, len(self.texts), _BATCH):
            sources = self.source_ids[start : start + _BATCH]
            batch = self.tokenizer.pad({"input_ids": sources}, padding_side="right", return_tensors="pt", verbose=False)
            written = self.model.generate(**batch, **{**self.generation.given, "return_dict_in_generate": False})
            outputs += written.tolist()
            gaps += self._gaps(exported, sources, batch, written[:, :-1][:, :_STEPS])
        wanted = (self._decode(ids, oovs).strip() for ids, oovs in zip(outputs, self.maps, strict=True))
        equal = sum(got["generated_text"] == text for got, text in zip(exported(self.texts), wanted, strict=True))
        return Agreement(equal, gaps)

    def _gaps(
        self, exported: run.Model, sources: list[list[int]], batch: Mapping[str, Any], forced: torch.Tensor
    ) -> Iterator[np.ndarray]:
        """Both read the torch model's outputs, so that one other token doesn't spoil all the steps after it."""
        bans = bans_of(self.generation, self.model.sizes.vocab, self.model.config.unk_token_id)
        state = DecodingState(len(sources), self.generation["force_p_gen"], bans)
        wanted = self.model(**batch, decoder_input_ids=forced, use_cache=False, decoding_state=state).logits.numpy()
        inputs, gaps = exported.encode(sources), np.zeros(forced.shape)
        for at, token in enumerate(forced.numpy().T):
            step = exported.decoder(inputs | {"token": token})
            inputs |= run.next_state(step)
            gaps[:, at] = np.abs(np.exp(step["log_probs"]) - np.exp(wanted[:, at])).sum(-1) / 2
        for ids, row in zip(forced.tolist(), gaps, strict=True):
            # What follows an output's end is padding, and would water its gaps down.
            yield row[: next((at for at, id_ in enumerate(ids) if at and id_ in self.generation.end_ids), None)]

    def _decode(self, ids: list[int], oovs: str) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True, source_oovs=oovs)
