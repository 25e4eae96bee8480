"""One training run, with the stock `Seq2SeqTrainer`: from pairs to a saved and scored checkpoint."""

import json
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
    set_seed,
)
from transformers.integrations import get_reporting_integration_callbacks

from ..data.pairs import Pairs
from ..data.places import replacing
from ..loading.models import has_head, load
from ..modeling.backbones import architecture_of, backbone_config
from ..tasks.generation import PointerGeneratorPipeline
from . import arguments, in_place, output_dir
from . import facts as run_facts
from .arguments import LORA_LEARNING_RATE, LSTM, RunArguments, adagrad
from .backbone_faults import ExpertCapacityCallback, LoadableNamesCallback
from .batches import LengthGroupedRows
from .callback import PointerGeneratorCallback
from .card import CARD_NAME, CardArguments, build_card
from .collator import SwappingCollator
from .decoding import KeepDecodingCallback, named_settings, set_decoding
from .divergence import DivergenceCallback
from .encoding import Encoded, encode, quick_scorer
from .hub import Destination
from .late_coverage import LateCoverageCallback
from .lstm import LstmArguments, fit_lstm_to_data
from .models import starting_model, swap_share, with_lora
from .plot import PLOT_NAME, plot_curves
from .rehearsal import rehearse
from .scoring import predict, score


def train(
    run: RunArguments,
    lstm: LstmArguments,
    args: Seq2SeqTrainingArguments,
    chosen: dict[str, Any],
    pairs: dict[str, Pairs],
    data_facts: dict[str, Any],
    checkpoint: Path | None,
    card: CardArguments,
    destination: Destination | None,
) -> dict[str, Any] | None:
    """Train on `pairs["train"]`, save, and score on `pairs["validation"]`. The main process returns the run's facts.

    `chosen` has the Trainer settings that are not to be fitted to the model and the data. `destination` is the repo
    that the card's example loads.
    """
    folder = Path(args.output_dir)
    decoding = named_settings(args.generation_config)
    set_seed(args.seed)
    model, tokenizer = starting_model(in_place.starting_point(folder, run, checkpoint), lstm, pairs["train"].rows)
    if args.label_smoothing_factor and getattr(model.config, "coverage_weight", 0):
        raise ValueError(
            f"{run.model} trains with coverage, which label smoothing would skip. Add `coverage_weight` 0."
        )
    architecture = architecture_of(backbone_config(model))
    if args.activation_checkpointing and not architecture.can_recompute_layers:
        raise ValueError(
            "The LSTM has no layers to recompute, so drop `activation_checkpointing`. "
            "To save memory, use a smaller batch and `gradient_accumulation_steps`."
        )
    if "learning_rate" not in chosen:
        args.learning_rate = LORA_LEARNING_RATE if run.lora else architecture.learning_rate
    rows = len(pairs["train"].rows)
    if run.model == LSTM:
        chosen = fit_lstm_to_data(args, chosen, arguments.steps_per_epoch(args, rows))
    arguments.fit_to_data(args, chosen, rows)

    origin = {
        "model": run_facts.describe_model(run, lstm, model),
        "data": {split: part.digest() for split, part in pairs.items()},
        "settings": run_facts.describe_settings(run, args, model),
    }
    origin["settings"]["generation_config"] = json.dumps(decoding, sort_keys=True) if decoding else None

    def finish(facts: dict[str, Any], pipe: PointerGeneratorPipeline) -> dict[str, Any]:
        predictions = predict(pipe, pairs["validation"], quiet=args.disable_tqdm, batch_size=args.eval_batch_size)
        facts["scores"] = score(predictions, pairs["validation"], pipe.tokenizer)
        written = build_card(folder.resolve().name, facts, pipe, pairs["validation"], card, destination)
        with replacing(folder / CARD_NAME) as draft:
            written.save(draft)
        facts |= {"card": card.flags(), "files": sorted({*facts["files"], CARD_NAME})}
        output_dir.write_json(folder / output_dir.FACTS_NAME, facts)
        return facts

    if checkpoint == folder:
        if finished := output_dir.finished_facts(folder, origin, run.overwrite_output_dir):
            if not args.should_save:
                return None
            model, tokenizer = load(folder)
            return finish(finished, PointerGeneratorPipeline(model=model, tokenizer=tokenizer, device=args.device))
        checkpoint = None
    if checkpoint is not None:
        is_over, origin["settings"] = output_dir.check_origin(checkpoint, origin, arguments.total_steps(args, rows))
        if is_over:  # Trainer would take one more step. This way it only loads the weights.
            args.num_train_epochs, args.max_steps = 0, -1
        else:
            output_dir.check_state(checkpoint)

    encoded = {split: encode(part, tokenizer, model.config) for split, part in pairs.items()}
    set_decoding(model, args, decoding, int(encoded["train"].lengths("labels").min()))
    facts: dict[str, Any] = origin["model"] | {
        "data": {
            split: data_facts[split] | {"rows": len(part.rows), "truncated": part.truncated}
            for split, part in encoded.items()
        },
        "digests": origin["data"],
        "settings": origin["settings"],
        **dict.fromkeys(("steps", "saved_step", "epochs", "train_seconds"), 0),
        "device": args.device.type,
        "versions": run_facts.versions(),
        "card": card.flags(),
        "scores": None,
    }
    if args.should_save:
        pipe = PointerGeneratorPipeline(model=model.eval(), tokenizer=tokenizer, device=args.device)
        rehearse(folder, facts, pipe, pairs["validation"], card)
    use_cache = getattr(model.config, "use_cache", True)  # Trainer switches it off.
    trainer = _trainer(run, args, model, tokenizer, encoded, pairs)
    trainer.add_callback(output_dir.OriginCallback(origin | {"card": card.flags()}))
    if args.should_save:
        output_dir.remove_checkpoints(folder, resumed=checkpoint)
        in_place.keep_model(folder, run, checkpoint)
    # Trainer prints its logs, and standard output is for results.
    with redirect_stdout(sys.stderr), _quiet_about_tied_weights(trainer.model):
        trained = trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint)).metrics
    if not args.should_save:
        return None

    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    model = model.merge_and_unload() if run.lora else model
    model.config.use_cache = use_cache
    pipe = PointerGeneratorPipeline(model=model.eval(), tokenizer=tokenizer, device=args.device)
    state = trainer.state
    has_best = args.load_best_model_at_end and state.best_model_checkpoint
    facts |= {
        "steps": state.global_step,
        "saved_step": (has_best and state.best_global_step) or state.global_step,
        "epochs": round(state.epoch, 2),
        "train_seconds": None if checkpoint else trained["train_runtime"],  # Trainer times only the last part.
        "log_history": state.log_history,
    }
    # Save first: scoring can take long, and an interruption must not cost the model.
    with output_dir.replacing_result(folder, facts) as staging:
        pipe.save_pretrained(staging)
        plot_curves(state.log_history, staging / PLOT_NAME)
    return finish(facts, pipe)


