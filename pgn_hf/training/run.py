"""One training run: from the user's flags and files to a saved, scored and uploaded checkpoint."""

import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import datasets
from transformers import set_seed
from transformers.utils import logging

from ..data.pairs import Pairs
from ..data.places import WriteError, replacing, staging, writing
from ..loading.models import load
from ..tasks.base import TaskPipeline
from ..tasks.extraction import ExtractionPipeline
from ..tasks.generation import PointerGeneratorPipeline
from . import output_dir
from .arguments import LSTM, RunArguments
from .card import CardArguments, build_card
from .causal import in_stretches
from .evaluation import perplexities, predict, score
from .examples import count_tokens, fit_lengths
from .facts import describe_data, describe_start, describe_training, plot_curves
from .hub import has_users_words, take_repo
from .lstm import LSTM_DEFAULTS, LstmArguments
from .models import named_settings, set_decoding, starting_model
from .output_dir import CARD_NAME, FACTS_NAME, KEPT_NAME, PLOT_NAME, Facts
from .record_evaluation import at_the_best_threshold
from .record_rows import in_windows
from .schedule import fit_to_data, fit_to_model, fit_to_records, record_defaults, total_steps, training_arguments
from .splits import DataArguments, Split, schema_for
from .trainer import build_trainer, run_trainer

_HEADLINE_SCORES = ("rougeL", "exact_match", "oov_recall", "perplexity", "precision", "recall", "f1", "threshold")
_REHEARSED_TOKENS = 32


