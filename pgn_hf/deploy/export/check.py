"""Compares an exported folder with the torch model that it came from."""

from collections.abc import Sequence
from typing import NamedTuple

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
_STEPS = 24


class Agreement(NamedTuple):
    texts: int
    equal: int
    """How many outputs are those of `model.generate`."""
    largest_gap: float
    """A step's gap is the share of its probability that went to other ids than the torch model's."""
    mean_gap: float


class Reference:
    """What the torch model makes of some texts."""

    @torch.no_grad()
    def __init__(
        self, model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, settings: Settings, texts: Sequence[str]
    ) -> None:
        self.tokenizer, self.texts = tokenizer, list(texts)
        self.sources = [settings.prefix + text for text in texts]
        with languages(tokenizer, settings.src_lang, None):
            encoded = tokenizer(self.sources, truncation=True, max_length=settings.max_source_length, verbose=False)
        self.source_ids, self.maps = encoded["input_ids"], encoded["source_oovs"]
        generation = settings.generation
        options = {**generation.given, "return_dict_in_generate": False}
        self.written: list[list[int]] = []
        for start in range(0, len(texts), _BATCH):
            rows = {"input_ids": self.source_ids[start : start + _BATCH]}
            batch = tokenizer.pad(rows, padding_side="right", return_tensors="pt", verbose=False)
            self.written += model.generate(**batch, **options).tolist()

        # Without a cache or padding, unlike the graphs. Of the first batch, whose outputs have one length.
        self.forced = np.array(self.written[:_BATCH])[:, :-1][:, :_STEPS]
        # What follows an output's end is padding, and would water its gaps down.
        has_ended = np.isin(self.forced, generation.end_ids) & (np.arange(self.forced.shape[1]) > 0)
        self.is_written = has_ended.cumsum(1) == 0
        bans = bans_of(generation, model.sizes.vocab, model.config.unk_token_id)
        self.probabilities = torch.cat(
            [
                model(
                    torch.tensor([source]),
                    decoder_input_ids=torch.from_numpy(forced[None]),
                    use_cache=False,
                    decoding_state=DecodingState(1, generation["force_p_gen"], bans),
                ).logits.exp()
                for source, forced in zip(self.source_ids, self.forced, strict=False)
            ]
        ).numpy()

    def check_tokenizer(self, exported: run.Tokenizer) -> None:
        for text, ids, oovs in zip(self.sources, self.source_ids, self.maps, strict=True):
            source = exported.encode(text)
            if source.ids != ids or exported.decode(ids, source.oovs) != self._decode(ids, oovs):
                raise ValueError(
                    f"This model's tokenizer, {type(self.tokenizer.backbone_tokenizer).__name__}, does more than its "
                    f"tokenizer.json holds: alone, that reads or writes {text[:60]!r} otherwise. "
                    "Deploy the model with pgn-hf serve."
                )

    def compare(self, exported: run.Model) -> Agreement:
        wanted = (self._decode(ids, oovs).strip() for ids, oovs in zip(self.written, self.maps, strict=True))
        equal = sum(got["generated_text"] == text for got, text in zip(exported(self.texts), wanted, strict=True))
        inputs, gaps = exported.encode(self.source_ids[:_BATCH]), []
        for at, token in enumerate(self.forced.T):
            step = exported.decoder(inputs | {"token": token})
            inputs |= run.next_state(step)
            gaps.append(np.abs(np.exp(step["log_probs"]) - self.probabilities[:, at]).sum(-1) / 2)
        counted = np.transpose(gaps)[self.is_written]
        return Agreement(len(self.texts), equal, float(counted.max()), float(counted.mean()))

    def _decode(self, ids: list[int], oovs: str) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True, source_oovs=oovs)