def _trainer(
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
    collator = DataCollatorForSeq2Seq(tokenizer if has_head(model.config) else tokenizer.backbone_tokenizer, model)
    if share := swap_share(run, model):
        rows, args.remove_unused_columns = pairs["train"].rows, False
        collator = SwappingCollator(tokenizer, model, rows, share=share, seed=seed)
        if args.train_sampling_strategy == "batch_rebalance":
            rows = rows.add_column(args.length_column_name, encoded["train"].lengths("input_ids"))
    if args.train_sampling_strategy == "group_by_length":
        rows = LengthGroupedRows(rows, encoded["train"].lengths("input_ids"), arguments.rows_per_step(args), seed)
        args.train_sampling_strategy = "sequential"
    callbacks: list[TrainerCallback] = [DivergenceCallback(), KeepDecodingCallback(model)]
    callbacks += [ExpertCapacityCallback(model), LoadableNamesCallback(model)]
    if has_head(model.config):
        callbacks.append(PointerGeneratorCallback())
    if run.coverage_start:
        callbacks.append(LateCoverageCallback(model.config, run.coverage_start))
    if run.patience and args.load_best_model_at_end:
        callbacks.append(EarlyStoppingCallback(run.patience))
    trainer = Seq2SeqTrainer(
        model=with_lora(model, run.lora_rank) if run.lora else model,
        args=args,
        data_collator=collator,
        train_dataset=rows,
        eval_dataset=encoded["validation"].rows,
        compute_metrics=quick_scorer(pairs["validation"], tokenizer, model.config)
        if args.predict_with_generate
        else None,
        callbacks=callbacks,
    )
    trainer.optimizer_cls_and_kwargs = adagrad(args)  # An argument of Trainer that Seq2SeqTrainer doesn't pass on.
    for reporter in get_reporting_integration_callbacks(args.report_to):
        trainer.add_callback(trainer.pop_callback(reporter))  # After ours, it sees `p_gen` too.
    return trainer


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
