"""The contestants that run on pgn_hf, and training with stock models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from rows import LSTM_TARGET, LSTM_VOCAB
from stock import Prepare, in_batches, load_chat, load_stock
from torch import Tensor

import pgn_hf
from pgn_hf.engine import replies
from pgn_hf.engine.engine import Engine
from pgn_hf.loading.models import load
from pgn_hf.modeling.backbones import architecture_of
from pgn_hf.modeling.chunked_loss import chunked_loss
from pgn_hf.modeling.configuration_pointer_generator import PointerGeneratorConfig
from pgn_hf.modeling.copy_math import Routes
from pgn_hf.modeling.generation_settings import settings_of
from pgn_hf.tasks.generation import PointerGeneratorPipeline
from pgn_hf.tasks.translation.pipeline import TranslationPipeline


def pipeline(name: str, batch_size: int, no_copy: bool = False, **options: Any) -> Prepare:
    """Each batch is a call of its own, and pays the pipeline's check for changed weights."""
    pipe = PointerGeneratorPipeline(*load(name, no_copy=no_copy), device="cpu", batch_size=batch_size, **options)
    return in_batches(lambda texts: [result["generated_text"] for result in pipe(texts)], batch_size)


def whole_file(name: str, **options: Any) -> Prepare:
    pipe = PointerGeneratorPipeline(*load(name), device="cpu", **options)
    return lambda texts: lambda: [result["generated_text"] for result in pipe(texts)]


def translate(name: str, **options: Any) -> Prepare:
    pipe = TranslationPipeline(*load(name), device="cpu", **options)
    return lambda texts: lambda: [result["translation_text"] for result in pipe(texts)]


def _chat_pipeline(name: str, precision: str, **options: Any) -> PointerGeneratorPipeline:
    options |= {"device": "cpu", "do_sample": False, "int8": precision == "int8"}
    return PointerGeneratorPipeline(*load_chat(name, precision), **options)


def chat(name: str, precision: str, texts_a_call: int, **options: Any) -> Prepare:
    pipe = _chat_pipeline(name, precision, **options)

    def write(texts: list[str]) -> list[str]:
        return [result["generated_text"] for result in pipe(texts)]

    return in_batches(write, texts_a_call)


def agreement(name: str, precision: str, **options: Any) -> Callable[[list[str]], Callable[[], list[bool]]]:
    """For each step of float32's greedy replies, whether this precision has the same top token when it is fed them."""
    exact, tested = (_chat_pipeline(name, each, **options) for each in ("float32", precision))

    def compare(texts: list[str]) -> list[bool]:
        prompts, steps = list(map(exact.settings().prompt, texts)), []
        written = {output.source: output.ids for (output,) in exact.generator.write(prompts, exact.settings())}

        def score(outputs: list[Any]) -> None:
            targets = [written[output.source] for output in outputs]
            scores = replies.score_replies(tested.model, outputs, targets, whole=True)
            for ids, scored in zip(targets, scores, strict=True):
                steps.extend((scored.logits.argmax(-1) == torch.tensor(ids[1:])).tolist())

        # Replies are scored in the way that their prompts were read, so this call chooses the precision.
        list(tested.generator.write(prompts, tested.settings(max_new_tokens=1), inspect=score))
        return steps

    return lambda texts: partial(compare, texts)


def _beams(model: Any, input_ids: Tensor, length: int) -> None:
    mask = torch.ones_like(input_ids)
    ids = model.generate(input_ids, attention_mask=mask, num_beams=4, min_new_tokens=length, max_new_tokens=length)
    assert ids.shape == (len(input_ids), 1 + length)


def engine_beams(name: str, no_copy: bool, source: int) -> Prepare:
    model, engine = load(name, no_copy=no_copy)[0], Engine()
    settings = settings_of(model, {"num_beams": 4, "min_new_tokens": 64, "max_new_tokens": 64})

    def search(input_ids: Tensor) -> None:
        engine.search(model, input_ids, torch.ones_like(input_ids), settings)

    return lambda batch: partial(search, torch.tensor(batch["input_ids"])[:, :source])


def _step(loss: Callable[..., Tensor], optimizer: torch.optim.Optimizer, **batch: Tensor) -> None:
    loss(**batch).backward()
    optimizer.step()
    optimizer.zero_grad()


def train_t5(name: str, loss: str, source: int | None = None) -> Prepare:
    model = (load(name) if loss == "copy" else load_stock(name))[0].train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def chunked(input_ids: Tensor, labels: Tensor) -> Tensor:
        """The backbone's own loss, by the routine that the head's goes through."""
        memory = model.encoder(input_ids).last_hidden_state
        shifted = model.prepare_decoder_input_ids_from_labels(labels)
        states = model.decoder(shifted, encoder_hidden_states=memory, use_cache=False).last_hidden_state
        zeros = torch.zeros(labels.shape)
        never_copied = Routes(labels, log_gate=zeros, log_copied=zeros.log())
        terms = architecture_of(model.config).output_terms(model, states)
        return chunked_loss(*terms, never_copied, share=zeros + 1 / labels.numel())

    def prepare(batch: dict[str, Any]) -> Callable[[], None]:
        ids = {"input_ids": torch.tensor(batch["input_ids"])[:, :source], "labels": torch.tensor(batch["labels"])}
        return partial(_step, chunked if loss == "chunked" else lambda **ids: model(**ids).loss, optimizer, **ids)

    return prepare


def _lstm() -> Any:
    torch.manual_seed(0)
    config = PointerGeneratorConfig(backbone_config=pgn_hf.LstmSeq2SeqConfig(vocab_size=LSTM_VOCAB))
    return pgn_hf.PointerGeneratorForConditionalGeneration(config)


def _with_slots(batch: dict[str, Any]) -> dict[str, Tensor]:
    slots = [list(dict.fromkeys(id_ for id_ in row if id_ >= LSTM_VOCAB)) for row in batch["input_ids"]]

    def extended(row: list[int], oovs: list[int]) -> list[int]:
        return [id_ if id_ < LSTM_VOCAB else LSTM_VOCAB + oovs.index(id_) for id_ in row]

    return {key: torch.tensor(list(map(extended, rows, slots))) for key, rows in batch.items()}


def train_lstm() -> Prepare:
    model = _lstm().train()
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.15, initial_accumulator_value=0.1, fused=True)
    return lambda batch: partial(_step, lambda **ids: model(**ids).loss, optimizer, **_with_slots(batch))


def beam_lstm() -> Prepare:
    model = _lstm().eval()
    return lambda batch: partial(_beams, model, _with_slots(batch)["input_ids"], LSTM_TARGET)
