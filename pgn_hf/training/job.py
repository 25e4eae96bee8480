"""All that surrounds a training run: the checks before it, its data, what it reports, and the upload."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datasets
from transformers.utils import logging

from .arguments import LSTM, RunArguments, training_arguments
from .card import CardArguments
from .hub import take_destination
from .lstm import TRAINING_DEFAULTS, LstmArguments
from .output_dir import FACTS_NAME, check_inputs, check_output_dir
from .run import train
from .splits import read_splits

_HEADLINE_SCORES = ("rougeL", "exact_match", "oov_recall")


def run_job(
    run: RunArguments,
    lstm: LstmArguments,
    card: CardArguments,
    given: dict[str, Any],
    splits: dict[str, dict[str, Any]],
    say: Callable[[str], None],
) -> None:
    """`given` has the settings of Trainer that the user gave. The scores are printed, and `say` gets all else."""
    destination = take_destination(given)
    defaults = TRAINING_DEFAULTS if run.model == LSTM else {}
    args = training_arguments(given, defaults)
    folder = Path(args.output_dir)
    check_inputs(folder, [split.get(key) for split in splits.values() for key in ("path", "target_path")])
    checkpoint = check_output_dir(folder, run, args.resume_from_checkpoint and Path(args.resume_from_checkpoint))
    if checkpoint:
        card.go_on_from(folder, checkpoint)
    logging.disable_progress_bar()
    if args.disable_tqdm or args.process_index:
        datasets.disable_progress_bars()
    if args.process_index:  # Every process reads the same rows, and would say the same of them.
        warnings.simplefilter("ignore", UserWarning)

    pairs, data_facts = read_splits(splits, run)
    if not args.process_index:
        for split, part in pairs.items():
            columns = f"{' + '.join(data_facts[split]['source_columns'])} -> {data_facts[split]['target_column']}"
            say(f"{split}: {len(part.rows):,} rows of {part.name}, {columns}")
        if checkpoint == folder:
            say(f"{folder} has a finished run, and no checkpoint.")
        elif run.resume or checkpoint:
            say(f"Resuming from {checkpoint}." if checkpoint else "No checkpoint to resume from.")
        if destination:
            destination.create()
            quote = " Its card will quote a validation row, unless you give `card_example`."
            say(f"The model will go to {destination.repo_id}.{'' if card.card_example else quote}")
    facts = train(run, lstm, args, defaults | given, pairs, data_facts, checkpoint, card, destination)
    if facts is not None:
        scores = facts["scores"]
        print(json.dumps(scores))
        shown = [f"{name} {scores[name]}" for name in _HEADLINE_SCORES if scores[name] is not None]
        say(f"Saved step {facts['saved_step']:,} in {args.output_dir}: {', '.join(shown)}.")
        if destination and not args.process_index:
            destination.upload(folder, [*facts["files"], FACTS_NAME])
            say(f"Uploaded to {destination.repo_id}.")