class TrainingRun:
    """`given` has the settings of Trainer that the user gave."""

    def __init__(
        self, run: RunArguments, data: DataArguments, lstm: LstmArguments, card: CardArguments, given: dict[str, Any]
    ) -> None:
        if run.model != LSTM and (changed := vars(lstm).items() - vars(LstmArguments()).items()):
            raise ValueError(f"`{min(changed)[0]}` goes with `model` {LSTM}.")
        self.run, self.data, self.lstm, self.card = run, data, lstm, card
        self.schema, self.flags = schema_for(run.model, run.schema), given
        of_records = record_defaults(given, is_new=run.model == LSTM) if self.schema else {}
        self.given = (LSTM_DEFAULTS if run.model == LSTM else {}) | of_records | given
        if self.schema:
            run.check_records()
        self.repo = take_repo(self.given, run.overwrite)
        self.args = training_arguments(self.given)
        self.folder = Path(self.args.output_dir)
        logging.disable_progress_bar()
        if self.args.disable_tqdm or self.args.process_index:
            datasets.disable_progress_bars()
        if self.args.process_index:  # Every process reads the same rows, and would say the same of them.
            warnings.simplefilter("ignore", UserWarning)
            self.repo = None

    def train(self) -> Facts | None:
        """Train, save and score. The main process returns the run's facts."""
        run, args, folder = self.run, self.args, self.folder
        checkpoint = self._find_checkpoint()
        splits, decoding = self.data.read(run.model, self.schema), named_settings(args.generation_config)
        for name, split in splits.items():
            self._say(f"{name}: {len(split.pairs.rows):,} rows of {split.pairs.name}, {split.columns}")

        goes_on = checkpoint is not None and checkpoint.resolve().parent == folder.resolve()
        is_in_place = run.model != LSTM and Path(run.model).is_dir() and Path(run.model).resolve() == folder.resolve()
        # By the time of a resumed run, `model` may be its result, and adapters would be merged into it twice.
        name = str(folder / KEPT_NAME) if is_in_place and goes_on and (folder / KEPT_NAME).is_dir() else run.model
        set_seed(args.seed)
        model, tokenizer = starting_model(name, run, self.lstm, splits["train"].pairs.rows, self.schema)
        if splits["train"].pairs.is_plain:
            splits = self._plain(splits, tokenizer, model.config.max_source_length)
        validation = splits["validation"].pairs
        if self.schema:
            cut = partial(in_windows, schema=self.schema, tokenizer=tokenizer, config=model.config)
            splits = {name: cut(split, is_training=name == "train") for name, split in splits.items()}
        pairs = {name: split.pairs for name, split in splits.items()}
        rows = pairs["train"].rows
        fit_to_model(args, self.given, run, model)
        self._open_repo(has_users_words(model, tokenizer))
        sizes = fit_lengths(pairs, tokenizer, model, run.max_target_length)
        if self.schema:
            fit_to_records(args, self.flags, run, len(rows), count_tokens(sizes["train"], model.config))
        fit_to_data(args, self.given, len(rows), is_new=run.model == LSTM, has_records=bool(self.schema))
        facts = describe_start(run, self.lstm, args, model, decoding) | describe_data(splits, sizes)
        facts["card"] = self.card.flags()

        if checkpoint == folder:
            if finished := output_dir.finished_facts(folder, facts, run.overwrite_output_dir):
                return self._finish(finished, self._pipeline(*load(folder)), validation)
            checkpoint = None
        if checkpoint and output_dir.check_checkpoint(checkpoint, facts, total_steps(args, len(rows))):
            args.num_train_epochs, args.max_steps = 0, -1  # Trainer would take one more step, and so only loads.

        set_decoding(model, args, decoding, int(sizes["train"]["target"].min()))
        if args.should_save:
            self._rehearse(facts, self._pipeline(model, tokenizer), validation.first(1))
        use_cache = getattr(model.config, "use_cache", True)  # Trainer switches it off.
        trainer = build_trainer(run, args, model, tokenizer, pairs, sizes)
        trainer.add_callback(output_dir.OriginCallback(facts))
        if args.should_save and not goes_on:
            self._make_room(is_in_place)
        if args.should_save and checkpoint:
            output_dir.relink_best(checkpoint)
        model = run_trainer(trainer, checkpoint)
        model.config.use_cache = use_cache
        if not args.should_save:
            return None

        pipe = self._pipeline(model, tokenizer)
        facts |= describe_training(trainer, is_resumed=checkpoint is not None)
        # Save first: scoring can take long, and an interruption must not cost the model.
        with output_dir.replacing_result(folder, facts) as drafts:
            pipe.save_pretrained(drafts)
            plot_curves(facts["log_history"], drafts / PLOT_NAME)
        return self._finish(facts, pipe, validation)

    def upload(self, facts: Facts) -> None:
        if self.repo:
            self.repo.upload(self.folder, [*facts["files"], FACTS_NAME])
            self._say(f"Uploaded to {self.repo.repo_id}.")

    def _say(self, message: str) -> None:
        if self.args.process_index == 0:
            print(message, file=sys.stderr)

    def _find_checkpoint(self) -> Path | None:
        run, folder = self.run, self.folder
        output_dir.check_folder(folder, [run.model, run.schema, self.lstm.embeddings, *self.data.files()])
        checkpoint = output_dir.find_checkpoint(folder, run, self.args.resume_from_checkpoint)
        if checkpoint:
            self.card.go_on_from(
                output_dir.card_flags(folder, checkpoint), folder / CARD_NAME, run.overwrite_output_dir
            )
        if run.resume or checkpoint:
            self._say(f"Resuming from {checkpoint}." if checkpoint else "No checkpoint to resume from.")
        return checkpoint

    def _plain(self, splits: dict[str, Split], tokenizer: Any, limit: int) -> dict[str, Split]:
        self.run.check_plain()
        if self.args.predict_with_generate:
            raise ValueError(
                "Plain text has no targets to compare outputs with. Leave `metric_for_best_model` at loss."
            )
        return {
            name: replace(split, pairs=in_stretches(split.pairs, tokenizer, limit)) for name, split in splits.items()
        }

    def _pipeline(self, model: Any, tokenizer: Any) -> TaskPipeline:
        kind = ExtractionPipeline if self.schema else PointerGeneratorPipeline
        return kind(model=model.eval(), tokenizer=tokenizer, device=self.args.device)

    def _open_repo(self, has_users_words: bool) -> None:
        if repo := self.repo:
            repo.has_users_words = has_users_words
            repo.create()
            repo.check()
            is_kept_private = has_users_words and repo.private is None
            why = ", which is private, since the vocabulary has the data's words" if is_kept_private else ""
            self._say(f"The model will go to {repo.repo_id}{why}.")

    def _make_room(self, is_in_place: bool) -> None:
        for earlier in output_dir.checkpoints(self.folder):  # Trainer would mix them with the new ones.
            shutil.rmtree(earlier)
        if is_in_place:
            output_dir.keep_model(self.folder)
            self._say(f"This run will replace the model that it starts from. A copy is in {self.folder / KEPT_NAME}.")

    def _rehearse(self, facts: Facts, pipe: TaskPipeline, row: Pairs) -> None:
        """Try the end of the run before its first step, and keep none of it."""
        with warnings.catch_warnings(action="ignore"):  # They would be about an untrained model's output.
            with _trying("Saving", "Check the model's generation_config.json."), staging(self.folder) as drafts:
                with writing(self.folder, only_room=True):
                    pipe.save_pretrained(drafts)
                names = [path.name for path in drafts.iterdir()]
            for path in (self.folder / name for name in (*names, CARD_NAME, PLOT_NAME, FACTS_NAME)):
                if path.is_dir():
                    raise IsADirectoryError(f"{path} is a folder, where this run must write a file. Move it.")
            with _trying("Decoding", "Correct the model's settings with `generation_config`."):
                short = {"max_new_tokens": _REHEARSED_TOKENS} if self.schema else {}
                scores = self._scores(pipe, row, {"tuned": False} | short, resamples=1)
                build_card(self.folder.name, facts | {"scores": scores}, pipe, self.card)

    def _finish(self, facts: Facts, pipe: TaskPipeline, validation: Pairs) -> Facts | None:
        """Score the saved model and write its card."""
        if not self.args.should_save:
            return None
        facts["scores"] = scores = self._scores(pipe, validation, {"batch_size": self.args.eval_batch_size})
        if self.schema:
            pipe.model.config.record_threshold = scores["threshold"]
            output_dir.update_config(self.folder, record_threshold=scores["threshold"])
        card = build_card(self.folder.resolve().name, facts, pipe, self.card, self.repo)
        with replacing(self.folder / CARD_NAME) as draft:
            card.save(draft)
        facts |= {"card": self.card.flags(), "files": sorted({*facts["files"], CARD_NAME})}
        output_dir.write_json(self.folder / FACTS_NAME, facts)
        shown = [f"{name} {scores[name]}" for name in _HEADLINE_SCORES if scores.get(name) is not None]
        self._say(f"Saved step {facts['saved_step']:,} in {self.folder}: {', '.join(shown)}.")
        return facts

    def _scores(self, pipe: TaskPipeline, pairs: Pairs, decoding: dict[str, Any], **options: Any) -> dict[str, Any]:
        if self.schema:
            return at_the_best_threshold(pipe, pairs, self.schema, **decoding)
        if pairs.is_plain:
            return perplexities(pipe, pairs)
        return score(predict(pipe, pairs, **decoding), pairs, pipe.tokenizer, **options)


@contextmanager
def _trying(step: str, fix: str) -> Iterator[None]:
    try:
        yield
    except WriteError:
        raise
    except Exception as error:  # A bad setting can surface as anything, deep in `generate`.
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise ValueError(f"{step} would fail after the training, so none was started. {fix} ({reason})") from error
