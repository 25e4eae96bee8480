"""The stock `Seq2SeqTrainer`, set up for a run."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from transformers import (
    DataCollatorForSeq2Seq,
    EarlyStoppingCallback,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
)
from transformers.integrations import get_reporting_integration_callbacks

from ..data.pairs import Pairs
from ..modeling.backbones import architecture_of, backbone_config
from .arguments import RunArguments
from .batches import LengthGroupedRows
from .callback import PointerGeneratorCallback
from .collator import SwappingCollator
from .encoding import Encoded, quick_scorer
from .late_coverage import LateCoverageCallback
from .models import swap_share
from .safeguards import DivergenceCallback, ModelStateCallback
from .schedule import rows_per_step

_LORA_LEARNING_RATE = 5e-4


def fit_to_model(
    args: Seq2SeqTrainingArguments, given: dict[str, Any], run: RunArguments, model: PreTrainedModel
) -> None:
    architecture = architecture_of(backbone_config(model))
    if args.label_smoothing_factor and getattr(model.config, "coverage_weight", 0):
        raise ValueError("`label_smoothing_factor` would skip the coverage loss. Drop it, or give `coverage_weight` 0.")
    if args.activation_checkpointing and architecture.is_recurrent:
        raise ValueError(
            "The LSTM has no layers to recompute, so drop `activation_checkpointing`. "
            "To save memory, use a smaller batch and `gradient_accumulation_steps`."
        )
    if "learning_rate" not in given:
        args.learning_rate = _LORA_LEARNING_RATE if run.lora else architecture.learning_rate


def build_trainer(
    run: RunArguments,
    args: Seq2SeqTrainingArguments,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    encoded: dict[str, Encoded],
    pairs: dict[str, Pairs],
) -> Seq2SeqTrainer:
    rows: Any = encoded["train"].rows
    seed = args.seed if args.data_seed is None else args.data_seed
    # Checkpoints get the collator's tokenizer. With `processing_class`, Trainer would rewrite special token ids.
    collator = DataCollatorForSeq2Seq(tokenizer.backbone_tokenizer if model.config.no_copy else tokenizer, model)
    if share := swap_share(run, model):
        rows, args.remove_unused_columns = pairs["train"].rows, False
        collator = SwappingCollator(tokenizer, model, rows, share=share, seed=seed)
        if args.train_sampling_strategy == "batch_rebalance":
            rows = rows.add_column(args.length_column_name, encoded["train"].lengths("input_ids"))
    if args.train_sampling_strategy == "group_by_length":
        rows = LengthGroupedRows(rows, encoded["train"].lengths("input_ids"), rows_per_step(args), seed)
        args.train_sampling_strategy = "sequential"
    callbacks: list[TrainerCallback] = [DivergenceCallback(), ModelStateCallback(model)]
    if not model.config.no_copy:
        callbacks.append(PointerGeneratorCallback())
    if run.coverage_start:
        callbacks.append(LateCoverageCallback(model.config, run.coverage_start))
    if run.patience and args.load_best_model_at_end:
        callbacks.append(EarlyStoppingCallback(run.patience))
    trainer = Seq2SeqTrainer(
        model=_with_lora(model, run.lora_rank) if run.lora else model,
        args=args,
        data_collator=collator,
        train_dataset=rows,
        eval_dataset=encoded["validation"].rows,
        compute_metrics=quick_scorer(pairs["validation"], tokenizer, model.config)
        if args.predict_with_generate
        else None,
        callbacks=callbacks,
    )
    trainer.optimizer_cls_and_kwargs = _adagrad(args)  # An argument of Trainer that Seq2SeqTrainer doesn't pass on.
    for reporter in get_reporting_integration_callbacks(args.report_to):
        trainer.add_callback(trainer.pop_callback(reporter))  # After ours, it sees `p_gen` too.
    return trainer


def run_trainer(trainer: Seq2SeqTrainer, checkpoint: Path | None) -> PreTrainedModel:
    """The trained model, with any adapters merged."""
    # Trainer prints its logs, and standard output is for results.
    with redirect_stdout(sys.stderr), _quiet_about_tied_weights(trainer.model):
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    return model if isinstance(model, PreTrainedModel) else model.merge_and_unload()


def _with_lora(model: PreTrainedModel, rank: int) -> Any:
    import peft

    config = peft.LoraConfig(
        task_type=peft.TaskType.SEQ_2_SEQ_LM,
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        modules_to_save=None if model.config.no_copy else ["copy_head"],
    )
    return peft.get_peft_model(model, config)


def _adagrad(args: Seq2SeqTrainingArguments) -> tuple[type, dict[str, Any]] | None:
    """Trainer's Adagrad starts its sums at 0, so that its first step moves every weight by the whole learning rate."""
    if args.optim != "adagrad":
        return None
    optimizer, settings = Seq2SeqTrainer.get_optimizer_cls_and_kwargs(args)
    given = dict(pair.split("=") for pair in (args.optim_args or "").replace(" ", "").split(",") if pair)
    return optimizer, settings | {"initial_accumulator_value": float(given.get("initial_accumulator_value", 0.1))}


@contextmanager
def _quiet_about_tied_weights(model: PreTrainedModel) -> Iterator[None]:
    """A checkpoint stores a tied weight once. Trainer loads it correctly, and then calls its other names missing."""
    weights = list(model.named_parameters(remove_duplicate=False))
    uses = Counter(id(weight) for _, weight in weights)
    tied = {name for name, weight in weights if uses[id(weight)] > 1}

    def is_news(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        return "missing keys" not in message or not tied.issuperset(re.findall(r"'(.+?)'", message))

    logger = logging.getLogger("transformers.trainer")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)
