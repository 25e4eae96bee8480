"""OpenNMT-py 2.3.0's pointer-generator, at the LSTM's sizes. Its copy attention works only with input feeding."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import onmt.opts
import torch
from onmt import inputters
from onmt.model_builder import build_base_model
from onmt.translate import GNMTGlobalScorer, Translator
from onmt.utils.loss import build_loss_compute
from onmt.utils.parse import ArgumentParser
from rows import LSTM_TARGET, LSTM_VOCAB
from torchtext.data import Batch
from torchtext.vocab import Vocab

# rnn_size 512 is 256 each way in the encoder. Reusing the attention for copying is its faster setting, and ours.
_FLAGS = """-word_vec_size 128 -rnn_size 512 -layers 1 -encoder_type brnn -bridge -global_attention mlp -copy_attn
-reuse_copy_attn -dropout 0"""


def _build() -> tuple[Any, Any, Any]:
    parser = ArgumentParser()
    onmt.opts.model_opts(parser)
    onmt.opts._add_train_general_opts(parser)
    options = parser.parse_args(_FLAGS.split())
    ArgumentParser.update_model_opts(options)
    fields = inputters.get_fields("text", None, None, dynamic_dict=True)
    vocab = Vocab(Counter(map(str, range(4, LSTM_VOCAB))), specials=["<unk>", "<blank>", "<s>", "</s>"])
    fields["src"].base_field.vocab = fields["tgt"].base_field.vocab = vocab
    torch.manual_seed(0)
    return build_base_model(options, fields, gpu=False), fields, options


def _batch(fields: Any, sides: dict[str, list[list[int]]]) -> Any:
    data = [(side, [" ".join(map(str, row)).encode() for row in rows], {}) for side, rows in sides.items()]
    dataset = inputters.Dataset(fields, [inputters.str2reader["text"]() for _ in data], data, sort_key=None)
    return Batch(dataset.examples, dataset)


def train() -> Callable[[Any], Any]:
    model, fields, options = _build()
    loss = build_loss_compute(model, fields["tgt"].base_field, options)
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.15, initial_accumulator_value=0.1, fused=True)

    def step(batch: Any) -> None:
        """As its trainer does it. The loss runs `backward` itself, a shard of the target at a time."""
        source, lengths = batch.src
        outputs, attentions = model(source, batch.tgt, lengths)
        tokens = batch.tgt[1:].numel()
        loss(batch, outputs, attentions, normalization=tokens, shard_size=options.max_generator_batches)
        optimizer.step()
        optimizer.zero_grad()

    # It adds an end token to each target.
    return lambda ids: partial(
        step, _batch(fields, {"src": ids["input_ids"], "tgt": [row[:-1] for row in ids["labels"]]})
    )


def beam() -> Callable[[Any], Any]:
    model, fields, _ = _build()
    scorer = GNMTGlobalScorer(alpha=0.0, beta=0.0, length_penalty="none", coverage_penalty="none")
    lengths = {"min_length": LSTM_TARGET, "max_length": LSTM_TARGET}
    translator = Translator(
        model.eval(), fields, None, None, beam_size=4, copy_attn=True, global_scorer=scorer, **lengths
    )

    def write(batch: Any) -> None:
        results = translator.translate_batch(batch, batch.dataset.src_vocabs, attn_debug=False)
        assert all(len(best) == LSTM_TARGET for (best,) in results["predictions"])

    return lambda ids: partial(write, _batch(fields, {"src": ids["input_ids"]}))
