"""The stock `Seq2SeqTrainer`, set up for a run."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import PartialState
from accelerate.utils import gather_object
from transformers import (
    EarlyStoppingCallback,
    EvalPrediction,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    Seq2SeqTrainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)
from transformers.integrations import get_reporting_integration_callbacks
from transformers.pytorch_utils import Conv1D

from ..data.pairs import Pairs
from ..modeling.configuration_lstm import LstmSeq2SeqConfig
from ..tasks.generation import PointerGeneratorPipeline
from . import metrics
from .arguments import RunArguments
from .callback import PointerGeneratorCallback
from .collator import SwappingCollator, TextCollator
from .evaluation import predict
from .examples import LengthGroupedRows, Row
from .safeguards import DivergenceCallback, ModelStateCallback, quiet_about_tied_weights
from .schedule import rows_per_step

_CURVE_TOKENS = 4000


def build_trainer(
    run: RunArguments,
    args: TrainingArguments,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    pairs: dict[str, Pairs],
    sizes: dict[str, np.ndarray],
) -> Seq2SeqTrainer:
    """`sizes` are those of `measure`, by split."""
    rows: Any = pairs["train"].rows
    lengths = sizes["train"]["source"]
    if model.config.record_schema and not args.load_best_model_at_end:  # Validation then only draws a curve.
        count = np.searchsorted(sizes["validation"]["source"].cumsum(), _CURVE_TOKENS) + 1
        pairs = pairs | {"validation": pairs["validation"].first(int(count))}
    seed, share = args.seed if args.data_seed is None else args.data_seed, run.share_of_swaps(model)
    collator = (
        SwappingCollator(tokenizer, model, rows, share=share, seed=seed) if share else TextCollator(tokenizer, model)
    )
    validation = collator.tokenize(pairs["validation"].rows.to_list())
    if args.train_sampling_strategy == "batch_rebalance":
        rows = rows.add_column(args.length_column_name, np.ascontiguousarray(lengths))
    elif args.train_sampling_strategy == "group_by_length":
        if model.config.record_schema:  # A short text's record is often the longer side, and so the one to pad least.
            minor, major = sorted((lengths, sizes["train"]["target"]), key=np.sum)
            lengths = major + minor / (minor.max() + 1)
        rows, args.train_sampling_strategy = LengthGroupedRows(rows, lengths, rows_per_step(args), seed), "sequential"

    callbacks: list[TrainerCallback] = [DivergenceCallback(), ModelStateCallback(model)]
    if not model.config.no_copy:
        callbacks.append(PointerGeneratorCallback())
    if run.coverage_start:
        callbacks.append(LateCoverageCallback(model, run.coverage_start))
    if run.patience and args.load_best_model_at_end:
        callbacks.append(EarlyStoppingCallback(run.patience))
    scoring: dict[str, Any] = {}
    if args.predict_with_generate and model.config.is_encoder_decoder:
        scoring["compute_metrics"] = partial(_quick_scores, tokenizer, validation, pairs["validation"])
    elif args.predict_with_generate:
        # Trainer would let a decoder-only model go on from the end of the reply. So it only works out the loss.
        args.predict_with_generate = False
        pipe = PointerGeneratorPipeline(model, tokenizer, device=args.device)
        scoring["compute_metrics"] = partial(_reply_scores, pipe, pairs["validation"])
        scoring["preprocess_logits_for_metrics"] = lambda _, labels: labels[:, :1]
    # There is no `processing_class`, by which Trainer would rewrite the model's special token ids.
    trainer = Seq2SeqTrainer(
        model=_with_lora(model, run.lora_rank) if run.lora_rank else model,
        args=args,
        data_collator=collator,
        train_dataset=rows,
        eval_dataset=validation,
        callbacks=callbacks,
        **scoring,
    )
    # An argument of Trainer that Seq2SeqTrainer doesn't pass on.
    trainer.optimizer_cls_and_kwargs = _relative(trainer, run.relative_rate) if run.relative_rate else _adagrad(args)
    for reporter in get_reporting_integration_callbacks(args.report_to):
        trainer.add_callback(trainer.pop_callback(reporter))  # After ours, it sees `p_gen` too.
    return trainer


def run_trainer(trainer: Seq2SeqTrainer, checkpoint: Path | None) -> PreTrainedModel:
    """The trained model, with any adapters merged."""
    # Trainer prints its logs, and standard output is for results.
    with redirect_stdout(sys.stderr), quiet_about_tied_weights(trainer.model):
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    return model if isinstance(model, PreTrainedModel) else model.merge_and_unload()


def _quick_scores(
    tokenizer: PreTrainedTokenizerBase, examples: Sequence[Row], pairs: Pairs, prediction: EvalPrediction
) -> dict[str, float]:
    ids = prediction.predictions[: len(examples)]  # Several processes fill their last batches with repeated rows.
    maps = [example["source_oovs"] for example in examples]
    texts = tokenizer.batch_decode(ids, source_oovs=maps, skip_special_tokens=True)
    return metrics.quick_scores(texts, pairs.rows["target"][:])


def _reply_scores(pipe: PointerGeneratorPipeline, pairs: Pairs, _: EvalPrediction) -> dict[str, float]:
    """Each process writes a part of the replies, and all get the same scores."""
    numbers = list(range(len(pairs.rows)))
    # The final scoring warns of cut texts once.
    with PartialState().split_between_processes(numbers) as part, warnings.catch_warnings(action="ignore"):
        texts = predict(pipe, Pairs(pairs.rows.select(part), pairs.name), tuned=False)
    return metrics.quick_scores(gather_object(texts)[: len(numbers)], pairs.rows["target"][:])


def _with_lora(model: PreTrainedModel, rank: int) -> Any:
    import peft

    config = peft.LoraConfig(
        task_type=peft.TaskType.SEQ_2_SEQ_LM if model.config.is_encoder_decoder else peft.TaskType.CAUSAL_LM,
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),  # As in GPT-2.
        modules_to_save=None if model.config.no_copy else ["copy_head"],
    )
    return peft.get_peft_model(model, config)


def _adagrad(args: TrainingArguments) -> tuple[type, dict[str, Any]] | None:
    """Trainer's Adagrad starts its sums at 0, so that its first step moves every weight by the whole learning rate."""
    if args.optim != "adagrad":
        return None
    optimizer, settings = Seq2SeqTrainer.get_optimizer_cls_and_kwargs(args)
    given = dict(pair.split("=") for pair in (args.optim_args or "").replace(" ", "").split(",") if pair)
    return optimizer, settings | {"initial_accumulator_value": float(given.get("initial_accumulator_value", 0.1))}


def _relative(trainer: Seq2SeqTrainer, rate: float) -> tuple[type, dict[str, Any]]:
    """Each of the backbone's matrices gets its own learning rate. The head's comes first, and so is the one logged."""
    args, decaying = trainer.args, trainer.get_decay_parameter_names(trainer.model)
    weights = [pair for pair in trainer.model.named_parameters() if pair[1].requires_grad]
    groups = []
    for name, weight in sorted(weights, key=lambda pair: "copy_head." not in pair[0]):
        own = 0 if "copy_head." in name else rate * weight.detach().square().mean().sqrt().item()
        decay = args.weight_decay * (name in decaying)
        groups.append({"params": [weight], "lr": max(own, args.learning_rate), "weight_decay": decay})
    optimizer, settings = trainer.get_optimizer_cls_and_kwargs(args)
    return optimizer, settings | {"params": groups}


class LateCoverageCallback(TrainerCallback):
    """Train without coverage for the share `start` of the steps.

    No validation runs until then, so that the checkpoint that is kept as the best has had coverage.
    """

    def __init__(self, model: PreTrainedModel, start: float) -> None:
        self.config, self.start, self.weight = model.config, start, model.config.coverage_weight
        weights = model.named_parameters()
        self.is_new = not any(weight.any() for name, weight in weights if name.endswith("coverage_vector"))

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        has_started = state.global_step >= self._first_step(state)
        self.config.coverage_weight = self.weight if has_started else 0.0
        backbone = self.config.backbone_config
        # An input that has been trained already must stay. One that is still zero would only cost time.
        if isinstance(backbone, LstmSeq2SeqConfig) and self.is_new:
            backbone.coverage = has_started

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if state.global_step <= self._first_step(state):
            control.should_evaluate = False

    on_epoch_end = on_step_end

    def _first_step(self, state: TrainerState) -> int:
        return int(self.start * state.max_steps)
